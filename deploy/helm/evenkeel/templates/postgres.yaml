{{- if not .Values.postgres.existingSecret }}
{{- $it := list . "postgres" }}
{{- $name := include "evenkeel.secret" $it }}
{{- $password := include "evenkeel.password" (append $it "PGPASSWORD") -}}
apiVersion: v1
kind: Secret
metadata:
  {{- include "evenkeel.metadata" $it | nindent 2 }}
  annotations:
    # The volume outlives the release, and needs its password.
    helm.sh/resource-policy: keep
data:
  DATABASE_URL: {{ printf "postgres://evenkeel@%s:5432/evenkeel" $name | b64enc }}
  PGPASSWORD: {{ b64enc $password }}
---
{{ include "evenkeel.service" (concat $it (list "postgres" 5432)) }}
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
      {{- include "evenkeel.pod" (list . 999) | nindent 6 }}
      automountServiceAccountToken: false
      containers:
        - name: postgres
          image: {{ quote .Values.postgres.trial.image }}
          env:
            - {name: POSTGRES_USER, value: evenkeel}
            - name: POSTGRES_PASSWORD
              valueFrom:
                secretKeyRef: {name: {{ $name }}, key: PGPASSWORD}
            # The volume's own root belongs to root, and initdb must own its folder.
            - {name: PGDATA, value: /var/lib/postgresql/pgdata}
          ports:
            - {name: postgres, containerPort: 5432}
          readinessProbe:
            # Over TCP, since the server that sets up a new volume listens only on its socket.
            exec: {command: [pg_isready, -h, 127.0.0.1, -U, evenkeel]}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.postgres.trial.resources }}
          {{- include "evenkeel.confined" . | nindent 10 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/postgresql}
            - {name: socket, mountPath: /var/run/postgresql}
            - {name: scratch, mountPath: /tmp}
            - {name: shared-memory, mountPath: /dev/shm}
      volumes:
        - {name: socket, emptyDir: {}}
        - {name: scratch, emptyDir: {}}
        - {name: shared-memory, emptyDir: {medium: Memory}}
  {{- include "evenkeel.claim" .Values.postgres.trial | nindent 2 }}
{{- end }}
