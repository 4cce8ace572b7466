"""Comparing what a write has left with what it was to leave. Admission may change it, and answer 200."""

from collections.abc import Iterable, Set
from dataclasses import replace

from fleetns._model.keys import Key
from fleetns._model.managers import PINS, split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change
from fleetns._plan.changes import changes_of, handover_of
from fleetns._plan.decisions import Decisions
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Step
from fleetns._plan.writes import Verb
from fleetns._podsecurity.policy import PodSecurity

_CULPRITS = "kubectl get mutatingwebhookconfigurations,mutatingadmissionpolicies"
_LONGEST_VALUE = 200

NOT_RELEASED = Problem(
    message="the API server accepted the release, but its admission undid it",
    remedy=f"Exempt fleetns from the webhook or policy that restores managedFields: {_CULPRITS}",
    reason=Reason.OVERRULED,
)


def values_of(changes: Iterable[Change]) -> dict[Key, str | None]:
    return {Key(change.field, change.key): change.new for change in changes}


class Aftermath:
    """One step, with the namespace before and after it.

    A key is admission's own business unless it is in the step, held by a bundle or a pin, or `watched`.
    """

    def __init__(
        self,
        step: Step,
        before: LiveNamespace,
        after: LiveNamespace,
        policy: PodSecurity,
        watched: Iterable[Key] = (),
    ) -> None:
        self._step = step
        self._before = before
        self._after = after
        self._policy = policy
        ours = (
            held for manager, held in before.holdings.items() if manager == PINS or split_manager(manager)
        )
        untouched = {key: before.values.get(key) for key in set(watched).union(step.write.values, *ours)}
        asked = {**untouched, **values_of(step.changes)}
        self._unmet = {key: value for key, value in asked.items() if after.values.get(key) != value}

    @property
    def release_failed(self) -> bool:
        write = self._step.write
        return write.verb is Verb.RELEASE and bool(
            self._after.held_by(write.manager).difference(write.values)
        )

    def overruled(self) -> dict[Key, Problem]:
        return {key: self._problem(key, asked) for key, asked in sorted(self._unmet.items())}

    def made(self, only: Set[Key] | None = None) -> Step:
        """The step as it happened."""
        step, write = self._step, self._step.write
        changes = [change for change in step.changes if Key(change.field, change.key) not in self._unmet]
        forced = self._changes(self._before, self._after)
        changes += (
            replace(each, note="not as asked: admission overruled it", origin=None) for each in forced
        )
        by_key = {Key(change.field, change.key): change for change in changes}
        told = tuple(by_key[key] for key in sorted(by_key, key=Key.order) if only is None or key in only)
        handover = None if self.release_failed else step.handover
        if handover and write.verb is Verb.APPLY:
            kept = self._after.held_by(write.manager).difference(self._unmet)
            values = {key: value for key, value in write.values.items() if key in kept}
            handover = handover_of(replace(write, values=values), self._before)
        return replace(step, changes=told, handover=handover)

    def missed(self, live: LiveNamespace) -> list[Change]:
        """The step's overruled changes, as they are outstanding in `live`."""
        values = {**live.values, **values_of(self._step.changes)}
        wanted = {key: value for key, value in values.items() if value is not None}
        return self._changes(live, replace(live, values=wanted))

    def _changes(self, old: LiveNamespace, new: LiveNamespace) -> list[Change]:
        if not self._unmet:
            return []
        changes = changes_of(self._step.write, old, new, Decisions(settled=set()), self._policy)
        return [change for change in changes if Key(change.field, change.key) in self._unmet]

    def _problem(self, key: Key, asked: str | None) -> Problem:
        problem = Problem(
            message=f"{key} should be {_shown(asked)}, but the API server's admission "
            f"leaves it {_shown(self._after.values.get(key))}",
            remedy=f"Make the two agree, or exempt the namespace from the webhook or policy: {_CULPRITS}",
            reason=Reason.OVERRULED,
            namespace=self._before.name,
        )
        return claim.own(problem) if (claim := self._step.write.claim) else problem


def _shown(value: str | None) -> str:
    return "absent" if value is None else repr(value[:_LONGEST_VALUE])
