"""What the status objects should say. Pure; times and generations are stamped on when they are written."""

from collections.abc import Container, Iterable, Iterator, Mapping, Sequence

from fleetns._model.audits import WorkloadViolation
from fleetns._model.declarations import Declaration
from fleetns._model.keys import Field
from fleetns._model.outcomes import BundleState
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.results import Change
from fleetns._plan.accounts import Accounts
from fleetns._status.health import HELD, Readiness, bundle_readiness, repo_readiness
from fleetns._status.resources import (
    Condition,
    KeyOrigin,
    NamespaceBundleSpec,
    NamespaceBundleStatus,
    NamespaceRepoStatus,
    Note,
    OutstandingChange,
    ReportedViolation,
)

_MOST_LISTED = 50
_LONGEST_TEXT = 1024
# A NamespaceRepo is rewritten for each commit.
_MOST_NOTE_CHARACTERS = 256 * 1024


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
        origins=tuple(KeyOrigin.model_validate(each, from_attributes=True) for each in declaration.origins),
    )


def bundle_status(
    reading: Reading, bundle: str, states: Sequence[BundleState], last_applied: str, accounts: Accounts
) -> NamespaceBundleStatus:
    """`states` has the declared namespace first."""
    readiness, (warnings, errors, notes) = (
        bundle_readiness(reading, bundle, states),
        reading.problems_of(bundle),
    )
    changes = [change for state in states for change in state.outstanding]
    violations = [violation for state in states for violation in state.violations]
    held = sorted({key for state in states for key in state.keys})
    account = states[0].account if states else None
    waits = (
        Note(
            bundle=bundle, namespace=wait.namespace, reason=wait.reason, message=wait.message[:_LONGEST_TEXT]
        )
        for state in states
        for wait in state.pending
    )
    errors = [*errors, *(error for state in states for error in state.errors)]
    warnings = [*warnings, *(warning for state in states for warning in state.warnings)]
    others = [*warnings, *(each for each in notes if _is_for_own_namespace(each, reading))]
    all_notes = [*(_note(each, reading) for each in errors), *waits, *(_note(e, reading) for e in others)]
    return NamespaceBundleStatus(
        last_attempted_revision=reading.revision or "",
        last_applied_revision=(reading.revision or "") if readiness.ready else last_applied,
        identity=accounts.user(account) if account else "fleetns" if states else "",
        held_labels=tuple(key.name for key in held if key.field is Field.LABEL),
        held_annotations=tuple(key.name for key in held if key.field is Field.ANNOTATION),
        changes=tuple(map(_outstanding, changes[:_MOST_LISTED])),
        violations=tuple(map(_reported, violations[:_MOST_LISTED])),
        omitted_violations=len(violations[_MOST_LISTED:]),
        warnings=_texts(warnings),
        errors=_texts(errors),
        notes=tuple(dict.fromkeys(all_notes))[:_MOST_LISTED],
        conditions=conditions_of(readiness),
    )


def repo_status(
    reading: Reading, last_revision: str, bundles: Mapping[str, Readiness]
) -> NamespaceRepoStatus:
    """`bundles` are those that have a NamespaceBundle, or are about to."""
    problems, notes, size = list(_said_nowhere_else(reading, bundles)), [], 0
    for problem in problems:
        note = _note(problem, reading)
        if (size := size + len(note.message)) > _MOST_NOTE_CHARACTERS:
            break
        notes.append(note)
    return NamespaceRepoStatus(
        revision=(reading.revision or "") if reading.is_read else last_revision,
        bundles=len(bundles),
        ready_bundles=sum(each.ready for each in bundles.values()),
        held_prunes=tuple(sorted(name for name in bundles if bundles[name].reason in HELD)[:_MOST_LISTED]),
        warnings=_texts(warning for warning in reading.warnings if not warning.bundle),
        errors=_texts(reading.errors),
        notes=tuple(notes),
        omitted_notes=len(problems) - len(notes),
        conditions=conditions_of(repo_readiness(reading, bundles)),
    )


def conditions_of(readiness: Readiness) -> tuple[Condition, ...]:
    """As kstatus reads them: beside a `Ready` that is False stands either `Stalled` or `Reconciling`."""
    status, reason, message, stalled = readiness
    ready = Condition(type="Ready", status=status, reason=reason, message=message[:_LONGEST_TEXT])
    if status != "False":
        return (ready,)
    return ready, ready.model_copy(update={"type": "Stalled" if stalled else "Reconciling", "status": "True"})


def _said_nowhere_else(reading: Reading, with_object: Container[str | None]) -> Iterator[Problem]:
    yield from (each for each in (*reading.errors, *reading.warnings) if each.bundle not in with_object)
    for note in reading.notes:
        if not (note.bundle in with_object and _is_for_own_namespace(note, reading)):
            yield note


def _is_for_own_namespace(note: Problem, reading: Reading) -> bool:
    return note.namespace in (None, reading.namespace_of(note.bundle or ""))


def _note(problem: Problem, reading: Reading) -> Note:
    bundle = problem.bundle or ""
    namespace = problem.namespace or reading.namespace_of(bundle)
    return Note(
        bundle=bundle, namespace=namespace, reason=problem.reason, message=str(problem)[:_LONGEST_TEXT]
    )


def _texts(problems: Iterable[Problem]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(str(problem)[:_LONGEST_TEXT] for problem in problems))[:_MOST_LISTED]


def _reported(violation: WorkloadViolation) -> ReportedViolation:
    texts = {name: getattr(violation, name) for name in ReportedViolation.model_fields}
    return ReportedViolation(**{name: text and text[:_LONGEST_TEXT] for name, text in texts.items()})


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
