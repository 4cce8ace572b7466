"""The plan for one namespace. `diff`, `sync`, `release` and the sidecar all act on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from shlex import join

from fleetns._model.keys import Field, Key, keyed
from fleetns._model.managers import PINS
from fleetns._model.pins import pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Pending
from fleetns._plan.accounts import Accounts
from fleetns._plan.changes import changes_of, handover_of, listed
from fleetns._plan.claims import Claim, Stance, claims_on
from fleetns._plan.gate import ENFORCEMENT, Gate
from fleetns._plan.intent import Intent
from fleetns._plan.live import LiveNamespace
from fleetns._plan.memory import record_after, without_expired
from fleetns._plan.records import Record
from fleetns._plan.verdicts import Judge, Verdicts, dropped_by
from fleetns._plan.writes import Sequencer, Write


@dataclass(frozen=True, slots=True)
class Findings:
    """What the server has said so far about this namespace, which no plan can know by itself."""

    refusals: Mapping[str, Problem] = field(default_factory=dict)
    """By manager."""
    violations: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Step:
    write: Write
    changes: tuple[Change, ...]
    handover: Problem | None


@dataclass(slots=True)
class Plan:
    live: LiveNamespace
    claims: Sequence[Claim]
    steps: list[Step] = field(default_factory=list)
    records: dict[str, Record | None] = field(default_factory=dict)
    """By manager: what the ledger must hold before the first step. None is nothing."""
    provisional: bool = False
    """Whether keys may go or change hands, so that records and warnings will differ after the last step."""
    contested: Sequence[Claim] = ()
    entangled: bool = False
    """Whether the records would mislead later plans, were the server to refuse a step."""
    needs_clean_pods: bool = False
    pending: list[Pending] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)


def plan_namespace(
    live: LiveNamespace,
    records: Iterable[Record],
    intent: Intent,
    accounts: Accounts,
    findings: Findings,
    now: int,
) -> Plan:
    """`live` has no uid if the namespace does not exist. `now` is in Unix seconds."""
    claims = claims_on(live, [without_expired(record, now) for record in records], intent, accounts)
    if findings.refusals:
        claims = [replace(c, fault=c.fault or findings.refusals.get(c.manager)) for c in claims]
    plan, gate = Plan(live, claims), Gate(live, intent.pod_security, findings.violations)
    pins = None if intent.pins is None else keyed(pinned_labels(live.name, intent.pins), {})
    pinned = {key: live.values[key] for key in live.held_by(PINS)} if pins is None else pins
    if PINS in findings.refusals:
        plan.errors.append(replace(findings.refusals[PINS], namespace=live.name))
        # An unwritten pin cannot take over from a bundle, so the bundle's key must not go.
        claims = [_frozen_if_holding(claim, live, pinned) for claim in claims]
        pins = None
    for claim in claims:
        _report_standing(plan, claim, refused=claim.manager in findings.refusals)

    verdicts = Judge(gate, claims, pinned, intent).decide()
    plan.contested = [claim for claim in claims if claim.manager in verdicts.contested]
    shared = len(claims) > 1 or bool(pinned)
    plan.entangled, plan.needs_clean_pods = shared or bool(verdicts.displaced), verdicts.needs_clean_pods
    plan.warnings += verdicts.warnings
    plan.errors += verdicts.errors
    for wait in verdicts.waits:
        plan.pending.append(_pending(live.name, wait.repo, wait.bundle, wait.reason, wait.message))

    if not live.uid:
        creator = _creator(plan, verdicts, gate, intent)
        if creator is None:
            plan.records = {claim.manager: None for claim in claims if claim.in_reach}
            return plan
        claims = [creator, *(claim for claim in claims if claim is not creator)]

    before = live
    for write, after in Sequencer(live, claims, verdicts).steps(pins):
        changes = tuple(changes_of(write, before, after, verdicts, intent.pod_security))
        plan.steps.append(Step(write, changes, handover_of(write, before)))
        before = after
    for claim in claims:
        if claim.in_reach:
            plan.records[claim.manager] = record_after(claim, claims, live, verdicts, intent, now)
            plan.provisional |= claim.able and bool(dropped_by(claim, live))
    plan.provisional |= bool(plan.steps) and shared
    return plan


def _frozen_if_holding(claim: Claim, live: LiveNamespace, pinned: Mapping[Key, str]) -> Claim:
    dropping = live.held_by(claim.manager).difference(claim.wanted)
    return claim if dropping.isdisjoint(pinned) else replace(claim, stance=Stance.FROZEN)


def _report_standing(plan: Plan, claim: Claim, *, refused: bool) -> None:
    lingering = claim.lingering(plan.live)
    if not (lingering or claim.wanted or refused):
        return
    if claim.fault:
        active = claim.stance is Stance.ACTIVE
        plan.errors.append(claim.own(claim.fault if active else _stranded(claim, claim.fault, lingering)))
    elif claim.remark:
        # An empty repo is far more often an accident than a wish, so it fails the pass.
        (plan.errors if claim.remark.reason == Reason.EMPTY else plan.warnings).append(
            claim.own(claim.remark)
        )


def _stranded(claim: Claim, fault: Problem, keys: frozenset[Key]) -> Problem:
    """A bundle that has gone from the namespace, and whose account can no longer clean up."""
    release = join(["fleetns", "release", claim.repo, "--bundle", claim.bundle, "--as-self"])
    clear = " && ".join(
        join(["kubectl", verb, "namespace", claim.record.namespace, *names])
        for kind, verb in ((Field.LABEL, "label"), (Field.ANNOTATION, "annotate"))
        if (names := sorted(f"{key.name}-" for key in keys if key.field is kind))
    )
    ways = [fault.remedy, f"Or clear the keys: {clear}" if clear else "", f"Or leave them: {release}"]
    message = f"{fault.message}, so its keys stay ({listed(keys)})"
    return replace(fault, message=message, remedy="\n".join(filter(None, ways)))


def _creator(plan: Plan, verdicts: Verdicts, gate: Gate, intent: Intent) -> Claim | None:
    """The bundle that creates a missing namespace. Without one, all that want it are left pending."""
    waiting = [claim for claim in plan.claims if claim.able and claim.wanted]
    willing = [claim for claim in waiting if claim.may_create and verdicts.won[claim.manager]]
    why = "the namespace does not exist yet"
    if intent.create_namespaces and willing:
        creator = max(
            willing, key=lambda claim: sum(key in verdicts.won[claim.manager] for key in ENFORCEMENT)
        )
        born_with = verdicts.won[creator.manager]
        too_low = [
            key
            for key in ENFORCEMENT
            if key not in born_with
            and gate.policy.breaks_floor(plan.live.name, key.name, None, None, creating=True)
        ]
        if not too_low:
            return creator
        plan.errors.append(creator.own(gate.below_floor(too_low[0], f"creating it without {too_low[0]}")))
    elif intent.create_namespaces and not any(claim.may_create for claim in waiting):
        why += ", and policy does not let this bundle create it"
    plan.pending += [
        _pending(plan.live.name, c.repo, c.bundle, Reason.NAMESPACE_MISSING, why) for c in waiting
    ]
    return None


def _pending(namespace: str, repo: str | None, bundle: str | None, reason: str, message: str) -> Pending:
    return Pending(namespace=namespace, repo=repo or "", bundle=bundle or "", reason=reason, message=message)
