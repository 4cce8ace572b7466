"""The kinds that make pods, and their verdicts gathered under their owners."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Set
from dataclasses import replace
from typing import NamedTuple, Protocol

from fleetns._model.audits import Violation, Workload
from fleetns._podsecurity.evaluator import Locator, strictest, violations
from fleetns._podsecurity.pods import Json, dig


class WorkloadKind(NamedTuple):
    name: str
    api_version: str
    plural: str
    template: tuple[str, ...] = ("spec", "template")
    """Where its pod is."""
    is_generated: bool = False
    """Whether one that has a controller is shown under that."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


KINDS = {
    kind.name: kind
    for kind in (
        WorkloadKind("CronJob", "batch/v1", "cronjobs", ("spec", "jobTemplate", "spec", "template")),
        WorkloadKind("DaemonSet", "apps/v1", "daemonsets"),
        WorkloadKind("Deployment", "apps/v1", "deployments"),
        WorkloadKind("Job", "batch/v1", "jobs", is_generated=True),
        WorkloadKind("Pod", "v1", "pods", (), is_generated=True),
        WorkloadKind("ReplicaSet", "apps/v1", "replicasets", is_generated=True),
        WorkloadKind("ReplicationController", "v1", "replicationcontrollers"),
        WorkloadKind("StatefulSet", "apps/v1", "statefulsets"),
    )
}


class Collector(Protocol):
    def add(self, kind: WorkloadKind, resource: Json, namespace: str, /) -> None: ...


class _Name(NamedTuple):
    kind: str
    name: str


class _Judged(NamedTuple):
    name: _Name
    controller: _Name | None
    violations: tuple[Violation, ...]


class Workloads:
    """Judges objects as they are added, in any order, and keeps only the verdicts."""

    def __init__(self, version_of: Callable[[str], int], exempt_runtime_classes: Set[str]) -> None:
        """`version_of` gives a namespace's policy version."""
        self._version_of = version_of
        self._exempt_runtime_classes = exempt_runtime_classes
        self._judged = defaultdict[str, list[_Judged]](list)
        self._retired = defaultdict[str, list[_Judged]](list)
        # Replicas have the same violations, which are kept once.
        self._verdicts: dict[tuple[Violation, ...], tuple[Violation, ...]] = {}

    def add(self, kind: WorkloadKind, resource: Json, namespace: str, locate: Locator | None = None) -> None:
        """`locate` takes paths within the pod."""
        pod, metadata = dig(resource, *kind.template) or {}, resource.get("metadata") or {}
        is_exempt = dig(pod, "spec", "runtimeClassName") in self._exempt_runtime_classes
        found = () if is_exempt else tuple(violations(pod, self._version_of(namespace), locate))
        controller = _controller(metadata) if kind.is_generated else None
        name = _Name(kind.name, metadata.get("name") or metadata.get("generateName", ""))
        # A Deployment keeps its earlier revisions, which make no pod unless it is rolled back.
        is_retired = controller and controller.kind == "Deployment" and dig(resource, "spec", "replicas") == 0
        judged = _Judged(name, controller, self._verdicts.setdefault(found, found))
        (self._retired if is_retired else self._judged)[namespace].append(judged)

    @property
    def namespaces(self) -> set[str]:
        return {*self._judged}

    def of(self, namespace: str) -> tuple[Workload, ...]:
        judged = self._judged.get(namespace, [])
        controllers = {each.name: each.controller for each in (*self._retired.get(namespace, ()), *judged)}
        return _under_owners(judged, controllers)

    def earlier_revisions(self, namespace: str) -> tuple[Workload, ...]:
        """Each Deployment as it would be after a rollback."""
        return _under_owners(self._retired.get(namespace, ()), {})


def _under_owners(
    judged: Iterable[_Judged], controllers: Mapping[_Name, _Name | None]
) -> tuple[Workload, ...]:
    owned = defaultdict[_Name, list[_Judged]](list)
    for each in judged:
        parent = each.controller or each.name
        owned[controllers.get(parent) or parent].append(each)
    return tuple(_workload(owner, parts) for owner, parts in sorted(owned.items()))


def _controller(metadata: Json) -> _Name | None:
    for owner in metadata.get("ownerReferences") or ():
        if owner.get("controller") and owner.get("kind") != "Node":  # A static pod stands for itself.
            return _Name(owner.get("kind", ""), owner.get("name", ""))
    return None


def _workload(owner: _Name, parts: list[_Judged]) -> Workload:
    found: dict[tuple[object, ...], Violation] = {}
    for part in sorted(parts, key=lambda each: (each.name != owner, each.name.kind == "Pod", each.name)):
        for each in part.violations:
            if (key := (each.check, each.container, each.field, each.detail, each.file)) not in found:
                found[key] = each if part.name == owner else replace(each, found_in="/".join(part.name))
    merged = tuple(found.values())
    return Workload(kind=owner.kind, name=owner.name, strictest=strictest(merged), violations=merged)
