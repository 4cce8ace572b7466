"""Requests to the API server, in an order that never leaves a moment without a wanted key."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum

from fleetns._model.keys import Key
from fleetns._model.managers import FLEET, PINS, RESTORED
from fleetns._plan.claims import Claim, Stance
from fleetns._plan.decisions import Decisions
from fleetns._plan.live import NAME_LABEL, LiveNamespace


class Verb(Enum):
    APPLY = "server-side apply of exactly these keys"
    REMOVE = "remove these keys, whoever holds them"
    RELEASE = "forget that the manager holds any keys but these"


@dataclass(frozen=True, slots=True)
class Write:
    verb: Verb
    manager: str
    claim: Claim | None
    """Whose account makes it; None for pins."""
    values: Mapping[Key, str] = field(default_factory=dict)

    @property
    def actor(self) -> str:
        return self.claim.manager if self.claim else PINS

    def applied_to(self, live: LiveNamespace) -> LiveNamespace:
        """What the API server makes of this write."""
        values, holdings = dict(live.values), dict(live.holdings)
        if self.verb is Verb.RELEASE:
            holdings[self.manager] = frozenset(self.values)
        elif self.verb is Verb.REMOVE:
            values = {key: value for key, value in values.items() if key not in self.values}
            holdings = {manager: held.difference(self.values) for manager, held in holdings.items()}
        else:
            taken = [key for key, value in self.values.items() if values.get(key) != value]
            for key in live.held_by(self.manager).difference(self.values):
                if live.holders(key) == {self.manager}:
                    del values[key]
            values.update(self.values)
            holdings = {manager: held.difference(taken) for manager, held in holdings.items()}
            holdings[self.manager] = frozenset(self.values)
        entries = {name for name in live.entries if holdings.get(name, name not in live.holdings)}
        if self.verb is not Verb.REMOVE:
            (entries.add if self.values else entries.discard)(self.manager)
        if NAME_LABEL in self.values:
            values.pop(NAME_LABEL, None)
            holdings[self.manager] -= {NAME_LABEL}
        holdings = {name: held for name, held in holdings.items() if held}
        return replace(live, values=values, holdings=holdings, entries=tuple(sorted(entries)))


class Sequencer:
    """Everybody takes what they have won before anybody lets go."""

    def __init__(self, live: LiveNamespace, claims: Sequence[Claim], decisions: Decisions) -> None:
        self._now = live
        self._claims = [claim for claim in claims if claim.able]
        self._decisions = decisions

    def steps(self, pins: Mapping[Key, str] | None) -> Iterator[tuple[Write, LiveNamespace]]:
        """Each write, with the namespace that it leaves. `pins` is None when they are not ours to write."""
        for write in self._writes(pins):
            self._now = write.applied_to(self._now)
            yield write, self._now

    def _writes(self, pins: Mapping[Key, str] | None) -> Iterator[Write]:
        if not self._now.uid:
            yield from self._take(self._claims[0])  # The first claim creates the namespace.
        if pins is not None:
            yield from self._pin(pins)
        for claim in self._claims:
            yield from self._take(claim)
        for claim in self._claims:
            yield from self._evict(claim)
        # Releases come last, so that a key they share is not pruned by the other holder.
        for claim in sorted(self._claims, key=lambda claim: claim.stance is Stance.RELEASING):
            yield from self._let_go(claim)

    def _pin(self, pins: Mapping[Key, str]) -> Iterator[Write]:
        if self._now.held_by(PINS).difference(pins):
            yield Write(Verb.RELEASE, PINS, None)
        leaving = {
            key
            for claim in self._claims
            for key in self._now.held_by(claim.manager).difference(claim.wanted, self._now.held_by(PINS))
        }
        if any(self._now.values.get(key) != value or key in leaving for key, value in pins.items()):
            yield Write(Verb.APPLY, PINS, None, pins)

    def _take(self, claim: Claim) -> Iterator[Write]:
        won, held = self._decisions.won[claim.manager], self._now.held_by(claim.manager)
        if left := self._decisions.left_to_helm[claim.manager]:
            won = {k: value for k, value in won.items() if k not in left or self._now.values.get(k) != value}
        if any(key not in held or self._now.values[key] != value for key, value in won.items()):
            # Keys that simply go can go in the same write; the rest wait for their next holder.
            exits = self._decisions.exits
            staying = {key: self._now.values[key] for key in held if key not in exits or exits[key].restore}
            yield Write(Verb.APPLY, claim.manager, claim, {**staying, **won})

    def _evict(self, claim: Claim) -> Iterator[Write]:
        exits = {key: exit.restore for key, exit in self._decisions.exits.items() if exit.by is claim}
        if restored := {key: value for key, value in exits.items() if value is not None}:
            earlier = self._as_they_are(self._now.held_by(RESTORED))
            yield Write(Verb.APPLY, RESTORED, claim, {**earlier, **restored})
        unheld = {
            key for key in claim.record.left_to_helm & self._now.values.keys() if not self._now.holders(key)
        }
        if shared := (self._now.held_by(FLEET) | unheld).intersection(exits).difference(restored):
            yield Write(Verb.REMOVE, claim.manager, claim, self._as_they_are(shared))

    def _let_go(self, claim: Claim) -> Iterator[Write]:
        held, left = self._now.held_by(claim.manager), self._decisions.left_to_helm[claim.manager]
        # The shield's policy acts where a manager of ours holds something, so that is never nothing.
        token = {NAME_LABEL: self._now.name} if left else {}
        if held & left:
            held -= left
            yield Write(Verb.RELEASE, claim.manager, claim, self._as_they_are(held) or token)
        staying = held & {*self._decisions.won[claim.manager], *self._decisions.retained[claim.manager]}
        if held and claim.stance is Stance.RELEASING and not self._decisions.retained[claim.manager]:
            yield Write(Verb.RELEASE, claim.manager, claim)
        elif held != staying or (not held and bool(token) != (claim.manager in self._now.entries)):
            yield Write(Verb.APPLY, claim.manager, claim, self._as_they_are(staying) or token)

    def _as_they_are(self, keys: Iterable[Key]) -> dict[Key, str]:
        return {key: self._now.values[key] for key in keys}
