"""Lists one cluster's namespaces, and judges their workloads at each version that may come to hold."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping

from fleetns._audit.standards import Standards
from fleetns._audit.suggest.namespaces import LiveCluster
from fleetns._kube.client import Kube
from fleetns._kube.workloads import list_workloads, server_version
from fleetns._model.readings import Reading
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity.evaluator import policy_version
from fleetns._podsecurity.levels import VERSION_LABELS
from fleetns._podsecurity.pods import Json
from fleetns._podsecurity.policy import PodSecurity
from fleetns._podsecurity.workloads import WorkloadKind, Workloads


def declared_versions(readings: Iterable[Reading]) -> dict[str, set[str]]:
    """For each namespace of a bundle, all that git gives for its version labels."""
    versions = defaultdict[str, set[str]](set)
    for reading in readings:
        for bundle in reading.bundles:
            versions[bundle.namespace].update(_versions_in(bundle.labels))
        for namespace, keys in reading.manifests.items():
            versions[namespace].update(v for key, v, *_ in keys if v and key.name in VERSION_LABELS)
    return dict(versions)


def list_cluster(kube: Kube, declared: Mapping[str, set[str]], policy: PodSecurity) -> LiveCluster:
    """Of the namespaces in `declared`. It needs no right but `list`."""
    server, pages = server_version(kube), kube.pages("/api/v1/namespaces", metadata_only=True)
    listed = (each for page in pages for each in page["items"] if each["metadata"]["name"] in declared)
    live = {each.name: each for each in map(LiveNamespace.parse, listed)}
    names = defaultdict[int, set[str]](set)
    for name, namespace in live.items():
        for version in (
            *_versions_in(namespace.labels),
            *declared[name],
            *map(policy.default, VERSION_LABELS),
        ):
            names[policy_version(version, server)].add(name)
    standards = {minor: Standards(policy=policy, version=f"v1.{minor}") for minor in names}
    judged = {minor: each.workloads() for minor, each in standards.items()}
    refused = list_workloads(kube, _Each(lambda name: (judged[m] for m in names if name in names[m])))
    audits = {minor: standards[minor].audit(judged[minor], names[minor], set()) for minor in names}
    return LiveCluster(
        server=server,
        namespaces=live,
        workloads={
            (each.namespace, minor): each.workloads for minor in names for each in audits[minor].namespaces
        },
        warnings=tuple(warning for each in audits.values() for warning in each.warnings),
        errors=tuple(problem for error in refused.values() for problem in error.problems),
    )


def _versions_in(labels: Mapping[str, str]) -> set[str]:
    return {labels[key] for key in VERSION_LABELS if key in labels}


class _Each:
    """Hands an object to the judges of its namespace, so that one listing serves every version."""

    def __init__(self, judges_of: Callable[[str], Iterable[Workloads]]) -> None:
        self._judges_of = judges_of

    def add(self, kind: WorkloadKind, resource: Json, namespace: str) -> None:
        for judge in self._judges_of(namespace):
            judge.add(kind, resource, namespace)
