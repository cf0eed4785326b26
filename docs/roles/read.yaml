# What kubectl operand reads. Nothing here is bound to anyone: see ../rights.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operand-read
aggregationRule:
  clusterRoleSelectors:
  # All that the built-in `view` role has: workloads, ConfigMaps, events, logs, and most operators' resources.
  - matchLabels: {rbac.authorization.k8s.io/aggregate-to-view: "true"}
  - matchLabels: {kubectl-operand/aggregate-to-read: "true"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operand-read-base
  labels: {kubectl-operand/aggregate-to-read: "true"}
rules:
- apiGroups: [apiextensions.k8s.io, apiregistration.k8s.io, admissionregistration.k8s.io, rbac.authorization.k8s.io,
    coordination.k8s.io, scheduling.k8s.io, storage.k8s.io, node.k8s.io, networking.k8s.io, operators.coreos.com]
  resources: ["*"]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [nodes, persistentvolumes, podtemplates]
  verbs: [get, list, watch]
# Asks whether an operator still lacks a right. It stores nothing.
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
---
# Kubernetes has no right to a Secret's name without its values.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: operand-read-secrets
rules:
- apiGroups: [""]
  resources: [secrets]
  verbs: [get, list, watch]
