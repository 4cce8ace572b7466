"""What the checks have to say."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import DoctorReason, Reason

_MOST_NAMED = 5


class Severity(Enum):
    PASSED = auto()
    NOTE = auto()
    UNCHECKED = auto()
    FINDING = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Remark(Problem):
    """One thing that a check has to say."""

    check: str = ""
    names: tuple[str, ...] = ()
    """All that it is about. The message may list only the first few."""


class CheckResult(NamedTuple):
    severity: Severity
    remark: Remark


Check = Callable[[], Iterable[CheckResult]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    """What `doctor` found."""

    findings: tuple[Remark, ...]
    unchecked: tuple[Remark, ...]
    """What could not be checked, for lack of a right or of knowledge."""
    notes: tuple[Remark, ...]
    passed: tuple[Remark, ...]


def passed(message: str) -> CheckResult:
    """It counts only if the same check finds nothing and leaves nothing out."""
    return CheckResult(Severity.PASSED, Remark(message=message, reason=DoctorReason.PASSED))


def note(reason: Reason | DoctorReason, message: str, remedy: str = "", **about: Any) -> CheckResult:
    return CheckResult(Severity.NOTE, Remark(message=message, remedy=remedy, reason=reason, **about))


def unchecked(reason: Reason | DoctorReason, message: str, remedy: str = "", **about: Any) -> CheckResult:
    return CheckResult(Severity.UNCHECKED, Remark(message=message, remedy=remedy, reason=reason, **about))


def finding(reason: Reason | DoctorReason, message: str, remedy: str, **about: Any) -> CheckResult:
    return CheckResult(Severity.FINDING, Remark(message=message, remedy=remedy, reason=reason, **about))


def result_of(severity: Severity, problem: Problem, **changes: Any) -> CheckResult:
    return CheckResult(severity, Remark(**asdict(problem) | changes))


def some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def diagnose(checks: Mapping[str, Check]) -> Diagnosis:
    remarks: dict[Severity, list[Remark]] = {severity: [] for severity in Severity}
    for name, check in checks.items():
        results = list(dict.fromkeys(_as_far_as_allowed(check)))
        clean = all(severity in (Severity.PASSED, Severity.NOTE) for severity, _ in results)
        for severity, remark in results:
            if clean or severity is not Severity.PASSED:
                remarks[severity].append(replace(remark, check=name))
    return Diagnosis(
        findings=tuple(remarks[Severity.FINDING]),
        unchecked=tuple(remarks[Severity.UNCHECKED]),
        notes=tuple(remarks[Severity.NOTE]),
        passed=tuple(remarks[Severity.PASSED]),
    )


class CannotCheckError(FleetnsError):
    """Something that a check builds on is not to be had."""


def _as_far_as_allowed(check: Check) -> Iterator[CheckResult]:
    try:
        yield from check()
    except CannotCheckError as error:
        yield from (result_of(Severity.UNCHECKED, problem) for problem in error.problems)
    except FleetnsError as error:
        if error.problems[0].reason != Reason.FORBIDDEN:
            raise
        yield unchecked(
            DoctorReason.NO_RIGHT, error.problems[0].message, "Run doctor as a user who has that right."
        )
