"""The fate of each key of one namespace: who sets it, who must keep it for now, and whether it goes."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.keys import Key
from fleetns._model.managers import FLEET, RESTORED, is_bystander, split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan import doubts
from fleetns._plan.claims import Claim, Stance
from fleetns._plan.desired import DesiredState
from fleetns._plan.enforcement import Enforcement
from fleetns._plan.helm import HELM_NAME, LEVELS_NEVER_YIELD, Manifests
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._plan.prunes import Prune, holds_on
from fleetns._plan.records import UNKNOWN


class Exit(NamedTuple):
    """A key that goes, or returns to the value it had before."""

    by: Claim
    restore: str | None
    note: str = ""


class HeldPrune(NamedTuple):
    claim: Claim
    kind: PruneKind
    key: Key
    hold: Hold


@dataclass(slots=True)
class Decisions:
    """The mappings of mappings and of sets are by manager."""

    settled: set[Key]
    """Keys that a pin or a bundle sets."""
    won: defaultdict[str, dict[Key, str]] = field(default_factory=lambda: defaultdict(dict))
    """The values that it sets."""
    retained: defaultdict[str, set[Key]] = field(default_factory=lambda: defaultdict(set))
    """Keys that it may not let go."""
    last_values: defaultdict[str, dict[Key, str]] = field(default_factory=lambda: defaultdict(dict))
    """What it puts back after drift, while their prune is held."""
    gone: defaultdict[str, set[Key]] = field(default_factory=lambda: defaultdict(set))
    """Dropped keys that need nothing more."""
    left_to_helm: defaultdict[str, set[Key]] = field(default_factory=lambda: defaultdict(set))
    """Keys that it does not go on holding, though their values stay."""
    exits: dict[Key, Exit] = field(default_factory=dict)
    held: list[HeldPrune] = field(default_factory=list)
    delays: dict[Key, list[Hold]] = field(default_factory=dict)
    """Keys that nothing but a delay holds, or held until it passed."""
    displaced: dict[Key, str] = field(default_factory=dict)
    """Other people's values that this plan overwrites."""
    contested: set[str] = field(default_factory=set)
    """Managers in a conflict, which their accounts' rights may yet settle."""
    awaiting_agreement: set[str] = field(default_factory=set)
    """Managers in a conflict that the rest of a commit may yet end."""
    needs_clean_pods: bool = False
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)
    waits: list[Problem] = field(default_factory=list)


