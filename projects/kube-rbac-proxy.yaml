# Source: brancz/kube-rbac-proxy examples/non-resource-url/deployment.yaml
version: 1
name: kube-rbac-proxy
sidecars: kube-rbac-proxy
