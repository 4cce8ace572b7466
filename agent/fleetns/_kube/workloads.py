"""Lists pods and all that makes them, a page at a time."""

from fleetns._kube.client import ApiError, Kube
from fleetns._podsecurity.evaluator import server_minor
from fleetns._podsecurity.workloads import KINDS, Collector, WorkloadKind

# A pod is some ten times the size of a namespace.
_PAGE = {"limit": "200"}


def list_workloads(kube: Kube, into: Collector, namespace: str | None = None) -> dict[WorkloadKind, ApiError]:
    """Of one namespace, or all. Returns the kinds that may not be listed, and raises for other failures."""
    refused = {}
    for kind in KINDS.values():
        root = f"/apis/{kind.api_version}" if kind.group else f"/api/{kind.api_version}"
        path = f"{root}/namespaces/{namespace}/{kind.plural}" if namespace else f"{root}/{kind.plural}"
        try:
            for page in kube.pages(path, _PAGE):
                for item in page.pop("items"):
                    into.add(kind, item, item["metadata"]["namespace"])
        except ApiError as error:
            if error.status != 403:
                raise
            refused[kind] = error
    return refused


def server_version(kube: Kube) -> int | None:
    """Its minor, which is the newest policy version that it knows. Anybody may ask."""
    return server_minor(kube.request("GET", "/version").body)
