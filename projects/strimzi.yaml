# Source: strimzi/strimzi-kafka-operator api/src/main/java/io/strimzi/api (ResourceAnnotations.java, ResourceLabels.java,
#   kafka/model/rebalance/KafkaRebalanceState.java), the callers of Annotations.isReconciliationPausedWithAnnotation,
#   KafkaConnectAssemblyOperator.java, KafkaRebalanceAssemblyOperator.java,
#   install/cluster-operator/060-Deployment-strimzi-cluster-operator.yaml
version: 1
name: Strimzi
parent-marks:
- {name-from: metadata.labels.strimzi.io/cluster, kind-from: metadata.labels.strimzi.io/kind}
- {name-from: metadata.labels.strimzi.io/cluster, groups: kafka.strimzi.io, kinds: [Kafka, KafkaConnect]}
resources:
- groups: kafka.strimzi.io
  kinds: [Kafka, KafkaBridge, KafkaConnect, KafkaConnector, KafkaMirrorMaker2, KafkaRebalance, KafkaTopic, KafkaUser]
  pause:
  - {path: metadata.annotations.strimzi.io/pause-reconciliation, value: "true", read-as: any-case}
# Topics and users have operators of their own, which may watch another namespace than their Kafka's.
- groups: [kafka.strimzi.io, core.strimzi.io]
  kinds: [Kafka, KafkaBridge, KafkaConnect, KafkaConnector, KafkaMirrorMaker2, KafkaNodePool, KafkaRebalance, StrimziPodSet]
  operator: {names: strimzi-cluster-operator*}
- groups: kafka.strimzi.io
  kinds: KafkaConnector
  depends-on:
  - {path: metadata.labels.strimzi.io/cluster, kind: KafkaConnect}
- groups: kafka.strimzi.io
  kinds: KafkaRebalance
  one-off: true
  depends-on:
  - {path: metadata.labels.strimzi.io/cluster, kind: Kafka}
  status:
  - when: [{path: "status.conditions[status=True].type", is: PendingProposal}]
    state: progressing
    reason: PendingProposal
  # Nothing has been moved: the proposal waits for approval.
  - when: [{path: "status.conditions[status=True].type", is: ProposalReady}]
    state: idle
    reason: ProposalReady
- groups: core.strimzi.io
  kinds: StrimziPodSet
  manifests:
  - {path: "spec.pods[*]", not-applied-because: "a Pod is replaced, not updated"}
