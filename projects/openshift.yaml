# Source: openshift/api operator/v1/types.go, operator/v1/types_console.go, imageregistry/v1/types.go, apps/v1/types.go,
#   config/v1/types_cluster_version.go
# Source: openshift/oauth-proxy contrib/sidecar.yaml
version: 1
name: OpenShift
sidecars: oauth-proxy
resources:
- groups: operator.openshift.io
  kinds: Console
  pause: &management-state
  - {path: spec.managementState, value: Unmanaged, resume-value: Managed}
- groups: imageregistry.operator.openshift.io
  kinds: Config
  pause: *management-state
# Not every operator obeys it.
- groups: [operator.openshift.io, "*.operator.openshift.io"]
  pause:
  - {path: spec.managementState, value: Unmanaged, resume-value: Managed, role: read-only}
- groups: config.openshift.io
  kinds: ClusterVersion
  # It is false for good on a cluster with no channel, or no way to the update service.
  harmless: ["status.conditions[type=RetrievedUpdates]"]
- groups: apps.openshift.io
  kinds: DeploymentConfig
  status:
  # A rollout waits for its deployer Pod, while the old Pods stay available.
  - when:
    - {path: "status.conditions[type=Progressing].status", is: Unknown}
    - {path: "status.conditions[type=Available].status", is: true}
    state: progressing
    reason: RolloutPending
    message-from: status.conditions[type=Progressing].message
