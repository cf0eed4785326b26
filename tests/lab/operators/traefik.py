"""Traefik as a Gateway API controller: it only watches and writes status. Its package has no manifests, so these are ours."""

from pathlib import Path

from stage import fault, pods

VERSIONS = "3.6.9", "3.6.12"
IMAGE = "docker.io/traefik"
ENTRYPOINT = ["traefik"]
DEPLOYMENT = "traefik/traefik"
WORKING = r"Starting provider.*gateway\.Provider"
RESOURCE = "httproute/web"
PROVIDER = "--providers.kubernetesgateway"
KINDS = ["gatewayclasses", "gateways", "httproutes", "grpcroutes", "referencegrants", "backendtlspolicies"]


def install(lab, release, version):
    lab.namespace, before = lab.home, lab.namespace
    lab.kustomize(release / "gateway-api/config/crd")
    read, gateway = ["get", "list", "watch"], ["gateway.networking.k8s.io"]
    lab.apply("ServiceAccount", "traefik")
    lab.apply("ClusterRole", "traefik", rules=[
        {"apiGroups": [""], "resources": ["namespaces", "services", "secrets", "configmaps"], "verbs": read},
        {"apiGroups": ["discovery.k8s.io"], "resources": ["endpointslices"], "verbs": read},
        {"apiGroups": gateway, "resources": KINDS, "verbs": read},
        {"apiGroups": gateway, "resources": [f"{kind}/status" for kind in KINDS], "verbs": ["update"]}])
    lab.apply("ClusterRoleBinding", "traefik", roleRef={"kind": "ClusterRole", "name": "traefik"},
              subjects=[{"kind": "ServiceAccount", "name": "traefik", "namespace": "traefik"}])
    lab.apply("GatewayClass", "traefik", spec={"controllerName": "traefik.io/gateway-controller"})
    args = ["--global.checknewversion=false", "--global.sendanonymoususage=false", "--log.level=INFO",
            "--entrypoints.web.address=127.0.0.1:8000", "--entrypoints.websecure.address=127.0.0.1:8443",
            PROVIDER, f"{PROVIDER}.statusaddress.ip=127.0.0.1"]
    deployment(lab, "traefik", pods("traefik", f"{IMAGE}:v{version}", {"args": args}, serviceAccountName="traefik"))
    lab.namespace = before


def deployment(lab, name, template, replicas=1):
    labels = {"app.kubernetes.io/name": name}
    lab.apply("Deployment", name, {"labels": labels}, spec={
        "replicas": replicas, "selector": {"matchLabels": labels}, "template": template | {"metadata": {"labels": labels}}})


def shop(lab, replicas=1):
    deployment(lab, "shop", pods("shop", "registry.example.com/shop:1.0"), replicas)


def service(lab, port=80, selects="shop"):
    lab.apply("Service", "shop", spec={"selector": {"app.kubernetes.io/name": selects},
                                       "ports": [{"name": "http", "port": port, "targetPort": 8080}]})


def gateway(lab, class_name="traefik", **listener):
    lab.apply("Gateway", "edge", spec={"gatewayClassName": class_name, "listeners": [
        {"name": "web", "port": 8000, "protocol": "HTTP", "hostname": f"*.{lab.namespace}.example.com"} | listener]})


def route(lab, host=None, parent=None, **rule):
    lab.apply("HTTPRoute", "web", spec={
        "parentRefs": [{"name": "edge"} | (parent or {})], "hostnames": [host or f"shop.{lab.namespace}.example.com"],
        "rules": [{"backendRefs": [{"name": "shop", "port": 80}]} | rule]})


def running(lab):
    shop(lab)
    service(lab)
    gateway(lab)
    lab.wait("EndpointSlice", '"ready":true')
    lab.wait("Gateway", '"status":"True","type":"Programmed"')
    route(lab)
    lab.wait("HTTPRoute", '"status":"True","type":"ResolvedRefs"')


def healthy(lab):
    lab.slow_start()
    shop(lab)
    service(lab)
    gateway(lab)
    route(lab)
    lab.wait("Pod", "ContainerCreating")
    lab.wait("HTTPRoute", "ResolvedRefs")
    yield "starting"
    lab.finish_start()
    running(lab)
    yield "running"
    lab.slow_start()
    shop(lab, 3)
    lab.wait("Pod", "ContainerCreating", 2)
    yield "scaling"
    lab.finish_start()
    lab.wait("Deployment", '"availableReplicas":3')


