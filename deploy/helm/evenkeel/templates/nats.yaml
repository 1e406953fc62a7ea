{{- if not .Values.nats.existingSecret }}
{{- $it := list . "nats" }}
{{- $name := include "evenkeel.secret" $it -}}
apiVersion: v1
kind: Secret
metadata: {{- include "evenkeel.metadata" $it | nindent 2 }}
data:
  NATS_URL: {{ printf "nats://%s:4222" $name | b64enc }}
  NATS_USER: {{ b64enc "evenkeel" }}
  NATS_PASSWORD: {{ include "evenkeel.password" (append $it "NATS_PASSWORD") | b64enc }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{- include "evenkeel.metadata" $it | nindent 2 }}
data:
  # Whoever can publish controls the cluster's capacity, so even a trial has a login.
  nats.conf: |
    authorization {user: $NATS_USER, password: $NATS_PASSWORD}
---
{{ include "evenkeel.service" (concat $it (list "nats" 4222)) }}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {{- include "evenkeel.metadata" $it | nindent 2 }}
spec:
  serviceName: {{ $name }}
  selector:
    matchLabels: {{- include "evenkeel.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "evenkeel.selector" $it | nindent 8 }}
    spec:
      {{- include "evenkeel.pod" (list . 10001) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: nats
          image: {{ quote .Values.nats.trial.image }}
          args: [--config, /etc/nats/nats.conf, --jetstream, --store_dir, /data, --http_port, "8222"]
          envFrom:
            - secretRef: {name: {{ $name }}}
          ports:
            - {name: nats, containerPort: 4222}
            - {name: health, containerPort: 8222}
          readinessProbe: {httpGet: {path: /healthz, port: health}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {{ toJson .Values.nats.trial.resources }}
          {{- include "evenkeel.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: config, mountPath: /etc/nats, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
  {{- include "evenkeel.claim" .Values.nats.trial | nindent 2 }}
{{- end }}
