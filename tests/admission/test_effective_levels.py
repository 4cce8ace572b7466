"""What fleetns says labels come to, against a server started on the same admission file."""

import random
import re

from fleetns._podsecurity.levels import LEVELS, PREFIX
from fleetns._sources.configuration import load_configuration
from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster

ADMISSION = """
apiVersion: apiserver.config.k8s.io/v1
kind: AdmissionConfiguration
plugins:
  - {name: PodSecurity, path: pod-security.yaml}
"""
POD_SECURITY = """
apiVersion: pod-security.admission.config.k8s.io/v1
kind: PodSecurityConfiguration
defaults:
  {enforce: restricted, enforce-version: v1.28, warn: baseline, warn-version: v1.26, audit-version: v1.27}
exemptions: {namespaces: [exempt]}
"""
SETTINGS = """
apiVersion: fleetns.io/v1alpha1
kind: Settings
spec: {podSecurity: {admissionConfiguration: admission.yaml}}
"""
MODES = ("enforce", "warn", "audit")
# It breaks every level but privileged, so each complaint names the level and version in force.
POD = {
    "metadata": {"name": "probe", "labels": {"app": "probe"}},
    "spec": {"hostPID": True, "containers": [{"name": "probe", "image": "probe"}]},
}


def level_in(text):
    found = re.search(r'PodSecurity "([^"]+)"', text)
    return found and found[1]


def observed(plane, namespace):
    """A refused pod draws no warning, so warn and audit are read from a template, which is never refused."""
    pod = plane.request("POST", f"/api/v1/namespaces/{namespace}/pods", POD)
    assert pod.status in (201, 403)
    template = {"metadata": {"name": "probe"}, "template": POD}
    workload = plane.request("POST", f"/api/v1/namespaces/{namespace}/podtemplates", template)
    (event,) = (e for e in plane.audit() if e["requestURI"].endswith(f"/{namespace}/podtemplates"))
    return {
        "enforce": level_in(pod.body.get("message", "")),
        "warn": level_in(" ".join(workload.warnings)),
        "audit": level_in(event["annotations"].get(f"{PREFIX}audit-violations", "")),
    }


def predicted(pod_security, namespace, labels):
    def level(mode):
        name, version = (
            pod_security.effective(PREFIX + label, labels) for label in (mode, f"{mode}-version")
        )
        return None if name == "privileged" or pod_security.ignores(namespace) else f"{name}:{version}"

    return {mode: level(mode) for mode in MODES}


def test_effective_levels_are_what_the_server_does_to_pods(tmp_path):
    for name, text in (("admission", ADMISSION), ("pod-security", POD_SECURITY), ("settings", SETTINGS)):
        (tmp_path / f"{name}.yaml").write_text(text)
    pod_security = load_configuration([tmp_path / "settings.yaml"]).pod_security
    choices = {PREFIX + mode: LEVELS for mode in MODES}
    choices |= {f"{PREFIX}{mode}-version": ("latest", "v1.24", "v1.31") for mode in MODES}
    rng = random.Random(1)
    namespaces = {"unlabelled": {}, "exempt": {PREFIX + mode: "restricted" for mode in MODES}}
    for n in range(50):
        namespaces[f"random-{n}"] = {key: rng.choice(choices[key]) for key in choices if rng.random() < 0.5}

    with ControlPlane(apiserver_args=[f"--admission-control-config-file={tmp_path}/admission.yaml"]) as plane:
        for name, labels in namespaces.items():
            metadata = {"name": name, "labels": labels}
            Cluster(plane).apply({"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})
        seen = {name: observed(plane, name) for name in namespaces}

    assert seen == {name: predicted(pod_security, name, labels) for name, labels in namespaces.items()}
    assert seen["unlabelled"] == {"enforce": "restricted:v1.28", "warn": "baseline:v1.26", "audit": None}
    assert seen["exempt"] == dict.fromkeys(MODES)
