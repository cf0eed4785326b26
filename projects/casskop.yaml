# Source: cscetbon/casskop api/v2/cassandracluster_types.go, controllers/cassandrabackup/reconcile.go, pkg/k8s/util.go
version: 1
name: casskop
copies:
- {annotation: "*.db.orange.com/last-applied-configuration", holds: handled-spec}
parent-marks:
- {name-from: metadata.labels.cassandracluster, kinds: CassandraCluster}
