"""Kueue, on controller-runtime, with its admission and conversion webhooks. It holds Jobs back until a queue has room."""

from stage import fault, pods

VERSIONS = "0.15.0", "0.15.1"
IMAGE = "registry.k8s.io/kueue/kueue"
DEPLOYMENT = "kueue-system/kueue-controller-manager"
WORKING = 'Starting workers.*"job"'
RESOURCE = "localqueue/batch"
JOB = ["Job/render", "Workload/job-render-*"]


def install(lab, release, version):
    image, gate = "controllerManager.manager.image", "controllerManager.featureGates[0]"
    lab.helm("kueue", release / "source/charts/kueue", f"{image}.repository={IMAGE}", f"{image}.tag=v{version}",
             f"{gate}.name=VisibilityOnDemand", f"{gate}.enabled=false")
    # The lab's API server has no certificates for aggregation, so the visibility API is off.
    for api in "v1beta1", "v1beta2":
        lab.delete(f"APIService/{api}.visibility.kueue.x-k8s.io")


def queues(lab, flavor=None, flavor_spec=None, **spec):
    """A LocalQueue, with a ClusterQueue and a ResourceFlavor of its own."""
    name = lab.namespace
    lab.apply("ResourceFlavor", f"{name}-nodes", spec=flavor_spec or {})
    lab.apply("ClusterQueue", f"{name}-pool", spec={"namespaceSelector": {}, "resourceGroups": [{
        "coveredResources": ["cpu"],
        "flavors": [{"name": flavor or f"{name}-nodes", "resources": [{"name": "cpu", "nominalQuota": "4"}]}]}]} | spec)
    lab.apply("LocalQueue", "batch", spec={"clusterQueue": f"{name}-pool"})


def job(lab, name="render", queue="batch", **requests):
    container = {"resources": {"requests": {"cpu": "1"} | requests}}
    lab.apply("Job", name, {"labels": {"kueue.x-k8s.io/queue-name": queue}},
              spec={"template": pods("main", "registry.example.com/render:1.0", container, restartPolicy="Never")})


def active(lab):
    queues(lab)
    lab.wait("LocalQueue", '"status":"True","type":"Active"')


def healthy(lab):
    active(lab)
    lab.slow_start()
    job(lab)
    lab.wait("Pod", "ContainerCreating")
    yield "starting"
    lab.finish_start()
    lab.wait("Job", '"ready":1')
    yield "running"
    job(lab, "second", cpu="3")
    lab.wait("Job", '"ready":1', 2)
    job(lab, "third", cpu="2")
    lab.wait("Workload", "insufficient unused quota")
    yield "busy"


@fault(story="A Job stays suspended.",
       cause="Its label names the LocalQueue default-batch, and the queue is now called batch.",
       ask="job/render", object=[*JOB, "LocalQueue/default-batch"], mentions=["default-batch"])
def queue_renamed(lab):
    active(lab)
    job(lab, queue="default-batch")
    lab.wait("Workload", "doesn't exist")


@fault(story="Since the queues were reorganised, a LocalQueue admits nothing.",
       cause="Its ClusterQueue names the ResourceFlavor spot-v2, which does not exist.",
       ask=RESOURCE, object=["ClusterQueue/*-pool", "ResourceFlavor/spot-v2"], mentions=["spot-v2"])
def flavor_missing(lab):
    active(lab)
    queues(lab, flavor="spot-v2")
    lab.wait("LocalQueue", '"status":"False","type":"Active"')
    job(lab)
    lab.wait("Workload", "inactive")


@fault(story="A Job stays suspended in an empty queue.",
       cause="It asks for 6 CPUs, and the ClusterQueue can never give more than 4.",
       ask="job/render", object=[*JOB, "ClusterQueue/*-pool"], mentions=["cpu", "maximum capacity"], after=610)
def larger_than_quota(lab):
    active(lab)
    job(lab, cpu="6")
    lab.wait("Workload", "maximum capacity")


@fault(story="Since Jobs got requests for memory, they stay suspended.",
       cause="The ClusterQueue covers only cpu, so it admits nothing that asks for memory.",
       ask=RESOURCE, object=[*JOB, "ClusterQueue/*-pool", "LocalQueue/batch"], mentions=["memory"], after=610)
def resource_not_covered(lab):
    active(lab)
    job(lab, memory="1Gi")
    lab.wait("Workload", "memory unavailable")


@fault(story="Since the maintenance, a Job stays suspended.",
       cause="The ClusterQueue was left with stopPolicy Hold.",
       ask="job/render", object=["ClusterQueue/*-pool"], mentions=["stop"])
def queue_left_on_hold(lab):
    active(lab)
    queues(lab, stopPolicy="Hold")
    lab.wait("LocalQueue", '"status":"False","type":"Active"')
    job(lab)
    lab.wait("Workload", "inactive")


@fault(story="A Job stays suspended, though its queues are active and empty.",
       cause="The ClusterQueue's namespaceSelector wants tier=research, which the namespace lacks.",
       ask="job/render", object=[*JOB, "ClusterQueue/*-pool", "Namespace/*"], mentions=["namespace", "selector"], after=610)
def namespace_not_selected(lab):
    queues(lab, namespaceSelector={"matchLabels": {"tier": "research"}})
    lab.wait("LocalQueue", '"status":"True","type":"Active"')
    job(lab)
    lab.wait("Workload", "doesn't match")


@fault(story="A Job was admitted, and its Pod stays Pending.",
       cause="The ResourceFlavor adds the node selector pool=spot-2023, which no Node has any more.",
       ask="job/render", object=[*JOB, "Pod/render-*", "ResourceFlavor/*-nodes"], mentions=["spot-2023"])
def flavor_fits_no_node(lab):
    queues(lab, flavor_spec={"nodeLabels": {"pool": "spot-2023"}})
    job(lab)
    lab.wait("Event", "FailedScheduling")


@fault(story="A Job stays suspended, though the Job before it is gone.",
       cause="Kueue was scaled to 0 for maintenance, and left so.",
       ask="job/render", object=["Deployment/kueue-controller-manager"], mentions=["kueue-controller-manager"])
def scaled_to_zero(lab):
    active(lab)
    job(lab, "first", cpu="4")
    lab.wait("Job", '"ready":1')
    job(lab)
    lab.wait("Workload", "insufficient unused quota")
    lab.scale_operator_to_zero()
    lab.delete("Job/first?propagationPolicy=Background")
