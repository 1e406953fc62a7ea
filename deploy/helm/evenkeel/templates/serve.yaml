{{- $service := printf "%s-serve" (include "evenkeel.name" .) }}
{{- $inNamespace := printf "%s.%s" $service .Release.Namespace }}
{{- $hosts := list $service $inNamespace (printf "%s.svc" $inNamespace) (printf "%s.svc.cluster.local" $inNamespace) }}
{{- $env := dict "EVENKEEL_ALLOW_HOST" (concat $hosts .Values.serve.hosts | join ",") }}
{{- with .Values.serve.logBudget | default (empty .Values.postgres.existingSecret | ternary .Values.postgres.trial.storage "") }}
{{- $_ := set $env "EVENKEEL_LOG_BUDGET" . }}
{{- end }}
{{- include "evenkeel.deployment" (dict
  "root" . "component" "serve" "values" .Values.serve "args" (list "serve") "port" 7480
  "servers" (list "postgres" "nats") "env" $env
  "annotations" (dict) "volumes" (list) "mounts" (list)) }}
---
{{ include "evenkeel.service" (list . "serve" "http" 7480) }}
