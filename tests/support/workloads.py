"""Workloads of every built-in kind, around a pod that passes a chosen level."""

from copy import deepcopy

HARDENED = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}
CONTEXTS = {"restricted": HARDENED, "baseline": {}, "privileged": {"privileged": True}}
API_VERSIONS = {
    "Pod": "v1",
    "ReplicationController": "v1",
    **dict.fromkeys(("DaemonSet", "Deployment", "ReplicaSet", "StatefulSet"), "apps/v1"),
    **dict.fromkeys(("CronJob", "Job"), "batch/v1"),
}


def container(name="main", level="restricted"):
    return {"name": name, "image": "none", "securityContext": deepcopy(CONTEXTS[level])}


def template(level="restricted", **spec):
    """One whose strictest level is `level`, unless `spec` changes that."""
    return {"metadata": {}, "spec": {"containers": [container(level=level)], **spec}}


def workload(kind, name, pod, namespace=None, **spec):
    pod, labels = deepcopy(pod), {"app": name}
    metadata = {"name": name, **({"namespace": namespace} if namespace else {})}
    if kind == "Pod":
        metadata, spec = {**pod["metadata"], **metadata}, pod["spec"]
    elif kind in ("Job", "CronJob"):
        pod["spec"]["restartPolicy"] = "Never"
        job = {"template": pod}
        spec |= job if kind == "Job" else {"schedule": "0 3 1 1 *", "jobTemplate": {"spec": job}}
    else:
        pod["metadata"]["labels"] = labels
        spec |= {"selector": labels if kind == "ReplicationController" else {"matchLabels": labels}}
        spec |= {"template": pod}
    return {"apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def controlled_by(owner, resource):
    """`owner` is as the server stores it."""
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"], "controller": True}
    reference |= {field: owner["metadata"][field] for field in ("name", "uid")}
    return {**resource, "metadata": {**resource["metadata"], "ownerReferences": [reference]}}
