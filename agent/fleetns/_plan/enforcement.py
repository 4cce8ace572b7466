"""Pod Security's say in whether a value may change."""

from collections.abc import Iterable
from dataclasses import dataclass

from fleetns._model.keys import Field, Key
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.claims import Claim
from fleetns._plan.live import LiveNamespace, is_pod_security
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, LABELS, strictness
from fleetns._podsecurity.policy import PodSecurity

LEVEL = Key(Field.LABEL, ENFORCE)
ENFORCEMENT = (LEVEL, Key(Field.LABEL, ENFORCE_VERSION))


@dataclass(frozen=True, slots=True)
class Enforcement:
    live: LiveNamespace
    policy: PodSecurity
    violations: tuple[str, ...] = ()
    """What the server said of running pods in a dry run of the stricter level."""

    def objection(self, key: Key, new: str | None, claims: Iterable[Claim]) -> Problem | None:
        """Why these claims may not take the key to `new` now. None is absent."""
        old = self.live.values.get(key)
        if key not in ENFORCEMENT or new == old:
            return None
        if self.policy.breaks_floor(self.live.name, key.name, old, new, creating=not self.live.uid):
            action = f"pruning {key}" if new is None else f"setting {key} to {new}"
            return self.below_floor(key, action)
        if self.violations and self.needs_clean_pods(key, new, claims):
            message = f"{key} waits until no running pod violates it: {'; '.join(self.violations)}"
            return Problem(message=message, reason=Reason.PODS_VIOLATE)
        return None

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

    def below_floor(self, key: Key, action: str) -> Problem:
        floor = self.policy.floor_of(self.live.name, key.name)
        return Problem(
            message=f"{action} would take the namespace below the floor, {floor}",
            remedy=f"Declare {key.name} as {floor} or stricter, "
            "or have an operator add the namespace to podSecurity.exemptNamespaces.",
            reason=Reason.BELOW_FLOOR,
        )
