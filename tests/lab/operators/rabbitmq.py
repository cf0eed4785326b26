"""The RabbitMQ cluster operator, on controller-runtime. It makes a StatefulSet with claims."""

import time

from stage import fault

VERSIONS = "2.17.2", "2.18.0"
IMAGE = "rabbitmqoperator/cluster-operator"
DEPLOYMENT = "rabbitmq-system/rabbitmq-cluster-operator"
WORKING = "Starting workers"
RESOURCE = "rabbitmqcluster/bus"
FAMILY = ["RabbitmqCluster/bus", "StatefulSet/bus-server", "Pod/bus-server-*"]


def install(lab, release, version):
    lab.kustomize(release / "source/config/installation", (f"{IMAGE}:.*", f"{IMAGE}:{version}"))
    lab.apply("StorageClass", "standard", provisioner="kubernetes.io/no-provisioner")


def cluster(lab, metadata=None, **spec):
    for number in range(spec.get("replicas", 1)):
        lab.apply("PersistentVolume", f"{lab.namespace}-{number}", spec={
            "storageClassName": "standard", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"],
            "hostPath": {"path": "/data"}, "claimRef": {"namespace": lab.namespace, "name": f"persistence-bus-server-{number}"}})
    lab.apply("RabbitmqCluster", "bus", metadata, spec={
        "skipPostDeploySteps": True, "persistence": {"storageClassName": "standard", "storage": "10Gi"}} | spec)


def create(lab, **spec):
    lab.slow_start()
    cluster(lab, **spec)
    lab.wait("Pod", "ContainerCreating")
    # This annotation asks the operator to run rabbitmqctl in the first Pod. A played Pod runs nothing.
    lab.edit("StatefulSet/bus-server", lambda thing: thing["metadata"]["annotations"].pop("rabbitmq.com/createdAt"))


def look_again(lab, endpoints):
    """The operator reads EndpointSlices, and does not watch them. A change to a child wakes it once they are as wanted."""
    lab.wait("EndpointSlice", rf'^(?=.*"ready":{endpoints}).*"kubernetes.io/service-name":"bus"')
    lab.edit("ServiceAccount/bus-server", lambda thing: thing["metadata"].setdefault("annotations", {}).update({"lab/endpoints": endpoints}))


def settle(lab, replicas=1):
    lab.finish_start()
    lab.wait("StatefulSet", f'"readyReplicas":{replicas}')
    look_again(lab, "true")
    lab.wait("RabbitmqCluster", '"True","type":"AllReplicasReady".*"True","type":"ClusterAvailable".*"True","type":"ReconcileSuccess"')


def running(lab, replicas=1):
    create(lab, replicas=replicas)
    settle(lab, replicas)


def healthy(lab):
    create(lab)
    yield "starting"
    settle(lab)
    yield "running"
    lab.slow_start()
    cluster(lab, replicas=3)
    lab.wait("Pod", "ContainerCreating", 2)
    yield "scaling"
    settle(lab, 3)


@fault(story="A RabbitmqCluster was scaled from 3 nodes to 1, and keeps three.",
       cause="The operator does not scale down, and says so.",
       ask=RESOURCE, object=["RabbitmqCluster/bus"], mentions=["Scale down not supported"])
def scale_down(lab):
    running(lab, 3)
    cluster(lab, replicas=1)
    lab.wait("RabbitmqCluster", "UnsupportedOperation")


@fault(story="TLS was turned on, and nothing happens.",
       cause="spec.tls.secretName is bus-tls, and the Secret is called bus-server-tls.",
       ask=RESOURCE, object=["RabbitmqCluster/bus", "Secret/bus-tls"], mentions=["bus-tls"])
def tls_secret_missing(lab):
    running(lab)
    lab.apply("Secret", "bus-server-tls", stringData={"tls.crt": "made-up", "tls.key": "made-up"})
    cluster(lab, tls={"secretName": "bus-tls"})
    lab.wait("RabbitmqCluster", "TLSError")


@fault(story="A new RabbitmqCluster never starts.",
       cause="Its claim names the StorageClass gp2, which does not exist.",
       ask=RESOURCE, object=[*FAMILY, "PersistentVolumeClaim/persistence-bus-server-0", "StorageClass/gp2"], mentions=["gp2"])
