# The Kubernetes connector, which scales every Deployment and StatefulSet that has the annotation
# evenkeel/target. Build the image from the Dockerfile, and set its name below. The Secret
# evenkeel-nats holds NATS_URL, and any of the other NATS_* variables.
apiVersion: v1
kind: Namespace
metadata:
  name: evenkeel
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: connector
  namespace: evenkeel
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: connector
  namespace: evenkeel
data:
  connectors.yaml: |
    kubernetes:
      annotated: true
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: connector
  namespace: evenkeel
spec:
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app.kubernetes.io/name: evenkeel-connector}
  template:
    metadata:
      labels: {app.kubernetes.io/name: evenkeel-connector}
      annotations:
        # It must not drain the node that it runs on.
        evenkeel/movable: "false"
    spec:
      serviceAccountName: connector
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: connector
          image: evenkeel:0.1.0
          args: [connect, kubernetes, --settings=/etc/evenkeel/connectors.yaml, "--http=0.0.0.0:8081"]
          envFrom:
            - secretRef: {name: evenkeel-nats}
          ports:
            - {name: health, containerPort: 8081}
          readinessProbe:
            httpGet: {path: /readyz, port: health}
          livenessProbe:
            httpGet: {path: /healthz, port: health}
          resources:
            requests: {cpu: 50m, memory: 128Mi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: settings, mountPath: /etc/evenkeel, readOnly: true}
      volumes:
        - name: settings
          configMap: {name: connector}
