"""One namespace of one cluster: the level that it could take, and what stands in the way."""

from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

from fleetns._audit.bundles import Parser, audit_manifests
from fleetns._audit.manifests import parse_manifests
from fleetns._audit.standards import Standards
from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.deployments import AGENT_REPO
from fleetns._config.syntax import Fault, listed
from fleetns._model.audits import Workload
from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, PINS, bundle_manager, repo_prefix, split_manager
from fleetns._model.pins import Pin, matches_any, pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.readings import ManifestKey, Reading
from fleetns._model.shields import InstalledShield
from fleetns._plan.helm import HELM_NAME
from fleetns._plan.live import NAME_LABEL, LiveNamespace
from fleetns._podsecurity.evaluator import policy_version
from fleetns._podsecurity.levels import ENFORCE, LABELS, LEVEL_LABELS, LEVELS, PREFIX, strictness
from fleetns._podsecurity.policy import PodSecurity

Labels = Mapping[str, str]
Planned = Mapping[tuple[str, str], Labels]
"""The labels that bundles are to be given, by repo and bundle."""

_KNOWN_TO_WEBHOOK = "Give the sidecar this repo, and give the --name that it has there"


@dataclass(frozen=True, slots=True, kw_only=True)
class LiveCluster:
    """What a cluster has in the bundles' namespaces."""

    server: int | None = None
    namespaces: Mapping[str, LiveNamespace] = field(default_factory=dict)
    workloads: Mapping[tuple[str, int], Sequence[Workload]] = field(default_factory=dict)
    """By namespace and policy version."""
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    """With any, there may be more workloads."""


class _Manifested(NamedTuple):
    workloads: Mapping[str, Sequence[Workload]]
    incomplete: Set[str]
    errors: Sequence[Problem]


@dataclass(frozen=True, kw_only=True, eq=False)
class ReachedCluster:
    """A cluster that the bundles reach, or may."""

    name: str
    """As it is shown."""
    target: TargetCluster | None
    """None if it is not known which Cluster it is. Its readings then have every bundle."""
    readings: Sequence[Reading]
    live: LiveCluster | None = None
    """None if it was not read."""
    policy: PodSecurity = field(default_factory=PodSecurity)
    pins: Sequence[Pin] = ()
    shield: InstalledShield = field(default_factory=InstalledShield)
    parse: Parser = parse_manifests
    _manifested: dict[int, _Manifested] = field(default_factory=dict, init=False)

    def manifested(self, version: int) -> _Manifested:
        """The workloads in git, which need not be deployed yet."""
        if version not in self._manifested:
            standards = Standards(policy=self.policy, version=f"v1.{version}")
            audit = audit_manifests(
                standards, list(map(_with_every_overlay, self.readings)), parse=self.parse
            )
            workloads = {each.namespace: each.workloads for each in audit.namespaces}
            incomplete = {each.namespace for each in audit.namespaces if not each.complete}
            self._manifested[version] = _Manifested(workloads, incomplete, audit.errors)
        return self._manifested[version]

    @cached_property
    def errors_in_git(self) -> Sequence[Problem]:
        """Each with the namespace that it leaves in doubt, where that is known."""
        errors = [
            replace(error, repo=reading.repo, namespace=reading.namespace_of(error.bundle or "") or None)
            for reading in self.readings
            for error in reading.errors
        ]
        if self.live:
            errors += self.manifested(policy_version("latest", self.live.server)).errors
        return errors


