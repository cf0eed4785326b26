"""What the files in operators/ are written with."""

import contextlib
import json
import re
import subprocess

from cluster import Cluster, until
from kubelet import Kubelet, now, waiting


def fault(**case):
    """Marks a function that stages a fault, with the truth about it. The README explains the fields."""

    def mark(stage):
        stage.case = {"most": 1} | case
        return stage

    return mark


def run(*command, text=None):
    done = subprocess.run(command, input=text, capture_output=True, text=True, check=False)
    if done.returncode:
        raise OSError(f"{' '.join(map(str, command))}: {done.stderr.strip()}")
    return done.stdout


def pods(name, image, container=None, **spec):
    """A Pod template with one container."""
    return {"spec": {"containers": [{"name": name, "image": image} | (container or {})]} | spec}


class Lab:
    """One operator on one control plane. Calls go to `namespace`, which is new for each fault."""

    def __init__(self, operator, releases, folder):
        self.operator, self.releases, self.name = operator, releases, operator.__name__.removeprefix("operators.")
        self.home, self.deployment = operator.DEPLOYMENT.split("/")
        self.namespace = self.home
        self.cluster = Cluster(folder / "plane")
        self.kubelet = Kubelet(self.cluster, folder / "pods", self.program, getattr(operator, "ENTRYPOINT", []))
        self.is_operator_changed = False

    def program(self, container):
        image, _, tag = container["image"].rpartition(":")
        return self.releases[tag.lstrip("v")] / "bin" / self.name if image == self.operator.IMAGE else None

    def enter(self, namespace):
        self.namespace = namespace
        self.apply("Namespace", namespace)

    def apply(self, kind, name, metadata=None, **body):
        body |= {"apiVersion": self.cluster.kind(kind)["apiVersion"], "kind": kind, "metadata": {"name": name} | (metadata or {})}
        path = self.cluster.path(f"{kind}/{name}", self.namespace) + "?fieldManager=gitops&force=true"
        until(path, lambda: self.cluster.call("PATCH", path, body, "apply-patch+yaml"))

    def get(self, ref, namespace=None):
        return self.cluster.call("GET", self.cluster.path(ref, namespace or self.namespace))

    def edit(self, ref, change, namespace=None):
        """Reads an object, lets `change` alter it, and writes it back."""

        def attempt():
            thing = self.get(ref, namespace)
            if thing:
                change(thing)
            return thing and self.cluster.call("PUT", self.cluster.path(ref, namespace or self.namespace), thing)

        until(f"an edit of {ref}", attempt)

    def delete(self, ref):
        self.cluster.call("DELETE", self.cluster.path(ref, self.namespace))

    def kustomize(self, folder, *edits):
        """Applies a kustomization, after each (pattern, replacement) of `edits`."""
        text = run("kubectl", "kustomize", folder)
        for pattern, replacement in edits:
            text = re.sub(pattern, replacement, text)
        run("kubectl", "apply", "--server-side", "--force-conflicts", "--validate=false", "-f-", text=text)

    def helm(self, name, chart, *values):
        run("helm", "upgrade", "--install", name, chart, "-n", self.home, "--force-conflicts", *(f"--set={each}" for each in values))

    def wait(self, ref, pattern="", count=1):
        """Waits until so many of `Kind`, or `Kind/name`, match the pattern as compact JSON."""
        kind, _, name = ref.partition("/")

        def matches(item):
            item["metadata"].pop("managedFields", None)
            return name in ("", item["metadata"]["name"]) and re.search(pattern, json.dumps(item, separators=(",", ":")))

        until(f"{count} {ref} with {pattern}", lambda: len([*filter(matches, self.cluster.items(kind, self.namespace))]) >= count)

    def wait_ready(self, count):
        self.wait("Pod", '"type":"Ready","status":"True"', count)

    def count_log(self, pattern):
        return sum(bool(re.search(pattern, line)) for _, line in self.kubelet.output)

    def wait_log(self, pattern, count=1):
        until(f"{pattern} in the log", lambda: self.count_log(pattern) >= count)

    def play(self, fate):
        """From now on `fate(pod, container)` gives the status of new containers here, or None to let them run."""
        self.kubelet.fate[self.namespace] = fate

    def play_if(self, word, fate):
        """The same, for the containers that have this word anywhere."""
        self.play(lambda pod, container: fate(pod, container) if word in json.dumps(container) else None)

    def play_crash(self, word, *lines, **end):
        log = [(now(".%f000"), line) for line in lines]
        self.play_if(word, lambda pod, container: self.kubelet.crash(pod, container, log, **end))

    def slow_start(self):
        self.play(lambda *_: waiting("ContainerCreating"))

    def finish_start(self):
        self.play(lambda *_: None)

    def release(self, version):
        """Applies a release, and waits for its process to start."""
        before = self.kubelet.output
        self.operator.install(self, self.releases[version], version)
        until("the operator's new Pod", lambda: self.kubelet.output is not before)

    @contextlib.contextmanager
    def slow_release(self, version):
        """The same, but the new Pod's container is not created until the block ends."""
        before = self.kubelet.output
        self.kubelet.fate[self.home] = lambda *_: waiting("ContainerCreating")
        self.operator.install(self, self.releases[version], version)
        until("the operator's new Pod", lambda: "ContainerCreating" in json.dumps(self.get("Pod", self.home)))
        yield
        del self.kubelet.fate[self.home]
        until("the operator's new process", lambda: self.kubelet.output is not before)

    def wait_operator(self):
        self.wait_log(self.operator.WORKING)

        def is_rolled_out():
            status = self.get(f"Deployment/{self.deployment}", self.home)["status"]
            return status.get("replicas") == status.get("updatedReplicas") == status.get("readyReplicas") == 1

        until("the operator's rollout", is_rolled_out)

    def change_operator(self, change):
        """Rolls out the operator with a changed container. The release is put back before the next fault."""
        self.is_operator_changed = True
        self.restart_operator(change)

    def restart_operator(self, change=lambda container: None):
        before = self.kubelet.output

        def alter(deployment):
            template = deployment["spec"]["template"]
            template["metadata"].setdefault("annotations", {})["example.com/change"] = self.namespace
            change(template["spec"]["containers"][0])

        self.edit(f"Deployment/{self.deployment}", alter, self.home)
        until("the operator's new Pod", lambda: self.kubelet.output is not before)

    def scale_operator_to_zero(self):
        self.is_operator_changed = True
        self.edit(f"Deployment/{self.deployment}", lambda thing: thing["spec"].update(replicas=0), self.home)
        until("the operator to end", lambda: not self.cluster.items("Pod", self.home))

    def delete_operator(self):
        self.is_operator_changed = False
        self.cluster.call("DELETE", self.cluster.path(f"Deployment/{self.deployment}", self.home))
        until("the operator to end", lambda: not self.cluster.items("Pod", self.home))
        self.cluster.call("DELETE", self.cluster.path("Lease", self.home))  # The next one need not wait for it to lapse.

    def wait_operator_crash(self):
        until("the operator's crash loop", lambda: "CrashLoopBackOff" in json.dumps(self.get("Pod", self.home)))

    def revoke(self, role, resource):
        """Takes a resource out of a ClusterRole, as if the role were an older release's."""
        self.is_operator_changed = True

        def alter(thing):
            for rule in thing["rules"]:
                rule["resources"] = [each for each in rule["resources"] if each != resource]
            thing["rules"] = [rule for rule in thing["rules"] if rule["resources"]]

        self.edit(f"ClusterRole/{role}", alter)
