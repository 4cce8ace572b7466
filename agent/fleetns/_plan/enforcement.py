"""Pod Security's say in whether a value may change."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace

from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.claims import Claim, Stance
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._plan.records import Record
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LABELS, strictness
from fleetns._podsecurity.policy import PodSecurity

LEVEL = Key(Field.LABEL, ENFORCE)
ENFORCEMENT = (LEVEL, Key(Field.LABEL, ENFORCE_VERSION))


@dataclass(frozen=True, slots=True)
class Enforcement:
    live: LiveNamespace
    policy: PodSecurity
    violations: tuple[str, ...] = ()
    """What stands against the stricter level: workloads, and what the server said in a dry run of it."""

    def objection(self, key: Key, new: str | None, claims: Sequence[Claim]) -> Problem | None:
        """Why these claims may not take the key to `new` now. None is absent."""
        old = self.live.values.get(key)
        if key not in ENFORCEMENT:
            return None
        if self._breaks_floor(key, old, new) or self.level_to_restore(key, new, claims):
            action = f"pruning {key}" if new is None else f"setting {key} to {new}"
            return self.below_floor(key, action, claims)
        if new == old:
            return self._set_by_fleet(key, claims)
        if self.violations and self.needs_clean_pods(key, new, claims):
            message = f"{key} waits until no workload violates it: {'; '.join(self.violations)}"
            return Problem(message=message, reason=Reason.PODS_VIOLATE)
        return None

    def level_to_restore(self, key: Key, new: str | None, claims: Iterable[Claim]) -> str | None:
        """The value last applied, if the floor refuses `new` after it, and Fleet has written all the same."""
        live = self.live
        # A removal does not say who made it.
        if live.values.get(key) not in (None, new) and key not in live.held_by(FLEET):
            return None
        applied = (each.record.enforced.get(key) for each in claims if each.record.uid == live.uid)
        lost = (last for last in applied if last and last != live.values.get(key))
        return next((last for last in lost if self._breaks_floor(key, last, new)), None)

    def needs_clean_pods(self, key: Key, new: str | None, claims: Iterable[Claim]) -> bool:
        if not (self.policy.hold_on_violations and key in ENFORCEMENT and self.live.uid):
            return False
        if new is not None and any(claim.record.enforced.get(key) == new for claim in claims):
            return False
        default = self.policy.default(key.name)
        return strictness(key.name, new or default) > strictness(key.name, self.live.values.get(key, default))

    def loosens(self, key: Key, new: str) -> bool:
        """Whether setting the key might let in more than the namespace does now."""
        if not (is_pod_security(key) and key.name in LABELS):
            return False
        now = self.policy.effective(key.name, self.live.labels)
        # The real default may be stricter than the assumed one.
        return new == "privileged" or strictness(key.name, new) < strictness(key.name, now)

    def below_floor(self, key: Key, action: str, claims: Sequence[Claim]) -> Problem:
        floor = self.policy.floor_of(self.live.name, key.name)
        way = f"Declare {key.name} as {floor} or stricter"
        if not any(claim.stance is Stance.ACTIVE for claim in claims):
            way = f"The bundle has left. Keep the level with `{claims[0].release_command()}`"
        return Problem(
            message=f"{action} would take the namespace below the floor, {floor}",
            remedy=f"{way}, or have an operator add the namespace to podSecurity.exemptNamespaces.",
            reason=Reason.BELOW_FLOOR,
        )

    def _breaks_floor(self, key: Key, old: str | None, new: str | None) -> bool:
        creating = not self.live.uid
        return old != new and self.policy.breaks_floor(self.live.name, key.name, old, new, creating=creating)

    def _set_by_fleet(self, key: Key, claims: Sequence[Claim]) -> Problem | None:
        """To adopt a value below the floor would be to call the way around it a success."""
        value, holders = self.live.values.get(key), self.live.holders(key)
        if FLEET not in holders or any(claim.manager in holders for claim in claims):
            return None
        if not self.policy.breaks_floor(self.live.name, key.name, None, value, creating=True):
            return None
        problem = self.below_floor(key, "", claims)
        floor = self.policy.floor_of(self.live.name, key.name)
        return replace(
            problem,
            message=f"{FLEET} has set {key} to {value}, which is below the floor, {floor}",
            remedy=f"{problem.remedy} Only the guard (fleetns guard) holds Fleet to the floor.",
        )


def has_lost_level(live: LiveNamespace, records: Iterable[Record], pinned: Mapping[str, str]) -> bool:
    """Whether somebody has changed or removed a level or version that a bundle or a pin had set."""
    lost = {key for record in records for key in record.lost_in(live)}
    return any(
        key in lost or (key.name in pinned and pinned[key.name] != live.values.get(key))
        for key in ENFORCEMENT
    )
