"""A write, told as the changes that a reader sees."""

from collections.abc import Iterator, Mapping

from fleetns._model.keys import Key, labels_in
from fleetns._model.managers import split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Action, Change, Effect
from fleetns._plan.claims import Stance
from fleetns._plan.decisions import Decisions
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._plan.messages import listed
from fleetns._plan.writes import Verb, Write
from fleetns._podsecurity.levels import LABELS, VERSION_LABELS, strictness
from fleetns._podsecurity.policy import PodSecurity


def changes_of(
    write: Write, before: LiveNamespace, after: LiveNamespace, decisions: Decisions, policy: PodSecurity
) -> Iterator[Change]:
    claim = write.claim
    origins = {(o.field, o.key): o for o in claim.declaration.origins} if claim and claim.declaration else {}
    for key in sorted(before.values.keys() | after.values.keys(), key=Key.order):
        old, new = before.values.get(key), after.values.get(key)
        if old == new:
            continue
        notes, effect = [_circumstance(key, write, before, decisions)], None
        if is_pod_security(key) and key.name in LABELS:
            effect, meaning = _effect(key.name, before, labels_in(after.values), policy)
            notes.append(meaning)
        yield Change(
            namespace=before.name,
            repo=claim.repo if claim else None,
            bundle=claim.bundle if claim else None,
            field=key.field,
            key=key.name,
            action=Action.between(old, new),
            old=old,
            new=new,
            service_account=claim.account if claim else None,
            pod_security=effect,
            note="; ".join(filter(None, notes)),
            origin=origins.get(key) if claim and key in claim.wanted else None,
        )


def handover_of(write: Write, before: LiveNamespace) -> Problem | None:
    """The keys that change hands but not value."""
    held = before.held_by(write.manager)
    if write.verb is Verb.RELEASE:
        to_helm = write.claim and write.claim.stance is not Stance.RELEASING
        how = "leaves to the Helm release that sets it too" if to_helm else "releases, leaving in place"
        message, reason = f"{how}: {listed(held.difference(write.values))}", Reason.RELEASED
    elif write.verb is Verb.APPLY and (
        adopted := {key for key, value in write.values.items() if before.values.get(key) == value} - held
    ):
        message, reason = f"adopts, with the value already right: {listed(adopted)}", Reason.ADOPTED
    else:
        return None
    note = Problem(message=message, reason=reason, namespace=before.name)
    return write.claim.own(note) if write.claim else note


def _circumstance(key: Key, write: Write, before: LiveNamespace, decisions: Decisions) -> str:
    if exit := decisions.exits.get(key):
        gone = "the bundle is gone from this namespace" if exit.by.stance is Stance.LEAVING else ""
        return "given back as it was before" if exit.restore else exit.note or gone
    if key in decisions.last_values[write.manager]:
        return "put back, since its prune is held"
    holders = sorted(before.holders(key) - {write.manager})
    names = [f"bundle {parts[1]}" if (parts := split_manager(holder)) else holder for holder in holders]
    taken = f"taken from {', '.join(names)}" if names else ""
    if key in decisions.displaced:
        return f"{taken or 'overwritten'}, to be given back when dropped"
    return taken


def _effect(
    label: str, live: LiveNamespace, after: Mapping[str, str], policy: PodSecurity
) -> tuple[Effect | None, str]:
    if policy.ignores(live.name):
        return None, "has no effect: the cluster exempts this namespace"
    before = labels_in(live.values)
    old, new = policy.effective(label, before), policy.effective(label, after)
    meaning = ""
    if label not in after:
        source = "the cluster's default" if policy.admission else "the cluster's default, assumed to be"
        meaning = f"falls to {source} {new}" if new == policy.default(label) else f"follows enforce, {new}"
    elif label not in before and new == "privileged" and policy.admission is None:
        return Effect.WEAKENING, "overrides any stricter default"
    elif label not in before and label in VERSION_LABELS:
        level = label.removesuffix("-version")
        if policy.effective(level, before) == "privileged" != policy.effective(level, after):
            return None, ""  # It dates checks that were not being made at all.
    difference = strictness(label, new) - strictness(label, old) if new != old else 0
    return Effect.TIGHTENING if difference > 0 else Effect.WEAKENING if difference < 0 else None, meaning
