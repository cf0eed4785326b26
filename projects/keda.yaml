# Source: kedacore/keda apis/keda/v1alpha1/scaledobject_types.go, config/manager/manager.yaml
version: 1
name: KEDA
resources:
- groups: keda.sh
  kinds: [ScaledJob, ScaledObject]
  operator: {names: keda-operator}
  pause:
  - path: metadata.annotations.autoscaling.keda.sh/paused
    value: "true"
    read-as: unless-false
    effect: Until it is resumed, its workload is not scaled.
- groups: keda.sh
  kinds: ScaledObject
  pause:
  - {path: metadata.annotations.autoscaling.keda.sh/paused-replicas, value: "0", read-as: presence, role: resume-only}
