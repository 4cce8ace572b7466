"""Bringing one namespace into line: plan, ask the server what only it knows, write, and plan again."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from fleetns._kube.client import ApiError, Json, LostReplyError, Reply
from fleetns._ledger.store import LedgerView
from fleetns._model.keys import Field, Key
from fleetns._model.managers import PINS, RESTORED
from fleetns._model.outcomes import BundleState, Outcome
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change
from fleetns._plan.accounts import Accounts
from fleetns._plan.claims import Claim
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Findings, Plan, Step, plan_namespace
from fleetns._plan.records import Record, expiries
from fleetns._plan.violations import LevelVersion, WorkloadCheck
from fleetns._plan.writes import Verb
from fleetns._reconcile import pods
from fleetns._reconcile.cluster import NAMESPACES, ClusterState
from fleetns._reconcile.lost import SentWrite
from fleetns._reconcile.replies import NOT_RELEASED, Aftermath, values_of
from fleetns._reconcile.tightening import Tightening
from fleetns._reconcile.writer import Writer

_REFUSALS = (400, 403, 413, 422)
_LOST_RACES = 8


@dataclass(frozen=True, slots=True)
class Carryover:
    """What the next attempt on a namespace must know."""

    lost: SentWrite | None = None
    """A write that may have been made, or may yet be."""
    was_overruled: bool = False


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
        carryover: Carryover,
        check_term: Callable[[], None],
        *,
        dry_run: bool,
    ) -> None:
        self.check_term = check_term
        self._is_preview = dry_run
        self._cluster = cluster
        self._desired = desired
        self._accounts = accounts
        self._writer = Writer(cluster.kube, accounts)
        self._live = cluster.namespace(name)
        self._findings = Findings(waited=waited, fallback=ledger.fallback_in(name))
        self._probed: set[str] = set()
        self._lost_races = 0
        self._refused: list[Change] = []
        self._first_tried: Step | None = None
        """The plan's first step, as its dry run went."""
        self._rehearsal_warnings: list[Problem] | None = None
        """The server's, once the present plan has passed its dry run."""
        self._tightening = Tightening(name, desired.pod_security, dry_run=dry_run)
        self._was_overruled = carryover.was_overruled
        self.lost = carryover.lost
        self._is_in_doubt = bool(self.lost)
        self._looked_for: frozenset[Key] = frozenset()
        """Annotations that are known to be absent, if an abridged namespace does not have them."""
        self.outcome = Outcome(name)
        self.finished = False
        self.replan(ledger)
        # Later plans see the ledger that is written ahead, and would take any write for a repair.
        self._repairs = self.plan.reverted

    def replan(self, ledger: LedgerView) -> None:
        self.recorded = ledger.records_in(self._live.name)
        self._replan()

    @property
    def carryover(self) -> Carryover:
        return Carryover(self.lost, bool(self._findings.overruled))

    @property
    def must_look(self) -> bool:
        """Whether the plan is worth nothing until the namespace has been read from the server."""
        return self._is_in_doubt or self._lacks_annotations

    @property
    def needs_server(self) -> bool:
        return bool(
            self.plan.steps or self.plan.contested or self.plan.unproven or self.lost or self.must_look
        )

    @property
    def needs_rehearsal(self) -> bool:
        """Whether the ledger must not be told of the plan before the server has had its say."""
        plan = self.plan
        if self.unchecked:
            return True
        if plan.steps and self._was_overruled:
            return True  # Only a dry run can wait for a webhook to go without writing all the while.
        # Were one of these overruled, the key would be left with the wrong holder for a second try.
        if any(step.write.manager == RESTORED or step.write.verb is Verb.REMOVE for step in plan.steps):
            return True
        return bool(
            plan.unproven or plan.needs_clean_pods or (plan.entangled and plan.steps and self.unrecorded)
        )

    @property
    def unrecorded(self) -> dict[str, Record | None]:
        """By manager: what the ledger has yet to be told."""
        return {name: new for name, new in self.plan.records.items() if self.recorded.get(name) != new}

    @property
    def unchecked(self) -> LevelVersion | None:
        """The stricter level, if the rehearsal cannot end until its workloads have been checked."""
        return None if self.finished else self._tightening.unchecked

    def take_in(self, check: WorkloadCheck) -> None:
        if obstacles := self._tightening.take_in(check):
            self._findings = replace(self._findings, violations=(*obstacles, *self._findings.violations))
            self._replan()

    def look(self) -> None:
        if self._is_in_doubt:
            self._is_in_doubt = False
            self._look_for_lost_write()
        if self._lacks_annotations:
            self._read_again()

    def _look_for_lost_write(self) -> None:
        """Report it if it was made. It was for one version of the namespace, so a later one settles that."""
        if not (sent := self.lost):
            return
        try:
            reply = self._cluster.kube.request("GET", f"{NAMESPACES}/{self._live.name}")
        except ApiError as error:
            if error.status != 404:
                raise
            self.lost = sent if sent.may_still_arrive and not sent.before.uid else None
            return
        self._live = self._cluster.namespaces.observe(reply.body, self._parse)
        if self._live.version == sent.before.version:
            self.lost = sent if sent.may_still_arrive else None
            return
        self.lost = None
        if made := sent.traces_in(reply, self._desired.pod_security):
            self._count_write(made, sent.before)
            self._note(made, (), creates=sent.created(reply.body))

    def rehearse(self) -> None:
        """Dry-run the plan until the server objects to none of it."""
        while self._rehearsal_warnings is None:
            if self._rights_are_proven() and (warnings := self._dry_run()) is not None:
                self._rehearsal_warnings = warnings
            else:
                self._replan()

    def preview(self) -> None:
        """Finishes, unless the workloads are `unchecked`."""
        self.rehearse()
        if self.unchecked:
            return
        self.outcome.warnings += self._rehearsal_warnings or ()
        for index, step in enumerate(self.plan.steps):
            self._note(step if index else self._first_tried or step, (), creates=not self._live.uid)
        self.finish()

    def execute(self) -> None:
        """Finishes, unless a step was refused, overruled or lost a race: the rest then needs a new plan."""
        for step in self.plan.steps:
            self.check_term()
            sent = SentWrite(step, self._live)
            try:
                reply = self._writer.send(step, self._live)
            except ApiError as error:
                self._recover(error, sent)
                return
            self._live, self.lost = self._cluster.namespaces.observe(reply.body, self._parse), None
            aftermath = self._aftermath(step, sent.before, self._live)
            made = aftermath.made()
            self._count_write(made, sent.before)
            self._note(made, self._server_warnings(step, reply), creates=not sent.before.uid)
            if self._is_news(step, aftermath, as_planned=True):
                return
        self.finish()

    def finish(self) -> None:
        self.finished = True
        self.outcome.pending += self.plan.pending
        self.outcome.warnings += (*self.plan.warnings, *self._tightening.warnings)
        self.outcome.violations = self._tightening.violations
        self.outcome.errors += self.plan.errors
        # The plan tells each bundle of its own keys. That leaves those of pins, and of other repos.
        told = {error.message for error in self.plan.errors}
        self.outcome.errors += (
            each for each in self._findings.overruled.values() if each.message not in told
        )
        is_previewed = self._is_preview and self._tightening.checked
        self.outcome.depends_on_workloads = bool(self._held_back or is_previewed)
        doubts = self._findings.refusals or self._findings.overruled or self.lost
        self.outcome.retry |= bool(doubts or self.plan.contested)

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
        steps = [*self.plan.steps, *([self.lost.step] if self.lost else ())]
        actors = {step.write.actor: step.write.claim for step in steps}
        # An error that names no bundle is reported as a pin's.
        waiting = [c for c in self.plan.claims if c.manager in self.unrecorded or c in self.plan.unproven]
        concerned = [*actors.values()] or [*waiting]
        self.outcome.errors += [c.own(failure) if c else failure for c in concerned] or [failure]
        self.outcome.retry = True
        if not self.finished:
            self.finish()

    def conclude(self) -> Outcome:
        """Standings come from the settled plan, so that the next pass finds no status to rewrite."""
        self.outcome.version, self.outcome.has_holds = self._live.version, bool(self.plan.holding)
        records = () if self._is_preview else filter(None, self.plan.records.values())
        self.outcome.expires_at = min((at for each in records for at in expiries(each)), default=0)
        made = () if self._is_preview else self.outcome.changes
        planned = [change for step in self.plan.steps for change in step.changes if change not in made]
        held_back, tightening = self._held_back, self._tightening
        lasting = [*self.plan.warnings, *tightening.warnings] if held_back else self.plan.warnings
        warnings = self.outcome.warnings if self._is_preview else lasting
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
                    violations=tightening.violations if whose in held_back or tightening.is_by(claim) else (),
                )
                self.outcome.states.append(state)
        return self.outcome

    @property
    def _held_back(self) -> set[tuple[str, str]]:
        """The repos and bundles whose level waits for the workloads."""
        return {(each.repo, each.bundle) for each in self.plan.pending if each.reason == Reason.PODS_VIOLATE}

    @property
    def _annotations(self) -> frozenset[Key]:
        """Those that the plan has a say in."""
        keys = (key for claim in self.plan.claims for key in (*claim.wanted, *claim.record.keys))
        return frozenset(key for key in keys if key.field is Field.ANNOTATION)

    @property
    def _lacks_annotations(self) -> bool:
        live = self._live
        return live.is_abridged and bool(self._annotations.difference(live.values, self._looked_for))

    def _parse(self, obj: Json) -> LiveNamespace:
        self._looked_for = self._annotations
        return LiveNamespace.abridged(obj, self._looked_for.union(self._live.values))

    def _read_again(self) -> None:
        name, self._looked_for = self._live.name, frozenset()
        self._live = self._cluster.namespaces.refresh(name, self._parse) or LiveNamespace(name)

    def _replan(self) -> None:
        self._rehearsal_warnings = None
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
        warnings, asked = [], set[str | None]()
        # Nothing can be tried on top of a namespace that a dry run only pretended to create.
        for index, step in enumerate(self.plan.steps if self._live.uid else self.plan.steps[:1]):
            account = step.write.claim.account if step.write.claim else None
            if index and not step.changes and (account in asked or self._only_rejoins(step)):
                continue  # It would only ask whether the account may write here.
            asked.add(account)
            try:
                if index:  # A dry run cannot build on the one before.
                    reply = self._writer.try_values(step, values_of(step.changes), self._live)
                else:
                    reply = self._writer.send(step, self._live, dry_run=True)
            except ApiError as error:
                self._learn(error, step.write.claim, step.changes)
                return None
            aftermath = self._aftermath(step, self._live, _as_tried(reply))
            if self._is_news(step, aftermath, as_planned=not index):
                return None
            if not index:
                self._first_tried = aftermath.made()
            warnings += self._server_warnings(step, reply)
        if not self._findings.violations:  # Or the plan no longer has the level that is held.
            self._tightening.passed_dry_run(self.plan, warnings)
        return warnings if self._pods_are_clean() else None

    def _only_rejoins(self, step: Step) -> bool:
        """As every bundle that shares a key does after drift. The ledger has long known of its part."""
        claim = step.write.claim
        return bool(not self._is_preview and claim and claim.record.keys.issuperset(step.write.values))

    def _pods_are_clean(self) -> bool:
        if not (self.plan.needs_clean_pods and (step := pods.last_to_enforce(self.plan.steps))):
            return True
        try:
            violations = pods.violations(self._writer, step, self.plan.steps, self._live)
        except ApiError as error:
            self._learn(error, step.write.claim, step.changes)
            return False
        self._findings = replace(self._findings, violations=tuple(violations))
        return not violations

    def _aftermath(self, step: Step, before: LiveNamespace, after: LiveNamespace) -> Aftermath:
        return Aftermath(step, before, after, self._desired.pod_security, self._findings.overruled)

    def _is_news(self, step: Step, aftermath: Aftermath, *, as_planned: bool) -> bool:
        """Whether admission did something that the plan has not met. A release shows only `as_planned`."""
        if as_planned and aftermath.release_failed:
            self._refuse(step.write.actor, NOT_RELEASED)
            return True
        known = self._findings.overruled
        if not (new := {key: problem for key, problem in aftermath.overruled().items() if key not in known}):
            return False
        self._findings = replace(self._findings, overruled={**known, **new})
        self._refused += (each for each in aftermath.missed(self._live) if Key(each.field, each.key) in new)
        return True

    def _recover(self, error: ApiError, sent: SentWrite) -> None:
        """After a write that failed, or seems to have."""
        if isinstance(error, LostReplyError):
            self.lost = sent
            try:
                self._look_for_lost_write()
            except ApiError:
                message = f"a write may have been made, but {error.message}"
                raise ApiError(error.status, message, error.problems[0].remedy) from error
            if self._live.version != sent.before.version and self.survives_race():
                return
        self.outcome.writes += error.status == 409
        self._learn(error, sent.step.write.claim, sent.step.changes)

    def _learn(self, error: ApiError, claim: Claim | None, changes: Sequence[Change]) -> None:
        # An apply to a namespace that has just been deleted is judged as an attempt to create it.
        deleted = bool(self._live.uid) and 'cannot create resource "namespaces"' in error.message
        if error.status in (404, 409) or deleted:
            if not self.survives_race():
                raise error
            self._look_for_lost_write()  # It may be what came in between.
            self._read_again()
        elif error.status in _REFUSALS or (error.webhook and self._admits_empty_write(claim)):
            problem = self._writer.explain(error, claim, self._live, values_of(changes))
            self._refuse(claim.manager if claim else PINS, problem)
            self._refused += changes
        else:
            raise error

    def _admits_empty_write(self, claim: Claim | None) -> bool:
        """If so, a webhook's failure is no outage, and is the business of one bundle alone."""
        try:
            self._writer.probe(claim, self._live)
        except ApiError:
            return False
        return True

    def _refuse(self, manager: str, problem: Problem) -> None:
        self._findings = replace(self._findings, refusals={**self._findings.refusals, manager: problem})

    def _count_write(self, step: Step, before: LiveNamespace) -> None:
        self.outcome.writes += 1
        self.outcome.reverted |= self._repairs
        for key in values_of(step.changes):
            self.outcome.overruled.update(before.holders(key) - {step.write.manager})

    def _note(self, step: Step, warnings: Sequence[Problem], *, creates: bool) -> None:
        self.outcome.created |= creates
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


def _as_tried(reply: Reply) -> LiveNamespace:
    """A namespace that a dry run pretends to create has no version."""
    return LiveNamespace.parse({"metadata": {"resourceVersion": "", **reply.body["metadata"]}})
