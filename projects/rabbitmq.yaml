# Source: rabbitmq/cluster-operator internal/controller/rabbitmqcluster_controller.go, config/manager/manager.yaml
# Source: rabbitmq/messaging-topology-operator api/v1beta1/queue_types.go, rabbitmqclient/cluster_reference.go
version: 1
name: RabbitMQ
resources:
- groups: rabbitmq.com
  kinds: RabbitmqCluster
  operator:
    labels: {app.kubernetes.io/name: rabbitmq-cluster-operator}
  pause:
  - {path: metadata.labels.rabbitmq.com/pauseReconciliation, value: "true"}
- groups: rabbitmq.com
  depends-on:
  - {path: spec.rabbitmqClusterReference, kind: RabbitmqCluster}
