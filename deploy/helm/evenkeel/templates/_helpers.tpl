{{/* The start of every object's name. The longest ending leaves room for a StatefulSet's revision label. */}}
{{- define "evenkeel.name" -}}
{{- contains "evenkeel" .Release.Name | ternary .Release.Name (printf "%s-evenkeel" .Release.Name) | trunc 42 | trimSuffix "-" -}}
{{- end -}}

{{/* These take (list $ COMPONENT). */}}
{{- define "evenkeel.selector" -}}
app.kubernetes.io/name: evenkeel
app.kubernetes.io/instance: {{ (first .).Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "evenkeel.labels" -}}
{{ include "evenkeel.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service }}
{{- end -}}

{{- define "evenkeel.metadata" -}}
name: {{ include "evenkeel.name" (first .) }}-{{ last . }}
namespace: {{ (first .).Release.Namespace | quote }}
labels: {{- include "evenkeel.labels" . | nindent 2 }}
{{- end -}}

{{/* What every pod has. It meets the restricted Pod Security Standard. Takes (list $ USER_ID). */}}
{{- define "evenkeel.pod" -}}
{{- $values := (first .).Values -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  runAsUser: {{ last . }}
  runAsGroup: {{ last . }}
  fsGroup: {{ last . }}
  fsGroupChangePolicy: OnRootMismatch
  seccompProfile: {type: RuntimeDefault}
{{- range $field, $value := dict "imagePullSecrets" $values.image.pullSecrets "nodeSelector" $values.nodeSelector "tolerations" $values.tolerations "priorityClassName" $values.priorityClassName }}
{{- if $value }}
{{ $field }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "evenkeel.image" -}}
image: {{ printf "%s:%s" .Values.image.repository (.Values.image.tag | default .Chart.AppVersion | toString) | quote }}
imagePullPolicy: {{ .Values.image.pullPolicy }}
{{- end -}}

{{- define "evenkeel.confined" -}}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: {drop: [ALL]}
{{- end -}}

{{/* The Secret that holds a server's variables. Takes (list $ "postgres") or (list $ "nats"). */}}
{{- define "evenkeel.secret" -}}
{{- (index (first .).Values (last .)).existingSecret | default (printf "%s-%s" (include "evenkeel.name" (first .)) (last .)) -}}
{{- end -}}

{{/* A trial server's password: the given one, the installed one, or a new one. Takes (list $ SERVER KEY). */}}
{{- define "evenkeel.password" -}}
{{- $root := first . -}}
{{- $installed := lookup "v1" "Secret" $root.Release.Namespace (include "evenkeel.secret" (initial .)) | dig "data" (last .) "" | b64dec -}}
{{- coalesce (index $root.Values (index . 1)).trial.password $installed (printf "p%s" (randAlphaNum 31)) -}}
{{- end -}}

{{/* A trial server's volume. Takes its `trial` values. */}}
{{- define "evenkeel.claim" -}}
volumeClaimTemplates:
  - metadata: {name: data}
    spec:
      accessModes: [ReadWriteOnce]
      {{- with .storageClass }}
      storageClassName: {{ quote . }}
      {{- end }}
      resources:
        requests: {storage: {{ quote .storage }}}
{{- end -}}

{{/* Takes (list $ COMPONENT PORT_NAME PORT). */}}
{{- define "evenkeel.service" -}}
apiVersion: v1
kind: Service
metadata: {{- include "evenkeel.metadata" (slice . 0 2) | nindent 2 }}
spec:
  selector: {{- include "evenkeel.selector" (slice . 0 2) | nindent 4 }}
  ports:
    - {name: {{ index . 2 }}, port: {{ last . }}, targetPort: {{ index . 2 }}}
{{- end -}}
