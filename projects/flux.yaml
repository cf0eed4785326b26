# Source: fluxcd/kustomize-controller internal/controller/kustomization_controller.go, internal/inventory/inventory.go
# Source: fluxcd/helm-controller api/v2/helmrelease_types.go, internal/action/upgrade.go, internal/postrender/build.go
# Source: fluxcd/source-controller api/v1, internal/controller/helmrepository_controller.go
# Source: fluxcd/image-reflector-controller and fluxcd/image-automation-controller api/v1
# Source: fluxcd/pkg ssa/manager_apply.go, ssa/utils/meta.go; config/manager of each controller
version: 1
name: Flux
managed-by: flux*
resources:
- groups: "*.toolkit.fluxcd.io"
  kinds: [Bucket, GitRepository, HelmChart, HelmRelease, HelmRepository, ImageRepository, ImageUpdateAutomation,
    Kustomization, OCIRepository]
  pause:
  - {path: spec.suspend, value: true}
# Other controllers keep an inventory of the same shape.
- groups: "*"
  children:
  - path: status.inventory.entries[*].id
    format: inventory-id
    # With a kubeConfig, it deploys to another cluster.
    when: [{path: spec.kubeConfig, exists: false}]
- groups: kustomize.toolkit.fluxcd.io
  kinds: Kustomization
  operator: {names: kustomize-controller}
  depends-on:
  - {path: spec.sourceRef, group: source.toolkit.fluxcd.io}
  - {path: "spec.dependsOn[*]", kind: Kustomization}
- groups: helm.toolkit.fluxcd.io
  kinds: HelmRelease
  operator: {names: helm-controller}
  depends-on:
  - {path: spec.chart.spec.sourceRef, group: source.toolkit.fluxcd.io}
  - {path: spec.chartRef, group: source.toolkit.fluxcd.io}
  - {path: status.helmChart, group: source.toolkit.fluxcd.io, kind: HelmChart}
  - {path: "spec.dependsOn[*]", kind: HelmRelease}
- groups: source.toolkit.fluxcd.io
  kinds: [Bucket, GitRepository, HelmChart, HelmRepository, OCIRepository]
  operator: {names: source-controller}
  depends-on:
  - {path: spec.sourceRef}
- groups: image.toolkit.fluxcd.io
  kinds: [ImagePolicy, ImageRepository]
  operator: {names: image-reflector-controller}
  depends-on:
  - {path: spec.imageRepositoryRef, kind: ImageRepository}
- groups: image.toolkit.fluxcd.io
  kinds: ImageUpdateAutomation
  operator: {names: image-automation-controller}
  depends-on:
  - {path: spec.sourceRef, group: source.toolkit.fluxcd.io, kind: GitRepository}
deployers:
- managers: kustomize-controller
  forces: true
  removes-additions: true
  marks:
  - name-from: metadata.labels.kustomize.toolkit.fluxcd.io/name
    namespace-from: metadata.labels.kustomize.toolkit.fluxcd.io/namespace
    groups: kustomize.toolkit.fluxcd.io
    kinds: Kustomization
  pause:
  - path: metadata.annotations.kustomize.toolkit.fluxcd.io/reconcile
    value: disabled
    read-as: any-case
    effect: &effect Until it is resumed, Flux neither applies nor prunes it. No operator is stopped.
  - path: metadata.labels.kustomize.toolkit.fluxcd.io/reconcile
    value: disabled
    read-as: any-case
    effect: *effect
  # Each of these marks may be a label or an annotation.
  rules:
  - when:
    - any:
      - {path: "manifest.metadata[*][kustomize.toolkit.fluxcd.io/reconcile]", is: disabled}
      - {path: "manifest.metadata[*][kustomize.toolkit.fluxcd.io/ssa]", is: Ignore}
      - {path: "live.metadata[*][kustomize.toolkit.fluxcd.io/reconcile]", is: disabled}
      - {path: "live.metadata[*][kustomize.toolkit.fluxcd.io/ssa]", is: Ignore}
    then: skip
    because: Flux is told to skip it
    even-if-new: true
  - when: [{path: "manifest.metadata[*][kustomize.toolkit.fluxcd.io/ssa]", is: IfNotPresent}]
    then: skip
    because: Flux is told to skip it once it exists
  - when:
    - any:
      - {path: "manifest.metadata[*][kustomize.toolkit.fluxcd.io/force]", is: enabled}
      - {path: "live.metadata[*][kustomize.toolkit.fluxcd.io/force]", is: enabled}
      - {path: parent.spec.force, is: true}
    then: recreate
    because: Flux is told to delete it and create it again
- managers: helm-controller
  forces: true
  runs: helm
  records-namespace-from: spec.storageNamespace
  marks:
  - name-from: metadata.labels.helm.toolkit.fluxcd.io/name
    namespace-from: metadata.labels.helm.toolkit.fluxcd.io/namespace
    groups: helm.toolkit.fluxcd.io
    kinds: HelmRelease
