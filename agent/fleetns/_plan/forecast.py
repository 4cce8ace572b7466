"""What a new revision would change on a cluster that holds exactly what the old one declared."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fleetns._model.keys import Key, keyed
from fleetns._model.pins import Pin, pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Action, Change, Effect, Result
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Findings, plan_namespace
from fleetns._plan.records import RUN
from fleetns._podsecurity.policy import PodSecurity


def forecast(
    pairs: Sequence[tuple[Reading, Reading]],
    pins: tuple[Pin, ...] | None,
    policy: PodSecurity,
    earlier: tuple[tuple[Pin, ...] | None, PodSecurity] | None = None,
) -> Result:
    """`pairs` holds each repo's old and new reading, and `earlier` the old Settings, if there are two.

    The readings' own warnings are left out, and so are those about namespaces that stay as declared.
    """
    old_pins, old_policy = earlier or (pins, policy)
    before = DesiredState(
        readings=tuple(_as_applied(old) for old, _ in pairs),
        pins=old_pins,
        # A level may be older than the floor. But one that the floor kept out gets in when that is lowered.
        pod_security=PodSecurity() if old_policy == policy else old_policy,
        managed_by=RUN,
    )
    olds, readings = [old for old, _ in pairs], tuple(_ungated(new) for _, new in pairs)
    after = DesiredState(readings=readings, pins=pins, pod_security=policy, managed_by=RUN)
    lifted = replace(after, readings=tuple(map(_lifted, readings)))
    bundles = [bundle for pair in pairs for reading in pair for bundle in reading.bundles]
    accounts = Accounts("", {bundle.service_account for bundle in bundles if bundle.service_account})
    pinned = {name for pin in (*(pins or ()), *(old_pins or ())) for name in pin.namespaces}
    changes: list[Change] = []
    warnings = [warning for old, new in pairs for warning in _caveats(old, new)]
    errors = [error for _, new in pairs for error in new.errors]
    names = {each.namespace for each in bundles if each.labels or each.annotations}
    for name in sorted(names | {each for each in pinned if not is_glob(each)}):
        differs = _declared(name, olds, old_pins) != _declared(name, readings, pins)
        if not differs and old_policy == policy and _is_undisputed(name, after):
            continue
        live = LiveNamespace(name, uid=name)
        history = plan_namespace(live, (), before, accounts, Findings(), 0)
        for step in history.steps:
            live = step.write.applied_to(live)
        records = list(filter(None, history.records.values()))
        plan = plan_namespace(live, records, after, accounts, Findings(), 0)
        changes += (_placed(change, before) for step in plan.steps for change in step.changes)
        errors += plan.errors
        warnings += plan.warnings if differs else ()
        if plan.holding or any(each.paused for _, each in after.declared_in(name)):
            later = plan_namespace(live, records, lifted, accounts, Findings(), 0)
            now = [change for step in plan.steps for change in step.changes]
            withheld = (change for step in later.steps for change in step.changes if change not in now)
            warnings += (_withheld(each) for each in withheld if each.pod_security is Effect.WEAKENING)
    return Result(changes=tuple(changes), warnings=tuple(warnings), errors=tuple(errors), dry_run=True)


def is_glob(name: str) -> bool:
    return "*" in name or "?" in name


def _declared(name: str, readings: Sequence[Reading], pins: tuple[Pin, ...] | None) -> object:
    bundles = [each.by_namespace.get(name) for each in readings]
    manifests = [(key.key, key.value) for each in readings for key in each.manifests.get(name, ())]
    return bundles, manifests, pinned_labels(name, pins or ())


def _is_undisputed(name: str, desired: DesiredState) -> bool:
    """Whether nothing there can be refused, so that a plan for it is not worth its time."""
    values: dict[Key, str] = {}
    for reading, bundle in desired.declared_in(name):
        lacks_account = reading.policy.require_service_account and not bundle.service_account
        own = keyed(bundle.labels, bundle.annotations)
        if lacks_account or any(values.setdefault(key, value) != value for key, value in own.items()):
            return False
    return not (pinned_labels(name, desired.pins or ()) or any(desired.manifests_of(name)))


def _placed(change: Change, before: DesiredState) -> Change:
    """A reviewer looks for a prune in the file that had the key. Its line is gone."""
    if change.action is Action.PRUNE:
        for _, bundle in before.declared_in(change.namespace):
            for origin in bundle.origins if bundle.name == change.bundle else ():
                if (origin.field, origin.key) == (change.field, change.key):
                    return replace(change, origin=replace(origin, line=None))
    return change


def _ungated(reading: Reading) -> Reading:
    """Without the namespace selector, which only a cluster can judge."""
    return replace(reading, policy=replace(reading.policy, namespace_selector=None))


def _as_applied(reading: Reading) -> Reading:
    bundles = tuple(replace(each, paused=False) if each.paused else each for each in reading.bundles)
    return replace(_ungated(reading), bundles=bundles)


def _lifted(reading: Reading) -> Reading:
    """As it will be once nothing is paused or held. What errors hide cannot be foreseen."""
    return reading if reading.errors else replace(_as_applied(reading), holds=())


def _withheld(change: Change) -> Problem:
    """No later revision will show it, since none will change the declaration."""
    return Problem(
        message=f"once the pause or the hold ends: {change}",
        reason=Reason.UNCHECKED_WEAKENING,
        repo=change.repo,
        bundle=change.bundle,
        namespace=change.namespace,
    )


def _caveats(old: Reading, new: Reading) -> Iterator[Problem]:
    if old.bundles and not new.bundles and not new.errors:
        message = "no bundle is left for a cluster, so its prunes will wait for --allow-empty"
        if new.location is None:
            message = "it is gone from a cluster's repos: `run` prunes what is not kept, and `sync` nothing"
        yield Problem(message=message, reason=Reason.EMPTY, repo=new.repo)
    for name in sorted(old.broken.keys() - new.broken.keys()):
        message = "it has errors at the base revision, so all its keys show as new"
        yield Problem(message=message, reason=Reason.BASE_BROKEN, repo=new.repo, bundle=name)
