# What `evenkeel connect placeholders` takes. The class owns the placeholders, so deleting it deletes them.
apiVersion: scheduling.k8s.io/v1
kind: PriorityClass
metadata:
  name: evenkeel-placeholder
# The lowest for which cluster-autoscaler adds a node.
value: -10
preemptionPolicy: Never
description: Pods that only hold room, and give way to any other.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: evenkeel-placeholders
rules:
  - apiGroups: [""]
    resources: [pods, nodes]
    verbs: [list, watch]
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    resourceNames: [evenkeel-placeholder]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: evenkeel-placeholders
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: evenkeel-placeholders}
subjects:
  - {kind: ServiceAccount, name: connector, namespace: evenkeel}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: evenkeel-placeholders
  namespace: evenkeel
rules:
  - apiGroups: [apps]
    resources: [deployments]
    verbs: [list, create, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: evenkeel-placeholders
  namespace: evenkeel
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: evenkeel-placeholders}
subjects:
  - {kind: ServiceAccount, name: connector, namespace: evenkeel}
