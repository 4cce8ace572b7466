"""The fate of each key of one namespace: who sets it, who must keep it for now, and whether it goes."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from fleetns._model.declarations import AGENT_REPO
from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, PINS, RESTORED, split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.claims import Claim, Stance
from fleetns._plan.gate import PODS_VIOLATE, Gate, is_pod_security
from fleetns._plan.intent import Intent
from fleetns._plan.live import LiveNamespace

_HELM_NAME = Key(Field.LABEL, "name")


class Exit(NamedTuple):
    """A key that goes, or returns to the value it had before."""

    by: Claim
    restore: str | None
    note: str = ""


def _by_manager() -> defaultdict[str, set[Key]]:
    return defaultdict(set)


@dataclass(slots=True)
class Verdicts:
    won: defaultdict[str, dict[Key, str]] = field(default_factory=lambda: defaultdict(dict))
    """By manager: the values that it sets."""
    retained: defaultdict[str, set[Key]] = field(default_factory=_by_manager)
    """By manager: keys that it may neither change nor let go."""
    exits: dict[Key, Exit] = field(default_factory=dict)
    gone: defaultdict[str, set[Key]] = field(default_factory=_by_manager)
    """By manager: dropped keys that need nothing more."""
    displaced: dict[Key, str] = field(default_factory=dict)
    """Other people's values that this plan overwrites."""
    contested: set[str] = field(default_factory=set)
    """Managers in a conflict, which their accounts' rights may yet settle."""
    needs_clean_pods: bool = False
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    waits: list[Problem] = field(default_factory=list)


