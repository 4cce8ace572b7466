"""The plan for one namespace. `diff`, `sync`, `release` and the sidecar all act on it."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.keys import Key, keyed
from fleetns._model.managers import PINS
from fleetns._model.pins import pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Pending
from fleetns._plan import messages
from fleetns._plan.accounts import Accounts
from fleetns._plan.changes import changes_of, handover_of
from fleetns._plan.claims import Claim, Stance, claims_on
from fleetns._plan.decisions import Decisions, Resolver
from fleetns._plan.desired import DesiredState
from fleetns._plan.enforcement import ENFORCEMENT, Enforcement
from fleetns._plan.live import LiveNamespace
from fleetns._plan.memory import record_after
from fleetns._plan.records import Record, without_expired
from fleetns._plan.writes import Sequencer, Write


@dataclass(frozen=True, slots=True)
class Findings:
    """What has been found out about this namespace, and no plan can know by itself."""

    refusals: Mapping[str, Problem] = field(default_factory=dict)
    """By manager."""
    violations: tuple[str, ...] = ()
    waited: frozenset[Key] = frozenset()
    """Keys whose delay has passed."""
    fallback: Sequence[Record] | None = ()
    """Its records in the ledger of kube-system. None if that may not be read."""
    overruled: Mapping[Key, Problem] = field(default_factory=dict)
    """Keys that the server's admission does not leave as they are written."""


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
    unproven: Sequence[Claim] = ()
    """Those whose right to write here decides a conflict, or which account the ledger records."""
    contested: bool = False
    reverted: bool = False
    """Whether somebody has changed keys since they were applied or pruned."""
    delays: Mapping[Key, Sequence[Hold]] = field(default_factory=dict)
    holding: set[str] = field(default_factory=set)
    """The managers that keep keys because of a hold or a pause."""
    entangled: bool = False
    """Whether the records would mislead later plans, were the server to refuse a step."""
    needs_clean_pods: bool = False
    pending: list[Pending] = field(default_factory=list)
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)


def plan_namespace(
    live: LiveNamespace,
    records: Iterable[Record],
    desired: DesiredState,
    accounts: Accounts,
    findings: Findings,
    now: int,
) -> Plan:
    """`live` has no uid if the namespace does not exist. `now` is in Unix seconds."""
    records = [without_expired(record, now) for record in records]
    claims = claims_on(live, records, findings.fallback, desired, accounts)
    if findings.refusals:
        claims = [replace(c, fault=c.fault or findings.refusals.get(c.manager)) for c in claims]
    plan, enforcement = Plan(live, claims), Enforcement(live, desired.pod_security, findings.violations)
    pins = None if desired.pins is None else keyed(pinned_labels(live.name, desired.pins), {})
    pinned = {key: live.values[key] for key in live.held_by(PINS)} if pins is None else pins
    if PINS in findings.refusals:
        plan.errors.append(replace(findings.refusals[PINS], namespace=live.name))
        # An unwritten pin cannot take over from a bundle, so the bundle's key must not go.
        claims = [_paused_if_dropping(claim, live, pinned) for claim in claims]
        pins = None
    if pins and findings.overruled:
        standing = {key: live.values[key] for key in live.held_by(PINS) if key in pins}
        pins = standing | {key: value for key, value in pins.items() if key not in findings.overruled}

    decisions = Resolver(enforcement, claims, pinned, desired, findings.waited, findings.overruled).decide()
    _report(plan, decisions, findings, is_release=desired.release is not None)
    plan.unproven = [c for c in claims if c.manager in decisions.contested or _has_new_account(c)]
    plan.contested, plan.delays = bool(decisions.contested), decisions.delays
    shared = len(claims) > 1 or bool(pinned)
    plan.entangled, plan.needs_clean_pods = shared or bool(decisions.displaced), decisions.needs_clean_pods

    if not live.uid:
        creator = _creator(plan, decisions, enforcement, desired)
        if creator is None:
            # It may come back from a backup, with our keys.
            kept = {claim.manager: claim.record for claim in claims if claim.wanted and claim.record.keys}
            plan.records = {claim.manager: kept.get(claim.manager) for claim in claims if claim.in_reach}
            return plan
        claims = [creator, *(claim for claim in claims if claim is not creator)]

    before = live
    for write, after in Sequencer(live, claims, decisions).steps(pins):
        changes = tuple(changes_of(write, before, after, decisions, desired.pod_security))
        plan.steps.append(Step(write, changes, handover_of(write, before)))
        before = after
    for claim in claims:
        if claim.in_reach:
            record = record_after(claim, claims, live, decisions, desired.pod_security, now)
            plan.records[claim.manager] = record
            if record and record.weakened_from and claim.able:
                plan.warnings.append(messages.about_weakening(claim, record.weakened_from))
            plan.provisional |= claim.able and bool(claim.dropped(live))
    repins = bool(live.uid) and any(step.write.manager == PINS for step in plan.steps)
    plan.reverted = repins or any(claim.was_reverted(live) for claim in claims)
    plan.provisional |= bool(plan.steps) and (shared or not live.uid or bool(decisions.exits))
    return plan


