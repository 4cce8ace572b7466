"""This cluster's BundleDeployments as a source, read with whichever credential the Fleet agent has."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetns._bundle.deployments import AGENT_REPO, read_deployments
from fleetns._bundle.rollouts import awaited_version, telling_status
from fleetns._config.flags import Flags
from fleetns._config.fleet import API_VERSION
from fleetns._kube.client import Json, Kube
from fleetns._kube.connect import connect_with_token
from fleetns._kube.connections import Connections
from fleetns._kube.watch import Mirror
from fleetns._model.holds import PruneKind
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import Location, Reading
from fleetns._model.reasons import Reason
from fleetns._plan.desired import DesiredState
from fleetns._sources import holds
from fleetns._sources.configured import ConfiguredSource
from fleetns._sources.essentials import only
from fleetns._sources.registration import AGENT_SECRET, agent_secret, text_in
from fleetns._sources.source import Meanwhile, Watcher
from fleetns._sources.upstream import reading_upstream

_STATE = ("deploymentID", "stagedDeploymentID", "paused", "offSchedule", "waitingForValues")
_DECLARED = ("namespace", "defaultNamespace", "namespaceLabels", "namespaceAnnotations")
_OPTIONS = (
    *_DECLARED,
    "serviceAccount",
    "keepResources",
    "createNamespace",
    "allowedTargetNamespaceSelector",
)


@dataclass(frozen=True, slots=True)
class _Registration:
    """The Fleet agent's credential for the management cluster."""

    namespace: str
    kubeconfig: str = field(repr=False)


@dataclass(frozen=True, slots=True)
class _Deployment:
    """What is read of a BundleDeployment. A change to any other part is no news."""

    spec: Json
    commit: str
    """The agent rewrites the namespace for each, also for one that leaves the spec as it is."""
    status: Json = field(compare=False)
    gist: str
    """The status without the numbers in its message: ports and times differ each time that Fleet retries."""
    awaited: str


class _Upstream(NamedTuple):
    registration: _Registration
    kube: Kube
    deployments: Mirror[_Deployment]


