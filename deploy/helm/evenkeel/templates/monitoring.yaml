{{- if and .Values.monitoring.prometheus (.Capabilities.APIVersions.Has "monitoring.coreos.com/v1") }}
{{- $metadata := merge (include "evenkeel.metadata" (list . "serve") | fromYaml) (dict "labels" .Values.monitoring.labels) -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  # The alerts look for the job `evenkeel`.
  jobLabel: app.kubernetes.io/name
  selector:
    matchLabels: {{- include "evenkeel.selector" (list . "serve") | nindent 6 }}
  endpoints:
    - {port: http, interval: 15s, honorLabels: true}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.grafana }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "evenkeel.metadata" (list . "dashboard") | nindent 2 }}
    grafana_dashboard: "1"
data:
  evenkeel.json: {{ .Files.Get "files/dashboard.json" | fromJson | toJson | quote }}
{{- end }}
