# Its release records need code: src/analysis/projects/helm.
# Source: helm/helm pkg/action/validate.go, pkg/action/hooks.go, pkg/storage/driver/secrets.go
version: 1
name: Helm
managed-by: helm*
added-keys: meta.helm.sh/*
deployers:
- managers: helm
  marks:
  - name-from: metadata.annotations.meta.helm.sh/release-name
    namespace-from: metadata.annotations.meta.helm.sh/release-namespace
    kinds: [HelmRelease, HelmChart]
  - name-from: metadata.annotations.meta.helm.sh/release-name
    namespace-from: metadata.annotations.meta.helm.sh/release-namespace
    id: {labels: {owner: helm}, path: metadata.labels.name}
  source:
  - {label: release, from: live.metadata.annotations.meta.helm.sh/release-name}
  - {label: chart, from: live.metadata.labels.helm.sh/chart}
  rules:
  - when:
    - {path: manifest.metadata.annotations.helm.sh/hook, exists: true}
    - {path: manifest.metadata.annotations.helm.sh/hook, excludes: "*-upgrade"}
    then: skip
    because: it is a Helm hook that no upgrade runs
  # The old hook is deleted first, unless other policies alone are given.
  - when:
    - {path: manifest.metadata.annotations.helm.sh/hook, exists: true}
    - any:
      - {path: manifest.metadata.annotations.helm.sh/hook-delete-policy, exists: false}
      - {path: manifest.metadata.annotations.helm.sh/hook-delete-policy, includes: before-hook-creation}
    then: recreate
    because: it is a Helm hook, which is deleted and created again
