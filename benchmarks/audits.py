"""`audit` of a cluster whose pods are as large as real ones, beside kubectl's listing of those pods."""

import json
import os
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from fleetns.testing import find_program
from tests.support.scene import COMMAND, environment
from tests.support.workloads import HARDENED, controlled_by, template, workload

_REPLICAS = 5
_DEPLOYMENTS = 2
PODS_PER_NAMESPACE = _REPLICAS * _DEPLOYMENTS


class Audited:
    """Each reading is checked, and gives its seconds."""

    def __init__(self, plane, namespaces):
        self._plane = plane
        self._names = [f"team-{number:05}" for number in range(namespaces)]
        self.peak_mebibytes = 0.0
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(self._populate, self._names))

    def audit(self):
        seconds, out, mebibytes = _measured([COMMAND, "audit", "--output=json"], self._plane)
        self.peak_mebibytes = max(self.peak_mebibytes, mebibytes)
        found = {each["namespace"]: each for each in out["namespaces"]}
        for name in self._names:
            assert [each["strictest"] for each in found[name]["workloads"]] == ["restricted", "baseline"]
        return seconds

    def kubectl_get(self):
        seconds, out, _ = _measured([find_program("kubectl"), "get", "pods", "-A", "-o", "json"], self._plane)
        assert len(out["items"]) == len(self._names) * PODS_PER_NAMESPACE
        return seconds

    def _populate(self, namespace):
        self._create("/api/v1/namespaces", {"metadata": {"name": namespace}})
        apps, core = (f"{root}/namespaces/{namespace}" for root in ("/apis/apps/v1", "/api/v1"))
        for number, context in zip(range(_DEPLOYMENTS), (HARDENED, {}), strict=True):
            name, pod = f"app-{number}", _ordinary_pod(context)
            owner = self._create(f"{apps}/deployments", workload("Deployment", name, pod))
            replicas = controlled_by(owner, workload("ReplicaSet", f"{name}-1", pod))
            owner = self._create(f"{apps}/replicasets", replicas)
            for replica in range(_REPLICAS):
                self._create(f"{core}/pods", controlled_by(owner, workload("Pod", f"{name}-{replica}", pod)))

    def _create(self, collection, body):
        answer = self._plane.request("POST", collection, body)
        assert answer.status == 201, answer.body
        return answer.body


def _ordinary_pod(context):
    """Two containers, with the variables, probes and mounts that a chart gives them."""
    probe = {"httpGet": {"path": "/healthz", "port": "http"}}
    container = {
        "image": "example.com/team/app:1.2.3",
        "env": [{"name": f"SETTING_{number}", "value": f"value-{number}"} for number in range(12)],
        "ports": [{"name": "http", "containerPort": 8080}],
        "livenessProbe": probe,
        "readinessProbe": probe,
        "resources": {"requests": {"cpu": "100m", "memory": "128Mi"}, "limits": {"memory": "256Mi"}},
        "volumeMounts": [{"name": name, "mountPath": f"/{name}"} for name in ("config", "tmp")],
        "securityContext": context,
    }
    return template(
        containers=[{"name": name, **container} for name in ("app", "proxy")],
        volumes=[{"name": "config", "configMap": {"name": "app"}}, {"name": "tmp", "emptyDir": {}}],
    )


def _measured(command, plane):
    """Seconds, the JSON that it printed, and its peak resident MiB."""
    with tempfile.TemporaryDirectory() as directory:
        out, peak = Path(directory, "out"), 0
        env = environment(KUBECONFIG=str(plane.kubeconfig), KUBECACHEDIR=directory)
        start = time.perf_counter()
        with out.open("w") as file, subprocess.Popen(command, stdout=file, env=env) as process:
            # What the kernel reports at the end includes the size of this process when it forked.
            while os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is None:
                fields = Path(f"/proc/{process.pid}/status").read_text().partition("VmHWM:")[2].split()
                peak = int(fields[0]) if fields else peak
                time.sleep(0.01)
        seconds = time.perf_counter() - start
        assert process.returncode == 0, command
        return seconds, json.loads(out.read_bytes()), peak / 1024