class DeploymentSource(ConfiguredSource):
    def __init__(self, flags: Flags, connections: Connections) -> None:
        super().__init__(flags)
        self._secret = agent_secret(connections.kube, flags.agent_namespace, _registration)
        self._reserved_accounts = connections.reserved_accounts
        self._upstream: _Upstream | None = None
        self._managed_by = ""
        self._saw_delivery = False
        """Until then, bundles that disagree are not parts of a commit that is still arriving."""
        self._last_good = self._reading = Reading.unread(AGENT_REPO, Location())
        self._stalls_at: dict[tuple[str, str], float] = {}
        """By name and awaited version."""

    def read(self, meanwhile: Meanwhile | None = None) -> DesiredState:
        self._secret.load()
        with reading_upstream(self._flags):
            upstream = self._connected(None)
            upstream.deployments.load()
        self._take(upstream)
        return self.state()

    def watch(self, watcher: Watcher) -> None:
        watcher.follow("agent credential", self._secret, self._wake.set)
        super().watch(watcher)

    def state(self) -> DesiredState:
        with self._lock:
            state = DesiredState(readings=(self._reading,), managed_by=self._managed_by)
            return self._with_settings(state, self._files)

    def refresh(self, repo: str | None = None) -> None:
        if self._secret.listed_at <= self._trusted_from:
            self._secret.relist()
        if upstream := self._upstream:
            upstream.deployments.relist()

    def distrust(self) -> None:
        with self._lock:
            self._last_good = self._reading = Reading.unread(AGENT_REPO, self._reading.location)
            self._saw_delivery = False
            super().distrust()
        self._wake.set()

    def close(self) -> None:
        super().close()
        self._secret.close()
        with self._lock:
            self._disconnect()

    def _update(self, watcher: Watcher) -> None:
        try:
            if self._secret.is_listed(self._trusted_from):
                with reading_upstream(self._flags):
                    upstream = self._connected(watcher)
                    if upstream.deployments.is_listed(self._trusted_from):
                        self._take(upstream)
        except FleetnsError as error:
            self._reading = self._last_good.with_failure(error.problems)

    def _take(self, upstream: _Upstream) -> None:
        registration, _, deployments = upstream
        flags, listed_at = self._flags, deployments.listed_at
        self._managed_by = f"agent/{registration.namespace}"
        snapshot = deployments.snapshot()
        delivery = hash(frozenset((each.spec.get("deploymentID"), each.commit) for each in snapshot.values()))
        self._saw_delivery |= self._last_good.is_read and delivery != self._last_good.delivery
        delayed = PruneKind.ANY | PruneKind.CONTESTED if self._saw_delivery else PruneKind.ANY
        objects: list[Json] = [
            {"metadata": {"name": name}, "spec": each.spec, "status": each.status}
            for name, each in snapshot.items()
        ]
        stalled = self._stalled(snapshot)
        reading = read_deployments(objects, reserved_accounts=self._reserved_accounts, stalled=stalled)
        cause = "Fleet delivers a commit piece by piece, deletions first"
        found = [*reading.holds, holds.for_delay(cause, delayed, AGENT_REPO, flags)]
        if not flags.allow_empty:
            found.append(holds.for_new_registration(AGENT_REPO, self._managed_by))
            # Every cluster has the agent's own bundle, so it is keys that count.
            if not any(each.labels or each.annotations for each in reading.bundles):
                cause = "no BundleDeployment that declares any key is left"
                found.append(holds.for_emptiness(cause, PruneKind.VANISHED, AGENT_REPO))
        location = Location(f"BundleDeployments in {registration.namespace}")
        self._last_good = self._reading = replace(
            reading,
            location=location,
            read_at=listed_at,
            delivery=delivery,
            may_leak=True,
            holds=tuple(found),
        )

    def _stalled(self, snapshot: Mapping[str, _Deployment]) -> set[str]:
        """The prune delay is the time that Fleet is given to deliver a commit."""
        now, awaited = (
            time.monotonic(),
            [(name, each.awaited) for name, each in snapshot.items() if each.awaited],
        )
        self._stalls_at = {each: self._stalls_at.get(each, now + self._flags.prune_delay) for each in awaited}
        self._look_again_in = min((at - now for at in self._stalls_at.values() if at > now), default=None)
        return {name for (name, _), at in self._stalls_at.items() if at <= now}

    def _connected(self, watcher: Watcher | None) -> _Upstream:
        registration = self._secret.get(AGENT_SECRET)
        if not (registration and registration.namespace and registration.kubeconfig):
            what = "lacks kubeconfig or deploymentNamespace" if registration else "does not exist"
            remedy = "Wait for the Fleet agent to register, or check --agent-namespace."
            problem = Problem(
                message=f"the Secret {AGENT_SECRET} {what}", remedy=remedy, reason=Reason.UNREGISTERED
            )
            raise FleetnsError(problem)
        if self._upstream is None or self._upstream.registration != registration:
            self._disconnect()
            kube = connect_with_token(registration.kubeconfig.encode(), f"the Secret {AGENT_SECRET}")
            path = f"/apis/{API_VERSION}/namespaces/{registration.namespace}/bundledeployments"
            self._upstream = _Upstream(registration, kube, Mirror(kube, path, _deployment))
            if watcher:
                watcher.follow("BundleDeployment", self._upstream.deployments, self._wake.set)
        return self._upstream

    def _disconnect(self) -> None:
        if self._upstream:
            (_, kube, deployments), self._upstream = self._upstream, None
            deployments.close()
            kube.close()


def _registration(secret: Json) -> _Registration:
    return _Registration(text_in(secret, "deploymentNamespace"), text_in(secret, "kubeconfig"))


def _deployment(obj: Json) -> _Deployment:
    spec = obj.get("spec") or {}
    slim = {**only(spec, _STATE), "options": only(spec.get("options"), _OPTIONS)}
    if (staged := only(spec.get("stagedOptions"), _DECLARED)) != only(spec.get("options"), _DECLARED):
        slim["stagedOptions"] = staged
    status = telling_status(obj)
    commit = (obj["metadata"].get("labels") or {}).get("fleet.cattle.io/commit", "")
    return _Deployment(slim, commit, status, re.sub(r"(?<![\w-])\d+", "", str(status)), awaited_version(obj))