def _paused_if_dropping(claim: Claim, live: LiveNamespace, pinned: Mapping[Key, str]) -> Claim:
    dropping = live.held_by(claim.manager).difference(claim.wanted)
    return claim if dropping.isdisjoint(pinned) or claim.frozen else replace(claim, stance=Stance.PAUSED)


def _has_new_account(claim: Claim) -> bool:
    changed = claim.account != claim.record.account and bool(claim.record.keys)
    return changed and claim.able and claim.stance is Stance.ACTIVE


def _report(plan: Plan, decisions: Decisions, findings: Findings, *, is_release: bool) -> None:
    held = {prune.claim.manager for prune in decisions.held if prune.kind is not PruneKind.LEFTOVER}
    plan.holding.update((prune.claim.manager for prune in decisions.held), decisions.awaiting_agreement)
    for claim in plan.claims:
        lingering, refused = claim.lingering(plan.live), claim.manager in findings.refusals
        if not (lingering or claim.wanted or refused):
            continue
        if claim.fault and (refused or claim.stance is Stance.ACTIVE or claim.manager not in held):
            plan.errors.append(messages.about_fault(claim, claim.fault, lingering))
        elif claim.stance is Stance.PAUSED:
            plan.warnings.append(claim.own(messages.PAUSED))
            plan.holding.update(() if claim.wanted else [claim.manager])
        elif claim.stance is Stance.RELEASING and not is_release and claim.manager not in held:
            plan.warnings.append(claim.own(messages.KEPT))
    plan.warnings += decisions.warnings
    plan.errors += decisions.errors
    plan.pending += map(_pending, decisions.waits)
    for hold, problem in messages.about_holds(decisions.held):
        if hold.passes or hold.delay is not None:
            plan.pending.append(_pending(problem))
        else:
            # An empty repo is far more often an accident than a wish, so it fails the pass.
            (plan.errors if problem.reason == Reason.EMPTY else plan.warnings).append(problem)


def _creator(
    plan: Plan, decisions: Decisions, enforcement: Enforcement, desired: DesiredState
) -> Claim | None:
    """The bundle that creates a missing namespace. Without one, all that want it are left pending."""
    waiting = [claim for claim in plan.claims if claim.able and claim.wanted]
    willing = [claim for claim in waiting if claim.may_create and decisions.won[claim.manager]]
    if desired.create_namespaces and willing:
        creator = max(
            willing, key=lambda claim: sum(key in decisions.won[claim.manager] for key in ENFORCEMENT)
        )
        for key in (key for key in ENFORCEMENT if key not in decisions.won[creator.manager]):
            if enforcement.policy.breaks_floor(plan.live.name, key.name, None, None, creating=True):
                plan.errors.append(
                    creator.own(enforcement.below_floor(key, f"creating it without {key}", [creator]))
                )
                break
        else:
            return creator
    is_banned = desired.create_namespaces and not any(claim.may_create for claim in waiting)
    for claim in waiting:
        reading = desired.reading_of(claim.manager) if is_banned else None
        ban = f", and {reading.policy_of(claim.bundle).creation_ban}" if reading else ""
        missing = Problem(message=f"the namespace does not exist yet{ban}", reason=Reason.NAMESPACE_MISSING)
        plan.pending.append(_pending(claim.own(missing)))
    return None


def _pending(wait: Problem) -> Pending:
    return Pending(
        namespace=wait.namespace or "",
        repo=wait.repo or "",
        bundle=wait.bundle or "",
        reason=wait.reason,
        message=str(wait),
    )
