# Source: kudobuilder/kudo pkg/util/kudo/labels.go
version: 1
name: KUDO
parent-marks:
- {name-from: metadata.labels.kudo.dev/instance, kinds: Instance}
