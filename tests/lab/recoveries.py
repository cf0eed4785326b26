"""For each fault, what an admin does in the UI. The patterns of an edit are sed's, on the object's YAML."""

from contextlib import suppress

from operators.dask import wait_running


def steps(*all_steps):
    return lambda screen: [step(screen) for step in all_steps]


def fix(screen):
    screen.fix()


def take(way):
    return lambda screen: screen.take(way)


def put(field, value):
    return lambda screen: screen.set(field, value)


def edit(name, old, new):
    return lambda screen: screen.edit(f"Edit {name}", old, new)


def then(text):
    """Waits for the next blocker."""
    return lambda screen: screen.wait(text, 90)


def in_queue(step):
    """What waits in a queue is no alarm in the overview, so its Why is opened."""
    def open_workload(screen):
        screen.wait("Enter list")
        screen.press(":")
        screen.type("workloads")
        screen.wait("job-render")
        screen.press("Enter")

    return steps(open_workload, step)


def leave(*command):
    return lambda screen: screen.leave(*command)


def restart_if_stuck(screen):
    """In some runs the operator does not notice the Service that it could at last write."""
    screen.wait("Recovered|Fixed. DaskCluster", 90)
    with suppress(OSError):
        screen.wait("Recovered", 20)
        return
    for key in "k", "Enter", ":":
        screen.press(key)
    screen.type("restart")
    screen.commit()
    screen.press("Escape")


def skip_rabbitmqctl(screen):
    """The operator runs it in the Pods of a new StatefulSet, and a played Pod runs nothing."""
    screen.lab.wait("StatefulSet", "rabbitmq.com/createdAt")
    screen.lab.edit("StatefulSet/bus-server", lambda thing: thing["metadata"]["annotations"].pop("rabbitmq.com/createdAt"))


def storage_class(screen):
    skip_rabbitmqctl(screen)
    screen.leave("kubectl", "create", "-f-", text="{apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: gp2}, provisioner: x.io/none}")
    volume = {"storageClassName": "gp2", "capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/data"}}
    screen.lab.apply("PersistentVolume", "provisioned", spec=volume)


def flavor(screen):
    screen.edit("Edit ClusterQueue", "name: spot-v2", f"name: {screen.lab.namespace}-nodes")


NEW_FLAG = put("args", "[dask-worker, --nworkers, '2']")
WATCHED = r"\n *- --[a-z.-]*namespaces?=healthy"
RECOVERIES = {
    "dask": {
        "pod-security": edit("Namespace", "enforce: restricted", "enforce: baseline"),
        "secret-key-renamed": edit("Secret s3", "accessKey:", "access-key:"),
        "workers-crash": steps(edit("DaskCluster", "--nprocs", "--nworkers"), NEW_FLAG, then(r"\A(?!(?s:.*)The same)"), NEW_FLAG),
        "node-port-taken": edit("DaskCluster", "nodePort: 30786", "nodePort: 30787"),
        "memory-ignored": put("memory of Deployment", "8Gi"),
        "service-selects-nothing": put("selector of Service", "{dask.org/cluster-name: etl, dask.org/component: scheduler}"),
        "priority-class-missing": steps(put("priorityClassName", "system-node-critical"),
                                        lambda screen: wait_running(screen.lab, "report")),
        "role-lacks-services": steps(fix, then("may not patch"), fix, restart_if_stuck),
    },
    "kuberay": {
        "quota": edit("ResourceQuota", 'pods: "3"', 'pods: "9"'),
        "image-missing": steps(put("image", "rayproject/ray:2.46.0"), take("Delete Pod"), take("Delete Pod")),
        "no-gpu": edit("RayCluster", r"(groupName: gpu.*replicas:) 1", r"\1 0"),
        "image-ignored": steps(take("Delete Pod"), then("still has"), take("Delete Pod")),
        "replicas-capped": edit("RayCluster", "maxReplicas: 5", "maxReplicas: 8"),
        "old-annotation": edit("RayCluster", r'\n *ray.io/ft-enabled: "true"', ""),
        "job-names-no-cluster": put("cluster", "train"),
        "namespace-not-watched": edit("Deployment kuberay-operator", WATCHED, ""),
        "unknown-feature-gate": take("Roll Deployment kuberay-operator back"),
    },
    "kueue": {
        "queue-renamed": edit("Job render", "queue-name: default-batch", "queue-name: batch"),
        "flavor-missing": flavor,
        "larger-than-quota": in_queue(edit("ClusterQueue", 'nominalQuota: "4"', 'nominalQuota: "8"')),
        "resource-not-covered": in_queue(edit("ClusterQueue", r'( *)- cpu\n(.*\n)( *)(- name: cpu\n *nominal)',
                                              r'\1- memory\n\1- cpu\n\2\3- {name: memory, nominalQuota: 8Gi}\n\3\4')),
        "queue-left-on-hold": edit("ClusterQueue", "stopPolicy: Hold", "stopPolicy: None"),
        "namespace-not-selected": in_queue(edit("ClusterQueue", r"namespaceSelector:\n *matchLabels:\n *tier: research", "namespaceSelector: {}")),
        "flavor-fits-no-node": leave("kubectl", "label", "node", "node-1", "pool=spot-2023"),
        "scaled-to-zero": fix,
    },
    "rabbitmq": {
        "scale-down": edit("RabbitmqCluster", r"\n  replicas: 1", r"\n  replicas: 3"),
        "tls-secret-missing": put("secretName", "bus-server-tls"),
        "storage-class-missing": storage_class,
        "claim-cannot-grow": steps(edit("RabbitmqCluster", "storage: 20Gi", "storage: 10Gi"), skip_rabbitmqctl),
        "paused": fix,
        "out-of-memory": edit("RabbitmqCluster", "memory: 128Mi", "memory: 2Gi"),
        "broker-crashes": edit("RabbitmqCluster", "rabbitmq:4.2.0", "rabbitmq:4.1.3"),
        "immutable-override": steps(take("Delete StatefulSet"), skip_rabbitmqctl),
        "role-is-older": fix,
    },
    "traefik": {
        "service-port-changed": edit("HTTPRoute", r"port: 80\n", r"port: 8080\n"),
        "service-selects-nothing": edit("Service shop", "shop-frontend", "shop"),
        "hostname-outside-listener": lambda screen: screen.edit("Edit HTTPRoute", "shop.example.org", f"shop.{screen.lab.namespace}.example.com"),
        "certificate-keys-wrong": edit("Secret edge-tls", r"\n  cert:(.*)\n  key:", r"\n  tls.crt:\1\n  tls.key:"),
        "class-missing": put("gatewayClassName", "traefik"),
        "listener-renamed": edit("HTTPRoute", "sectionName: web", "sectionName: http"),
        "namespace-not-watched": edit("Deployment traefik", WATCHED, ""),
        "role-is-older": fix,
    },
}
