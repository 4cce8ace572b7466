"""What `fleetns.status` returns."""

from collections.abc import Mapping
from dataclasses import dataclass

from fleetns._model.audits import WorkloadViolation
from fleetns._model.declarations import Origin
from fleetns._model.keys import Field
from fleetns._model.problems import Problem


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoStatus:
    """Ready only if it has been read, something maintains it, and all its bundles are ready."""

    name: str
    ready: bool
    reason: str
    message: str
    revision: str
    bundles: int
    ready_bundles: int


@dataclass(frozen=True, slots=True, kw_only=True)
class BundleStatus:
    """Ready only if it was reported so, something maintains it, and its namespace has its keys."""

    name: str
    repo: str
    namespace: str
    ready: bool
    reason: str
    message: str
    identity: str
    revision: str


@dataclass(frozen=True, slots=True, kw_only=True)
class NamespaceStatus:
    """A namespace of the cluster, or one that a bundle waits for. With no bundle it is ready."""

    name: str
    exists: bool
    enforce: str | None
    """The level that its label puts in force. With None, the cluster's default applies."""
    bundles: tuple[str, ...]
    ready: bool
    reason: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class KeyStatus:
    """A label or an annotation that a namespace has, or should have."""

    field: Field
    key: str
    value: str | None
    """None if the namespace lacks it."""
    managers: tuple[str, ...]
    why: str
    bundle: str | None = None
    """Of the bundles that declare it, one whose value it lacks, or else the first."""
    declared: str | None = None
    origin: Origin | None = None
    reason: str = ""
    """If it is not as declared, that of the cause that stands in the way."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Status:
    """One cluster, or one of its namespaces."""

    ready: bool
    reason: str
    message: str
    """If it is not ready, these two give the first thing to mend."""
    dry_run: bool
    leader: str | None
    """The replica that holds a live Lease."""
    levels: Mapping[str, int]
    """How many of `namespaces` exist at each `enforce` level, from `restricted` down to `unset`."""
    repos: tuple[RepoStatus, ...] = ()
    bundles: tuple[BundleStatus, ...] = ()
    namespaces: tuple[NamespaceStatus, ...] = ()
    keys: tuple[KeyStatus, ...] = ()
    missing_keys: tuple[KeyStatus, ...] = ()
    causes: tuple[Problem, ...] = ()
    """What keeps keys from the namespace. These three are filled only for one namespace."""
    warnings: tuple[Problem, ...] = ()
    violations: tuple[WorkloadViolation, ...] = ()
    """What a held level waits for or, in a dry run, what a stricter one would refuse."""
    omitted_violations: int = 0
    """How many more there are than the reports had room for."""
