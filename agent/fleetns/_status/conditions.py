"""What the status objects should say. Pure; times and generations are stamped on when they are written."""

from collections.abc import Iterable, Mapping, Sequence

from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field
from fleetns._model.outcomes import BundleState
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Change
from fleetns._model.text import counted
from fleetns._plan.accounts import Accounts
from fleetns._status.resources import (
    Condition,
    NamespaceBundleSpec,
    NamespaceBundleStatus,
    NamespaceRepoStatus,
    OutstandingChange,
)

HELD = (Reason.PRUNE_HELD, Reason.EMPTY)
"""The reasons of a bundle of which a prune is held."""

_TRANSIENT = (Reason.PROGRESSING_WITH_RETRY, Reason.CONTENDED, Reason.FETCH_FAILED)
"""The reasons of errors that may pass with nobody doing anything."""
_MOST_LISTED = 50
_LONGEST_TEXT = 1024


def bundle_spec(declaration: Declaration) -> NamespaceBundleSpec:
    return NamespaceBundleSpec(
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
    states: Sequence[BundleState], warnings: Sequence[Problem], errors: Sequence[Problem], accounts: Accounts
) -> NamespaceBundleStatus:
    """`states` has the declared namespace first. `warnings` and `errors` are from reading the bundle."""
    warnings = [*warnings, *(warning for state in states for warning in state.warnings)]
    errors = [*errors, *(error for state in states for error in state.errors)]
    changes = [change for state in states for change in state.outstanding]
    pending = [wait for state in states for wait in state.pending]
    held = sorted({key for state in states for key in state.keys})
    frozen = [warning for warning in warnings if warning.reason in (*HELD, Reason.PAUSED)]
    if errors:
        conditions = _failing(errors)
    elif pending and not any(warning.reason in HELD for warning in frozen):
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
    account = states[0].account if states else None
    return NamespaceBundleStatus(
        identity=accounts.user(account) if account else "fleetns" if states else "",
        held_labels=tuple(key.name for key in held if key.field is Field.LABEL),
        held_annotations=tuple(key.name for key in held if key.field is Field.ANNOTATION),
        changes=tuple(map(_outstanding, changes[:_MOST_LISTED])),
        warnings=_texts(warnings),
        errors=_texts(errors),
        conditions=conditions,
    )


def repo_status(
    reading: Reading, last_revision: str, bundles: int, ready: int, held: Mapping[str, bool]
) -> NamespaceRepoStatus:
    """`held` has the bundles of which a prune is held, and whether that lasts until somebody acts."""
    if reading.errors:
        conditions = _failing(reading.errors)
    elif held:
        message = f"the keys of {counted(len(held), 'bundle')} are kept"
        conditions = _not_ready(
            "Stalled" if any(held.values()) else "Reconciling", Reason.PRUNE_HELD, message
        )
    else:
        conditions = _ready(Reason.FETCHED, "the repo has been read")
    return NamespaceRepoStatus(
        revision=(reading.revision or "") if reading.is_read else last_revision,
        bundles=bundles,
        ready_bundles=ready,
        held_prunes=tuple(sorted(held)[:_MOST_LISTED]),
        warnings=_texts(warning for warning in reading.warnings if not warning.bundle),
        errors=_texts(reading.errors),
        conditions=conditions,
    )


def _ready(reason: str, message: str) -> tuple[Condition, ...]:
    return (Condition(type="Ready", status="True", reason=reason, message=message),)


def _failing(problems: Sequence[Problem]) -> tuple[Condition, ...]:
    lasting = [problem for problem in problems if problem.reason not in _TRANSIENT]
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
