# Source: argoproj/argo-cd common/common.go, docs/user-guide/auto_sync.md, pkg/apis/application/v1alpha1/types.go, manifests/base/application-controller
# Source: argoproj/gitops-engine pkg/sync/common/types.go, pkg/sync/hook, pkg/sync/sync_context.go
version: 1
name: Argo CD
managed-by: argocd*
added-keys: [argocd.argoproj.io/installation-id, argocd.argoproj.io/instance]
resources:
- groups: argoproj.io
  kinds: Application
  operator:
    labels: {app.kubernetes.io/name: argocd-application-controller}
  status:
  # It could not compare the cluster with Git, so a good health proves little.
  - when: [{path: status.sync.status, is: Unknown}, {path: status.health.status, is: Healthy}]
    state: unknown
    reason: SyncUnknown
  children:
  - path: status.resources[hook!=true]
    format: complete
    # Only if it deploys to this cluster.
    when:
    - any: [{path: spec.destination.server, exists: false}, {path: spec.destination.server, is: "*kubernetes.default*"}]
    - any: [{path: spec.destination.name, exists: false}, {path: spec.destination.name, is: in-cluster}]
  pause:
  - {path: metadata.annotations.argocd.argoproj.io/skip-reconcile, value: "true", read-as: boolean}
  # Turning this on starts syncs, and with them pruning.
  - {path: spec.syncPolicy.automated.enabled, value: false, role: read-only}
  reconcile: {annotation: argocd.argoproj.io/refresh, value: normal}
deployers:
- managers: argocd*
  forces: true
  server-side-option: ServerSideApply=true
  marks:
  - name-from: metadata.annotations.argocd.argoproj.io/tracking-id
    format: tracking-id
    groups: argoproj.io
    kinds: Application
  - name-from: metadata.labels.app.kubernetes.io/instance
    shared: true
    groups: argoproj.io
    kinds: Application
  reverts:
  - when: [{path: parent.metadata.annotations.argocd.argoproj.io/skip-reconcile, is: "true"}]
    at: when it is resumed
    waits: true
  - when: [{any: [{path: parent.spec.syncPolicy.automated, exists: false}, {path: parent.spec.syncPolicy.automated.enabled, is: false}]}]
    at: at the next sync that someone starts
    waits: true
  - when: [{path: parent.spec.syncPolicy.automated.selfHeal, is: true}, {path: parent.spec.ignoreDifferences, exists: true}]
    at: by self-heal, usually within seconds, unless its ignoreDifferences covers these fields
  - when: [{path: parent.spec.syncPolicy.automated.selfHeal, is: true}]
    at: by self-heal, usually within seconds
  - {at: at the next change of its source, waits: true}
  source:
  - {label: repository, from: parent.spec.source.repoURL}
  - {label: revision, from: parent.spec.source.targetRevision}
  - {label: path, from: parent.spec.source.path}
  - {label: chart, from: parent.spec.source.chart}
  - {label: repository, from: "parent.spec.sources[*].repoURL"}
  rules:
  - when: [{path: manifest.metadata.annotations.argocd.argoproj.io/hook, is: Skip}]
    then: skip
    because: Argo CD is told to skip it
  - when:
    - {path: manifest.metadata.annotations.argocd.argoproj.io/hook, exists: false}
    - {path: manifest.metadata.annotations.helm.sh/hook, exists: true}
    - {path: manifest.metadata.annotations.helm.sh/hook, excludes: ["*-install", "*-upgrade"]}
    then: skip
    because: it is a Helm hook that no sync runs
  # The old hook is deleted first, unless other policies alone are given.
  - when:
    - &is-hook
      any:
      - {path: manifest.metadata.annotations.argocd.argoproj.io/hook, exists: true}
      - {path: manifest.metadata.annotations.helm.sh/hook, exists: true}
    - {path: manifest.metadata.annotations.argocd.argoproj.io/hook-delete-policy, exists: false}
    - {path: manifest.metadata.annotations.helm.sh/hook-delete-policy, exists: false}
    then: recreate
    because: it is a hook, which is deleted and created again
  - when:
    - *is-hook
    - any:
      - {path: manifest.metadata.annotations.argocd.argoproj.io/hook-delete-policy, includes: BeforeHookCreation}
      - {path: manifest.metadata.annotations.helm.sh/hook-delete-policy, includes: before-hook-creation}
    then: recreate
    because: it is a hook, which is deleted and created again
  - when:
    - {path: &options manifest.metadata.annotations.argocd.argoproj.io/sync-options, includes: Force=true}
    - {path: *options, includes: Replace=true}
    # It updates these two in place of replacing them.
    - {path: manifest.kind, is-not: [CustomResourceDefinition, Namespace]}
    then: recreate
    because: Argo CD is told to delete it and create it again
  # `kubectl apply --force` deletes and creates what is invalid, but only on the client side.
  - when:
    - {path: *options, includes: Force=true}
    - {path: *options, excludes: [Replace=true, ServerSideApply=true]}
    - {path: "live.metadata.managedFields[operation=Apply].manager", is-not: argocd*}
    then: recreate
    because: Argo CD is told to delete it and create it again
  # It runs at every sync the hooks that Helm runs only once.
  - when: [{path: manifest.metadata.annotations.helm.sh/hook, includes: ["*-install", "*-upgrade"]}]
    then: update
    because: it is a hook that is kept between syncs
