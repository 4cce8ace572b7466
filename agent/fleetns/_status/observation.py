"""All that `status` reads from a cluster, in a fixed number of paged lists."""

from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple, TypeVar

from fleetns._config.flags import FLEET_NAMESPACE
from fleetns._config.syntax import closest
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.lease import Tenure, read_tenure
from fleetns._ledger.format import LABEL, decode
from fleetns._ledger.store import FALLBACK_NAMESPACE
from fleetns._model.keys import Key
from fleetns._model.managers import BUNDLE_PREFIX
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.reasons import Reason
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import Record
from fleetns._status.health import level_of
from fleetns._status.objects import collection
from fleetns._status.reports import BundleReport, RepoReport, bundle_report, repo_report

T = TypeVar("T")

_LOCAL_NAMESPACE = "cattle-fleet-local-system"
_RANCHERS_HOMES = (_LOCAL_NAMESPACE, FLEET_NAMESPACE)
_NAMESPACES = "/api/v1/namespaces"
_INSTALL_CRDS = "Install the chart, or run: fleetns crds | kubectl apply -f -"


class Difference(NamedTuple):
    """A key that is not as a bundle declares it."""

    key: Key
    value: str | None
    managers: tuple[str, ...]


class SeenNamespace(NamedTuple):
    level: str
    managers: tuple[str, ...]
    """Those of the bundles that hold keys in it."""


@dataclass(slots=True)
class Observation:
    home: str
    """Where the status objects and the Lease are."""
    agent_namespace: str
    other_homes: list[str] = field(default_factory=list)
    """Where a second installation reports, as one may on Rancher's own cluster."""
    repos: list[RepoReport] = field(default_factory=list)
    bundles: list[BundleReport] = field(default_factory=list)
    namespaces: dict[str, SeenNamespace] = field(default_factory=dict)
    differences: dict[str, list[Difference]] = field(default_factory=dict)
    """By the name of the NamespaceBundle."""
    tenure: Tenure | None = None
    """None if there is no Lease, or it could not be read."""
    origins: defaultdict[str, set[str]] = field(default_factory=lambda: defaultdict(set))
    """By repo: what wrote its records, as the ledger says."""
    live: LiveNamespace | None = None
    records: dict[str, Record] = field(default_factory=dict)
    """These two are of the namespace that is asked about. Records are by manager."""
    unread: dict[str, Problem] = field(default_factory=dict)
    """Why each of `Lease`, `ledger`, `NamespaceRepo` and `NamespaceBundle` could not be read."""


def observe(kube: Kube, agent_namespace: str, namespace: str | None) -> Observation:
    named = _items(kube, _NAMESPACES, {"fieldSelector": f"metadata.name={agent_namespace}"}, bare=True)
    seen = Observation(agent_namespace if list(named) else FALLBACK_NAMESPACE, agent_namespace)
    # Reports come first: a namespace is written before its report, so it is then never the older of the two.
    seen.repos = _reports(kube, seen, "NamespaceRepo", repo_report, may_be_forbidden=bool(namespace))
    seen.bundles = _reports(kube, seen, "NamespaceBundle", lambda obj: bundle_report(obj, namespace))
    _read_namespaces(kube, seen, namespace)
    fleets = [
        name for name in seen.namespaces if name.startswith("cattle-fleet-") and name.endswith("-system")
    ]
    if seen.home != agent_namespace and (meant := closest(agent_namespace, fleets, cutoff=0.8)):
        message = f"the agent's namespace, {agent_namespace}, does not exist, but {meant} does"
        raise usage(message, f"Pass --agent-namespace {meant}.")
    if seen.unread and not namespace:
        raise FleetnsError(next(iter(seen.unread.values())))
    if seen.home in _RANCHERS_HOMES:
        seen.other_homes = [
            home
            for home in _RANCHERS_HOMES
            if home != seen.home and home in fleets and _has_reports(kube, home)
        ]
    try:
        seen.tenure = read_tenure(kube, seen.home)
    except ApiError as error:
        seen.unread["Lease"] = _lacking(error, f"get on the Lease fleetns in {seen.home}")
    reported = {bundle.manager for bundle in seen.bundles}
    has_unreported_keys = not all(reported.issuperset(each.managers) for each in seen.namespaces.values())
    if namespace or has_unreported_keys or not all(repo.managed_by for repo in seen.repos):
        _read_ledger(kube, seen, namespace)
    return seen


