"""Why a bundle's keys stay as they are, and what can be done about it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Set
from dataclasses import replace
from shlex import join

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.keys import Field, Key
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.claims import Claim, Stance
from fleetns._plan.decisions import HeldPrune
from fleetns._plan.enforcement import LEVEL

PAUSED = Problem(message="it is paused, so its keys stay as they are", reason=Reason.PAUSED)
KEPT = Problem(message="it is gone, and keepResources leaves its keys", reason=Reason.KEPT)


def listed(keys: Iterable[Key]) -> str:
    return ", ".join(map(str, sorted(keys, key=Key.order)))


def about_holds(prunes: Iterable[HeldPrune]) -> Iterator[tuple[Hold, Problem]]:
    """One for all that a hold covers of a bundle."""
    groups: defaultdict[tuple[str, Hold, bool], list[HeldPrune]] = defaultdict(list)
    for prune in prunes:
        groups[prune.claim.manager, prune.hold, prune.kind is PruneKind.LEFTOVER].append(prune)
    for (_, hold, leftover), group in groups.items():
        claim, keys = group[0].claim, {prune.key for prune in group}
        ways = [hold.remedy, "" if hold.repairs else _clear(claim, keys)]
        # The other holds end when something is mended.
        if hold.path or hold.reason is Reason.EMPTY or not hold.repairs:
            ways.append(_release(claim, whole_repo=hold.reason is Reason.EMPTY))
        what = f"the leftover {listed(keys)}" if leftover else listed(keys)
        problem = Problem(
            message=f"the prune of {what} is held: {hold.cause}",
            remedy="\n".join(filter(None, ways)),
            # A leftover is no part of the bundle, which may be ready all the same.
            reason=Reason.LEFTOVER if leftover and hold.delay is None else hold.reason,
        )
        yield hold, claim.own(problem)


def about_fault(claim: Claim, fault: Problem, lingering: Set[Key]) -> Problem:
    if claim.stance is Stance.ACTIVE:
        return claim.own(fault)
    # It has gone from the namespace, and its account can no longer clean up.
    remedy = "\n".join(filter(None, [fault.remedy, _clear(claim, lingering), _release(claim)]))
    message = f"{fault.message}, so its keys stay ({listed(lingering)})"
    return claim.own(replace(fault, message=message, remedy=remedy))


def about_weakening(claim: Claim, old: str) -> Problem:
    problem = Problem(
        message=f"it weakens {LEVEL} from {old} to {claim.wanted[LEVEL]}, perhaps for another cluster: "
        "Fleet puts the keys of all targetCustomizations into every BundleDeployment",
        remedy="Check the bundle's customizations, and set podSecurity.floor. "
        "Where customizations set levels, have fleetns read git instead.",
        reason=Reason.UNCHECKED_WEAKENING,
    )
    return claim.own(problem)


def _clear(claim: Claim, keys: Set[Key]) -> str:
    commands = " && ".join(
        join(["kubectl", verb, "namespace", claim.record.namespace, *names])
        for kind, verb in ((Field.LABEL, "label"), (Field.ANNOTATION, "annotate"))
        if (names := sorted(f"{key.name}-" for key in keys if key.field is kind))
    )
    return f"Or clear the keys: {commands}" if commands else ""


def _release(claim: Claim, *, whole_repo: bool = False) -> str:
    return f"Or leave the keys in place: {claim.release_command(whole_repo=whole_repo)}"
