# With these defaults evenkeel shadows every HPA and ScaledObject, and may change no workload.
# docs/kubernetes.md is the guide.

image:
  # Build it from the Dockerfile, and push it to a registry of yours.
  repository: evenkeel
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# evenkeel's name for this cluster. Clusters that share Postgres or NATS need different names.
cluster: default

# The namespaces to follow. Empty is all of them.
namespaces: []

# Where evenkeel may scale workloads whose policy is active, and park their HPAs.
active:
  everywhere: false
  namespaces: []

# The namespaces in which a trigger's or a source's Secrets and ConfigMaps may be read.
secrets:
  namespaces: []

# What node pools need.
pools:
  # Reading, cordoning and draining nodes.
  enabled: false
  # The namespaces of Cluster API's MachineDeployments, where this cluster manages itself.
  clusterApiNamespaces: []

# More rules for the connector, for workloads other than Deployments and StatefulSets.
extraRules:
  watch: []
  scale: []

postgres:
  # A Secret that holds DATABASE_URL. Without one, the chart runs a small Postgres for a trial.
  existingSecret: ""
  trial:
    image: postgres:18
    # Letters, digits, _ and -, starting with a letter. Default: a random one, kept across upgrades.
    # Argo CD cannot keep it, so set one there.
    password: ""
    storage: 10Gi
    storageClass: ""
    resources:
      requests: {cpu: 100m, memory: 256Mi}

nats:
  # A Secret that holds NATS_URL, and any other NATS_* variables. Without one, the chart runs a small NATS for a trial.
  existingSecret: ""
  trial:
    image: nats:2.12-alpine
    # As for Postgres.
    password: ""
    storage: 4Gi
    storageClass: ""
    resources:
      requests: {cpu: 50m, memory: 128Mi}

serve:
  # One writer, and the rest standbys.
  replicas: 2
  # Further flags, such as --replicas=3 or --keep-metrics=30d.
  args: []
  # The disk that the log may take, for its alert. Default: the trial's storage, or none.
  logBudget: ""
  # Host names of the dashboard, beside localhost and the Service's.
  hosts: []
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}

connector:
  # One at work, and the rest standbys.
  replicas: 2
  # The connector's settings file. A change needs no restart.
  settings:
    kubernetes:
      shadow_autoscalers: true
      resources: true
  # Connectors to run beside `kubernetes`, on the same settings: sources, aws, placeholders, webhook or exec.
  others: []
  args: []
  # For a cloud's identity, such as eks.amazonaws.com/role-arn.
  serviceAccountAnnotations: {}
  resources:
    requests: {cpu: 50m, memory: 128Mi}
  env: []
  volumes: []
  volumeMounts: []
  podAnnotations: {}

monitoring:
  # A ServiceMonitor and a PrometheusRule, where the cluster has those kinds.
  prometheus: true
  # Labels by which your Prometheus selects them, such as {release: kube-prometheus-stack}.
  labels: {}
  # A ConfigMap for Grafana's sidecar. The dashboard needs a Postgres data source with the uid evenkeel.
  grafana: true

networkPolicy:
  # The dashboard has no login, so only the release's namespace and these may reach its pods.
  enabled: true
  namespaces: [monitoring]

# For every pod.
nodeSelector: {}
tolerations: []
priorityClassName: ""
