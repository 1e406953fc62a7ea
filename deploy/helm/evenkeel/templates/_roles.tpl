{{/*
Grants a ClusterRole to a connector's account: in these namespaces, or everywhere. Takes a dict of root, role,
account, namespaces and everywhere.
*/}}
{{- define "evenkeel.grant" -}}
{{- $name := include "evenkeel.name" .root }}
{{- range $namespace := .everywhere | ternary (list "") (uniq .namespaces) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ empty $namespace | ternary "ClusterRoleBinding" "RoleBinding" }}
metadata:
  name: {{ $name }}-{{ $.role }}-{{ $.account }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels: {{- include "evenkeel.labels" (list $.root $.account) | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name }}-{{ $.role }}}
subjects:
  - {kind: ServiceAccount, name: {{ $name }}-{{ $.account }}, namespace: {{ quote $.root.Release.Namespace }}}
{{- end }}
{{- end -}}

{{/* The head of a ClusterRole. Takes (list $ ROLE). */}}
{{- define "evenkeel.role" -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{- omit (include "evenkeel.metadata" . | fromYaml) "namespace" | toYaml | nindent 2 }}
{{- end -}}