def usual_agent_namespace(kube: Kube) -> str:
    """Rancher's own cluster has both. Its agent is in the local one, unless another Rancher manages it."""
    if not _has_any(kube, _NAMESPACES, fieldSelector=f"metadata.name={_LOCAL_NAMESPACE}"):
        return FLEET_NAMESPACE
    return next((home for home in _RANCHERS_HOMES if _has_reports(kube, home)), _LOCAL_NAMESPACE)


def _has_reports(kube: Kube, home: str) -> bool:
    return _has_any(kube, collection(home, "NamespaceRepo"))


def _has_any(kube: Kube, path: str, **params: str) -> bool:
    """As far as the caller may see."""
    try:
        return bool(kube.request("GET", path, params={"limit": "1", **params}).body.get("items"))
    except ApiError as error:
        if error.status not in (403, 404):
            raise
        return False


def _items(
    kube: Kube, path: str, params: Mapping[str, str] | None = None, *, bare: bool = False
) -> Iterator[Json]:
    return (item for page in kube.pages(path, params, metadata_only=bare) for item in page["items"])


def _reports(
    kube: Kube, seen: Observation, kind: str, convert: Callable[[Json], T], *, may_be_forbidden: bool = False
) -> list[T]:
    try:
        return list(map(convert, _items(kube, collection(seen.home, kind))))
    except ApiError as error:
        if error.status == 404:
            message = f"the {kind} CRD is not installed"
            seen.unread[kind] = Problem(message=message, remedy=_INSTALL_CRDS, reason=Reason.NO_CRDS)
        elif may_be_forbidden:
            seen.unread[kind] = _lacking(error, f"list on {kind.lower()}s in {seen.home}")
        else:
            raise
    return []


def _read_namespaces(kube: Kube, seen: Observation, asked_about: str | None) -> None:
    declaring = defaultdict(list)
    for bundle in seen.bundles:
        declaring[bundle.namespace].append(bundle)
    for obj in _items(kube, _NAMESPACES, bare=True):
        live = LiveNamespace.parse(obj)
        seen.namespaces[live.name] = SeenNamespace(
            level_of(live),
            tuple(manager for manager in live.holdings if manager.startswith(BUNDLE_PREFIX)),
        )
        for bundle in declaring.get(live.name, ()):
            unmet = (key for key, value in bundle.declared.items() if live.values.get(key) != value)
            seen.differences[bundle.name] = [
                Difference(key, live.values.get(key), tuple(sorted(live.holders(key))))
                for key in sorted(unmet, key=Key.order)
            ]
        if live.name == asked_about:
            seen.live = live


def _read_ledger(kube: Kube, seen: Observation, asked_about: str | None) -> None:
    """What was recorded in kube-system before the agent's namespace existed counts, if it may be read."""
    found: list[tuple[int, Mapping[str, Record]]] = []
    for home in dict.fromkeys((FALLBACK_NAMESPACE, seen.home)):
        try:
            for shard in map(
                decode, _items(kube, f"{_NAMESPACES}/{home}/configmaps", {"labelSelector": LABEL})
            ):
                seen.origins[shard.repo] |= shard.managed_by
                found.append((int(shard.version), shard.records.get(asked_about or "", {})))
                if shard.fault:
                    seen.unread["ledger"] = shard.fault
        except ApiError as error:
            problem = _lacking(error, f"list on configmaps in {home}")
            if home == seen.home:
                seen.unread["ledger"] = problem
    for _, records in sorted(found, key=lambda each: each[0]):
        seen.records.update(records)


def _lacking(error: ApiError, right: str) -> Problem:
    if error.status != 403:
        raise error
    return Problem(
        message=f"you lack the right to {right}", remedy="Ask for that right.", reason=Reason.FORBIDDEN
    )
