# Source: operator-framework/operator-lib handler/enqueue_annotation.go
version: 1
name: operator-sdk
added-keys: operator-sdk/*
parent-marks:
- name-from: metadata.annotations.operator-sdk/primary-resource
  kind-from: metadata.annotations.operator-sdk/primary-resource-type
