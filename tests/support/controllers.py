"""The built-in kinds that make pods. Nothing runs them on the control plane, so they make none."""

CONTROLLERS = {
    "CronJob": "batch/v1",
    "DaemonSet": "apps/v1",
    "Deployment": "apps/v1",
    "Job": "batch/v1",
    "ReplicaSet": "apps/v1",
    "ReplicationController": "v1",
    "StatefulSet": "apps/v1",
}
PLURALS = ("pods", *(f"{kind.lower()}s" for kind in CONTROLLERS))

PRIVILEGED = {"privileged": True}
SAFE = {
    "allowPrivilegeEscalation": False,
    "capabilities": {"drop": ["ALL"]},
    "runAsNonRoot": True,
    "seccompProfile": {"type": "RuntimeDefault"},
}


def pod_spec(context, name="main", **more):
    return {"containers": [{"name": name, "image": "none", "securityContext": context, **more}]}


def controller(kind, namespace, name, pod, owner=None):
    """At zero replicas, where it has any. `owner` is an object as stored."""
    metadata, labels = {"name": name, "namespace": namespace}, {"app": name}
    if owner:
        reference = {"name": owner["metadata"]["name"], "uid": owner["metadata"]["uid"], "controller": True}
        metadata["ownerReferences"] = [
            {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **reference}
        ]
    if kind.endswith("Job"):
        spec = {"template": {"spec": {**pod, "restartPolicy": "Never"}}}
        spec = {"schedule": "0 3 * * *", "jobTemplate": {"spec": spec}} if kind == "CronJob" else spec
    else:
        spec = {"template": {"metadata": {"labels": labels}, "spec": pod}}
        spec["selector"] = labels if kind == "ReplicationController" else {"matchLabels": labels}
        spec |= {} if kind == "DaemonSet" else {"replicas": 0}
    return {"apiVersion": CONTROLLERS[kind], "kind": kind, "metadata": metadata, "spec": spec}


def lists(cluster, since):
    """The audit events of lists of workloads, other than the server's and the test's own."""
    return [
        event
        for event in cluster.plane.audit()[since:]
        if event["verb"] == "list" and event["objectRef"]["resource"] in PLURALS
        if event["user"]["username"] not in ("operator", "system:apiserver")
    ]