class Judge:
    def __init__(
        self, gate: Gate, claims: Sequence[Claim], pinned: Mapping[Key, str], intent: Intent
    ) -> None:
        self._gate = gate
        self._live = gate.live
        self._claims = claims
        self._pinned = pinned
        self._intent = intent
        self._verdicts = Verdicts()
        self._wanting: defaultdict[Key, list[Claim]] = defaultdict(list)
        self._settled = set(pinned)
        self._frozen = {claim.manager: claim for claim in claims if claim.frozen}
        self._broken = {claim.repo: claim for claim in claims if claim.broken}

    def decide(self) -> Verdicts:
        dropping: defaultdict[Key, list[Claim]] = defaultdict(list)
        for claim in self._claims:
            for key in claim.wanted:
                self._wanting[key].append(claim)
            if claim.able and claim.stance is not Stance.RELEASING:
                for key in dropped_by(claim, self._live):
                    dropping[key].append(claim)
        for key, claims in self._wanting.items():
            if bidders := [claim for claim in claims if claim.able]:
                self._award(key, bidders)
        for key in sorted(dropping):
            self._drop(key, dropping[key])
        self._sweep_leftovers(dropping.keys())
        return self._verdicts

    def _award(self, key: Key, bidders: list[Claim]) -> None:
        value = self._pinned[key] if key in self._pinned else self._prevailing(key, bidders)
        winners = [claim for claim in bidders if claim.wanted[key] == value]
        for claim in bidders:
            if claim.wanted[key] != value:
                self._refuse(claim, key, self._defeat(claim, key, winners or bidders))
        if value is None or not winners or not (key in self._pinned or self._passes(key, value, winners)):
            return
        self._settled.add(key)
        for claim in winners:
            self._verdicts.won[claim.manager][key] = value
        old, holders = self._live.values.get(key, value), self._live.holders(key)
        if old != value and is_pod_security(key) and key not in self._pinned:  # noqa: SIM102
            if not holders or any(map(is_bystander, holders)):
                self._verdicts.displaced[key] = old

    def _prevailing(self, key: Key, bidders: list[Claim]) -> str | None:
        """The value that the key is to have; None if nobody may write it."""
        current, holders = self._live.values.get(key), self._live.holders(key)
        # A manager's name can be forged, so it does not outweigh the ledger.
        recorded = any(key in claim.record.keys for claim in bidders)
        if any(
            key in self._frozen[name].record.keys or not recorded for name in holders & self._frozen.keys()
        ):
            return current
        values = {claim.wanted[key] for claim in bidders}
        if len(values) > 1:
            self._verdicts.contested.update(claim.manager for claim in bidders)
            # After drift nobody of ours holds the key, but the ledger still knows who did.
            incumbents = [claim for claim in bidders if claim.manager in holders]
            incumbents = incumbents or [claim for claim in bidders if key in claim.record.keys]
            values = {claim.wanted[key] for claim in incumbents}
        if len(values) == 1:
            return values.pop()
        return current if current in values else None

    def _defeat(self, claim: Claim, key: Key, rivals: list[Claim]) -> Problem:
        if key in self._pinned:
            return Problem(
                message=f"{key} is pinned to {self._pinned[key]!r}, not {claim.wanted[key]!r}",
                remedy="Remove it from the bundle, or have an operator change the pin. "
                "A pin whose Settings are gone ends with: fleetns release --pins",
                reason=Reason.PINNED,
            )
        holders = sorted(self._live.holders(key) & self._frozen.keys())
        if holders:
            rival, theirs = self._frozen[holders[0]], self._live.values[key]
        else:
            rival = next(other for other in rivals if other.wanted[key] != claim.wanted[key])
            theirs = rival.wanted[key]
        return Problem(
            message=f"{key} is {claim.wanted[key]!r} in bundle {claim.bundle} "
            f"but {theirs!r} in bundle {rival.bundle} of repo {rival.repo}",
            remedy="Make them agree, or declare it in only one.",
            reason=Reason.CONFLICT,
        )

    def _drop(self, key: Key, claims: list[Claim]) -> None:
        holders = self._live.holders(key)
        others = holders - {claim.manager for claim in claims} - {FLEET}
        restore = owed(key, [*claims, *self._claims], self._live)
        # The rest pruned it earlier, and only watch for Fleet writing it back.
        fresh = [claim for claim in claims if key in claim.record.keys or claim.manager in holders]
        if key in self._settled or not (fresh or holders == {FLEET}):
            return
        if why := self._reason_to_wait(key, claims, restore):
            for claim in fresh:
                self._verdicts.retained[claim.manager].add(key)
            if key in self._live.values:
                self._stays(claims[0], key, why)
        elif self._live.values.get(key) == restore and (restore is None or holders == {RESTORED}):
            for claim in fresh:
                self._verdicts.gone[claim.manager].add(key)
        elif others:
            self._stays(claims[0], key, f"{', '.join(sorted(others))} holds it")
        elif FLEET in holders and self._live.in_helm_release:
            self._stays(claims[0], key, f"{FLEET} holds it, and the namespace is part of a Helm release")
        elif key in self._live.values and not holders:
            self._stays(claims[0], key, "the server no longer records who set it")
        elif self._passes(key, restore, fresh or claims):
            note = "" if fresh else f"{FLEET} wrote it back"
            self._verdicts.exits[key] = Exit((fresh or claims)[0], restore, note)

    def _reason_to_wait(self, key: Key, leaving: list[Claim], restore: str | None) -> str | None:
        """Why a dropped key may still be wanted. A bundle that cannot write holds up only its own authors."""
        kin, with_fleet = {claim.repo for claim in leaving} - {AGENT_REPO}, key in self._live.held_by(FLEET)
        heirs = [claim for claim in self._wanting.get(key, ()) if claim.able or claim.repo in kin]
        self._verdicts.contested.update(claim.manager for claim in heirs if claim.repo not in kin)
        heirs += [self._broken[repo] for repo in sorted(kin & self._broken.keys())]
        heirs += [claim for claim in self._frozen.values() if with_fleet and key in claim.record.keys]
        if heirs:
            return f"bundle {heirs[0].bundle} may be taking it over, but cannot yet"
        if is_pod_security(key) and kin & self._intent.unplaced:
            return "it may have moved to a part of the repo that has errors"
        if restore and with_fleet and self._live.in_helm_release:
            return f"a Helm release sets it too; once that stops, it returns to {restore}"
        return None

    def _sweep_leftovers(self, dropped: Iterable[Key]) -> None:
        leftovers = self._live.held_by(FLEET).difference(dropped, self._wanting, self._pinned, [_HELM_NAME])
        sweepers = [claim for claim in self._claims if claim.able and claim.stance is Stance.ACTIVE]
        if not leftovers or not sweepers or self._live.in_helm_release:
            return
        sweeper = max(sweepers, key=lambda claim: bool(claim.wanted))
        certain = self._intent.knows_every_bundle and not self._frozen
        for key in sorted(leftovers.difference(*(claim.record.keys for claim in self._claims))):
            if self._live.holders(key) != {FLEET}:
                continue
            if not (self._intent.prune_leftovers and certain):
                remedy = "Declare it, or pass --prune-leftovers."
                if self._intent.prune_leftovers:
                    remedy = "It is pruned once every bundle that might declare it can be read."
                message = f"{key} is a leftover: only {FLEET} holds it, and no bundle declares it"
                self._verdicts.warnings.append(
                    sweeper.own(Problem(message=message, remedy=remedy, reason=Reason.LEFTOVER))
                )
            elif self._passes(key, None, [sweeper]):
                self._verdicts.exits[key] = Exit(sweeper, None, f"a leftover of {FLEET}")

    def _passes(self, key: Key, new: str | None, claims: list[Claim]) -> bool:
        objection = self._gate.objection(key, new, claims)
        if objection is None:
            self._verdicts.needs_clean_pods |= self._gate.needs_clean_pods(key, new, claims)
            return True
        for claim in claims:
            self._refuse(claim, key, objection)
        return False

    def _refuse(self, claim: Claim, key: Key, problem: Problem) -> None:
        self._verdicts.retained[claim.manager].add(key)
        listed = self._verdicts.waits if problem.reason == PODS_VIOLATE else self._verdicts.errors
        listed.append(claim.own(problem))

    def _stays(self, claim: Claim, key: Key, why: str) -> None:
        message = f"{key} is no longer declared, but stays: {why}"
        self._verdicts.warnings.append(claim.own(Problem(message=message, reason=Reason.KEPT)))


def dropped_by(claim: Claim, live: LiveNamespace) -> frozenset[Key]:
    """Keys that the bundle has had here and no longer declares."""
    return live.held_by(claim.manager).union(claim.record.keys, claim.record.dropped).difference(claim.wanted)


def is_bystander(manager: str) -> bool:
    """Anybody but Fleet, a bundle or a pin. A value that was given back is still its first owner's."""
    return manager not in (FLEET, PINS) and split_manager(manager) is None


def owed(key: Key, claims: Iterable[Claim], live: LiveNamespace) -> str | None:
    """The displaced value that the key returns to. The debt follows the key from bundle to bundle."""
    if not is_pod_security(key):
        return None
    holders = live.holders(key)
    ours = {manager for manager in holders if split_manager(manager)}
    for claim in claims:
        record = claim.record
        if key in record.displaced and record.uid == live.uid:
            current = key in record.keys and (claim.manager in ours or not ours)
            if current or (key in record.dropped and holders == {FLEET}):
                return record.displaced[key]
    return None
