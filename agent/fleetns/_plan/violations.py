"""What a stricter level would do to a namespace's workloads, and how that is told."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, fields
from typing import NamedTuple

from fleetns._model.audits import Violation, Workload, WorkloadViolation
from fleetns._model.keys import Key, labels_in
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.text import counted, printable
from fleetns._plan.live import LiveNamespace
from fleetns._podsecurity.checks import NEWEST
from fleetns._podsecurity.evaluator import blocking
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, strictness
from fleetns._podsecurity.policy import PodSecurity

_MOST_AWAITED = 3
_MOST_WORKLOADS = 10
_MOST_FIELDS = 10
_LONGEST_LINE = 400


class LevelVersion(NamedTuple):
    """The values of `enforce` and `enforce-version` that the API server goes by."""

    level: str
    version: str


def tightened(
    live: LiveNamespace, changes: Mapping[Key, str | None], policy: PodSecurity
) -> LevelVersion | None:
    """What is enforced after the changes, if that is stricter in level or version and may refuse a pod."""
    after = labels_in({key: value for key, value in {**live.values, **changes}.items() if value is not None})
    old, new = (
        {label: policy.effective(label, labels) for label in (ENFORCE, ENFORCE_VERSION)}
        for labels in (live.labels, after)
    )
    if not live.uid or policy.ignores(live.name) or new[ENFORCE] == "privileged":
        return None
    is_stricter = any(strictness(label, new[label]) > strictness(label, old[label]) for label in new)
    return LevelVersion(new[ENFORCE], new[ENFORCE_VERSION]) if is_stricter else None


def violations_of(namespace: str, workloads: Iterable[Workload], level: str) -> Iterator[WorkloadViolation]:
    for workload in workloads:
        for violation in blocking(workload.violations, level):
            own = {field.name: getattr(violation, field.name) for field in fields(Violation)}
            yield WorkloadViolation(namespace=namespace, kind=workload.kind, name=workload.name, **own)


@dataclass(frozen=True, slots=True)
class WorkloadCheck:
    """One namespace's workloads, held to a level and a version."""

    enforced: LevelVersion
    minor: int = 0
    """What the version comes to on this server."""
    violations: tuple[WorkloadViolation, ...] = ()
    forbidden: tuple[str, ...] = ()
    """The resources that may not be listed."""
    failure: str = ""
    """Why the workloads could not be listed, for any other cause."""

    def obstacles(self) -> list[str]:
        """What a held level waits for."""
        if self.failure:
            return [f"the workloads could not be listed: {self.failure}"]
        named = [f"{name} ({_line(found[0])})" for name, found in self._by_workload().items()]
        return _first(named, _MOST_AWAITED, "workload")

    def warnings(self) -> Iterator[Problem]:
        if self.failure:
            yield Problem(
                message=f"only existing pods were checked, by the server's dry run: {self.failure}",
                remedy="Try again.",
                reason=Reason.NOT_CHECKED,
            )
        if self.forbidden:
            yield Problem(
                message=f"fleetns may not list {', '.join(self.forbidden)}, so for those it goes by the "
                "server's dry run, which sees only existing pods",
                remedy="Let the identity that runs fleetns list them.",
                reason=Reason.NOT_CHECKED,
            )
        if self.minor > NEWEST:
            yield Problem(
                message=f"fleetns does not know v1.{self.minor}, and judges workloads by v1.{NEWEST}",
                remedy="Upgrade fleetns.",
                reason=Reason.NEWER_VERSION,
            )
        refusal, workloads = f"would violate {':'.join(self.enforced)}", self._by_workload()
        for name, found in list(workloads.items())[:_MOST_WORKLOADS]:
            lines = _first([_line(each) for each in found], _MOST_FIELDS, "field")
            yield Problem(
                message=f"{name} {refusal}", remedy="\n".join(lines), reason=Reason.WORKLOAD_REFUSED
            )
        if (rest := len(workloads) - _MOST_WORKLOADS) > 0:
            yield Problem(
                message=f"{counted(rest, 'more workload')} {refusal}",
                remedy=f"`fleetns audit --level {self.enforced.level}` lists them all.",
                reason=Reason.WORKLOAD_REFUSED,
            )

    def _by_workload(self) -> dict[str, list[WorkloadViolation]]:
        found = defaultdict(list)
        for each in self.violations:
            found[printable(f"{each.kind}/{each.name}")[:_LONGEST_LINE]].append(each)
        return found


def _line(violation: Violation) -> str:
    """It quotes values that a tenant wrote."""
    return printable(str(violation))[:_LONGEST_LINE]


def _first(lines: list[str], most: int, noun: str) -> list[str]:
    rest = len(lines) - most
    return [*lines[:most], f"and {counted(rest, f'more {noun}')}"] if rest > 0 else lines
