"""What the ledger must remember of a plan, should the process die halfway through it."""

from collections.abc import Sequence
from dataclasses import replace

from fleetns._plan.claims import Claim, Stance
from fleetns._plan.gate import ENFORCEMENT, is_pod_security
from fleetns._plan.intent import Intent
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import DROPPED_FOR_SECONDS, Record
from fleetns._plan.verdicts import Verdicts, owed

# Keeps a record within a ConfigMap, however a bundle churns its keys.
_MOST_DROPPED = 200


def without_expired(record: Record, now: int) -> Record:
    dropped = {key: at for key, at in record.dropped.items() if now - at < DROPPED_FOR_SECONDS}
    return record if len(dropped) == len(record.dropped) else replace(record, dropped=dropped)


def record_after(
    claim: Claim, claims: Sequence[Claim], live: LiveNamespace, verdicts: Verdicts, intent: Intent, now: int
) -> Record | None:
    record, held = claim.record, live.held_by(claim.manager)
    if claim.stance is Stance.RELEASING and not held:
        return None
    if not claim.able or claim.stance is Stance.RELEASING:
        if claim.stance is Stance.LEAVING and not claim.lingering(live):
            return None  # Somebody has cleared the keys by hand, as the error advised.
        return record if record.keys or record.dropped else None

    won = verdicts.won[claim.manager]
    unfinished = record.keys & {*verdicts.retained[claim.manager], *verdicts.exits}
    keys = held.union(won, unfinished)
    dropped = {key: at for key, at in record.dropped.items() if key not in keys}
    dropped.update(dict.fromkeys(verdicts.gone[claim.manager], now))
    dropped = dict(
        sorted(dropped.items(), key=lambda item: (item[1], is_pod_security(item[0]), item[0]))[
            -_MOST_DROPPED:
        ]
    )
    if not keys and not dropped:
        return None

    still_owed = record.displaced if record.uid == live.uid else {}
    displaced = {key: value for key, value in still_owed.items() if key in dropped}
    for key in keys:
        if value := verdicts.displaced.get(key) or owed(key, [claim, *claims], live):
            displaced[key] = value
    enforced = {}
    if intent.pod_security.hold_on_violations:
        passed = {**record.enforced, **won}
        enforced = {key: passed[key] for key in ENFORCEMENT if key in passed and key in keys}
    return replace(
        record,
        keys=keys,
        dropped=dropped,
        displaced=displaced,
        uid=live.uid if displaced else "",
        enforced=enforced,
    )