class Resolver:
    """`waited` has the keys whose delay has passed."""

    def __init__(
        self,
        enforcement: Enforcement,
        claims: Sequence[Claim],
        pinned: Mapping[Key, str],
        desired: DesiredState,
        waited: Set[Key],
        overruled: Mapping[Key, Problem],
    ) -> None:
        self._enforcement = enforcement
        self._live = enforcement.live
        self._claims = claims
        self._pinned = pinned
        self._desired = desired
        self._waited = waited
        self._overruled = overruled
        self._decisions = Decisions(settled=set(pinned))
        self._frozen = [claim for claim in claims if claim.frozen]
        self._wanting: defaultdict[Key, list[Claim]] = defaultdict(list)
        self._dropping: defaultdict[Key, list[Claim]] = defaultdict(list)
        for claim in claims:
            for key in claim.wanted:
                self._wanting[key].append(claim)
            if not claim.frozen and not desired.release:
                for key in claim.dropped(self._live):
                    self._dropping[key].append(claim)
        # Any repo can have a manifest for any namespace, so it has a say only in its own keys.
        known = (
            each for repo, each in desired.manifests_of(self._live.name) if self._has_key(repo, each.key)
        )
        self._manifests = Manifests(self._live, known)

    def decide(self) -> Decisions:
        for key, claims in self._wanting.items():
            if bidders := [claim for claim in claims if claim.able]:
                self._award(key, bidders)
        for key in sorted(self._dropping):
            self._drop(key, self._dropping[key])
        self._sweep_leftovers()
        for key, value in self._pinned.items():
            if problem := self._manifests.obstruction(key, value, "it is pinned"):
                self._decisions.errors.append(replace(problem, namespace=self._live.name))
        for claim in self._claims:
            # A release is all or nothing.
            if claim.stance is Stance.RELEASING and self._decisions.retained[claim.manager]:
                self._decisions.retained[claim.manager] |= claim.lingering(self._live)
        return self._decisions

    def _award(self, key: Key, bidders: list[Claim]) -> None:
        keeper = self._keeper(key, bidders)
        value = self._pinned.get(key, keeper[1] if keeper else None)
        value = self._prevailing(key, bidders) if value is None else value
        winners = [claim for claim in bidders if claim.wanted[key] == value]
        for claim in bidders:
            if claim.wanted[key] != value:
                rivals = [keeper] if keeper else [(other, other.wanted[key]) for other in winners or bidders]
                self._refuse(claim, key, self._unless_arriving(claim, key, self._defeat(claim, key, rivals)))
        if value is None or not winners:
            return
        if key in self._pinned:
            self._set(key, value, winners)
        elif self._passes(key, value, winners):
            self._share_with_helm(key, value, winners)

    def _share_with_helm(self, key: Key, value: str, claims: list[Claim]) -> None:
        """Sets the key, unless Helm may have it and has applied another value."""
        if not self._manifests.bear_on(key):
            self._set(key, value, claims)
            return
        is_helms = self._manifests.may_have(key, value)
        if is_helms and (contradiction := self._manifests.contradiction(key, value)):
            self._decisions.settled.add(key)
            self._decisions.errors += (claim.own(contradiction) for claim in claims)
        else:
            self._set(key, value, claims)
        for claim in claims:
            self._make_way(claim, key, value)

    def _make_way(self, claim: Claim, key: Key, value: str) -> None:
        """For a key that it would hold with this value."""
        if self._manifests.may_have(key, value):
            self._decisions.left_to_helm[claim.manager].add(key)
        elif problem := self._manifests.obstruction(key, value, LEVELS_NEVER_YIELD):
            self._decisions.errors.insert(0, claim.own(problem))  # A condition has room for one.

    def _set(self, key: Key, value: str, claims: Iterable[Claim]) -> None:
        if self._is_overruled(key, claims):
            return
        self._decisions.settled.add(key)
        for claim in claims:
            self._decisions.won[claim.manager][key] = value
        old = self._live.values.get(key, value)
        if old != value and is_pod_security(key) and key not in self._pinned:
            holders = self._live.holders(key)
            if not holders or any(map(is_bystander, holders)):
                self._decisions.displaced[key] = old

    def _keeper(self, key: Key, bidders: list[Claim]) -> tuple[Claim, str] | None:
        """A bundle that cannot say what it wants, and so keeps the value that it has."""
        in_doubt = [claim for claim in self._dropping.get(key, ()) if self._is_blocked(claim, key)]
        for claim in (*in_doubt, *self._frozen):
            if not claim.frozen and key in claim.record.last_values:
                return claim, claim.record.last_values[key]
            bidder_had_it = any(key in each.record.keys for each in bidders)
            # A manager's name can be forged, so it does not outweigh the ledger.
            credible = key in claim.record.keys or not bidder_had_it
            restored = claim.record.is_from_backup(key, self._live.values.get(key))
            # Any value passes for restored if its bundle is out of reach. Two processes that shared
            # the key would each leave it to the other.
            restored &= claim.in_reach or not bidder_had_it
            if restored or (credible and key in self._live.held_by(claim.manager)):
                return claim, self._live.values[key]
        return None

    def _prevailing(self, key: Key, bidders: list[Claim]) -> str | None:
        """The value that the key is to have; None if nobody may write it."""
        values = {claim.wanted[key] for claim in bidders}
        if len(values) > 1:
            self._decisions.contested.update(claim.manager for claim in bidders)
            # After drift nobody of ours holds the key, but the ledger still knows who did.
            incumbents = [claim for claim in bidders if key in self._live.held_by(claim.manager)]
            incumbents = incumbents or [claim for claim in bidders if key in claim.record.keys]
            values = {claim.wanted[key] for claim in incumbents}
        if len(values) == 1:
            return values.pop()
        current = self._live.values.get(key)
        return current if current in values else None

    def _defeat(self, claim: Claim, key: Key, rivals: list[tuple[Claim, str]]) -> Problem:
        if key in self._pinned:
            return Problem(
                message=f"{key} is pinned to {self._pinned[key]!r}, not {claim.wanted[key]!r}",
                remedy="Remove it from the bundle, or have an operator change the pin. "
                "A pin whose Settings are gone ends with: fleetns release --pins",
                reason=Reason.PINNED,
            )
        rival, theirs = next(each for each in rivals if each[1] != claim.wanted[key])
        if key not in rival.wanted and rival.record.is_from_backup(key, theirs):
            return Problem(
                message=f"{key} is {claim.wanted[key]!r} in bundle {claim.bundle} but stays {theirs!r}, "
                f"which seems to come from a backup: the ledger has the key for bundle {rival.bundle} of "
                f"repo {rival.repo}, and this pass cannot tell whether that still declares it",
                remedy="If it does, make them agree. If not, remove the key from the namespace by hand.",
                reason=Reason.CONFLICT,
            )
        return Problem(
            message=f"{key} is {claim.wanted[key]!r} in bundle {claim.bundle} "
            f"but {theirs!r} in bundle {rival.bundle} of repo {rival.repo}",
            remedy="Make them agree, or declare it in only one.",
            reason=Reason.CONFLICT,
        )

    def _unless_arriving(self, claim: Claim, key: Key, defeat: Problem) -> Problem:
        """A conflict counts once it has outlasted the delivery of a commit, and then until it ends."""
        if defeat.reason != Reason.CONFLICT:
            return defeat
        # It is timed under a name that no key can have, so that a later prune gets a delay of its own.
        conflict = Key(key.field, f"conflict on {key.name}")
        holds = (
            [] if conflict in self._waited else self._holds_on(Prune(PruneKind.CONTESTED, key, claim.record))
        )
        self._decisions.delays.setdefault(conflict, []).extend(holds)
        if not holds:
            return defeat
        self._decisions.awaiting_agreement.add(claim.manager)
        message = f"{key} waits for the bundles to agree on it, since {holds[0].cause}"
        return Problem(message=message, reason=Reason.PROGRESSING)

    def _drop(self, key: Key, claims: list[Claim]) -> None:
        live, holders = self._live, self._live.holders(key)
        # The rest pruned it earlier, and only watch for Fleet writing it back.
        owners = [claim for claim in claims if self._owns(claim, key)]
        if key in self._decisions.settled:
            # Should the bundle that has won it drop it again, one that is in doubt must still have it.
            owners = claims = [claim for claim in owners if self._is_blocked(claim, key)]
        if not claims or not (owners or holders == {FLEET}):
            return
        if self._is_overruled(key, owners or claims):
            if key in live.values and not holders:
                # Put back as nobody's, it could never be pruned.
                for claim in filter(_prunes, owners):
                    self._decisions.won[claim.manager][key] = live.values[key]
            return
        restore = owed(key, [*claims, *self._claims], live)
        kept_by = {claim.manager for claim in owners if claim.stance is Stance.RELEASING}
        others = (holders | kept_by) - {claim.manager for claim in claims if _prunes(claim)} - {FLEET}
        local = [] if kept_by else list(self._doubts(key, claims, restore, others))
        if self._hold(key, owners or claims, local):
            return
        claims, owners = list(filter(_prunes, claims)), list(filter(_prunes, owners))
        if not claims or not (owners or holders == {FLEET}):
            return
        if live.values.get(key) == restore and (restore is None or holders == {RESTORED}):
            for claim in owners if self._passes(key, restore, owners) else ():
                self._decisions.gone[claim.manager].add(key)
        elif others:
            self._stays(claims[0], key, f"{', '.join(sorted(others))} holds it")
        elif live.is_helms(key):
            self._stays(claims[0], key, f"{FLEET} holds it for a Helm release")
        elif owners and restore is None and (theirs := self._manifests.value_in_git(key)) is not None:
            if self._passes(key, theirs, owners):  # It has moved to a manifest that Fleet has yet to deploy.
                for claim in owners:
                    self._decisions.left_to_helm[claim.manager].add(key)
        elif self._passes(key, restore, owners or claims):
            note = "" if owners else f"{FLEET} wrote it back"
            self._decisions.exits[key] = Exit((owners or claims)[0], restore, note)

    def _doubts(
        self, key: Key, leaving: list[Claim], restore: str | None, others: Set[str]
    ) -> Iterator[Hold]:
        """The holds that only the namespace itself gives reason for."""
        live, repos = self._live, {claim.repo for claim in leaving}
        if any(claim.stance is Stance.ORPHANED for claim in leaving):
            yield doubts.UNKNOWN_ACCOUNT
        if not any(map(_prunes, leaving)):
            return
        departed = any(PruneKind.DEPARTED in claim.prune_kind for claim in leaving)
        for heir in self._wanting.get(key, ()):
            # A bundle that cannot write holds up only its own repo, which may be a departed one renamed.
            is_kin = departed or heir.repo in repos
            if key not in live.held_by(heir.manager) and (heir.able or is_kin):
                yield doubts.being_taken_over(heir.bundle)
                if not is_kin:
                    self._decisions.contested.add(heir.manager)
        for sharer in self._frozen:
            if key in sharer.record.keys - live.held_by(sharer.manager):
                yield doubts.being_taken_over(sharer.bundle)
        if restore == UNKNOWN and not others and not live.is_helms(key):
            yield doubts.UNKNOWN_DEBT
        elif restore and live.is_helms(key):
            yield doubts.set_by_helm(restore)
        restored = any(each.record.is_from_backup(key, live.values.get(key)) for each in self._claims)
        # A bundle that shares the key answers for it from now on.
        is_strangers = others and not any(map(split_manager, others))
        is_nobodys = not live.holders(key) and not any(key in each.record.left_to_helm for each in leaving)
        if key in live.values and (is_nobodys or (restored and is_strangers)):
            yield doubts.FROM_BACKUP

    def _hold(self, key: Key, claims: list[Claim], local: list[Hold], kind: PruneKind | None = None) -> bool:
        """Whether the prune is held. If it is for one of the bundles that share the key, it is for all."""
        prunes = [(claim, self._prune(claim, key, kind)) for claim in claims]
        holds = [hold for _, prune in prunes for hold in self._holds_on(prune, local)]
        if lasting := [hold for hold in holds if hold.delay is None]:
            holds = lasting
        elif holds:
            self._decisions.delays[key] = holds
        if not holds or (not lasting and key in self._waited):
            return False
        for claim, prune in prunes:
            if key in self._live.values or key in claim.record.last_values or not lasting:
                self._decisions.held.append(HeldPrune(claim, prune.kind, key, holds[0]))
            if self._owns(claim, key):
                self._decisions.retained[claim.manager].add(key)
                if claim.able and all(hold.repairs for hold in holds):
                    self._repair(claim, key)
        return True

    def _repair(self, claim: Claim, key: Key) -> None:
        current, ours = self._live.values.get(key), key in self._live.held_by(claim.manager)
        if (value := claim.record.last_values.get(key, current if ours else None)) is None:
            return
        self._decisions.last_values[claim.manager][key] = value
        keepers = (each for each in self._claims if each.frozen or key in self._live.held_by(each.manager))
        taken = key in self._decisions.settled or any(key in each.record.keys for each in keepers)
        if value != current and not taken and not self._enforcement.loosens(key, value):
            self._set(key, value, [claim])

    def _sweep_leftovers(self) -> None:
        live = self._live
        leftovers = live.held_by(FLEET).difference(self._dropping, self._wanting, self._pinned, [HELM_NAME])
        sweepers = [claim for claim in self._claims if claim.able and claim.stance is Stance.ACTIVE]
        if not leftovers or not sweepers:
            return
        sweeper = max(sweepers, key=lambda claim: bool(claim.wanted))
        frozen = [doubts.being_taken_over(claim.bundle) for claim in self._frozen]
        for key in sorted(leftovers.difference(*(claim.record.keys for claim in self._claims))):
            if live.holders(key) != {FLEET} or live.is_helms(key) or key in self._overruled:
                continue
            if not self._desired.prune_leftovers:
                message = f"{key} is a leftover: only {FLEET} holds it, and no bundle declares it"
                remedy = "Declare it, or pass --prune-leftovers."
                leftover = Problem(message=message, remedy=remedy, reason=Reason.LEFTOVER)
                self._decisions.warnings.append(sweeper.own(leftover))
            elif not self._hold(key, [sweeper], frozen, PruneKind.LEFTOVER) and self._passes(
                key, None, [sweeper]
            ):
                self._decisions.exits[key] = Exit(sweeper, None, f"a leftover of {FLEET}")

    def _has_key(self, repo: str, key: Key) -> bool:
        claims = (*self._wanting.get(key, ()), *self._dropping.get(key, ()))
        return key in self._pinned or any(claim.repo == repo for claim in claims)

    def _owns(self, claim: Claim, key: Key) -> bool:
        return key in claim.record.keys or key in self._live.held_by(claim.manager)

    def _prune(self, claim: Claim, key: Key, kind: PruneKind | None = None) -> Prune:
        if not (kind or self._owns(claim, key)):
            # Whatever doubts that the bundle is gone also doubts that Fleet was wrong to write its key.
            kind = PruneKind.WRITTEN_BACK | (claim.prune_kind & ~PruneKind.DROPPED)
        return Prune(kind or claim.prune_kind, key, claim.record)

    def _holds_on(self, prune: Prune, local: Iterable[Hold] = ()) -> list[Hold]:
        return holds_on(prune, [*local, *self._desired.all_holds.near(prune.record)])

    def _is_blocked(self, claim: Claim, key: Key) -> bool:
        return self._owns(claim, key) and any(hold.blocks for hold in self._holds_on(self._prune(claim, key)))

    def _passes(self, key: Key, new: str | None, claims: list[Claim]) -> bool:
        objection = self._enforcement.objection(key, new, claims)
        if objection is None:
            self._decisions.needs_clean_pods |= self._enforcement.needs_clean_pods(key, new, claims)
            return True
        for claim in claims:
            self._refuse(claim, key, objection)
        if last := self._enforcement.level_to_restore(key, new, claims):
            self._set(key, last, [claim for claim in claims if claim.record.enforced.get(key) == last])
        return False

    def _is_overruled(self, key: Key, claims: Iterable[Claim]) -> bool:
        if problem := self._overruled.get(key):
            for claim in claims:
                self._refuse(claim, key, problem)
        return problem is not None

    def _refuse(self, claim: Claim, key: Key, problem: Problem) -> None:
        self._decisions.retained[claim.manager].add(key)
        waits = problem.reason in (Reason.PODS_VIOLATE, Reason.PROGRESSING)
        (self._decisions.waits if waits else self._decisions.errors).append(claim.own(problem))
        if key in self._live.held_by(claim.manager) and key not in self._pinned:
            self._make_way(claim, key, self._live.values[key])

    def _stays(self, claim: Claim, key: Key, why: str) -> None:
        message = f"{key} is no longer declared, but stays: {why}"
        self._decisions.warnings.append(claim.own(Problem(message=message, reason=Reason.KEPT)))


def _prunes(claim: Claim) -> bool:
    return claim.able and claim.stance is not Stance.RELEASING


def owed(key: Key, claims: Iterable[Claim], live: LiveNamespace) -> str | None:
    """The displaced value that the key returns to, whichever bundle has come to hold the key since."""
    if not is_pod_security(key):
        return None
    holders = live.holders(key)
    ours = {manager for manager in holders if split_manager(manager)}
    for claim in claims:
        record = claim.record
        if key in record.displaced and record.uid == live.uid:
            current = claim.manager in ours or (key in record.keys and not ours)
            if current or (key in record.dropped and holders == {FLEET}):
                return record.displaced[key]
    return None
