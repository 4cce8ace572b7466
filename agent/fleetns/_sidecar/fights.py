"""Backing off from a writer that keeps reverting our keys, which Fleet's rewrites after a commit are not."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from fleetns._model.declarations import Declaration
from fleetns._model.managers import FLEET, split_manager
from fleetns._model.outcomes import Outcome
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.enforcement import ENFORCEMENT

# Each write that repairs a namespace heats it by one, and it cools by one in ten seconds. Up to `_FREE`,
# repairs are immediate; beyond it, the pause doubles with each.
_FREE = 14
_COOLING_SECONDS = 10.0
_LONGEST_PAUSE = 15.0
_DISAGREEMENT = 4
"""This many reverts by somebody who can be named may still be an accident."""
_REWRITES = 2
"""How often Fleet may rewrite a namespace for each bundle there, when it deploys a commit."""
_ROLLOUT_SECONDS = 120.0
_LONGEST_BURST = 30.0
QUIET_SECONDS = 20.0
"""After this long without a repair, the fight is over."""


@dataclass(slots=True)
class _Fight:
    started: float
    last: float
    heat: float = 0.0
    reverts: int = 0
    """Since it was last quiet."""
    next_for_level: float = 0.0
    """When Pod Security's labels may be repaired again."""
    rivals: set[str] = field(default_factory=set)
    bundles: set[tuple[str | None, str | None]] = field(default_factory=set)

    @property
    def may_be_fleet(self) -> bool:
        return self.rivals <= {FLEET}

    def is_contention(self, bundles: int) -> bool:
        burst = _REWRITES * bundles if self.may_be_fleet else 0
        lasts = self.heat > _FREE and self.reverts > 1 and self.last - self.started > _LONGEST_BURST
        return lasts or self.reverts > max(burst, _DISAGREEMENT if self.rivals else _FREE)


class Fights:
    """Times are monotonic seconds. `bundles` are always those that declare the namespace."""

    def __init__(self) -> None:
        self._fights: dict[str, _Fight] = {}
        self._commits: dict[str, float] = {}
        """By repo: when the last one arrived."""
        self._rewrites: dict[str, tuple[float, int]] = {}
        """By namespace: when a commit arrived, and how often Fleet has rewritten the namespace since."""

    def forget(self, namespace: str) -> None:
        self._fights.pop(namespace, None)

    def note_commits(self, repos: Iterable[str], now: float) -> list[str]:
        """Returns the namespaces where Fleet may just have had the commit first, so there was no fight."""
        if not (arrived := dict.fromkeys(repos, now)):
            return []
        self._commits = {r: at for r, at in self._commits.items() if now - at < _ROLLOUT_SECONDS} | arrived
        self._rewrites = {n: each for n, each in self._rewrites.items() if now - each[0] < _ROLLOUT_SECONDS}
        excused = [
            name
            for name, fight in self._fights.items()
            if fight.may_be_fleet and now - fight.started < _LONGEST_BURST
            if any(repo in arrived for repo, _ in fight.bundles)
        ]
        for name in excused:
            del self._fights[name]
        return excused

    def pause(self, namespace: str, now: float, *, level_lost: bool = False) -> float:
        """How much longer the namespace is to be left alone."""
        fight = self._fights.get(namespace)
        if fight is None or fight.heat <= _FREE or fight.reverts <= 1:
            return 0.0
        until = fight.last + min(_LONGEST_PAUSE, 0.25 * 2.0 ** (fight.heat - _FREE))
        return max(0.0, (min(until, fight.next_for_level) if level_lost else until) - now)

    def suggests_commit(self, namespace: str) -> bool:
        """Whether what looks like Fleet's burst has just begun, after no commit that we know of."""
        fight = self._fights.get(namespace)
        return fight is not None and fight.may_be_fleet and fight.reverts == 2

    def note(self, outcome: Outcome, bundles: Sequence[Declaration], now: float) -> bool:
        """Count a pass that git did not ask for. If it is part of a fight, say so in the outcome."""
        rivals = {manager for manager in outcome.overruled if not split_manager(manager)}
        is_repair = outcome.reverted and outcome.writes
        if is_repair and not (rivals <= {FLEET} and self._follows_commit(outcome.namespace, bundles, now)):
            self._count(outcome, rivals, now)
        fight = self._fights.get(outcome.namespace)
        if fight is None or now - fight.last >= QUIET_SECONDS or not fight.is_contention(len(bundles)):
            return False
        problem = _contended(outcome.namespace, fight.rivals)
        outcome.errors += (replace(problem, repo=repo, bundle=bundle) for repo, bundle in fight.bundles)
        outcome.states = [
            replace(each, errors=(*each.errors, problem))
            if (each.repo, each.bundle) in fight.bundles
            else each
            for each in outcome.states
        ]
        return True

    def _follows_commit(self, namespace: str, bundles: Sequence[Declaration], now: float) -> bool:
        commit = max((self._commits.get(bundle.repo, -math.inf) for bundle in bundles), default=-math.inf)
        if now - commit >= _ROLLOUT_SECONDS:
            return False
        earlier, count = self._rewrites.get(namespace, (commit, 0))
        count = count + 1 if earlier == commit else 1
        self._rewrites[namespace] = commit, count
        return count <= _REWRITES * len(bundles)

    def _count(self, outcome: Outcome, rivals: set[str], now: float) -> None:
        fight = self._fights.get(outcome.namespace)
        cooling = (now - fight.last) / _COOLING_SECONDS if fight else 0.0
        if fight is None or cooling >= fight.heat:
            fight = self._fights[outcome.namespace] = _Fight(started=now, last=now)
        fight.heat = min(max(0.0, fight.heat - cooling) + outcome.writes, _FREE + 6)
        fight.reverts = (fight.reverts if now - fight.last < QUIET_SECONDS else 0) + 1
        fight.started = now if fight.reverts == 1 else fight.started
        fight.last = now
        fight.rivals |= rivals
        fight.bundles.update((change.repo, change.bundle) for change in outcome.changes)
        if any((change.field, change.key) in ENFORCEMENT for change in outcome.changes):
            fight.next_for_level = now + outcome.writes  # On average, one write a second.


def _contended(namespace: str, rivals: set[str]) -> Problem:
    # An update that only removes keys leaves no trace in managedFields.
    who = ", ".join(sorted(rivals)) or f"a writer that only removes keys, as Fleet's {FLEET} does,"
    fleet = not rivals or FLEET in rivals
    return Problem(
        message=f"{who} keeps reverting keys of namespace {namespace}, so fleetns backs off and tries slowly",
        remedy=f"Make the two agree{', or install the shield (fleetns shield)' if fleet else ''}.",
        reason=Reason.CONTENDED,
        namespace=namespace,
    )
