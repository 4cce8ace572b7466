"""What became of one namespace in one pass."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fleetns._model.declarations import Declaration
from fleetns._model.keys import Key
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Pending, Result
from fleetns._model.text import counted

DEFAULT_ACCOUNT = "fleet-default"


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
    states: list[BundleState] = field(default_factory=list)
    retry: bool = False
    """Whether trying again could go differently with nothing that we watch having changed."""
    has_holds: bool = False
    """Whether it could go differently after any new reading."""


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
        warnings=(*warnings, *(w for outcome in outcomes for w in outcome.warnings), *_as_itself(changes)),
        errors=(*errors, *(error for outcome in outcomes for error in outcome.errors)),
        dry_run=dry_run,
    )


def _as_itself(changes: Sequence[Change]) -> list[Problem]:
    bundles = {
        (change.repo, change.bundle) for change in changes if change.bundle and not change.service_account
    }
    if not bundles:
        return []
    message = f"fleetns writes as itself for {counted(len(bundles), 'bundle')} with no service account"
    remedy = f"To let RBAC decide, name one, or create {DEFAULT_ACCOUNT} in the agent's namespace."
    return [Problem(message=message, remedy=remedy, reason=Reason.WRITES_AS_ITSELF)]
