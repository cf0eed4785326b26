"""The Dask operator, on kopf. It dials the scheduler to scale down, so nothing here does."""

from stage import fault, pods

VERSIONS = "2025.7.0", "2026.3.0"
IMAGE = "ghcr.io/dask/dask-kubernetes-operator"
ENTRYPOINT = ["kopf", "run", "-m", "dask_kubernetes.operator.controller"]
DEPLOYMENT = "dask-system/dask-kubernetes-operator"
WORKING = "Initial authentication has finished"
RESOURCE = "daskcluster/etl"
DASK = "ghcr.io/dask/dask:2025.7.0"
HANDLED = "kopf.zalando.org/last-handled-configuration"


def install(lab, release, version):
    chart = next(release.glob("lib/*/site-packages/dask_kubernetes/operator/deployment/helm/dask-kubernetes-operator"))
    lab.helm("dask-kubernetes-operator", chart, f"image.tag={version}")


def spec(name, replicas=1, worker=None, service=None):
    return {"worker": {"replicas": replicas} | (worker or pods("worker", DASK)),
            "scheduler": pods("scheduler", DASK) | {"service": {
                "type": "ClusterIP", "selector": {"dask.org/cluster-name": name, "dask.org/component": "scheduler"},
                "ports": [{"name": "tcp-comm", "port": 8786, "protocol": "TCP"}]} | (service or {})}}


def cluster(lab, **changes):
    lab.apply("DaskCluster", "etl", spec=spec("etl", **changes))


def wait_running(lab, name):
    lab.wait("DaskWorkerGroup", HANDLED)
    lab.wait("DaskCluster", f"{HANDLED}[^ ]*phase")
    # Two handlers race to set the phase, and Pending may win for good. The Service's, which sets Running, is made to run again.
    lab.wait("Service", HANDLED)
    lab.edit(f"Service/{name}-scheduler", lambda thing: thing["metadata"]["annotations"].pop(HANDLED))
    lab.wait("Service", HANDLED)
    lab.wait("DaskCluster", '"phase":"Running"')


def create(lab, **changes):
    cluster(lab, **changes)
    wait_running(lab, "etl")


def running(lab):
    create(lab)
    lab.wait("Deployment", '"availableReplicas":1', 2)


def healthy(lab):
    lab.slow_start()
    create(lab)
    lab.wait("Pod", "ContainerCreating", 2)
    yield "starting"
    lab.finish_start()
    lab.wait("Deployment", '"availableReplicas":1', 2)
    yield "running"
    lab.slow_start()
    cluster(lab, replicas=3)
    lab.wait("Pod", "ContainerCreating", 2)
    yield "scaling"
    lab.finish_start()
    lab.wait("Deployment", '"availableReplicas":1', 4)


@fault(story="A DaskCluster was scaled from 1 to 3 workers. It says Running, and has one.",
       cause="The namespace now enforces the Pod Security level restricted, which the workers' Pods do not meet.",
       ask=RESOURCE, object=["DaskCluster/etl", "Namespace/*", "Deployment/etl-default-worker-*", "ReplicaSet/etl-default-worker-*"],
       mentions=["restricted"])
def pod_security(lab):
    running(lab)
    lab.apply("Namespace", lab.namespace, {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}})
    cluster(lab, replicas=3)
    lab.wait("Deployment", "violates PodSecurity", 2)


@fault(story="A new DaskCluster says Running, and has no workers.",
       cause="The workers read the key access-key of Secret s3, whose key is called accessKey.",
       ask=RESOURCE, object=["DaskCluster/etl", "Secret/s3", "*/etl-default-worker-*"], mentions=["access-key", "s3"])
def secret_key_renamed(lab):
    lab.apply("Secret", "s3", stringData={"accessKey": "made-up"})
    env = [{"name": "AWS_ACCESS_KEY_ID", "valueFrom": {"secretKeyRef": {"name": "s3", "key": "access-key"}}}]
    create(lab, replicas=2, worker=pods("worker", DASK, {"env": env}))
    lab.wait("Pod", "CreateContainerConfigError", 2)
    lab.wait("Deployment/etl-scheduler", '"availableReplicas":1')