def storage_class_missing(lab):
    lab.apply("RabbitmqCluster", "bus", spec={"persistence": {"storageClassName": "gp2"}})
    lab.wait("Event", "ProvisioningFailed")
    lab.wait("Event", "FailedScheduling")


@fault(story="The disk was raised to 20Gi. It is still 10Gi, and the StatefulSet is gone.",
       cause="StorageClass standard does not allow expansion, so the claim's change is refused.",
       ask=RESOURCE, object=[*FAMILY, "PersistentVolumeClaim/persistence-bus-server-0", "StorageClass/standard"],
       mentions=["resize", "persistence-bus-server-0"])
def claim_cannot_grow(lab):
    running(lab)
    cluster(lab, persistence={"storageClassName": "standard", "storage": "20Gi"})
    lab.wait("RabbitmqCluster", "FailedReconcilePVC")
    lab.wait_log("support resize", 2)


@fault(story="A new image was set, and the Pod keeps the old one.",
       cause="The label rabbitmq.com/pauseReconciliation was left on after maintenance.",
       ask=RESOURCE, object=["RabbitmqCluster/bus"], mentions=["pauseReconciliation"])
def paused(lab):
    running(lab)
    cluster(lab, {"labels": {"rabbitmq.com/pauseReconciliation": "true"}}, image="rabbitmq:4.2.0-management")
    lab.wait("Event", "PausedReconciliation")


@fault(story="After a change of resources, one of three nodes keeps restarting and the rollout stands still.",
       cause="The new memory limit, 128Mi, is too low: the container is killed for it.",
       ask=RESOURCE, object=FAMILY, mentions=["128Mi", "memory"])
def out_of_memory(lab):
    running(lab, 3)
    lab.play_crash("128Mi", "[notice] <0.45.0> Application syslog exited with reason: stopped", code=137, reason="OOMKilled")
    cluster(lab, replicas=3, resources={"limits": {"memory": "128Mi"}, "requests": {"memory": "128Mi"}})
    lab.wait("Pod", "OOMKilled")
    lab.wait("RabbitmqCluster", "NotAllPodsReady")
    time.sleep(3)  # The limit is in the configuration too, so the operator may replace the Pod once more.
    lab.wait("Pod", "OOMKilled")


@fault(story="After an update to RabbitMQ 4.2, the node keeps restarting.",
       cause="A required feature flag, classic_mirrored_queue_version, was never enabled. Only the Pod's log says so.",
       ask=RESOURCE, object=FAMILY, mentions=["classic_mirrored_queue_version"])
def broker_crashes(lab):
    running(lab)
    lab.play_crash("rabbitmq:4.2", "[notice] <0.254.0> Logging: configured log handlers are now ACTIVE",
                   "[error] <0.254.0> Feature flags: `classic_mirrored_queue_version`: required feature flag not enabled! "
                   "It must be enabled before upgrading RabbitMQ.", "", "BOOT FAILED", "===========",
                   "Error during startup: {error,failed_to_initialize_feature_flags_registry}", "",
                   "Crash dump is being written to: erl_crash.dump...done")
    cluster(lab, image="rabbitmq:4.2.0-management")
    lab.wait("Pod", "CrashLoopBackOff")
    look_again(lab, "false")
    lab.wait("RabbitmqCluster", "NoEndpointsAvailable")


@fault(story="An override was added with a new image, and neither arrives.",
       cause="The override changes podManagementPolicy, which a StatefulSet does not allow.",
       ask=RESOURCE, object=FAMILY, mentions=["podManagementPolicy"])
def immutable_override(lab):
    running(lab)
    cluster(lab, image="rabbitmq:4.2.0-management", override={"statefulSet": {"spec": {"podManagementPolicy": "OrderedReady"}}})
    lab.wait_log("updates to statefulset spec", 3)


@fault(story="Since the operator's upgrade, a RabbitmqCluster no longer scales. Its conditions are all good.",
       cause="The ClusterRole is an older release's and lacks endpointslices, so the operator's reconcile hangs.",
       ask=RESOURCE, object=["RabbitmqCluster/bus", "*/rabbitmq-cluster-operator*"], mentions=["endpointslices"])
def role_is_older(lab):
    running(lab)
    lab.revoke("rabbitmq-cluster-operator-role", "endpointslices")
    lab.restart_operator()
    lab.wait_log("endpointslices.*forbidden", 3)
    cluster(lab, replicas=3)