class TargetNamespace:
    def __init__(self, cluster: ReachedCluster, listing: LiveCluster, live: LiveNamespace) -> None:
        self._cluster, self._listing, self._live, self._policy = cluster, listing, live, cluster.policy
        name, readings = live.name, cluster.readings
        self._bundles = [each for reading in readings for each in reading.by_namespace.get(name, ())]
        keys = (each for reading in readings for each in reading.manifests.get(name, ()))
        self._in_manifests: Mapping[str, ManifestKey] = {
            each.key.name: each for each in keys if each.key.field is Field.LABEL
        }
        self._pinned = pinned_labels(name, cluster.pins)

    def obstacle(self) -> Fault | None:
        """Why it is to be given no level at all."""
        name, policy = self._live.name, self._policy
        if policy.ignores(name):
            return Fault("the API server exempts the namespace, so a level would do nothing")
        if matches_any(name, policy.floor_exemptions):
            return Fault("the namespace is among the Settings' exemptNamespaces")
        if any(key in self._pinned or PINS in self._holders(key) for key in LABELS):
            return Fault("the namespace's Pod Security labels are pinned", "Change the pin in the Settings.")
        if self._listing.errors:
            return Fault("not all of the namespace's workloads could be listed")
        if errors := [each for each in self._cluster.errors_in_git if each.namespace == name]:
            where = errors[0].place or errors[0].bundle
            return Fault(f"an error in {where} may hide a workload or a label", "Mend that first.")
        if not self._listing.workloads[name, min(self._versions(ENFORCE))]:
            return Fault("the namespace is empty, so nothing shows what it needs", "Deploy to it first.")
        return None

    def weakest(self, key: str) -> Workload:
        """By every version that the label may be judged at."""
        name, versions = self._live.name, self._versions(key)
        running = (each for minor in versions for each in self._listing.workloads[name, minor])
        in_git = (each for minor in versions for each in self._cluster.manifested(minor).workloads[name])
        return min((*running, *in_git), key=lambda each: LEVELS.index(each.strictest))

    def level_in_force(self, key: str) -> str:
        """Once all that git declares today has been applied."""
        return self._policy.effective(key, self._settled)

    def is_partly_rendered(self) -> bool:
        """Whether a chart or the like may make workloads that neither git nor the cluster shows."""
        return self._live.name in self._cluster.manifested(min(self._versions(ENFORCE))).incomplete

    def is_left_to_default(self, key: str) -> bool:
        """Whether its level is a default that is only assumed."""
        return self._policy.admission is None and key not in self._settled

    def objection(self, key: str, level: str, planned: Planned) -> Fault | None:
        """Why the label is not to be set to that level."""
        return self._weakening(key, level) or self._conflict(key, level, planned)

    def loss(self, bundle: Declaration, planned: Planned) -> Fault | None:
        """For a bundle that Fleet deploys. With its first label, the agent starts to delete all others."""
        if bundle.labels or self._is_shielded(bundle):
            return None
        others = {*self._live.labels, *self._pinned, *self._in_manifests}
        others.update(key for each in self._bundles for key in _final(each, planned))
        others -= {NAME_LABEL.name, *_final(bundle, planned)}
        # Helm's own label goes unmissed, and one that only this bundle holds is due to be pruned.
        unmissed = {HELM_NAME.name: {FLEET}}
        lost = [
            key
            for key in sorted(others)
            if not self._is_only_held_by(key, unmissed.get(key) or _managers([bundle]))
        ]
        if not lost:
            return None
        shield = self._cluster.shield
        remedy = _KNOWN_TO_WEBHOOK if shield.has_webhook else "Install the shield's webhook"
        return Fault(
            f"with the bundle's first label, Fleet would delete {listed(lost)}, "
            f"and no shield {'is known to stop' if shield.doubt else 'stops'} it",
            shield.doubt or f"{remedy}, or declare those labels in this file first.",
        )

    @cached_property
    def _settled(self) -> Labels:
        ours = tuple(repo_prefix(each.repo) for each in self._cluster.readings if each.is_read)
        read = {*_managers(self._bundles), *(each for each in self._live.holdings if each.startswith(ours))}
        labels = {
            key: value for key, value in self._live.labels.items() if not self._is_only_held_by(key, read)
        }
        labels |= {key: each.value for key, each in self._in_manifests.items() if each.value is not None}
        for key in LABELS:
            if declared := [each.labels[key] for each in self._bundles if key in each.labels]:
                labels[key] = max(declared, key=lambda value: strictness(key, value))
        return labels

    def _versions(self, key: str) -> set[int]:
        label = f"{key}-version"
        # With a label of its own, `warn` no longer takes the version of `enforce`.
        versions = {
            self._policy.effective(label, {**now, key: ""}) for now in (self._live.labels, self._settled)
        }
        versions.update(each.labels[label] for each in self._bundles if label in each.labels)
        return {policy_version(each, self._listing.server) for each in versions}

    def _weakening(self, key: str, level: str) -> Fault | None:
        for before in (self._live.labels, self._settled):
            for label in self._in_use(before):
                old, new = (self._policy.effective(label, each) for each in (before, {**before, key: level}))
                if strictness(label, new) < strictness(label, old):
                    return Fault(f"{short(key)}={level} would weaken {short(label)}, from {old} to {new}")
        return None

    def _in_use(self, labels: Labels) -> Iterator[str]:
        """The version of a level that checks nothing cannot be weakened."""
        for label in LEVEL_LABELS:
            if strictness(label, self._policy.effective(label, labels)):
                yield from (label, f"{label}-version")

    def _conflict(self, key: str, level: str, planned: Planned) -> Fault | None:
        for each in self._bundles:
            if (value := _final(each, planned).get(key, level)) != level:
                message = f"{each.name} shares the namespace, and keeps {short(key)}={value}"
                return Fault(message, "Raise the two together.")
        if (manifest := self._in_manifests.get(key)) and manifest.value != level:
            message = f"a Namespace manifest sets {short(key)}, at {manifest.place}"
            return Fault(message, "Raise it there, or move it to namespaceLabels.")
        if (value := self._live.labels.get(key, level)) == level:
            return None
        holders, read = self._holders(key), _managers(self._bundles)
        if strangers := sorted(each for each in holders - read if split_manager(each)):
            return Fault(
                f"{strangers[0]} holds {short(key)}={value}, and is not among the bundles that were read",
                "Raise the two together. If that is this very repo, give its --name.",
            )
        is_declared = holders & read or any(key in each.labels for each in self._bundles)
        if FLEET in holders and (self._live.is_helms(Key(Field.LABEL, key)) or not is_declared):
            message = f"Fleet holds {short(key)}={value}, for a chart or a bundle that was not read"
            return Fault(message, "Raise it there. If nothing declares it, remove it from the namespace.")
        return None

    def _is_shielded(self, bundle: Declaration) -> bool:
        shield, live = self._cluster.shield, self._live
        is_called = shield.has_webhook and live.name != shield.agent_namespace
        if is_called and (shield.repos is None or bundle.repo in shield.repos):
            return True
        # Otherwise Fleet may get there ahead of fleetns, so it takes a key that stays.
        holders = _managers(each for each in self._bundles if each.labels or each.annotations)
        return (is_called or shield.has_policy) and any(each in live.entries for each in (*holders, PINS))

    def _is_only_held_by(self, key: str, managers: set[str]) -> bool:
        return set() < self._holders(key) <= managers

    def _holders(self, key: str) -> set[str]:
        return self._live.holders(Key(Field.LABEL, key))


def _with_every_overlay(reading: Reading) -> Reading:
    contents = {
        name: replace(each, manifests=(*each.manifests, *each.in_other_overlays))
        for name, each in reading.contents.items()
    }
    return replace(reading, contents=contents)


def short(label: str) -> str:
    return label.removeprefix(PREFIX)


def _managers(bundles: Iterable[Declaration]) -> set[str]:
    """A sidecar with --from-agent holds their keys under another repo's name."""
    return {bundle_manager(repo, each.name) for each in bundles for repo in (each.repo, AGENT_REPO)}


def _final(bundle: Declaration, planned: Planned) -> Labels:
    return {**bundle.labels, **planned.get((bundle.repo, bundle.name), {})}
