# Source: kubernetes-sigs/gateway-api apis/v1 (gateway_types.go, shared_types.go, object_reference_types.go)
version: 1
name: Gateway API
resources:
- groups: gateway.networking.k8s.io
  kinds: Gateway
  depends-on:
  - {path: spec.gatewayClassName, kind: GatewayClass}
  - {path: "spec.listeners[*].tls.certificateRefs[*]", group: "", kind: Secret}
- groups: gateway.networking.k8s.io
  kinds: "*Route"
  depends-on:
  - {path: "spec.parentRefs[*]", kind: Gateway}
  # A backend of weight 0 is sent nothing.
  - {path: "spec.rules[*].backendRefs[weight!=0]", group: "", kind: Service}
