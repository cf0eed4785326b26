# Source: elastic/cloud-on-k8s pkg/controller/common/unmanaged.go, pkg/controller/common/reconciler/secret.go,
#   pkg/controller/elasticsearch/label/label.go, pkg/apis/common/v1/common.go, pkg/apis/elasticsearch/v1/status.go,
#   the types of each application in pkg/apis, deploy/eck-operator/templates/_helpers.tpl
version: 1
name: ECK
parent-marks:
- name-from: metadata.labels.eck.k8s.elastic.co/owner-name
  namespace-from: metadata.labels.eck.k8s.elastic.co/owner-namespace
  kind-from: metadata.labels.eck.k8s.elastic.co/owner-kind
- name-from: metadata.labels.elasticsearch.k8s.elastic.co/cluster-name
  groups: elasticsearch.k8s.elastic.co
  kinds: Elasticsearch
resources:
- groups: "*.k8s.elastic.co"
  kinds: [Agent, ApmServer, Beat, ElasticMapsServer, Elasticsearch, ElasticsearchAutoscaler, EnterpriseSearch, Kibana,
    Logstash, StackConfigPolicy]
  operator:
    names: elastic-operator
    labels: {control-plane: elastic-operator}
  pause:
  - {path: metadata.annotations.eck.k8s.elastic.co/managed, value: "false"}
  - {path: metadata.annotations.common.k8s.elastic.co/pause, value: "true", role: resume-only}
  - {path: metadata.annotations.eck.k8s.elastic.co/pause-orchestration, value: "true", role: resume-only}
- groups: "*.k8s.elastic.co"
  kinds: [Agent, ApmServer, Beat, EnterpriseSearch, Kibana]
  depends-on:
  - {path: spec.elasticsearchRef, group: elasticsearch.k8s.elastic.co, kind: Elasticsearch}
  - {path: "spec.elasticsearchRefs[*]", group: elasticsearch.k8s.elastic.co, kind: Elasticsearch}
  - {path: spec.kibanaRef, group: kibana.k8s.elastic.co, kind: Kibana}
- groups: elasticsearch.k8s.elastic.co
  kinds: Elasticsearch
  status:
  # The phase tells of the operator's own work, and says Ready of a cluster whose health it cannot read.
  - when: [{path: status.health, is: unknown}, {path: status.phase, is: Ready}]
    state: unknown
    reason: HealthUnknown
