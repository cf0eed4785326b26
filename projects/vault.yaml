# Source: hashicorp/vault-k8s agent-inject/agent/container_sidecar.go
version: 1
name: Vault
sidecars: vault-agent
