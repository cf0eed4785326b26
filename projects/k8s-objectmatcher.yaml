# Source: banzaicloud/k8s-objectmatcher patch/annotation.go
version: 1
name: k8s-objectmatcher
copies:
- {annotation: banzaicloud.com/last-applied, holds: manifest}
