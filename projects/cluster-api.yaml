# Source: kubernetes-sigs/cluster-api api/core/v1beta2 (common_types.go, cluster_types.go, machine*_types.go),
#   util/paused/paused.go, config/default/kustomization.yaml of each provider
version: 1
name: Cluster API
parent-marks:
- {name-from: metadata.labels.cluster.x-k8s.io/cluster-name, groups: cluster.x-k8s.io, kinds: Cluster}
resources:
- groups: cluster.x-k8s.io
  operator:
    labels: {cluster.x-k8s.io/provider: cluster-api}
- groups: bootstrap.cluster.x-k8s.io
  kinds: KubeadmConfig
  operator:
    labels: {cluster.x-k8s.io/provider: bootstrap-kubeadm}
- groups: controlplane.cluster.x-k8s.io
  kinds: KubeadmControlPlane
  operator:
    labels: {cluster.x-k8s.io/provider: control-plane-kubeadm}
- groups: cluster.x-k8s.io
  kinds: Cluster
  depends-on:
  - {path: spec.infrastructureRef}
  - {path: spec.controlPlaneRef}
  pause:
  - {path: spec.paused, value: true}
- groups: cluster.x-k8s.io
  kinds: [Machine, MachineDeployment, MachineHealthCheck, MachinePool, MachineSet]
  depends-on:
  - {path: spec.infrastructureRef}
  - {path: spec.bootstrap.configRef}
  - {path: spec.clusterName, kind: Cluster}
- groups: &groups [cluster.x-k8s.io, "*.cluster.x-k8s.io"]
  kinds: [ClusterClass, KubeadmConfig, KubeadmControlPlane, Machine, MachineDeployment, MachineHealthCheck, MachinePool,
    MachineSet]
  pause:
  - {path: metadata.annotations.cluster.x-k8s.io/paused, value: "true", read-as: presence}
# Providers are asked to obey it, and not all do.
- groups: *groups
  pause:
  - {path: metadata.annotations.cluster.x-k8s.io/paused, value: "true", read-as: presence, role: resume-only}
