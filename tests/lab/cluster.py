"""A client for the lab's API server, and a dump of all that it holds."""

import io
import json
import re
import ssl
import sys
import tarfile
import time
import urllib.error
import urllib.request


def until(what, condition, seconds=180):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        if time.monotonic() > deadline:
            raise TimeoutError(f"waited in vain for {what}")
        time.sleep(0.3)
    return result


class Cluster:
    def __init__(self, plane):
        self.server = re.search(r"https://127\.0\.0\.1:\d+", (plane / "kubeconfig").read_text())[0]
        self.cert, self.key = plane / "certs/apiserver.crt", plane / "certs/apiserver.key"
        self.tls = ssl.create_default_context(cafile=self.cert)
        self.kinds = {}

    def call(self, method, path, body=None, form="json", agent="kubectl"):
        """The decoded answer, or None if the object is gone, exists already or changed meanwhile."""
        headers = {"Authorization": "Bearer admin", "Content-Type": f"application/{form}", "User-Agent": agent}
        request = urllib.request.Request(self.server + path, body and json.dumps(body).encode(), headers, method=method)
        try:
            with urllib.request.urlopen(request, context=self.tls, timeout=60) as answer:
                return json.load(answer)
        except urllib.error.HTTPError as error:
            if error.code in (404, 409):
                return None
            raise OSError(f"{method} {path}: {error.read().decode()}") from None

    def discover(self):
        groups = [group["preferredVersion"]["groupVersion"] for group in self.call("GET", "/apis")["groups"]]
        kinds = {}
        for version in [*groups, "v1"]:
            base = f"/apis/{version}" if "/" in version else "/api/v1"
            for kind in (self.call("GET", base) or {}).get("resources", []):
                if "list" in kind["verbs"]:
                    kinds[kind["kind"]] = kind | {"base": base, "apiVersion": version}
        self.kinds = kinds
        return kinds

    def kind(self, name):
        return self.kinds.get(name) or until(f"the kind {name}", lambda: self.discover().get(name))

    def path(self, ref, namespace=None):
        """The path of `Kind`, `Kind/name` or `Kind/name/subresource`."""
        name, *rest = ref.split("/")
        kind = self.kind(name)
        scope = ["namespaces", namespace] if kind["namespaced"] and namespace else []
        return "/".join([kind["base"], *scope, kind["name"], *rest])

    def items(self, kind, namespace=None):
        head = {"apiVersion": self.kind(kind)["apiVersion"], "kind": kind}
        return [head | item for item in self.call("GET", self.path(kind, namespace))["items"]]

    def dump(self, file, logs):
        """Writes every object and log in must-gather's layout, and returns the objects."""
        namespaces = [item["metadata"]["name"] for item in self.items("Namespace")]
        files, objects = {}, []
        for name, kind in self.discover().items():
            if name == "ComponentStatus":  # Listing it makes the server dial the components.
                continue
            try:
                items = self.items(name)
            except OSError as error:  # As when a conversion webhook is down.
                print(f"left out of the dump: {error}"[:300], file=sys.stderr)
                continue
            objects += items
            place = f"{kind['apiVersion'].rpartition('/')[0] or 'core'}/{kind['name']}"
            if kind["namespaced"]:
                for namespace in namespaces:
                    inside = [item for item in items if item["metadata"]["namespace"] == namespace]
                    listed = {"apiVersion": kind["apiVersion"], "kind": f"{name}List", "items": inside}
                    files[f"namespaces/{namespace}/{place}.yaml"] = json.dumps(listed)
            else:
                for item in items:
                    files[f"cluster-scoped-resources/{place}/{item['metadata']['name']}.yaml"] = json.dumps(item)
        pods = {(item["metadata"]["namespace"], item["metadata"]["name"]) for item in objects if item["kind"] == "Pod"}
        for (namespace, pod, container, which), lines in list(logs.items()):
            if (namespace, pod) in pods:
                text = "".join(f"{at} {line}\n" for at, line in lines)
                files[f"namespaces/{namespace}/pods/{pod}/{container}/{container}/logs/{which}.log"] = text
        with tarfile.open(file, "w:gz", compresslevel=1) as archive:
            for name, text in files.items():
                entry = tarfile.TarInfo(f"dump/{name}")
                entry.size = len(text.encode())
                archive.addfile(entry, io.BytesIO(text.encode()))
        return objects
