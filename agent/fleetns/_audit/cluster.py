"""Audits what a cluster runs, with no right but `list`."""

from collections.abc import Iterator
from dataclasses import replace

from fleetns._audit.standards import Standards
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.workloads import list_workloads, server_version
from fleetns._model.audits import Audit
from fleetns._model.problems import Problem, usage
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import LABELS
from fleetns._podsecurity.workloads import WorkloadKind

_NAMESPACES = "/api/v1/namespaces"


def on_cluster(standards: Standards, kube: Kube, namespace: str | None = None) -> Standards:
    """With the server's version, and the Pod Security labels of one namespace or all."""
    labels = {each["metadata"]["name"]: _labels(each) for each in _namespaces(kube, namespace)}
    if namespace and not labels:
        raise usage(f"there is no namespace {namespace}", "Check --namespace, and the context.")
    return replace(standards, labels=labels, server=server_version(kube))


def audit_cluster(kube: Kube, standards: Standards, namespace: str | None = None) -> Audit:
    workloads = standards.workloads()
    refused = list_workloads(kube, workloads, namespace)
    names = {*standards.labels, *workloads.namespaces}
    audit = standards.audit(workloads, names, unread=names if refused else set())
    return replace(audit, errors=tuple(_unlisted(kind, namespace) for kind in refused))


def _namespaces(kube: Kube, only: str | None) -> Iterator[Json]:
    selector = {"fieldSelector": f"metadata.name={only}"} if only else {}
    try:
        for page in kube.pages(_NAMESPACES, selector, metadata_only=True):
            yield from page["items"]
    except ApiError as error:
        if error.status != 403:
            raise
        if not only:
            remedy = "Have yourself granted that right, or give --namespace."
            raise ApiError(403, error.message, remedy, Reason.FORBIDDEN) from error
        # A role in the namespace, such as `view`, lets a tenant get it but not list it.
        yield kube.request("GET", f"{_NAMESPACES}/{only}").body


def _labels(namespace: Json) -> dict[str, str]:
    return {key: value for key, value in namespace["metadata"].get("labels", {}).items() if key in LABELS}


def _unlisted(kind: WorkloadKind, namespace: str | None) -> Problem:
    resource = ".".join(filter(None, (kind.plural, kind.group)))
    way = "" if namespace else " across the cluster, or give --namespace"
    return Problem(
        message=f"{resource} may not be listed, so no {kind.name} was checked",
        remedy=f"Have yourself granted `list` on them{way}.",
        reason=Reason.FORBIDDEN,
        namespace=namespace,
    )
