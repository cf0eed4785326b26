"""The lab's one Node. It runs the operator's Pod for real, and plays every other Pod that the scheduler binds.

A played Pod waits for the Secrets and ConfigMaps that it names, and then is Ready, unless `fate` says otherwise.
Messages are in the kubelet's wording. Pods' addresses are on the loopback device, so webhooks reach the operator.
"""

import base64
import http.server
import itertools
import json
import os
import shutil
import socket
import ssl
import subprocess
import sys
import threading
import time
import urllib.parse
import urllib.request
from datetime import datetime, timedelta, timezone

from cluster import until

NODE = "node-1"
POD_NETWORK = "198.18.0.1/24"


def now(fraction="", ago=0):
    return (datetime.now(timezone.utc) - timedelta(seconds=ago)).strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z")


def waiting(reason, message=None):
    return {"ready": False, "state": {"waiting": {"reason": reason} | ({"message": message} if message else {})}}


class Logs(http.server.BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_GET(self):
        url = urllib.parse.urlsplit(self.path)
        query = dict(urllib.parse.parse_qsl(url.query))
        which = "previous" if query.get("previous") == "true" else "current"
        lines = self.server.logs.get((*url.path.split("/")[2:], which))
        if lines is None:
            return self.send_error(400, f"there is no {which} container")
        since = now(ago=int(query["sinceSeconds"])) if "sinceSeconds" in query else query.get("sinceTime", "")
        start = max(0, len(lines) - int(query.get("tailLines", len(lines))))
        self.send_response(200)
        self.end_headers()
        while True:
            for at, line in lines[start:]:
                start += 1
                if at[:19] >= since[:19]:
                    self.wfile.write((f"{at} {line}\n" if query.get("timestamps") == "true" else f"{line}\n").encode())
            if query.get("follow") != "true":
                return
            time.sleep(0.3)


class Kubelet:
    def __init__(self, cluster, folder, program, entrypoint):
        """`program` gives the file to run for a container, or None for one to play."""
        self.cluster, self.folder, self.program, self.entrypoint = cluster, folder, program, entrypoint
        self.logs = {}  # (namespace, Pod, container, "current" or "previous") -> [(time, line)]
        self.fate = {}  # namespace -> a function of the Pod and container, which gives its status or None
        self.process, self.process_pod, self.output = None, None, []
        self.started, self.reported, self.runs = {}, {}, {}
        self.addresses = (f"198.18.0.{n}" for n in itertools.cycle(range(2, 255)))
        server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), Logs)
        server.logs, server.handle_error = self.logs, lambda *_: None
        tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        tls.load_cert_chain(cluster.cert, cluster.key)
        server.socket = tls.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
        room = {"cpu": "64", "memory": "256Gi", "pods": "250"}
        self.write("POST", "Node", None, {
            "metadata": {"name": NODE, "labels": {"kubernetes.io/hostname": NODE, "kubernetes.io/os": "linux"}},
            "status": {"capacity": room, "allocatable": room, "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                       "daemonEndpoints": {"kubeletEndpoint": {"Port": server.server_port}},
                       "conditions": [{"type": "Ready", "status": "True", "reason": "KubeletReady",
                                       "lastHeartbeatTime": now(), "lastTransitionTime": now()}]}})
        self.write("PATCH", f"Node/{NODE}", None, {"spec": {"taints": None}})
        until("the namespace of Nodes' Leases", lambda: self.write("POST", "Lease", "kube-node-lease", {"metadata": {"name": NODE}}))
        for job in server.serve_forever, self.work:
            threading.Thread(target=job, daemon=True).start()

    def write(self, method, ref, namespace, body):
        form = "strategic-merge-patch+json" if method == "PATCH" else "json"
        return self.cluster.call(method, self.cluster.path(ref, namespace), body, form, "kubelet")

    def work(self):
        for turn in itertools.count():
            try:
                if turn % 10 == 0:
                    lease = {"holderIdentity": NODE, "leaseDurationSeconds": 40, "renewTime": now(".%f")}
                    self.write("PATCH", f"Lease/{NODE}", "kube-node-lease", {"spec": lease})
                for pod in self.cluster.items("Pod"):
                    if pod["spec"].get("nodeName"):
                        self.tend(pod)
            except OSError as error:
                print(f"kubelet: {error}", file=sys.stderr)
            time.sleep(0.5)

    def tend(self, pod):
        meta = pod["metadata"]
        uid, ref = meta["uid"], f"Pod/{meta['name']}"
        if "deletionTimestamp" in meta:
            if uid == self.process_pod:
                self.stop()
            self.write("DELETE", ref, meta["namespace"], {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
            return
        if uid not in self.started:
            self.started[uid] = now(), next(self.addresses)
        since, address = self.started[uid]

        def status(container, rest):
            return {"name": container["name"], "image": container["image"], "imageID": "", "restartCount": 0} | rest

        statuses = [status(container, self.container(pod, container)) for container in pod["spec"]["containers"]]
        if statuses == self.reported.get(uid):
            return
        ready = {"status": "True", "reason": None, "message": None}
        if unready := " ".join(each["name"] for each in statuses if not each["ready"]):
            ready = {"status": "False", "reason": "ContainersNotReady", "message": f"containers with unready status: [{unready}]"}
        has_run = all("running" in each["state"] or each["restartCount"] for each in statuses)
        done = {"ready": True, "state": {"terminated": {"exitCode": 0, "reason": "Completed"}}}
        self.write("PATCH", f"{ref}/status", meta["namespace"], {"metadata": {"uid": uid}, "status": {
            "phase": "Running" if has_run else "Pending", "startTime": since, "podIP": address, "podIPs": [{"ip": address}],
            "conditions": [{"type": "Initialized", "status": "True", "lastTransitionTime": since},
                           *({"type": kind, "lastTransitionTime": now()} | ready for kind in ("ContainersReady", "Ready"))],
            "initContainerStatuses": [status(container, done) for container in pod["spec"].get("initContainers", [])],
            "containerStatuses": statuses}})
        self.reported[uid] = statuses

    def container(self, pod, container):
        meta = pod["metadata"]
        running = {"ready": True, "started": True, "state": {"running": {"startedAt": self.started[meta["uid"]][0]}}}
        fate = self.fate.get(meta["namespace"], lambda *_: None)
        if program := self.program(container):
            held = meta["uid"] not in self.runs and fate(pod, container)
            return held or self.run(pod, container, program, running)
        before = next((each for each in self.reported.get(meta["uid"], []) if each["name"] == container["name"]), None)
        if before and before["ready"]:
            return running
        if trouble := self.lacks(pod, container) or fate(pod, container):
            return trouble
        self.log(pod, container, [])
        return running

    def log(self, pod, container, lines, which="current"):
        self.logs[pod["metadata"]["namespace"], pod["metadata"]["name"], container["name"], which] = lines

    def warn(self, pod, reason, message):
        meta = pod["metadata"]
        self.write("POST", "Event", meta["namespace"], {
            "metadata": {"name": f"{meta['name']}.{reason.lower()}"}, "type": "Warning", "reason": reason, "message": message,
            "involvedObject": {"apiVersion": "v1", "kind": "Pod"} | {key: meta[key] for key in ("name", "namespace", "uid")},
            "count": 1, "firstTimestamp": now(), "lastTimestamp": now(), "source": {"component": "kubelet", "host": NODE}})

    def read(self, pod, kind, name):
        return self.cluster.call("GET", self.cluster.path(f"{kind}/{name}", pod["metadata"]["namespace"]))

    def volumes(self, pod):
        for volume in pod["spec"].get("volumes", []):
            for key, kind, field in ("secret", "Secret", "secretName"), ("configMap", "ConfigMap", "name"):
                if key in volume and not volume[key].get("optional"):
                    yield volume["name"], kind, volume[key][field]

    def lacks(self, pod, container):
        for volume, kind, name in self.volumes(pod):
            if not self.read(pod, kind, name):
                self.warn(pod, "FailedMount", f'MountVolume.SetUp failed for volume "{volume}" : {kind.lower()} "{name}" not found')
                return waiting("ContainerCreating")
        for variable in container.get("env", []):
            if ref := variable.get("valueFrom", {}).get("secretKeyRef"):
                secret = self.read(pod, "Secret", ref["name"])
                if secret and ref["key"] in secret.get("data", {}):
                    continue
                message = f"couldn't find key {ref['key']} in Secret {pod['metadata']['namespace']}/{ref['name']}"
                message = message if secret else f'secret "{ref["name"]}" not found'
                self.warn(pod, "Failed", f"Error: {message}")
                return waiting("CreateContainerConfigError", message)
        return None

    def no_image(self, pod, container):
        image = container["image"]
        error = f'rpc error: code = NotFound desc = failed to pull and unpack image "{image}": {image}: not found'
        self.warn(pod, "Failed", f'Failed to pull image "{image}": {error}')
        return waiting("ImagePullBackOff", f'Back-off pulling image "{image}": ErrImagePull: {error}')

    def crash(self, pod, container, lines, code=1, reason="Error"):
        meta = pod["metadata"]
        for which in "current", "previous":
            self.log(pod, container, lines, which)
        name = f"{meta['name']}_{meta['namespace']}({meta['uid']})"
        self.warn(pod, "BackOff", f"Back-off restarting failed container {container['name']} in pod {name}")
        since = self.started[meta["uid"]][0]
        end = {"exitCode": code, "reason": reason, "startedAt": since, "finishedAt": lines[-1][0][:19] + "Z" if lines else since}
        message = f"back-off 20s restarting failed container={container['name']} pod={name}"
        return waiting("CrashLoopBackOff", message) | {"restartCount": 2, "lastState": {"terminated": end}}

    def run(self, pod, container, program, running):
        """All Pods share their ports, so a new Pod's process ends the old one's. Three exits make a crash loop."""
        uid = pod["metadata"]["uid"]
        if uid not in self.runs:
            self.start(pod, container, program)
        if uid != self.process_pod:
            return self.reported[uid][0]
        self.project(pod, container)
        if self.process.poll() is not None:
            if self.runs[uid] == 3:
                return self.crash(pod, container, self.output, self.process.returncode)
            self.log(pod, container, self.output, "previous")
            self.start(pod, container, program)
        was_ready = self.reported.get(uid, [{"ready": False}])[0]["ready"]
        return running | {"ready": was_ready or self.probe(container), "restartCount": self.runs[uid] - 1}

    def probe(self, container):
        if not (get := container.get("readinessProbe", {}).get("httpGet")):
            return True
        port = next((each["containerPort"] for each in container["ports"] if each.get("name") == get["port"]), get["port"])
        try:
            with urllib.request.urlopen(f"http://127.0.0.1:{port}{get['path']}", timeout=1):
                return True
        except OSError:
            return False

    def put(self, pod, path, data):
        file = self.folder / pod["metadata"]["uid"] / path.lstrip("/")
        file.parent.mkdir(parents=True, exist_ok=True)
        if not file.exists() or file.read_bytes() != data:
            file.write_bytes(data)

    def project(self, pod, container):
        for volume, kind, name in self.volumes(pod):
            for key, value in (self.read(pod, kind, name) or {}).get("data", {}).items():
                for mount in container["volumeMounts"]:
                    if mount["name"] == volume and mount.get("subPath", key) == key:
                        path = mount["mountPath"] if "subPath" in mount else f"{mount['mountPath']}/{key}"
                        self.put(pod, path, base64.b64decode(value) if kind == "Secret" else value.encode())

    def start(self, pod, container, program):
        self.stop()
        meta = pod["metadata"]
        root = self.folder / meta["uid"]
        account = f"ServiceAccount/{pod['spec']['serviceAccountName']}/token"
        token = self.write("POST", account, meta["namespace"], {"spec": {"expirationSeconds": 86400}})["status"]["token"]
        authority = base64.b64encode(self.cluster.cert.read_bytes()).decode()
        self.put(pod, "/var/run/secrets/kubernetes.io/serviceaccount/namespace", meta["namespace"].encode())
        self.put(pod, "/kubeconfig", json.dumps({
            "apiVersion": "v1", "kind": "Config", "current-context": "pod",
            "clusters": [{"name": "pod", "cluster": {"server": self.cluster.server, "certificate-authority-data": authority}}],
            "users": [{"name": "pod", "user": {"token": token}}],
            "contexts": [{"name": "pod", "context": {"cluster": "pod", "user": "pod"}}]}).encode())
        self.project(pod, container)
        env = {"PATH": f"{program.parent}:{os.environ['PATH']}", "HOME": str(root), "KUBECONFIG": str(root / "kubeconfig")}
        for variable in container.get("env", []):
            field = variable.get("valueFrom", {}).get("fieldRef", {}).get("fieldPath", "")
            env[variable["name"]] = meta.get(field.removeprefix("metadata."), variable.get("value", ""))
        command = container.get("command", self.entrypoint) + container.get("args", [])
        if command[0] == "/manager":  # A static program, alone in its image: it finds its volumes at their real paths.
            shutil.copy(program, root / "manager")
            command, env["KUBECONFIG"] = ["chroot", root, *command], "/kubeconfig"
        socket.sethostname(meta["name"])  # Leader election names the holder by it.
        self.process = subprocess.Popen(command, env=env, cwd=root, text=True, errors="replace", start_new_session=True,
                                        stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
        self.output, self.process_pod = [], meta["uid"]
        self.runs[meta["uid"]] = self.runs.get(meta["uid"], 0) + 1
        self.log(pod, container, self.output)

        def copy(source, lines):
            for line in source:
                lines.append((now(".%f000"), line.rstrip("\n")))

        threading.Thread(target=copy, args=(self.process.stdout, self.output), daemon=True).start()

    def stop(self):
        if self.process:
            self.process.terminate()
            try:
                self.process.wait(10)
            except subprocess.TimeoutExpired:
                self.process.kill()
                self.process.wait()
        self.process = self.process_pod = None
