{{- $connector := dict "root" . "account" "connector" "namespaces" (list) "everywhere" false }}
{{- $followed := dict "namespaces" .Values.namespaces "everywhere" (empty .Values.namespaces) }}
{{- $hasResources := dig "kubernetes" "resources" false .Values.connector.settings -}}
# All that shadowing needs.
{{ include "evenkeel.role" (list . "watch") }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments, statefulsets, replicasets], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale, replicasets/scale], verbs: [get]}
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [list, watch]}
  - {apiGroups: [keda.sh], resources: [triggerauthentications], verbs: [get]}
  - {apiGroups: [metrics.k8s.io], resources: [pods], verbs: [list]}
  - {apiGroups: [custom.metrics.k8s.io, external.metrics.k8s.io], resources: ["*"], verbs: [get, list]}
  {{- range .Values.extraRules.watch }}
  - {{ toJson . }}
  {{- end }}
{{- include "evenkeel.grant" (merge (dict "role" "watch") $followed $connector) }}
---
# It is there even while it is granted nowhere, so that a namespace can go active by a RoleBinding of its own.
{{ include "evenkeel.role" (list . "scale") }}
rules:
  - {apiGroups: [apps], resources: [deployments/scale, statefulsets/scale, replicasets/scale], verbs: [patch]}
  # To mark the pods that should go first.
  - {apiGroups: [""], resources: [pods], verbs: [patch]}
  # To park the old autoscaler, and to restore it.
  - {apiGroups: [autoscaling], resources: [horizontalpodautoscalers], verbs: [patch]}
  - {apiGroups: [keda.sh], resources: [scaledobjects], verbs: [patch]}
  {{- range .Values.extraRules.scale }}
  - {{ toJson . }}
  {{- end }}
{{- include "evenkeel.grant" (merge (dict "role" "scale") .Values.active $connector) }}
---
{{ include "evenkeel.role" (list . "secrets") }}
rules:
  - {apiGroups: [""], resources: [secrets, configmaps], verbs: [get]}
{{- include "evenkeel.grant" (merge (dict "role" "secrets") .Values.secrets $connector) }}
{{- if $hasResources }}
---
{{ include "evenkeel.role" (list . "policies") }}
rules:
  - {apiGroups: [evenkeel.io], resources: [scalingpolicies], verbs: [list, watch]}
  - {apiGroups: [evenkeel.io], resources: [scalingpolicies/status], verbs: [patch]}
  - {apiGroups: [""], resources: [events], verbs: [create]}
{{- include "evenkeel.grant" (merge (dict "role" "policies") $followed $connector) }}
---
{{ include "evenkeel.role" (list . "pool-policies") }}
rules:
  - {apiGroups: [evenkeel.io], resources: [nodepoolpolicies], verbs: [list, watch]}
  - {apiGroups: [evenkeel.io], resources: [nodepoolpolicies/status], verbs: [patch]}
{{- include "evenkeel.grant" (merge (dict "role" "pool-policies" "everywhere" true) $connector) }}
{{- range $role, $verbs := dict "view" (list "get" "list" "watch") "edit" (list "create" "update" "patch" "delete") }}
---
# Whoever may {{ $role }} a namespace's HPAs may {{ $role }} its policies.
{{ merge (include "evenkeel.role" (list $ $role) | fromYaml)
  (dict "metadata" (dict "labels" (dict (printf "rbac.authorization.k8s.io/aggregate-to-%s" $role) "true"))) | toYaml }}
rules:
  - {apiGroups: [evenkeel.io], resources: [scalingpolicies], verbs: {{ toJson $verbs }}}
{{- end }}
{{- end }}
{{- if .Values.pools.enabled }}
---
{{ include "evenkeel.role" (list . "pools") }}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch, patch]}
  - {apiGroups: [""], resources: [pods/eviction], verbs: [create]}
  # What bears on where a pod may go, and on whether it may be evicted.
  - {apiGroups: [""], resources: [pods, namespaces, persistentvolumeclaims, persistentvolumes], verbs: [list, watch]}
  - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [list, watch]}
  - {apiGroups: [apps], resources: [daemonsets], verbs: [list, watch]}
  - {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list, watch]}
{{- include "evenkeel.grant" (merge (dict "role" "pools" "everywhere" true) $connector) }}
{{- end }}
{{- with .Values.pools.clusterApiNamespaces }}
---
{{ include "evenkeel.role" (list $ "cluster-api") }}
rules:
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments], verbs: [get, list]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machinedeployments/scale], verbs: [patch]}
  - {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [list, patch]}
{{- include "evenkeel.grant" (merge (dict "role" "cluster-api" "namespaces" .) $connector) }}
{{- end }}
{{- if has "sources" .Values.connector.others }}
---
# To find the pods that it scrapes.
{{ include "evenkeel.role" (list . "pods") }}
rules:
  - {apiGroups: [""], resources: [pods], verbs: [list, watch]}
{{- include "evenkeel.grant" (merge (dict "role" "pods" "account" "sources") $followed $connector) }}
{{- end }}
{{- if has "placeholders" .Values.connector.others }}
---
{{ include "evenkeel.role" (list . "demand") }}
rules:
  - {apiGroups: [""], resources: [pods, nodes], verbs: [list, watch]}
  - {apiGroups: [scheduling.k8s.io], resources: [priorityclasses], resourceNames: [evenkeel-placeholder], verbs: [get]}
{{- include "evenkeel.grant" (merge (dict "role" "demand" "account" "placeholders" "everywhere" true) $connector) }}
{{- end }}
