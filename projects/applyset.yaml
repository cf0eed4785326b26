# Source: kubernetes/kubectl pkg/cmd/apply/applyset.go
version: 1
name: ApplySet
added-keys: applyset.kubernetes.io/*
deployers:
- marks:
  - name-from: metadata.labels.applyset.kubernetes.io/part-of
    id: {labels: {applyset.kubernetes.io/id: "*"}, path: metadata.labels.applyset.kubernetes.io/id}
