"""Backing off from a writer that keeps reverting our keys."""

from dataclasses import dataclass, field, replace

from fleetns._model.managers import FLEET
from fleetns._model.outcomes import Outcome
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason

# Each repair heats a namespace by one, and it cools by one in ten seconds. Up to `_FREE`, repairs are
# immediate; beyond it, the pause doubles with each.
_FREE = 14
_DISAGREEMENT = 4
_COOLING_SECONDS = 10.0
_LONGEST_PAUSE = 15.0
QUIET_SECONDS = 20.0
"""After this long without a repair, the fight is over."""


@dataclass(slots=True)
class _Fight:
    heat: float = 0.0
    last: float = 0.0
    rivals: set[str] = field(default_factory=set)
    bundles: set[tuple[str | None, str | None]] = field(default_factory=set)


class Fights:
    """Times are monotonic seconds."""

    def __init__(self) -> None:
        self._fights: dict[str, _Fight] = {}

    def forget(self, namespace: str) -> None:
        self._fights.pop(namespace, None)

    def pause(self, namespace: str, now: float) -> float:
        """How much longer the namespace is to be left alone."""
        fight = self._fights.get(namespace)
        if fight is None or fight.heat <= _FREE:
            return 0.0
        return max(0.0, fight.last + min(_LONGEST_PAUSE, 0.25 * 2.0 ** (fight.heat - _FREE)) - now)

    def note(self, outcome: Outcome, now: float) -> bool:
        """Count a pass that git did not ask for. If it is part of a fight, say so in the outcome."""
        if outcome.writes:
            fight = self._fights.setdefault(outcome.namespace, _Fight(last=now))
            cooled = max(0.0, fight.heat - (now - fight.last) / _COOLING_SECONDS)
            if not cooled:
                fight.rivals.clear()
                fight.bundles.clear()
            fight.heat, fight.last = min(cooled + outcome.writes, _FREE + 6), now
            fight.rivals |= outcome.overruled
            fight.bundles.update((change.repo, change.bundle) for change in outcome.changes)
        elif not (known := self._fights.get(outcome.namespace)) or now - known.last >= QUIET_SECONDS:
            return False
        else:
            fight = known
        if fight.heat <= (_DISAGREEMENT if fight.rivals else _FREE):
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
