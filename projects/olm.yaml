# The Deployments of a ClusterServiceVersion need code: src/analysis/projects/olm.rs.
# Source: operator-framework/operator-lifecycle-manager pkg/lib/ownerutil/util.go,
#   pkg/controller/operators/decorators/operator.go, deploy/chart/templates
# Source: operator-framework/api pkg/operators/v1alpha1 (clusterserviceversion_types.go, subscription_types.go)
# Source: operator-framework/operator-controller internal/operator-controller/labels/labels.go
version: 1
name: OLM
managed-by: olm*
added-keys: [olm.*, operators.coreos.com/*]
parent-marks:
- name-from: metadata.labels.olm.owner
  namespace-from: metadata.labels.olm.owner.namespace
  kind-from: metadata.labels.olm.owner.kind
- name-from: metadata.labels.olm.operatorframework.io/owner-name
  kind-from: metadata.labels.olm.operatorframework.io/owner-kind
resources:
- groups: operators.coreos.com
  kinds: ClusterServiceVersion
  operator: {names: olm-operator}
  status:
  # Ready to be installed.
  - {when: [{path: status.phase, is: InstallReady}], state: progressing, message-from: status.message}
- groups: operators.coreos.com
  kinds: [CatalogSource, InstallPlan, Subscription]
  operator: {names: catalog-operator}
- groups: operators.coreos.com
  kinds: InstallPlan
  one-off: true
- groups: operators.coreos.com
  kinds: Subscription
  depends-on:
  - {path: spec.source, kind: CatalogSource, namespace-from: spec.sourceNamespace}
