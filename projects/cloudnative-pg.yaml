# Source: cloudnative-pg/cloudnative-pg api/v1 (cluster_types.go, backup_types.go, database_types.go, pooler_types.go,
#   scheduledbackup_types.go), pkg/utils/labels_annotations.go, pkg/resources/status, config/manager/manager.yaml,
#   internal/cmd/plugin/reload/reload.go
version: 1
name: CloudNativePG
parent-marks:
- {name-from: metadata.labels.cnpg.io/cluster, groups: postgresql.cnpg.io, kinds: Cluster}
resources:
- groups: postgresql.cnpg.io
  kinds: [Backup, Cluster, Pooler, ScheduledBackup]
  operator:
    labels: {app.kubernetes.io/name: cloudnative-pg}
- groups: postgresql.cnpg.io
  kinds: Cluster
  reconcile: {annotation: cnpg.io/reloadedAt}
  status:
  # Ready is false in every phase but the healthy one.
  - when: [{path: status.phase, is: [Cluster upgrade delayed, Primary instance is being restarted*]}]
    state: progressing
    message-from: status.phaseReason
  depends-on:
  - {path: spec.imageCatalogRef}
  pause:
  - {path: metadata.annotations.cnpg.io/reconciliationLoop, value: disabled}
  - {path: metadata.annotations.cnpg.io/reconcilePodSpec, value: disabled, role: resume-only}
- groups: postgresql.cnpg.io
  kinds: [Backup, Database, Pooler, ScheduledBackup]
  depends-on:
  - {path: spec.cluster, kind: Cluster}
# A schedule, though its name ends like a run's.
- groups: postgresql.cnpg.io
  kinds: ScheduledBackup
  one-off: false
