# Source: linkerd/linkerd2 charts/partials/templates/_proxy.tpl
version: 1
name: Linkerd
sidecars: linkerd-proxy
