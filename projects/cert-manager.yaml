# Source: cert-manager/cert-manager pkg/issuer/helper.go, pkg/apis/certmanager/v1, pkg/apis/acme/v1/types_order.go,
#   deploy/charts/cert-manager/templates/deployment.yaml
version: 1
name: cert-manager
resources:
- groups: [cert-manager.io, acme.cert-manager.io]
  operator:
    labels: {app.kubernetes.io/name: cert-manager, app.kubernetes.io/component: controller}
- groups: [cert-manager.io, acme.cert-manager.io]
  kinds: [Certificate, CertificateRequest, Challenge, Order]
  depends-on:
  - {path: spec.issuerRef, group: cert-manager.io, kind: Issuer}
- groups: acme.cert-manager.io
  kinds: Order
  status:
  # Ready to be finalized: there is no certificate yet.
  - {when: [{path: status.state, is: ready}], state: progressing, reason: Finalizing}
  - {when: [{path: status.state, is: valid}], state: completed}
