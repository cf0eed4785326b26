# Source: istio/istio pkg/kube/inject/inject.go
version: 1
name: Istio
sidecars: istio-proxy
