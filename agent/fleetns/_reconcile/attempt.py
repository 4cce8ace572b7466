"""Bringing one namespace into line: plan, ask the server what only it knows, write, and plan again."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace

from fleetns._kube.client import ApiError, Reply
from fleetns._ledger.store import LedgerView
from fleetns._model.keys import Key
from fleetns._model.managers import PINS
from fleetns._model.outcomes import BundleState, Outcome
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change
from fleetns._plan.accounts import Accounts
from fleetns._plan.claims import Claim
from fleetns._plan.desired import DesiredState
from fleetns._plan.planner import Findings, Plan, Step, plan_namespace
from fleetns._reconcile.cluster import ClusterState
from fleetns._reconcile.writer import Writer

_REFUSALS = (400, 403, 413, 422)
_LOST_RACES = 8
# How Pod Security admission starts the warnings that mean "not known to be clean".
_UNCLEAN = ("existing pods in namespace", "new PodSecurity enforce level only checked", "failed to list pods")


class Attempt:
    """Each method that talks to the server raises `ApiError` for a failure that is nobody's refusal."""

    def __init__(
        self,
        name: str,
        cluster: ClusterState,
        ledger: LedgerView,
        desired: DesiredState,
        accounts: Accounts,
        waited: frozenset[Key],
        check_term: Callable[[], None],
    ) -> None:
        self.check_term = check_term
        self._cluster = cluster
        self._desired = desired
        self._accounts = accounts
        self._writer = Writer(cluster.kube, accounts)
        self._live = cluster.namespace(name)
        self._findings = Findings(waited=waited, fallback=ledger.fallback_in(name))
        self._probed: set[str] = set()
        self._lost_races = 0
        self._refused: list[Change] = []
        self.outcome = Outcome(name)
        self.finished = False
        self.replan(ledger)
        # Later plans see the ledger that is written ahead, and would take any write for a repair.
        self._repairs = self.plan.reverted

    def replan(self, ledger: LedgerView) -> None:
        self.recorded = ledger.records_in(self._live.name)
        self._replan()

    @property
    def needs_rehearsal(self) -> bool:
        """Whether the ledger must not be told of the plan before the server has had its say."""
        plan = self.plan
        new_records = any(self.recorded.get(manager) != record for manager, record in plan.records.items())
        return bool(plan.unproven or plan.needs_clean_pods or (plan.entangled and plan.steps and new_records))

    def rehearse(self) -> list[Problem]:
        """Dry-run the plan until the server objects to none of it. Returns the server's warnings."""
        while True:
            if self._rights_are_proven() and (warnings := self._dry_run()) is not None:
                return warnings
            self._replan()

    def preview(self) -> None:
        self.outcome.warnings += self.rehearse()
        for step in self.plan.steps:
            self._note(step, ())
        self.finish()

    def execute(self) -> None:
        """Finishes, unless a step was refused or lost a race: what is left then needs a new plan."""
        for step in self.plan.steps:
            self.check_term()
            try:
                reply = self._writer.send(step, self._live)
            except ApiError as error:
                self.outcome.writes += error.status == 409
                self._learn(error, step.write.claim, step.changes)
                return
            self.outcome.writes += 1
            self.outcome.reverted |= self._repairs
            for change in step.changes:
                holders = self._live.holders(Key(change.field, change.key))
                self.outcome.overruled.update(m for m in holders if m != step.write.manager)
            self._note(step, self._server_warnings(step, reply))
            self._live = self._cluster.namespaces.observe(reply.body)
        self.finish()

    def finish(self) -> None:
        self.finished = True
        self.outcome.pending += self.plan.pending
        self.outcome.warnings += self.plan.warnings
        self.outcome.errors += self.plan.errors
        waits = any(pending.reason == Reason.PODS_VIOLATE for pending in self.plan.pending)
        self.outcome.retry |= bool(self._findings.refusals or self.plan.contested or waits)

    def survives_race(self) -> bool:
        """Count a lost race, and say whether another try is in order."""
        self._lost_races += 1
        return self._lost_races <= _LOST_RACES

    def fail(self, error: ApiError, doing: str = "") -> None:
        cause = error.problems[0]
        failure = replace(
            cause,
            message=f"{doing}{cause.message}",
            remedy=cause.remedy or "Try again.",
            reason=Reason.PROGRESSING_WITH_RETRY,
            namespace=self._live.name,
        )
        actors = {step.write.actor: step.write.claim for step in self.plan.steps}
        self.outcome.errors += [c.own(failure) if c else failure for c in actors.values() or [None]]
        self.outcome.retry = True
        if not self.finished:
            self.finish()

    def conclude(self, *, dry_run: bool) -> Outcome:
        """Standings come from the settled plan, so that the next pass finds no status to rewrite."""
        self.outcome.version, self.outcome.has_holds = self._live.version, bool(self.plan.holding)
        made = () if dry_run else self.outcome.changes
        planned = [change for step in self.plan.steps for change in step.changes if change not in made]
        warnings = self.outcome.warnings if dry_run else self.plan.warnings
        outstanding = dict.fromkeys(self._refused + planned)
        for claim in self.plan.claims:
            whose = claim.repo, claim.bundle
            held = self._live.held_by(claim.manager)
            errors = tuple(e for e in self.outcome.errors if (e.repo, e.bundle) == whose)
            if claim.in_reach and (claim.wanted or held or errors or claim.manager in self.plan.holding):
                state = BundleState(
                    repo=claim.repo,
                    bundle=claim.bundle,
                    namespace=self._live.name,
                    declaration=claim.declaration,
                    path=claim.record.path,
                    account=claim.account,
                    keys=held,
                    outstanding=tuple(c for c in outstanding if (c.repo, c.bundle) == whose),
                    pending=tuple(p for p in self.outcome.pending if (p.repo, p.bundle) == whose),
                    warnings=tuple(w for w in warnings if (w.repo, w.bundle) == whose),
                    errors=errors,
                )
                self.outcome.states.append(state)
        return self.outcome

    def _replan(self) -> None:
        self.plan: Plan = plan_namespace(
            self._live,
            self.recorded.values(),
            self._desired,
            self._accounts,
            self._findings,
            int(time.time()),
        )

    def _rights_are_proven(self) -> bool:
        """An account that may not write here blocks nobody in a conflict, and is not recorded."""
        refusals = len(self._findings.refusals)
        for claim in self.plan.unproven:
            if claim.manager not in self._probed:
                self._probed.add(claim.manager)
                try:
                    self._writer.probe(claim, self._live)
                except ApiError as error:
                    if error.status == 403:
                        self._learn(error, claim, ())
                    elif error.status not in (404, *_REFUSALS):
                        raise
        return refusals == len(self._findings.refusals)

    def _dry_run(self) -> list[Problem] | None:
        """None if the server taught us something that changes the plan."""
        warnings = []
        # Nothing can be tried on top of a namespace that a dry run only pretended to create.
        for index, step in enumerate(self.plan.steps if self._live.uid else self.plan.steps[:1]):
            try:
                if index:
                    reply = self._writer.try_later_step(step, self._live)
                else:
                    reply = self._writer.send(step, self._live, dry_run=True)
            except ApiError as error:
                self._learn(error, step.write.claim, step.changes)
                return None
            unclean = any(warning.startswith(_UNCLEAN) for warning in reply.warnings)
            if unclean and step.write.claim and self.plan.needs_clean_pods:
                self._findings = replace(self._findings, violations=reply.warnings)
                return None
            warnings += self._server_warnings(step, reply)
        return warnings

    def _learn(self, error: ApiError, claim: Claim | None, changes: Sequence[Change]) -> None:
        # An apply to a namespace that has just been deleted is judged as an attempt to create it.
        deleted = bool(self._live.uid) and 'cannot create resource "namespaces"' in error.message
        if error.status in (404, 409) or deleted:
            if not self.survives_race():
                raise error
            self._cluster.namespaces.refresh(self._live.name)
            self._live = self._cluster.namespace(self._live.name)
        elif error.status in _REFUSALS:
            refusal = {claim.manager if claim else PINS: self._writer.explain(error, claim, self._live.name)}
            self._findings = replace(self._findings, refusals={**self._findings.refusals, **refusal})
            self._refused += changes
        else:
            raise error

    def _note(self, step: Step, warnings: Sequence[Problem]) -> None:
        self.outcome.created |= not self._live.uid
        self.outcome.changes += step.changes
        self.outcome.warnings += warnings
        if step.handover:
            self.outcome.notes.append(step.handover)

    def _server_warnings(self, step: Step, reply: Reply) -> list[Problem]:
        claim = step.write.claim
        problems = [
            Problem(message=w, reason=Reason.SERVER_WARNING, namespace=self._live.name)
            for w in reply.warnings
        ]
        return [claim.own(problem) for problem in problems] if claim else problems