@fault(story="Workers were added to a DaskCluster, and keep restarting.",
       cause="They are started with --nprocs, an option that Dask no longer has. Only their log says so.",
       ask=RESOURCE, object=["DaskCluster/etl", "*/etl-default-worker-*"], mentions=["--nprocs"])
def workers_crash(lab):
    create(lab, replicas=0, worker=pods("worker", DASK, {"args": ["dask-worker", "--nprocs", "2"]}))
    lab.wait("Deployment/etl-scheduler", '"availableReplicas":1')
    lab.play_crash("--nprocs", "Usage: dask-worker [OPTIONS] [SCHEDULER] [PRELOAD_ARGV]...",
                   "Try 'dask-worker --help' for help.", "", "Error: No such option: --nprocs", code=2)
    lab.edit("DaskCluster/etl", lambda thing: thing["spec"]["worker"].update(replicas=2))
    lab.wait("Pod", "CrashLoopBackOff", 2)


@fault(story="A new DaskCluster gets no workers, and cannot be reached.",
       cause="Its Service asks for the nodePort 30786, which Service legacy-scheduler holds.",
       ask=RESOURCE, object=["DaskCluster/etl", "Service/etl-scheduler", "Service/legacy-scheduler"], mentions=["30786"])
def node_port_taken(lab):
    service = {"type": "NodePort", "ports": [{"name": "tcp-comm", "port": 8786, "nodePort": 30786, "protocol": "TCP"}]}
    lab.apply("Service", "legacy-scheduler", spec=service)
    cluster(lab, service=service)
    lab.wait("DaskCluster", "already allocated")


@fault(story="The workers of a DaskCluster were given 8Gi. They still die at 2Gi.",
       cause="The operator has no handler for such a change, and leaves the workers' Deployments as they were.",
       ask=RESOURCE, object=["DaskCluster/etl", "DaskWorkerGroup/etl-default", "*/etl-default-worker-*"], mentions=["8Gi", "2Gi"])
def memory_ignored(lab):
    create(lab, worker=pods("worker", DASK, {"resources": {"limits": {"memory": "2Gi"}}}))
    lab.wait("Deployment", '"availableReplicas":1', 2)
    cluster(lab, worker=pods("worker", DASK, {"resources": {"limits": {"memory": "8Gi"}}}))
    lab.wait("DaskCluster", HANDLED + r'":"(\\.|[^"\\])*8Gi')


@fault(story="A DaskCluster was copied from another. It says Running, and no client reaches it.",
       cause="Its Service still selects dask.org/cluster-name=etl-staging, which no Pod has.",
       ask=RESOURCE, object=["DaskCluster/etl", "Service/etl-scheduler"], mentions=["etl-staging"])
def service_selects_nothing(lab):
    create(lab, service={"selector": {"dask.org/cluster-name": "etl-staging", "dask.org/component": "scheduler"}})
    lab.wait("Deployment", '"availableReplicas":1', 2)


@fault(story="A DaskJob never runs.",
       cause="Its runner's Pod names the PriorityClass batch-low, which does not exist.",
       ask="daskjob/report", object=["DaskJob/report", "PriorityClass/batch-low", "Pod/report-runner"], mentions=["batch-low"])
def priority_class_missing(lab):
    job = pods("job", DASK, priorityClassName="batch-low")
    lab.apply("DaskJob", "report", spec={"job": job, "cluster": {"spec": spec("report")}})
    lab.wait("DaskJob", "no PriorityClass")


@fault(story="Since the operator's upgrade, a new DaskCluster gets a scheduler and nothing else.",
       cause="The operator's ClusterRole no longer allows services.",
       ask=RESOURCE, object=["DaskCluster/etl", "Service/etl-scheduler", "*/dask-kubernetes-operator*"], mentions=["services"])
def role_lacks_services(lab):
    lab.revoke("dask-kubernetes-operator-role-cluster", "services")
    lab.restart_operator()
    lab.wait_operator()
    cluster(lab)
    lab.wait("DaskCluster", "forbidden")
