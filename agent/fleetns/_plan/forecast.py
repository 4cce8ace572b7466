"""What a new revision would change on a cluster that holds exactly what the old one declared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetns._model.pins import Pin
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Result
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Findings, plan_namespace
from fleetns._podsecurity.policy import PodSecurity


def forecast(pairs: Sequence[tuple[Reading, Reading]], pins: tuple[Pin, ...], policy: PodSecurity) -> Result:
    """`pairs` holds each repo's old and new reading."""
    before = DesiredState(readings=tuple(_as_applied(old) for old, _ in pairs), pins=pins)
    after = DesiredState(readings=tuple(_ungated(new) for _, new in pairs), pins=pins, pod_security=policy)
    bundles = [bundle for pair in pairs for reading in pair for bundle in reading.bundles]
    accounts = Accounts("", {bundle.service_account for bundle in bundles if bundle.service_account})
    changes: list[Change] = []
    warnings = [warning for old, new in pairs for warning in (*new.warnings, *_caveats(old, new))]
    errors = [error for _, new in pairs for error in new.errors]
    for name in sorted({bundle.namespace for bundle in bundles}):
        live = LiveNamespace(name, uid=name)
        history = plan_namespace(live, (), before, accounts, Findings(), 0)
        for step in history.steps:
            live = step.write.applied_to(live)
        plan = plan_namespace(live, filter(None, history.records.values()), after, accounts, Findings(), 0)
        changes += (change for step in plan.steps for change in step.changes)
        warnings += plan.warnings
        errors += plan.errors
    return Result(changes=tuple(changes), warnings=tuple(warnings), errors=tuple(errors), dry_run=True)


def _ungated(reading: Reading) -> Reading:
    """Without the namespace selector, which only a cluster can judge."""
    return replace(reading, policy=replace(reading.policy, namespace_selector=None))


def _as_applied(reading: Reading) -> Reading:
    return replace(_ungated(reading), bundles=tuple(replace(each, paused=False) for each in reading.bundles))


def _caveats(old: Reading, new: Reading) -> Iterator[Problem]:
    if old.bundles and not new.bundles and not new.errors:
        message = "no bundle is left for a cluster, so its prunes will wait for --allow-empty"
        yield Problem(message=message, reason=Reason.EMPTY, repo=new.repo)
    for name in old.broken.keys() - new.broken.keys():
        message = "it has errors at the base revision, so all its keys show as new"
        yield Problem(message=message, reason=Reason.BASE_BROKEN, repo=new.repo, bundle=name)
