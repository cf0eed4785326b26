# Source: rancher/wrangler pkg/apply/desiredset_apply.go, pkg/apply/desiredset_compare.go
version: 1
name: wrangler
added-keys: objectset.rio.cattle.io/*
copies:
- {annotation: objectset.rio.cattle.io/applied, holds: manifest, cut-at: 64}
parent-marks:
- name-from: metadata.annotations.objectset.rio.cattle.io/owner-name
  namespace-from: metadata.annotations.objectset.rio.cattle.io/owner-namespace
  kind-from: metadata.annotations.objectset.rio.cattle.io/owner-gvk
