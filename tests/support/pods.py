"""Pods made from rendered manifests, and offered to the server's admission."""

from copy import deepcopy

RESTRICTED = {f"pod-security.kubernetes.io/{mode}": "restricted" for mode in ("enforce", "warn")}


def find(manifests, kind, name=None):
    (found,) = (m for m in manifests if m["kind"] == kind and name in (None, m["metadata"]["name"]))
    return found


def pod_of(deployment):
    """What the Deployment's ReplicaSet would create."""
    pod = deepcopy(deployment["spec"]["template"])
    pod["metadata"]["generateName"] = f"{deployment['metadata']['name']}-"
    return pod


def create_pod(cluster, pod, namespace=None):
    path = f"/api/v1/namespaces/{namespace or cluster.agent_namespace}/pods"
    return cluster.plane.request("POST", path, pod, params={"fieldValidation": "Strict"})
