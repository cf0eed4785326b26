# Source: carvel-dev/kapp pkg/kapp/app (apps.go, app_meta.go, recorded_app.go), pkg/kapp/diff/resource_with_history.go
version: 1
name: kapp
added-keys: kapp.k14s.io/*
copies:
- {annotation: kapp.k14s.io/original, holds: manifest}
deployers:
- marks:
  - name-from: metadata.labels.kapp.k14s.io/app
    id: {labels: {kapp.k14s.io/is-app: "*"}, path: data.spec, json-field: labelValue}
