"""What `fleetns status` reads from the cluster."""

from collections.abc import Iterator
from dataclasses import dataclass

from fleetns._kube.client import ApiError, Json, Kube
from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, PINS, RESTORED, split_manager
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import UNKNOWN, Record
from fleetns._status.objects import collection, ready_condition

_ROLES = {
    PINS: "pinned by an operator",
    RESTORED: "given back to whoever set it first",
    FLEET: "set by Fleet",
}


@dataclass(frozen=True, slots=True)
class RepoRow:
    name: str
    ready: bool
    reason: str
    message: str
    revision: str
    bundles: int
    ready_bundles: int


@dataclass(frozen=True, slots=True)
class BundleRow:
    name: str
    repo: str
    namespace: str
    ready: bool
    reason: str
    message: str
    identity: str
    revision: str


@dataclass(frozen=True, slots=True)
class KeyRow:
    field: Field
    key: str
    value: str
    managers: tuple[str, ...]
    why: str


@dataclass(frozen=True, slots=True)
class Overview:
    repos: tuple[RepoRow, ...]
    bundles: tuple[BundleRow, ...]
    keys: tuple[KeyRow, ...]

    @property
    def ready(self) -> bool:
        return all(repo.ready for repo in self.repos) and all(bundle.ready for bundle in self.bundles)


def repo_rows(kube: Kube, home: str) -> tuple[RepoRow, ...]:
    return tuple(map(_repo_row, _objects(kube, home, "NamespaceRepo", required=True)))


def bundle_rows(kube: Kube, home: str, namespace: str | None) -> tuple[BundleRow, ...]:
    rows = map(_bundle_row, _objects(kube, home, "NamespaceBundle", required=namespace is None))
    return tuple(row for row in rows if namespace in (None, row.namespace))


def _objects(kube: Kube, namespace: str, kind: str, *, required: bool) -> list[Json]:
    try:
        return [item for page in kube.pages(collection(namespace, kind)) for item in page["items"]]
    except ApiError as error:
        if error.status != 404:
            raise
    if not required:
        return []
    remedy = "Install the chart, or run: fleetns crds | kubectl apply -f -"
    raise FleetnsError(
        Problem(message=f"the {kind} CRD is not installed", remedy=remedy, reason=Reason.NO_CRDS)
    )


def _readiness(obj: Json) -> tuple[bool, str, str]:
    status = obj.get("status", {})
    if status.get("observedGeneration") != obj["metadata"]["generation"]:
        return False, Reason.PROGRESSING, "its status is yet to be written"
    ready = ready_condition(status)
    return ready.get("status") == "True", ready.get("reason", ""), ready.get("message", "")


def _repo_row(obj: Json) -> RepoRow:
    status = obj.get("status", {})
    counts = status.get("bundles", 0), status.get("readyBundles", 0)
    return RepoRow(obj["metadata"]["name"], *_readiness(obj), status.get("revision", ""), *counts)


def _bundle_row(obj: Json) -> BundleRow:
    spec, status = obj.get("spec", {}), obj.get("status", {})
    return BundleRow(
        obj["metadata"]["name"],
        spec.get("repo", ""),
        spec.get("namespace", ""),
        *_readiness(obj),
        status.get("identity", ""),
        status.get("lastAppliedRevision", ""),
    )


def key_rows(live: LiveNamespace, records: dict[str, Record]) -> Iterator[KeyRow]:
    for key in sorted(live.values, key=Key.order):
        managers = tuple(sorted(live.holders(key)))
        reasons = [_why(key, manager, records.get(manager)) for manager in managers]
        reasons += [
            f"bundle {record.bundle} set it, but no longer holds it"
            for manager, record in records.items()
            if key in record.keys and manager not in managers
        ]
        yield KeyRow(key.field, key.name, live.values[key], managers, "; ".join(reasons) or "nobody holds it")


def _why(key: Key, manager: str, record: Record | None) -> str:
    names = split_manager(manager)
    if names is None:
        return _ROLES.get(manager, f"set by {manager}")
    repo, bundle = (record.repo, record.bundle) if record else names
    how = "kept, while its prune is held," if record and key in record.last_values else "set"
    why = f"{how} by bundle {bundle} of repo {repo}"
    if record:
        why += f" as {record.account or 'fleetns itself'}"
    if record and record.displaced.get(key, UNKNOWN) != UNKNOWN:
        why += f", and returns to {record.displaced[key]} when dropped"
    return why
