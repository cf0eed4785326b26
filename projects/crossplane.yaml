# Source: crossplane/crossplane-runtime pkg/meta/meta.go, pkg/xcrd/schemas.go, pkg/resource/unstructured/composite/composite.go
# Source: crossplane/crossplane apis/core/v2/resource_cluster.go, apis/core/v2/resource_namespace.go,
#   internal/controller/pkg/manager/reconciler.go, cluster/charts/crossplane/templates/deployment.yaml
# Source: crossplane-contrib/provider-kubernetes apis/cluster/object, apis/namespaced/object
version: 1
name: Crossplane
parent-marks:
- name-from: metadata.labels.crossplane.io/composite
- name-from: metadata.labels.crossplane.io/claim-name
  namespace-from: metadata.labels.crossplane.io/claim-namespace
resources:
- groups: pkg.crossplane.io
  kinds: [Configuration, Function, Provider]
  operator:
    labels: {app: crossplane}
  pause:
  - {path: metadata.annotations.crossplane.io/paused, value: "true"}
# The managed resources of the usual providers.
- groups: ["*.crossplane.io", "*.upbound.io"]
  status:
  # Synced says only that the provider's last call went through.
  - when:
    - {path: "status.conditions[type=Ready]", exists: false}
    - {path: "status.conditions[type=Synced].status", is: true}
    - {path: spec.forProvider, exists: true}
    state: progressing
    reason: NotReadyYet
  pause:
  - {path: metadata.annotations.crossplane.io/paused, value: "true", when: [{path: spec.forProvider, exists: true}]}
# Composites, claims and other providers' resources may be of any group. A label proves nothing, since Crossplane puts
# it on whatever it composes. These fields are its own.
- groups: "*"
  children:
  - path: spec.resourceRefs[*]
    when: &is-composed
    - any: [{path: spec.compositionRef, exists: true}, {path: spec.crossplane.compositionRef, exists: true}]
  - {path: "spec.crossplane.resourceRefs[*]", when: *is-composed}
  - {path: spec.resourceRef, when: *is-composed}
  depends-on:
  - {path: spec.providerConfigRef, kind: ProviderConfig, when: [{path: spec.forProvider, exists: true}]}
  pause:
  - {path: metadata.annotations.crossplane.io/paused, value: "true", when: *is-composed}
  - path: metadata.annotations.crossplane.io/paused
    value: "true"
    when: [{path: spec.forProvider, exists: true}, {path: spec.providerConfigRef, exists: true}]
- groups: [kubernetes.crossplane.io, kubernetes.m.crossplane.io]
  kinds: Object
  manifests:
  - path: spec.forProvider.manifest
    observed: status.atProvider.manifest
    # Only if it may update its target. A pattern cannot name the policy `*`, so the others are ruled out.
    when:
    - {path: spec.managementPolicy, is-not: Observe*}
    - any:
      - {path: "spec.managementPolicies[*]", exists: false}
      - {path: "spec.managementPolicies[*]", is: Update}
      - {path: "spec.managementPolicies[*]", is-not: [Observe, Create, Delete, LateInitialize]}
