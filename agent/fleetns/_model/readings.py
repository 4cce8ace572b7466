"""What a source saw of one repo."""

from collections import defaultdict
from collections.abc import Iterable, Mapping
from copy import copy
from dataclasses import dataclass, field, replace
from functools import cached_property
from sys import intern
from typing import NamedTuple

from fleetns._model.contents import Contents
from fleetns._model.declarations import Declaration
from fleetns._model.holds import Hold
from fleetns._model.keys import Key
from fleetns._model.managers import bundle_manager
from fleetns._model.problems import Problem
from fleetns._model.selector import Selector


class Location(NamedTuple):
    """Where a repo is read from, fit to be shown."""

    source: str = ""
    branch: str = ""
    revision: str = ""


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoPolicy:
    """What a GitRepo and the policies over it set for all its bundles, including those that are gone."""

    service_account: str | None = None
    allowed_accounts: frozenset[str] = frozenset()
    """Those that Policies list. When there are any, a fleet.yaml may name them, and no others."""
    paused: bool = False
    keep_resources: bool = False
    require_service_account: bool = False
    may_create_namespaces: bool = True
    creation_ban: str = "policy does not let this bundle create it"
    """Why not, said of a missing namespace."""
    namespace_selector: Selector | None = None


class ManifestKey(NamedTuple):
    """A key that a bundle's Namespace manifest sets, so that Helm fails if fleetns holds another value."""

    key: Key
    value: str | None
    """None where it is only suspected, because Fleet has stalled."""
    bundle: str
    place: str = ""
    """`file:line`, as far as it is known."""


class BundleProblems(NamedTuple):
    warnings: list[Problem]
    errors: list[Problem]
    notes: list[Problem]


_NO_PROBLEMS = BundleProblems([], [], [])


@dataclass(frozen=True, kw_only=True)
class Reading:
    """The bundles that were seen, and holds for what could not be."""

    repo: str
    location: Location | None = field(default=Location())
    """None once the repo has left the configuration."""
    read_at: float | None = field(default=0.0, compare=False)
    """When the look began, in monotonic seconds. None if it has not been read: then nothing is written."""
    is_stale: bool = False
    """Whether there should be a newer one."""
    revision: str | None = None
    delivery: int = 0
    """Where there is no revision: it changes whenever Fleet's agent is given something new to deploy."""
    may_leak: bool = False
    """Whether a bundle's keys may be those of a customization that is meant for other clusters."""
    policy: RepoPolicy = field(default=RepoPolicy())
    bundle_policies: Mapping[str, RepoPolicy] = field(default_factory=dict)
    """For bundles that bring their own, as BundleDeployments do."""
    bundles: tuple[Declaration, ...] = ()
    """All for this cluster, also those that declare no keys."""
    manifests: Mapping[str, tuple[ManifestKey, ...]] = field(default_factory=dict)
    """By namespace."""
    contents: Mapping[str, Contents] = field(default_factory=dict, compare=False)
    """By bundle, for those in git, and only if they were asked for."""
    varying: tuple[str, ...] = field(default=(), compare=False)
    """With `contents`, if the cluster is not known: fleet files whose workloads or levels depend on which."""
    broken: Mapping[str, str] = field(default_factory=dict)
    """The path of each bundle that has errors, by name."""
    namespaces: Mapping[str, str] = field(default_factory=dict)
    """By name: the namespace that a bundle with problems names, though it is not among `bundles`."""
    scope: tuple[str, ...] = ()
    """The `--path` globs. Bundles outside them were not read; empty means all were."""
    holds: tuple[Hold, ...] = ()
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    notes: tuple[Problem, ...] = ()
    """Why keys that a file has do not reach a namespace here. They are for status alone."""

    @classmethod
    def unread(cls, repo: str, location: Location | None) -> "Reading":
        return cls(repo=repo, location=location, read_at=None)

    def with_failure(self, errors: Iterable[Problem]) -> "Reading":
        """The same, when there should be a newer one. `errors` say why there is none."""
        stale = Hold(
            cause=f"repo {self.repo} cannot be read at present",
            remedy="The prune goes ahead once it can.",
            repo=self.repo,
        )
        errors = (*(replace(error, repo=self.repo) for error in errors), *self.errors)
        return replace(self, is_stale=True, holds=(*self.holds, stale), errors=errors)

    def confirmed_at(self, time: float) -> "Reading":
        """The same, read again."""
        reading = copy(self)  # Unlike `replace`, this keeps the indexes.
        object.__setattr__(reading, "read_at", time)
        return reading

    @property
    def is_read(self) -> bool:
        return self.read_at is not None

    @property
    def is_tried(self) -> bool:
        return self.is_read or bool(self.errors)

    def policy_of(self, bundle: str) -> RepoPolicy:
        return self.bundle_policies.get(bundle, self.policy)

    def declaration_of(self, bundle: str) -> Declaration | None:
        return self.by_manager.get(bundle_manager(self.repo, bundle))

    def namespace_of(self, bundle: str) -> str:
        """Empty if it is not known."""
        declaration = self.declaration_of(bundle)
        return declaration.namespace if declaration else self.namespaces.get(bundle, "")

    def problems_of(self, bundle: str) -> "BundleProblems":
        return self._by_bundle.get(bundle, _NO_PROBLEMS)

    @cached_property
    def bundle_names(self) -> tuple[str, ...]:
        return tuple(bundle.name for bundle in self.bundles)

    @cached_property
    def by_namespace(self) -> Mapping[str, tuple[Declaration, ...]]:
        index = defaultdict(list)
        for declaration in self.bundles:
            index[declaration.namespace].append(declaration)
        return {namespace: tuple(declarations) for namespace, declarations in index.items()}

    @cached_property
    def by_manager(self) -> Mapping[str, Declaration]:
        return {intern(bundle_manager(bundle.repo, bundle.name)): bundle for bundle in self.bundles}

    @cached_property
    def _by_bundle(self) -> Mapping[str | None, BundleProblems]:
        index = defaultdict[str | None, BundleProblems](lambda: BundleProblems([], [], []))
        for side, problems in enumerate((self.warnings, self.errors, self.notes)):
            for problem in problems:
                index[problem.bundle][side].append(problem)
        return dict(index)
