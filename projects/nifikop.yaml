# Source: konpyutaika/nifikop pkg/util/nifi/common.go
version: 1
name: nifikop
parent-marks:
- {name-from: metadata.labels.nifi_cr, kinds: NifiCluster}
