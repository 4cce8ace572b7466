"""What the ledger must remember of a plan, should the process die halfway through it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fleetns._model.keys import Key
from fleetns._plan.claims import Claim, Stance
from fleetns._plan.decisions import Decisions, owed
from fleetns._plan.enforcement import ENFORCEMENT, LEVEL
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._plan.records import Record
from fleetns._podsecurity.levels import LEVELS
from fleetns._podsecurity.policy import PodSecurity

# These keep a record within a ConfigMap, however a bundle churns its keys and however long its values.
_MOST_DROPPED = 200
_MOST_HELD_CHARACTERS = 32 * 1024
_NO_KEYS: frozenset[Key] = frozenset()


def record_after(
    claim: Claim,
    claims: Sequence[Claim],
    live: LiveNamespace,
    decisions: Decisions,
    policy: PodSecurity,
    now: int,
) -> Record | None:
    record, held, retained = claim.record, live.held_by(claim.manager), decisions.retained[claim.manager]
    releases = claim.stance is Stance.RELEASING and not retained
    if releases and not held:
        return None
    if releases or not claim.able:
        if claim.stance is Stance.LEAVING and not (claim.lingering(live) or retained):
            return None  # Somebody has cleared the keys by hand, as the error advised.
        return record if record.keys or record.dropped else None

    won = decisions.won[claim.manager]
    staying, left = record.keys & {*retained, *decisions.exits}, decisions.left_to_helm[claim.manager]
    keys = held.union(won, staying, left & record.keys)
    dropped = {k: at for k, at in record.dropped.items() if k not in keys and k not in decisions.settled}
    dropped.update(dict.fromkeys(decisions.gone[claim.manager], now))
    by_age = sorted(dropped.items(), key=lambda item: (item[1], is_pod_security(item[0]), item[0]))
    dropped = dict(by_age[-_MOST_DROPPED:])
    if not keys and not dropped:
        return None

    still_owed = record.displaced if record.uid == live.uid else {}
    displaced = {key: value for key, value in still_owed.items() if key in dropped}
    for key in keys:
        if value := decisions.displaced.get(key) or owed(key, [claim, *claims], live):
            displaced[key] = value
    matters = policy.hold_on_violations or policy.floor or policy.floor_version or claim.may_leak
    passed = {**record.enforced, **won} if matters else {}
    return replace(
        record,
        uid=live.uid,
        account=claim.account,
        keys=keys,
        dropped=dropped,
        displaced=displaced,
        enforced={key: passed[key] for key in ENFORCEMENT if key in passed and key in keys},
        left_to_helm=keys & (left | (record.left_to_helm & staying)) or _NO_KEYS,
        weakened_from=_weakened_from(claim, live, won) if claim.may_leak and not policy.floor else "",
        last_values=_within_limit(decisions.last_values[claim.manager]),
        from_backup={
            key: start
            for each in claims
            for key, start in each.record.from_backup.items()
            if key in keys and each.record.is_from_backup(key, won.get(key, live.values.get(key)))
        },
    )


def _weakened_from(claim: Claim, live: LiveNamespace, won: Mapping[Key, str]) -> str:
    if LEVEL not in won or won[LEVEL] != claim.wanted.get(LEVEL):
        return ""
    # Fleet itself may have written the new level already.
    record = claim.record
    earlier = (record.weakened_from, record.enforced.get(LEVEL)) if record.uid == live.uid else ()
    stricter = LEVELS[LEVELS.index(won[LEVEL]) + 1 :]
    return next((level for level in reversed(stricter) if level in (*earlier, live.values.get(LEVEL))), "")


def _within_limit(values: Mapping[Key, str]) -> dict[Key, str]:
    kept, size = {}, 0
    for key, value in sorted(values.items(), key=lambda item: (len(item[1]), item[0])):
        if (size := size + len(value)) <= _MOST_HELD_CHARACTERS:
            kept[key] = value
    return kept
