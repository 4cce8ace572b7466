"""What the status objects should say. Pure; times and generations are stamped on when they are written."""

from collections.abc import Iterable, Sequence

from fleetns._engine.outcome import TRANSIENT, Standing
from fleetns._engine.repos import RepoState
from fleetns._engine.resources import BundleSpec, BundleStatus, Condition, OutstandingChange, RepoStatus
from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change
from fleetns._model.text import counted
from fleetns._plan.accounts import Accounts

HELD = (Reason.PRUNE_HELD, Reason.EMPTY)
"""The reasons of a bundle that has vanished and whose keys are being kept for now."""

_MOST_LISTED = 50
_LONGEST_TEXT = 1024


def bundle_spec(declaration: Declaration) -> BundleSpec:
    return BundleSpec(
        repo=declaration.repo,
        bundle=declaration.name,
        path=declaration.path,
        namespace=declaration.namespace,
        service_account=declaration.service_account or "",
        labels=dict(declaration.labels),
        annotations=dict(declaration.annotations),
        paused=declaration.paused,
        keep_resources=declaration.keep_resources,
    )


def bundle_status(
    standings: Sequence[Standing], warnings: Sequence[Problem], errors: Sequence[Problem], accounts: Accounts
) -> BundleStatus:
    """`standings` has the declared namespace first. `warnings` and `errors` are from reading the bundle."""
    warnings = [*warnings, *(warning for standing in standings for warning in standing.warnings)]
    errors = [*errors, *(error for standing in standings for error in standing.errors)]
    changes = [change for standing in standings for change in standing.outstanding]
    pending = [wait for standing in standings for wait in standing.pending]
    held = sorted({key for standing in standings for key in standing.held})
    frozen = [warning for warning in warnings if warning.reason in (*HELD, Reason.PAUSED)]
    if errors:
        conditions = _failing(errors)
    elif pending:
        conditions = _not_ready("Reconciling", pending[0].reason, pending[0].message)
    elif frozen and frozen[0].reason == Reason.PAUSED:
        conditions = (
            Condition(type="Ready", status="Unknown", reason=Reason.PAUSED, message=frozen[0].message),
        )
    elif frozen:
        conditions = _failing(frozen)
    elif changes:
        conditions = _not_ready("Stalled", Reason.DRY_RUN, f"{counted(len(changes), 'change')} would be made")
    else:
        conditions = _ready(Reason.APPLIED, "the namespace has what git declares")
    account = standings[0].account if standings else None
    return BundleStatus(
        identity=accounts.user(account) if account else "fleetns" if standings else "",
        held_labels=tuple(key.name for key in held if key.field is Field.LABEL),
        held_annotations=tuple(key.name for key in held if key.field is Field.ANNOTATION),
        changes=tuple(map(_outstanding, changes[:_MOST_LISTED])),
        warnings=_texts(warnings),
        errors=_texts(errors),
        conditions=conditions,
    )


def repo_status(
    state: RepoState, last_revision: str, bundles: int, ready: int, held: list[str]
) -> RepoStatus:
    reading = state.intent.reading if state.intent else None
    if state.all_errors:
        conditions = _failing(state.all_errors)
    elif held:
        conditions = _not_ready(
            "Stalled", Reason.PRUNE_HELD, f"the keys of {counted(len(held), 'bundle')} are kept"
        )
    else:
        conditions = _ready(Reason.FETCHED, "the repo has been read")
    return RepoStatus(
        revision=(reading.revision or "") if reading else last_revision,
        bundles=bundles,
        ready_bundles=ready,
        held_prunes=tuple(sorted(held)[:_MOST_LISTED]),
        warnings=_texts(warning for warning in state.all_warnings if not warning.bundle),
        errors=_texts(state.all_errors),
        conditions=conditions,
    )


def _ready(reason: str, message: str) -> tuple[Condition, ...]:
    return (Condition(type="Ready", status="True", reason=reason, message=message),)


def _failing(problems: Sequence[Problem]) -> tuple[Condition, ...]:
    lasting = [problem for problem in problems if problem.reason not in TRANSIENT]
    first = (lasting or problems)[0]
    return _not_ready("Stalled" if lasting else "Reconciling", first.reason, str(first))


def _not_ready(cause: str, reason: str, message: str) -> tuple[Condition, ...]:
    return (
        Condition(type="Ready", status="False", reason=reason, message=message[:_LONGEST_TEXT]),
        Condition(type=cause, status="True", reason=reason, message=message[:_LONGEST_TEXT]),
    )


def _texts(problems: Iterable[Problem]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(problem)[:_LONGEST_TEXT] for problem in problems))[:_MOST_LISTED]


def _outstanding(change: Change) -> OutstandingChange:
    return OutstandingChange(
        namespace=change.namespace,
        field=change.field,
        key=change.key,
        action=change.action,
        old=change.old and change.old[:_LONGEST_TEXT],
        new=change.new and change.new[:_LONGEST_TEXT],
        pod_security=change.pod_security,
    )
