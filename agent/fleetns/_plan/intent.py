"""Everything that a pass is asked to bring about."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from fleetns._model.declarations import Declaration, Reading
from fleetns._model.managers import PINS, bundle_manager, repo_prefix, split_manager
from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.problems import Problem
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity.policy import PodSecurity


@dataclass(frozen=True)
class RepoIntent:
    """A repo's reading, and how far a bundle's absence from it may be believed."""

    reading: Reading
    origin: str = ""
    named: bool = True
    """False for a SOURCE whose name was guessed, and so may be another repo's."""
    departed: bool = False
    """It has left the configuration of `run`."""
    awaited: tuple[str, ...] = ()
    """Repos that are unread, wholly or in part, and may turn out to be this departed one renamed."""

    @cached_property
    def by_namespace(self) -> Mapping[str, list[Declaration]]:
        index = defaultdict(list)
        for declaration in self.reading.bundles:
            index[declaration.namespace].append(declaration)
        return dict(index)

    @cached_property
    def by_manager(self) -> Mapping[str, Declaration]:
        return {bundle_manager(bundle.repo, bundle.name): bundle for bundle in self.reading.bundles}

    def problems_of(self, bundle: str) -> tuple[list[Problem], list[Problem]]:
        """Its warnings and its errors."""
        return self._problems.get(bundle, ([], []))

    @cached_property
    def _problems(self) -> Mapping[str | None, tuple[list[Problem], list[Problem]]]:
        index: dict[str | None, tuple[list[Problem], list[Problem]]] = {}
        for side, problems in enumerate((self.reading.warnings, self.reading.errors)):
            for problem in problems:
                index.setdefault(problem.bundle, ([], []))[side].append(problem)
        return index

    @cached_property
    def broken_managers(self) -> frozenset[str]:
        return frozenset(bundle_manager(self.reading.repo, name) for name in self.reading.broken)


@dataclass(frozen=True, slots=True)
class Release:
    """The `release` command's request."""

    repo: str
    bundle: str | None = None
    as_self: bool = False

    def covers(self, manager: str) -> bool:
        if self.bundle is None:
            return manager.startswith(repo_prefix(self.repo))
        return manager == bundle_manager(self.repo, self.bundle)


@dataclass(frozen=True, kw_only=True)
class Intent:
    repos: tuple[RepoIntent, ...] = ()
    all_read: bool = True
    """False when some repo that was given has no reading."""
    has_repos: bool = True
    """Whether any repo was given, read or not. Departed ones do not count."""
    unplaced: frozenset[str] = frozenset()
    """Repos with errors in a part that has never been read, which may be about any namespace."""
    pins: tuple[Pin, ...] | None = None
    """None when no Settings were given: whatever is pinned then stays pinned."""
    pod_security: PodSecurity = field(default_factory=PodSecurity)
    create_namespaces: bool = False
    allow_empty: bool = False
    prune_leftovers: bool = False
    release: Release | None = None

    @cached_property
    def knows_every_bundle(self) -> bool:
        return self.all_read and all(repo.reading.complete for repo in self.repos)

    @cached_property
    def _by_prefix(self) -> Mapping[str, RepoIntent]:
        return {repo_prefix(repo.reading.repo): repo for repo in self.repos}

    def repo_of(self, manager: str) -> RepoIntent | None:
        parts = split_manager(manager)
        return self._by_prefix.get(repo_prefix(parts[0])) if parts else None

    def declared_in(self, namespace: str) -> Iterator[tuple[RepoIntent, Declaration]]:
        for repo in self.repos:
            for declaration in repo.by_namespace.get(namespace, ()):
                yield repo, declaration

    def acts_for(self, manager: str) -> bool:
        if manager == PINS:
            return self.pins is not None
        return self.repo_of(manager) is not None or bool(self.release and self.release.covers(manager))

    def namespaces(self, live: Iterable[LiveNamespace], recorded: Iterable[tuple[str, str]]) -> set[str]:
        """All that need a plan, given each record's manager and namespace."""
        names = {name for repo in self.repos for name in repo.by_namespace}
        names.update(name for manager, name in recorded if name not in names and self.acts_for(manager))
        names.update(each.name for each in live if each.name not in names and self._has_stake_in(each))
        return names

    def concerns(self, name: str, *versions: LiveNamespace | None) -> bool:
        """Whether a namespace needs a plan, leaving the ledger aside."""
        return any(self.declared_in(name)) or any(self._has_stake_in(each) for each in versions if each)

    def _has_stake_in(self, live: LiveNamespace) -> bool:
        return any(map(self.acts_for, live.holdings)) or bool(pinned_labels(live.name, self.pins or ()))
