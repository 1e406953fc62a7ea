{{- if .Values.networkPolicy.enabled -}}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "evenkeel.metadata" (list . "ingress") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      app.kubernetes.io/name: evenkeel
      app.kubernetes.io/instance: {{ quote .Release.Name }}
  policyTypes: [Ingress]
  ingress:
    - from:
        - namespaceSelector:
            matchExpressions:
              - key: kubernetes.io/metadata.name
                operator: In
                values: {{ append .Values.networkPolicy.namespaces .Release.Namespace | uniq | toJson }}
{{- end }}
