"""What became of one namespace in one pass."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from fleetns._model.audits import WorkloadViolation
from fleetns._model.declarations import Declaration
from fleetns._model.keys import Key
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Pending, Result
from fleetns._model.text import counted

DEFAULT_ACCOUNT = "fleet-default"
_MOST_NAMED = 5


@dataclass(frozen=True, slots=True, kw_only=True)
class BundleState:
    """How one bundle stands in one namespace, from now until something changes."""

    repo: str
    bundle: str
    namespace: str
    declaration: Declaration | None
    """What it declared at the time, here or elsewhere."""
    path: str | None
    account: str | None
    keys: frozenset[Key]
    """Those that its field manager has."""
    outstanding: tuple[Change, ...] = ()
    pending: tuple[Pending, ...] = ()
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
    violations: tuple[WorkloadViolation, ...] = ()


@dataclass(slots=True)
class Outcome:
    namespace: str
    changes: list[Change] = field(default_factory=list)
    created: bool = False
    writes: int = 0
    """Requests to write, lost races included."""
    reverted: bool = False
    """Whether the writes undid somebody's change to keys that had been applied."""
    overruled: set[str] = field(default_factory=set)
    """Other field managers whose values were replaced."""
    version: str = ""
    """The resourceVersion that all this holds for."""
    pending: list[Pending] = field(default_factory=list)
    notes: list[Problem] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    violations: tuple[WorkloadViolation, ...] = ()
    states: list[BundleState] = field(default_factory=list)
    retry: bool = False
    """Whether trying again could go differently with nothing that we watch having changed."""
    was_slow: bool = False
    """Whether the other namespaces went on without it."""
    expires_at: int = 0
    """When the ledger may forget a pruned key, in Unix seconds."""
    has_holds: bool = False
    """Whether it could go differently after any new reading."""
    depends_on_workloads: bool = False
    """Whether it could go differently after a change to a workload. Nothing watches those."""


def summarize(
    outcomes: Sequence[Outcome],
    warnings: Iterable[Problem] = (),
    errors: Iterable[Problem] = (),
    *,
    dry_run: bool,
) -> Result:
    changes = tuple(change for outcome in outcomes for change in outcome.changes)
    return Result(
        changes=changes,
        created=tuple(outcome.namespace for outcome in outcomes if outcome.created),
        pending=tuple(pending for outcome in outcomes for pending in outcome.pending),
        notes=tuple(note for outcome in outcomes for note in outcome.notes),
        warnings=(*warnings, *_warnings_of(outcomes), *_as_itself(changes)),
        errors=(*errors, *(error for outcome in outcomes for error in outcome.errors)),
        dry_run=dry_run,
        violations=tuple(violation for outcome in outcomes for violation in outcome.violations),
    )


def _warnings_of(outcomes: Sequence[Outcome]) -> Iterator[Problem]:
    """A right that fleetns lacks is said once, and not for each of a thousand namespaces."""
    alike = defaultdict[str, list[Problem]](list)
    for warning in (warning for outcome in outcomes for warning in outcome.warnings):
        if warning.reason in (Reason.NOT_CHECKED, Reason.NEWER_VERSION):
            alike[warning.message].append(warning)
        else:
            yield warning
    for message, group in alike.items():
        if len(group) <= _MOST_NAMED:
            yield from group
        else:
            named = ", ".join(each.namespace or "" for each in group[:_MOST_NAMED])
            where = f"in {named} and {counted(len(group) - _MOST_NAMED, 'more namespace')}"
            yield replace(group[0], message=f"{where}, {message}", namespace=None, repo=None, bundle=None)


def _as_itself(changes: Sequence[Change]) -> list[Problem]:
    bundles = {
        (change.repo, change.bundle) for change in changes if change.bundle and not change.service_account
    }
    if not bundles:
        return []
    message = f"fleetns writes as itself for {counted(len(bundles), 'bundle')} with no service account"
    remedy = f"To let RBAC decide, name one, or create {DEFAULT_ACCOUNT} in the agent's namespace."
    return [Problem(message=message, remedy=remedy, reason=Reason.WRITES_AS_ITSELF)]