@fault(story="After a release of the shop, its route answers 500.",
       cause="Service shop now has the port 8080, and the route still names 80.",
       ask=RESOURCE, object=["HTTPRoute/web", "Service/shop"], mentions=["shop", "80"])
def service_port_changed(lab):
    running(lab)
    service(lab, port=8080)
    lab.wait("HTTPRoute", '"status":"False","type":"ResolvedRefs"')


@fault(story="After a release of the shop, its route answers 503.",
       cause="Service shop now selects app.kubernetes.io/name=shop-frontend, which no Pod has.",
       ask=RESOURCE, object=["HTTPRoute/web", "Service/shop"], mentions=["shop-frontend"])
def service_selects_nothing(lab):
    running(lab)
    service(lab, selects="shop-frontend")
    lab.wait("EndpointSlice", r'"endpoints":(null|\[\])')


@fault(story="The shop moved to a new domain, which answers 404.",
       cause="The route's hostname shop.example.org is outside the hostname of the Gateway's listener.",
       ask=RESOURCE, object=["HTTPRoute/web", "Gateway/edge"], mentions=["NoMatchingListenerHostname"])
def hostname_outside_listener(lab):
    running(lab)
    route(lab, host="shop.example.org")
    lab.wait("HTTPRoute", "NoMatchingListenerHostname")


@fault(story="The Gateway was switched to HTTPS, and the route is down.",
       cause="The listener's Secret edge-tls has the keys cert and key, not tls.crt and tls.key.",
       ask=RESOURCE, object=["Gateway/edge", "Secret/edge-tls"], mentions=["edge-tls", "tls.crt"])
def certificate_keys_wrong(lab):
    running(lab)
    lab.apply("Secret", "edge-tls", stringData={"cert": Path(lab.cluster.cert).read_text(), "key": Path(lab.cluster.key).read_text()})
    gateway(lab, port=8443, protocol="HTTPS", tls={"certificateRefs": [{"name": "edge-tls"}]})
    lab.wait("Gateway", "InvalidCertificateRef")


@fault(story="A new Gateway and its route never get an address.",
       cause="The Gateway names the GatewayClass traefik-v2, and there is only traefik.",
       ask=RESOURCE, object=["Gateway/edge", "GatewayClass/traefik-v2"], mentions=["traefik-v2"])
def class_missing(lab):
    shop(lab)
    service(lab)
    gateway(lab, "traefik-v2")
    route(lab)
    lab.wait("EndpointSlice", '"ready":true')


@fault(story="The Gateway's listener was renamed, and the route answers 404.",
       cause="The route's parentRef has the sectionName web, and the listener is now called http.",
       ask=RESOURCE, object=["HTTPRoute/web", "Gateway/edge"], mentions=["sectionName"])
def listener_renamed(lab):
    running(lab)
    route(lab, parent={"sectionName": "web"})
    lab.wait("HTTPRoute", '"observedGeneration":2')
    gateway(lab, name="http")
    lab.wait("HTTPRoute", "NoMatchingParent")


@fault(story="Since Traefik's upgrade, a route answers 404. Its status is all good.",
       cause="Traefik now has --providers.kubernetesgateway.namespaces=healthy, which leaves this namespace out.",
       ask=RESOURCE, object=["HTTPRoute/web", "Gateway/edge", "Deployment/traefik"], mentions=["kubernetesgateway.namespaces"])
def namespace_not_watched(lab):
    running(lab)
    lab.change_operator(lambda container: container["args"].append(f"{PROVIDER}.namespaces=healthy"))
    lab.wait_operator()


@fault(story="Since Traefik's upgrade, every route answers 404. Their status is all good.",
       cause="The ClusterRole is an older release's and lacks backendtlspolicies, so Traefik's caches never fill.",
       ask=RESOURCE, object=["HTTPRoute/web", "*/traefik", "Pod/traefik-*"], mentions=["backendtlspolicies"])
def role_is_older(lab):
    running(lab)
    lab.revoke("traefik", "backendtlspolicies")
    lab.restart_operator()
    lab.wait_operator()
    lab.wait_log("backendtlspolicies.*forbidden", 3)
