# Source: fluxcd/kustomize-controller internal/controller/kustomization_controller.go, internal/inventory/inventory.go
# Source: fluxcd/helm-controller api/v2/helmrelease_types.go, internal/action/upgrade.go, internal/postrender/build.go
# Source: fluxcd/source-controller api/v1, internal/controller/helmrepository_controller.go
# Source: fluxcd/image-reflector-controller and fluxcd/image-automation-controller api/v1
# Source: fluxcd/pkg ssa/manager_apply.go, ssa/utils/meta.go, apis/meta/annotations.go; config/manager of each controller
version: 1
name: Flux
managed-by: flux*
resources:
- groups: "*.toolkit.fluxcd.io"
  kinds: [Bucket, GitRepository, HelmChart, HelmRelease, HelmRepository, ImageRepository, ImageUpdateAutomation,
    Kustomization, OCIRepository]
  pause:
  - {path: spec.suspend, value: true}
  reconcile: {annotation: reconcile.fluxcd.io/requestedAt}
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
  reverts:
  - &suspended {when: [{path: parent.spec.suspend, is: true}], at: when it is resumed, waits: true}
  - when: [{path: "live.metadata[*][kustomize.toolkit.fluxcd.io/reconcile]", is: disabled}]
    at: when it is no longer told to skip this object
    waits: true
  - when: [{path: "live.metadata[*][kustomize.toolkit.fluxcd.io/ssa]", is: [Ignore, IfNotPresent]}]
    at: only if its ssa mark is removed
    waits: true
  - {at: at its next run, interval-from: parent.spec.interval}
  source:
  - {label: repository, from: source.spec.url}
  - {label: branch, from: source.spec.ref.branch}
  - {label: path, from: parent.spec.path}
- managers: helm-controller
  forces: true
  runs: helm
  reverts:
  - *suspended
  - when:
    - {path: parent.spec.driftDetection.mode, is: enabled}
    - {path: "live.metadata[*][helm.toolkit.fluxcd.io/driftDetection]", is-not: disabled}
    at: at its next run
    interval-from: parent.spec.interval
  - {at: at its next upgrade, waits: true}
  source:
  - {label: HelmRelease, from: parent.metadata.name}
  - {label: chart, from: parent.spec.chart.spec.chart}
  - {label: repository, from: source.spec.url}
  records-namespace-from: spec.storageNamespace
  marks:
  - name-from: metadata.labels.helm.toolkit.fluxcd.io/name
    namespace-from: metadata.labels.helm.toolkit.fluxcd.io/namespace
    groups: helm.toolkit.fluxcd.io
    kinds: HelmRelease
