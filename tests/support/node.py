"""A stand-in for the kubelet and kube-proxy, for the chart's pods and its webhook's Service alone.

A pod runs as a process of the installed command, with the pod's arguments, volumes and account, on a loopback
address of its own. No image is pulled, and no sandbox or limit applies.
"""

import random
import re
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from socketserver import BaseRequestHandler, ThreadingTCPServer

import urllib3

from tests.support.fleet.tunnel import relay
from tests.support.kubelet import listening_on, mount_volumes
from tests.support.scene import COMMAND, environment

CONTROLLERS = ("deployment", "replicaset", "disruption")


class RunningPod:
    def __init__(self, cluster, pod, directory):
        self._cluster, self._pod = cluster, pod
        self._home = f"/api/v1/namespaces/{cluster.agent_namespace}"
        self.name, self.labels = pod["metadata"]["name"], pod["metadata"]["labels"]
        (self.container,) = pod["spec"]["containers"]
        self.address = f"127.97.{random.randrange(256)}.{random.randrange(1, 255)}"
        self.ready = False
        self._root = directory / self.name
        mount_volumes(self._cluster, self._pod, self.container, self._root)
        kubeconfig = cluster.plane.kubeconfig_for(cluster.agent_namespace, pod["spec"]["serviceAccountName"])
        (self._root / "kubeconfig").write_text(kubeconfig.read_text())
        where = [f"--kubeconfig={self._root}/kubeconfig", f"--agent-namespace={cluster.agent_namespace}"]
        with (self._root / "log").open("w") as log:
            self.process = subprocess.Popen(
                [COMMAND, *map(self._outside, self.container["args"]), *where],
                stdout=log,
                stderr=log,
                env=environment(TMPDIR=str(self._root / "tmp")),
            )

    @property
    def log(self):
        return (self._root / "log").read_text()

    def port(self, name_or_number):
        named = {each["name"]: each["containerPort"] for each in self.container["ports"]}
        return named.get(name_or_number, name_or_number)

    def sync(self):
        mount_volumes(self._cluster, self._pod, self.container, self._root)
        if self.ready != (ready := self._probe()):
            self.ready = ready
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}
            path, merge = f"{self._home}/pods/{self.name}/status", "application/merge-patch+json"
            self._cluster.plane.request("PATCH", path, {"status": status}, content_type=merge)

    def _outside(self, argument):
        return listening_on(self.address, argument).replace("=/", f"={self._root}/")

    def _probe(self):
        probe = self.container["readinessProbe"]
        url = f"http://{self.address}:{self.port(probe['httpGet']['port'])}{probe['httpGet']['path']}"
        try:
            return urllib3.request("GET", url, retries=False, timeout=probe["timeoutSeconds"]).status == 200
        except urllib3.exceptions.HTTPError:
            return False


class Node:
    def __init__(self, cluster, directory):
        self._cluster, self._directory = cluster, directory
        self._home = f"/api/v1/namespaces/{cluster.agent_namespace}"
        self._running, self._served = {}, set()
        self.started = []
        """Every pod that has run here."""
        self.cordoned = False
        """While this is set, new pods stay pending."""

    @property
    def pods(self):
        return list(self._running.values())

    def run(self, closed):
        with ExitStack() as services:
            while not closed.wait(0.5):
                service = self._cluster.get(f"{self._home}/services/fleetns-shield")
                if service and service["spec"]["clusterIP"] not in self._served:
                    self._served.add(service["spec"]["clusterIP"])
                    services.enter_context(_forwarded(service["spec"], self))
                self._sync_pods()

    def _sync_pods(self):
        listed = self._cluster.get(f"{self._home}/pods?labelSelector=app.kubernetes.io/name=fleetns")["items"]
        wanted = {pod["metadata"]["name"]: pod for pod in listed}
        for name in self._running.keys() - wanted.keys():
            self._running.pop(name).process.terminate()
        for name in () if self.cordoned else wanted.keys() - self._running.keys():
            self._running[name] = RunningPod(self._cluster, wanted[name], self._directory)
            self.started.append(self._running[name])
        for pod in self.pods:
            pod.sync()


@contextmanager
def _forwarded(service, node):
    (port,) = service["ports"]
    assert service["clusterIP"].startswith("127."), "the control plane keeps Services on loopback"

    class Handler(BaseRequestHandler):
        def handle(self):
            ready = [
                pod for pod in node.pods if pod.ready and service["selector"].items() <= pod.labels.items()
            ]
            for pod in random.sample(ready, min(len(ready), 1)):
                endpoint = pod.address, pod.port(port["targetPort"])
                with suppress(ConnectionError), socket.create_connection(endpoint) as connection:
                    relay(self.request, connection)

    with ThreadingTCPServer((service["clusterIP"], port["port"]), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield
        finally:
            server.shutdown()


@contextmanager
def running_node(cluster, directory):
    """The control plane must run `CONTROLLERS`."""
    node, closed = Node(cluster, directory), threading.Event()
    with ThreadPoolExecutor(1) as executor:
        loop = executor.submit(node.run, closed)
        try:
            yield node
        finally:
            closed.set()
            failure = loop.exception()
            for pod in node.started:
                pod.process.kill()
                pod.process.wait()
                print(pod.name, pod.log, sep="\n")  # Shown when the test has failed.
    if failure:
        raise failure
    assert not any("Traceback" in pod.log for pod in node.started)
    assert not any(re.search(r"(listening|shield is) on (?!127\.)", pod.log) for pod in node.started)
