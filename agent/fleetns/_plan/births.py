"""The keys of a namespace that somebody else is creating: what its first plan would leave there."""

from collections.abc import Collection, Iterator, Mapping, Set
from dataclasses import dataclass, replace

from fleetns._model.keys import Key, keyed
from fleetns._model.managers import FLEET
from fleetns._model.pins import pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import NAME_LABEL, LiveNamespace, is_pod_security
from fleetns._plan.planner import Findings, plan_namespace
from fleetns._plan.records import Record
from fleetns._plan.writes import Verb

_LEFT_FOR_LATER = Problem(message="the namespace is born without it", reason=Reason.REFUSED)


@dataclass(frozen=True, slots=True)
class Birth:
    values: Mapping[Key, str]
    """Those that fleetns sets."""
    holdings: Mapping[str, frozenset[Key]]
    """By manager, for those of fleetns."""
    writers: Mapping[str, tuple[str | None, frozenset[Key]]]
    """By manager: each account whose rights this rests on, with the keys that it sets."""


def plan_birth(
    unborn: LiveNamespace,
    records: Collection[Record],
    desired: DesiredState,
    accounts: Accounts,
    refused: Set[str],
    withheld: Set[Key],
    now: int,
) -> Birth:
    """`unborn` is as its creator sent it. No `refused` manager has a say, and no `withheld` key is set."""
    pinned = keyed(pinned_labels(unborn.name, desired.pins or ()), {})
    doubtful = {*_of_stale_repos(unborn.name, records, desired), *_owed_if_displaced(unborn)} - pinned.keys()
    findings = Findings(
        refusals=dict.fromkeys(refused, _LEFT_FOR_LATER),
        overruled=dict.fromkeys(doubtful | withheld, _LEFT_FOR_LATER),
    )
    after = replace(unborn, uid="unborn")
    plan = plan_namespace(after, records, desired, accounts, findings, now)
    values: dict[Key, str] = {}
    writers = {claim.manager: (claim.account, frozenset[Key]()) for claim in plan.unproven}
    for write in (step.write for step in plan.steps):
        after = write.applied_to(after)
        if write.verb is Verb.APPLY and (keys := write.values.keys() - {NAME_LABEL, *withheld}):
            values.update((key, write.values[key]) for key in keys)
            _, earlier = writers.get(write.manager, (None, frozenset[Key]()))
            writers[write.manager] = write.claim.account if write.claim else None, earlier | keys
    holders = (manager for manager in writers if manager in after.entries)
    return Birth(values, {each: after.held_by(each) or frozenset([NAME_LABEL]) for each in holders}, writers)


def _of_stale_repos(namespace: str, records: Collection[Record], desired: DesiredState) -> Iterator[Key]:
    """Nobody else sets these either, or an outage would settle a conflict."""
    for reading, bundle in desired.declared_in(namespace):
        if reading.is_stale:
            yield from keyed(bundle.labels, bundle.annotations)
    stale = {reading.repo for reading in desired.readings if reading.is_stale}
    yield from (key for record in records if record.repo in stale for key in record.keys)


def _owed_if_displaced(unborn: LiveNamespace) -> Iterator[Key]:
    """Only the leader can record a value that is to be given back."""
    return (key for key in unborn.values if is_pod_security(key) and unborn.holders(key) != {FLEET})
