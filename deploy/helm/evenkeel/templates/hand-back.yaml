{{- if dig "kubernetes" "resources" false .Values.connector.settings }}
{{- $name := printf "%s-connector" (include "evenkeel.name" .) -}}
# Restores the parked autoscalers while the connector's account still exists, so that no workload is left with none.
apiVersion: batch/v1
kind: Job
metadata:
  {{- include "evenkeel.metadata" (list . "hand-back") | nindent 2 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  backoffLimit: 2
  template:
    metadata:
      labels: {{- include "evenkeel.labels" (list . "hand-back") | nindent 8 }}
    spec:
      {{- include "evenkeel.pod" (list . 10001) | nindent 6 }}
      serviceAccountName: {{ $name }}
      restartPolicy: Never
      containers:
        - name: hand-back
          {{- include "evenkeel.image" . | nindent 10 }}
          args: [connect, kubernetes, --settings=/etc/evenkeel/connectors.yaml, --hand-back]
          env:
            - {name: EVENKEEL_CLUSTER, value: {{ quote .Values.cluster }}}
          resources: {{ toJson .Values.connector.resources }}
          {{- include "evenkeel.confined" . | nindent 10 }}
          volumeMounts:
            - {name: settings, mountPath: /etc/evenkeel, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: {{ $name }}}
{{- end }}
