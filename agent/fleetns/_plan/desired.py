"""Everything that a pass is asked to bring about."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

from fleetns._model.declarations import Declaration
from fleetns._model.holds import Hold
from fleetns._model.managers import PINS, bundle_manager, repo_prefix, split_manager
from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.readings import ManifestKey, Reading
from fleetns._plan.live import LiveNamespace
from fleetns._plan.prunes import HoldIndex
from fleetns._podsecurity.policy import PodSecurity


@dataclass(frozen=True, slots=True)
class Release:
    """What the `release` command asks for."""

    repo: str
    bundle: str | None = None
    as_self: bool = False
    spared: frozenset[str] = frozenset()
    """Managers of another installation's repo of the same name."""

    def covers(self, manager: str) -> bool:
        if self.bundle is None:
            return manager.startswith(repo_prefix(self.repo)) and manager not in self.spared
        return manager == bundle_manager(self.repo, self.bundle)


@dataclass(frozen=True, kw_only=True)
class DesiredState:
    readings: tuple[Reading, ...] = ()
    """One for each repo, read or not."""
    holds: tuple[Hold, ...] = ()
    """Besides those of the readings."""
    read_at: float | None = 0.0
    """When the list of repos was read, as in `Reading`. None if it has not been: then nothing is written."""
    managed_by: str = ""
    """What the ledger is to record of these repos."""
    pins: tuple[Pin, ...] | None = None
    """None when no Settings were given: whatever is pinned then stays pinned."""
    pod_security: PodSecurity = field(default_factory=PodSecurity)
    create_namespaces: bool = False
    prune_leftovers: bool = False
    release: Release | None = None
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    """These two are the configuration's own."""

    def without(self, faults: Mapping[str, Problem]) -> "DesiredState":
        """With these repos left as they are."""
        readings = tuple(
            Reading.unread(each.repo, each.location).with_failure([faults[each.repo], *each.errors])
            if each.repo in faults
            else each
            for each in self.readings
        )
        return replace(self, readings=readings) if faults else self

    @property
    def all_warnings(self) -> tuple[Problem, ...]:
        return (*self.warnings, *(warning for each in self.readings for warning in each.warnings))

    @property
    def all_errors(self) -> tuple[Problem, ...]:
        return tuple(error for each in self.readings for error in each.errors)

    @cached_property
    def all_holds(self) -> HoldIndex:
        unread = (
            Hold(cause=f"repo {each.repo} has not been read yet", remedy="", repo=each.repo, passes=True)
            for each in self.readings
            if not each.is_tried
        )
        return HoldIndex([*(hold for each in self.readings for hold in each.holds), *unread, *self.holds])

    @cached_property
    def times_read(self) -> Mapping[str | None, float | None]:
        """By repo, and under None for the list of them."""
        return {None: self.read_at, **{each.repo: each.read_at for each in self.readings}}

    @cached_property
    def _by_prefix(self) -> Mapping[str, Reading]:
        return {repo_prefix(each.repo): each for each in self.readings if each.is_read}

    def reading_of(self, manager: str) -> Reading | None:
        parts = split_manager(manager)
        return self._by_prefix.get(repo_prefix(parts[0])) if parts else None

    def declared_in(self, namespace: str) -> Iterator[tuple[Reading, Declaration]]:
        for reading in self.readings:
            for declaration in reading.by_namespace.get(namespace, ()):
                yield reading, declaration

    def manifests_of(self, namespace: str) -> Iterator[tuple[str, ManifestKey]]:
        """Each with its repo."""
        return ((each.repo, key) for each in self.readings for key in each.manifests.get(namespace, ()))

    def acts_for(self, manager: str) -> bool:
        if manager == PINS:
            return self.pins is not None
        return self.reading_of(manager) is not None or bool(self.release and self.release.covers(manager))

    def namespaces(self, live: Iterable[LiveNamespace], recorded: Iterable[tuple[str, str]]) -> set[str]:
        """All that need a plan, given each record's manager and namespace."""
        names = {name for reading in self.readings for name in reading.by_namespace}
        names.update(name for manager, name in recorded if name not in names and self.acts_for(manager))
        names.update(each.name for each in live if each.name not in names and self._has_stake_in(each))
        return names

    def concerns(self, name: str, *versions: LiveNamespace | None) -> bool:
        """Whether a namespace needs a plan, leaving the ledger aside."""
        return any(self.declared_in(name)) or any(self._has_stake_in(each) for each in versions if each)

    def _has_stake_in(self, live: LiveNamespace) -> bool:
        return any(map(self.acts_for, live.holdings)) or bool(pinned_labels(live.name, self.pins or ()))
