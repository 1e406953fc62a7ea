{{/*
The Deployment and disruption budget of `serve` or of a connector. Takes a dict of root, component, values, args, port,
account, servers (whose Secrets it gets), env, annotations, volumes and mounts.
*/}}
{{- define "evenkeel.deployment" -}}
{{- $root := .root }}
{{- $it := list .root .component }}
{{- $values := .values -}}
apiVersion: apps/v1
kind: Deployment
metadata: {{- include "evenkeel.metadata" $it | nindent 2 }}
spec:
  replicas: {{ $values.replicas }}
  # A new standby is ready before an old pod goes.
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "evenkeel.selector" $it | nindent 6 }}
  template:
    metadata:
      labels: {{- include "evenkeel.labels" $it | nindent 8 }}
      {{- with merge (dict) $values.podAnnotations .annotations }}
      annotations: {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "evenkeel.pod" (list $root 10001) | nindent 6 }}
      {{- if .account }}
      serviceAccountName: {{ .account }}
      {{- else }}
      automountServiceAccountToken: false
      {{- end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "evenkeel.selector" $it | nindent 14 }}
      containers:
        - name: {{ .component }}
          {{- include "evenkeel.image" $root | nindent 10 }}
          args: {{- concat .args (list (printf "--http=0.0.0.0:%d" .port)) $values.args | toYaml | nindent 12 }}
          envFrom:
            {{- range .servers }}
            - secretRef: {name: {{ include "evenkeel.secret" (list $root .) | quote }}}
            {{- end }}
          env:
            {{- range $name, $value := merge (dict "EVENKEEL_CLUSTER" $root.Values.cluster) .env }}
            - {name: {{ $name }}, value: {{ quote $value }}}
            {{- end }}
            {{- with $values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: http, containerPort: {{ .port }}}
          # Both ride out an outage of Postgres or NATS, which a restart would not mend.
          startupProbe: {tcpSocket: {port: http}, periodSeconds: 2, failureThreshold: 900}
          livenessProbe: {tcpSocket: {port: http}, timeoutSeconds: 5}
          readinessProbe: {httpGet: {path: /readyz, port: http}, periodSeconds: 5, timeoutSeconds: 5}
          resources: {{ toJson $values.resources }}
          {{- include "evenkeel.confined" . | nindent 10 }}
          {{- with concat .mounts $values.volumeMounts }}
          volumeMounts: {{- toYaml . | nindent 12 }}
          {{- end }}
      {{- with concat .volumes $values.volumes }}
      volumes: {{- toYaml . | nindent 8 }}
      {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {{- include "evenkeel.metadata" $it | nindent 2 }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {{- include "evenkeel.selector" $it | nindent 6 }}
{{- end -}}
