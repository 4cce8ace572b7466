"""What one attempt finds out about the workloads that its stricter level would refuse."""

from collections.abc import Iterable
from dataclasses import replace
from typing import NamedTuple

from fleetns._model.audits import WorkloadViolation
from fleetns._model.problems import Problem
from fleetns._plan.claims import Claim
from fleetns._plan.planner import Plan
from fleetns._plan.violations import LevelVersion, WorkloadCheck, tightened
from fleetns._podsecurity.policy import PodSecurity
from fleetns._reconcile import pods
from fleetns._reconcile.replies import values_of


class _Tried(NamedTuple):
    enforced: LevelVersion
    author: Claim | None
    """None for a pin."""
    may_be_held: bool


class Tightening:
    """Only a plan that has passed its dry run counts, so an account that may not write learns nothing."""

    def __init__(self, namespace: str, policy: PodSecurity, *, dry_run: bool) -> None:
        self._namespace = namespace
        self._policy = policy
        self._dry_run = dry_run
        self._tried: _Tried | None = None
        self._author: Claim | None = None
        self.checked: LevelVersion | None = None
        self.violations: tuple[WorkloadViolation, ...] = ()
        self.warnings: list[Problem] = []

    def passed_dry_run(self, plan: Plan, warnings: Iterable[Problem]) -> None:
        self._tried = None
        if not (plan.steps and (self._dry_run or plan.needs_clean_pods)):
            return
        changes = values_of(change for step in plan.steps for change in step.changes)
        enforced = tightened(plan.live, changes, self._policy)
        if enforced and not any(pods.says_exempt(each.message, self._namespace) for each in warnings):
            step = pods.last_to_enforce(plan.steps)
            self._tried = _Tried(enforced, step.write.claim if step else None, plan.needs_clean_pods)

    @property
    def unchecked(self) -> LevelVersion | None:
        return self._tried.enforced if self._tried and self._tried.enforced != self.checked else None

    def is_by(self, claim: Claim) -> bool:
        return self._author is not None and self._author.manager == claim.manager

    def take_in(self, check: WorkloadCheck) -> list[str]:
        """Returns what the level must wait for."""
        self.checked, self.violations = check.enforced, check.violations
        self._author = author = self._tried.author if self._tried else None
        warnings = (replace(each, namespace=self._namespace) for each in check.warnings())
        self.warnings = [author.own(each) if author else each for each in warnings]
        return check.obstacles() if self._tried and self._tried.may_be_held else []
