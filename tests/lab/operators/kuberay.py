"""KubeRay, on controller-runtime. It makes bare Pods. It dials Ray only for a running RayJob or a RayService."""

from stage import fault, pods

VERSIONS = "1.4.0", "1.5.0"
IMAGE = "quay.io/kuberay/operator"
DEPLOYMENT = "ray-system/kuberay-operator"
WORKING = "controllers.RayCluster.*Starting workers"
RESOURCE = "raycluster/train"
RAY = "rayproject/ray:2.46.0"


def install(lab, release, version):
    lab.kustomize(release / "source/config/crd")
    lab.wait("CustomResourceDefinition", '"type":"Established","status":"True"', 3)
    lab.kustomize(release / "source/config/default", ("namespace: default", "namespace: ray-system"),
                  (f"{IMAGE}:.*", f"{IMAGE}:v{version}"))


def group(name="cpu", replicas=1, image=RAY, container=None):
    return {"groupName": name, "replicas": replicas, "minReplicas": 0, "maxReplicas": 5, "rayStartParams": {},
            "template": pods("ray-worker", image, container)}


def cluster(lab, *groups, image=RAY, metadata=None, **spec):
    lab.apply("RayCluster", "train", metadata, spec={
        "rayVersion": image.split(":")[1], "headGroupSpec": {"rayStartParams": {}, "template": pods("ray-head", image)},
        "workerGroupSpecs": groups or [group(image=image)]} | spec)


def running(lab):
    cluster(lab)
    lab.wait("RayCluster", '"readyWorkerReplicas":1.*"state":"ready"')


def healthy(lab):
    lab.slow_start()
    cluster(lab)
    lab.wait("Pod", "ContainerCreating", 2)
    yield "starting"
    lab.finish_start()
    running(lab)
    yield "running"
    lab.slow_start()
    cluster(lab, group(replicas=3))
    lab.wait("Pod", "ContainerCreating", 2)
    yield "scaling"
    lab.finish_start()
    lab.wait("RayCluster", '"readyWorkerReplicas":3')


@fault(story="A RayCluster was scaled from 1 to 4 workers, and has two.",
       cause="ResourceQuota compute allows 3 Pods.",
       ask=RESOURCE, object=["ResourceQuota/compute", "RayCluster/train"], mentions=["compute", "pods"])
def quota(lab):
    running(lab)
    lab.apply("ResourceQuota", "compute", spec={"hard": {"pods": "3"}})
    lab.wait("ResourceQuota", '"used"')
    cluster(lab, group(replicas=4))
    lab.wait_log("exceeded quota: compute", 3)
    lab.wait_ready(3)


@fault(story="A second worker group was added, and never comes up.",
       cause="Its image's tag, 2.46.0-py31, does not exist.",
       ask=RESOURCE, object=["RayCluster/train", "Pod/train-large-*"], mentions=["2.46.0-py31"])
def image_missing(lab):
    running(lab)
    lab.play_if("-py31", lab.kubelet.no_image)
    cluster(lab, group(), group("large", 2, f"{RAY}-py31"))
    lab.wait("Pod", "ImagePullBackOff", 2)


@fault(story="A group of GPU workers was added, and never comes up.",
       cause="No Node offers nvidia.com/gpu, so the scheduler cannot place its Pod.",
       ask=RESOURCE, object=["RayCluster/train", "Pod/train-gpu-*"], mentions=["nvidia.com/gpu"])
def no_gpu(lab):
    running(lab)
    cluster(lab, group(), group("gpu", container={"resources": {"limits": {"nvidia.com/gpu": "1"}}}))
    lab.wait("Event", "FailedScheduling")


@fault(story="Ray was updated to 2.47.0. The cluster is ready, and still runs the old version.",
       cause="KubeRay does not replace the Pods of a RayCluster when its templates change. Delete the Pods.",
       ask=RESOURCE, object=["RayCluster/train", "Pod/train-*"], mentions=["2.47.0", "2.46.0"], after=130)
def image_ignored(lab):
    running(lab)
    seen = lab.count_log(f'"{lab.namespace}"')
    cluster(lab, image="rayproject/ray:2.47.0")
    lab.wait_log(f'"{lab.namespace}"', seen + 3)


@fault(story="A RayCluster was scaled to 8 workers. It is ready, with five.",
       cause="The group's maxReplicas is 5, and the operator caps replicas at that.",
       ask=RESOURCE, object=["RayCluster/train"], mentions=["maxReplicas"])
def replicas_capped(lab):
    running(lab)
    cluster(lab, group(replicas=8))
    lab.wait("RayCluster", '"readyWorkerReplicas":5')


@fault(story="Fault tolerance was moved to its new field, and workers were added. None come.",
       cause="The old annotation ray.io/ft-enabled is still set, and the operator refuses to have both.",
       ask=RESOURCE, object=["RayCluster/train"], mentions=["ray.io/ft-enabled"])
def old_annotation(lab):
    running(lab)
    cluster(lab, group(replicas=3), metadata={"annotations": {"ray.io/ft-enabled": "true"}},
            gcsFaultToleranceOptions={"redisAddress": "redis:6379"})
    lab.wait("Event", "InvalidRayCluster")


@fault(story="A RayJob for the shared cluster never starts.",
       cause="Its clusterSelector names the RayCluster train-v1, and the cluster is now called train.",
       ask="rayjob/nightly", object=["RayJob/nightly", "RayCluster/train-v1"], mentions=["train-v1"])
def job_names_no_cluster(lab):
    running(lab)
    lab.apply("RayJob", "nightly", spec={"entrypoint": "python nightly.py", "clusterSelector": {"ray.io/cluster": "train-v1"}})
    lab.wait_log("train-v1.*not found", 3)


@fault(story="Since the operator's upgrade, a RayCluster no longer scales. It still says ready.",
       cause="The operator now has --watch-namespace=healthy, which leaves this namespace out.",
       ask=RESOURCE, object=["RayCluster/train", "Deployment/kuberay-operator"], mentions=["watch-namespace"])
def namespace_not_watched(lab):
    running(lab)
    lab.change_operator(lambda container: container["args"].append("--watch-namespace=healthy"))
    lab.wait_operator()
    cluster(lab, group(replicas=3))


@fault(story="Since the operator's upgrade, a RayCluster no longer scales.",
       cause="The operator is given the feature gate RayJobDeletionPolicies, which it does not know, and exits.",
       ask=RESOURCE, object=["RayCluster/train", "Deployment/kuberay-operator", "Pod/kuberay-operator-*"],
       mentions=["RayJobDeletionPolicies"])
def unknown_feature_gate(lab):
    running(lab)
    lab.change_operator(lambda container: container.update(args=["--feature-gates=RayJobDeletionPolicies=true"]))
    lab.wait_operator_crash()
    cluster(lab, group(replicas=3))
