"""What a pass changed, or would change."""

from dataclasses import dataclass
from dataclasses import field as dataclass_field
from enum import StrEnum

from fleetns._model.audits import WorkloadViolation
from fleetns._model.declarations import Declaration, Origin
from fleetns._model.keys import Field
from fleetns._model.problems import Problem


class Action(StrEnum):
    ADD = "add"
    UPDATE = "update"
    PRUNE = "prune"

    @classmethod
    def between(cls, old: str | None, new: str | None) -> "Action":
        return cls.ADD if old is None else cls.PRUNE if new is None else cls.UPDATE


class Effect(StrEnum):
    """What a change does to the Pod Security level or version that is in force."""

    TIGHTENING = "tightening"
    WEAKENING = "weakening"


@dataclass(frozen=True, slots=True, kw_only=True)
class Change:
    """One key of one namespace. `repo` and `bundle` are None for a pin."""

    namespace: str
    repo: str | None
    bundle: str | None
    field: Field
    key: str
    action: Action
    old: str | None
    new: str | None
    service_account: str | None = None
    """The account that writes it; None is fleetns itself."""
    pod_security: Effect | None = None
    note: str = ""
    origin: Origin | None = dataclass_field(default=None, compare=False, repr=False)
    """Where a bundle declares the new value. For a prune in a `Comparison`, the file that declared it."""

    @property
    def author(self) -> str:
        """Who makes it, in words."""
        account = f" as {self.service_account}" if self.service_account else ""
        return f"{self.bundle}{account}" if self.bundle else "a pin"

    def __str__(self) -> str:
        values = " -> ".join(value[:80] or '""' for value in (self.old, self.new) if value is not None)
        effect = f" ({self.pod_security})" if self.pod_security else ""
        return f"{self.action} {self.field} {self.key}: {values}{effect}"


@dataclass(frozen=True, slots=True, kw_only=True)
class Pending:
    """A bundle that waits for something. That is neither a failure nor a difference."""

    namespace: str
    repo: str
    bundle: str
    reason: str
    message: str


@dataclass(frozen=True, slots=True, kw_only=True)
class Rendering:
    """What git declares for one cluster."""

    bundles: tuple[Declaration, ...] = ()
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()


@dataclass(frozen=True, slots=True, kw_only=True)
class Result:
    """The changes that were made or, in a dry run, would be. A refused change is among the errors instead."""

    changes: tuple[Change, ...] = ()
    created: tuple[str, ...] = ()
    """Namespaces."""
    pending: tuple[Pending, ...] = ()
    notes: tuple[Problem, ...] = ()
    """Changes of ownership alone: keys adopted or released."""
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    dry_run: bool = False
    violations: tuple[WorkloadViolation, ...] = dataclass_field(default=(), compare=False)
    """What a stricter Pod Security level would refuse, or waits for."""


@dataclass(frozen=True, slots=True, kw_only=True)
class ClusterChanges:
    """Changes that these clusters have in common."""

    clusters: tuple[str, ...]
    changes: tuple[Change, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class Comparison:
    """What going from one revision to another changes, on every cluster that is given or implied."""

    groups: tuple[ClusterChanges, ...] = ()
    unchanged_clusters: tuple[str, ...] = ()
    warnings: tuple[Problem, ...] = ()
    """Without those that the base revision has too."""
    errors: tuple[Problem, ...] = ()
    implied_clusters: tuple[str, ...] = dataclass_field(default=(), compare=False)
    """Those for which no Cluster is given."""
    unchecked: tuple[Problem, ...] = dataclass_field(default=(), compare=False)
    """What could not be looked at, so that there may be more changes."""
    already_refused: tuple[Problem, ...] = dataclass_field(default=(), compare=False)
    """Workloads that their namespace's level refuses at the base revision too."""

    @property
    def changes(self) -> tuple[Change, ...]:
        """Those of all groups."""
        return tuple(change for group in self.groups for change in group.changes)
