"""The keyword arguments of the public calls."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict

from fleetns._config.flags import FLEET_NAMESPACE, Flags, Progress, StrPath

if TYPE_CHECKING:
    from kubernetes.client import ApiClient

_POD_NAMESPACE = Path("/var/run/secrets/kubernetes.io/serviceaccount/namespace")


class ClusterOptions(TypedDict, total=False):
    """Which cluster to talk to."""

    agent_namespace: str | None
    kubeconfig: StrPath | None
    context: str | None
    api_client: "ApiClient | None"
    """Used instead of `kubeconfig`, and left open."""


class Options(ClusterOptions, total=False):
    """The command's flags, as keyword arguments."""

    name: str | None
    branch: str | None
    revision: str | None
    paths: Sequence[str]
    service_account: str | None
    config: Sequence[StrPath]
    cluster_name: str | None
    cluster_labels: Mapping[str, str]
    cluster_groups: Sequence[str]
    create_namespaces: bool
    allow_empty: bool
    never_as_self: bool
    prune_leftovers: bool
    prune_delay: float
    """In seconds."""
    from_fleet: str | None
    upstream_kubeconfig: StrPath | None
    from_agent: bool
    progress: Progress | None
    """Called with what is being done, how many are done, and of how many."""


def flags_of(options: Mapping[str, Any], source: StrPath | None = None) -> Flags:
    given = options.get("agent_namespace")
    namespace = default_agent_namespace() if given is None else given
    return Flags(**{"source": source, **options, "agent_namespace": namespace})


def default_agent_namespace() -> str:
    return _POD_NAMESPACE.read_text().strip() if _POD_NAMESPACE.is_file() else FLEET_NAMESPACE
