# Source: kubernetes/kubectl pkg/polymorphichelpers/objectpauser.go
version: 1
name: Kubernetes
# By custom, and by no rule of these tools: their users write the label.
managed-by: [kustomize*, terraform*]
resources:
- groups: apps
  kinds: Deployment
  pause:
  - path: spec.paused
    value: true
    effect: Until it is resumed, a new template is not rolled out. Scaling goes on.
