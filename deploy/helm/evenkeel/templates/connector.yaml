{{- $name := include "evenkeel.name" . }}
{{- $settings := deepCopy .Values.connector.settings }}
{{- with .Values.namespaces }}
{{- $settings = merge $settings (dict "kubernetes" (dict "namespaces" .)) }}
{{- end -}}
apiVersion: v1
kind: ConfigMap
metadata: {{- include "evenkeel.metadata" (list . "connector") | nindent 2 }}
data:
  connectors.yaml: | {{- toYaml $settings | nindent 4 }}
{{- range $connector := prepend .Values.connector.others "kubernetes" }}
{{- $component := eq $connector "kubernetes" | ternary "connector" $connector }}
{{- $own := printf "%s-%s" $name $component }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "evenkeel.metadata" (list $ $component) | nindent 2 }}
  {{- with $.Values.connector.serviceAccountAnnotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "evenkeel.metadata" (list $ $component) | nindent 2 }}
rules:
  # A role cannot limit `create` to one name.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - {apiGroups: [coordination.k8s.io], resources: [leases], resourceNames: [{{ $own }}], verbs: [get, update]}
  {{- if eq $connector "placeholders" }}
  - {apiGroups: [apps], resources: [deployments], verbs: [list, create, patch, delete]}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "evenkeel.metadata" (list $ $component) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $own }}}
subjects:
  - {kind: ServiceAccount, name: {{ $own }}, namespace: {{ quote $.Release.Namespace }}}
---
{{/* The annotation keeps a connector from draining the node that it runs on. */}}
{{- include "evenkeel.deployment" (dict
  "root" $ "component" $component "values" $.Values.connector "port" 8081 "account" $own
  "args" (list "connect" $connector "--settings=/etc/evenkeel/connectors.yaml" (printf "--lease=%s" $own))
  "servers" (list "nats") "env" (dict)
  "annotations" (dict "evenkeel/movable" "false")
  "volumes" (list (dict "name" "settings" "configMap" (dict "name" (printf "%s-connector" $name))))
  "mounts" (list (dict "name" "settings" "mountPath" "/etc/evenkeel" "readOnly" true))) }}
{{- end }}
{{- if has "placeholders" .Values.connector.others }}
---
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata: {name: evenkeel-placeholder}
description: Pods that hold room for the demand that evenkeel foresees. Any other pod takes their place.
value: -10
preemptionPolicy: Never
{{- end }}
