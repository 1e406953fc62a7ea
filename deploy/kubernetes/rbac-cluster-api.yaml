# What a pool on Cluster API takes beside rbac-pools.yaml. It belongs in the management cluster, in
# the namespace of the MachineDeployments.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-cluster-api
  namespace: default
rules:
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments]
    verbs: [get, list]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machinedeployments/scale]
    verbs: [patch]
  - apiGroups: [cluster.x-k8s.io]
    resources: [machines]
    verbs: [list, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel-cluster-api
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: evenkeel-cluster-api}
subjects:
  - {kind: ServiceAccount, name: connector, namespace: evenkeel}
