# Source: prometheus-operator/prometheus-operator pkg/apis/monitoring/v1 (alertmanager_types.go, prometheus_types.go,
#   thanos_types.go), example/rbac/prometheus-operator/prometheus-operator-deployment.yaml
version: 1
name: prometheus-operator
resources:
- groups: monitoring.coreos.com
  kinds: [Alertmanager, Prometheus, PrometheusAgent, ThanosRuler]
  operator:
    labels: {app.kubernetes.io/name: prometheus-operator}
  pause:
  - {path: spec.paused, value: true}
