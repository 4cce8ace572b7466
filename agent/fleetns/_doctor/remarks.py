"""What the checks have to say."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from enum import Enum, auto
from typing import Any, NamedTuple

from fleetns._model.problems import FleetnsError, Problem

_MOST_NAMED = 5


class Verdict(Enum):
    PASSED = auto()
    NOTE = auto()
    UNCHECKED = auto()
    FINDING = auto()


@dataclass(frozen=True, slots=True, kw_only=True)
class Remark(Problem):
    check: str = ""
    names: tuple[str, ...] = ()
    """All that it is about. The message may list only the first few."""


class Said(NamedTuple):
    verdict: Verdict
    remark: Remark


Check = Callable[[], Iterable[Said]]


@dataclass(frozen=True, slots=True, kw_only=True)
class Diagnosis:
    findings: tuple[Remark, ...]
    unchecked: tuple[Remark, ...]
    notes: tuple[Remark, ...]
    passed: tuple[Remark, ...]


def passed(message: str) -> Said:
    """It counts only if the same check finds nothing and leaves nothing out."""
    return Said(Verdict.PASSED, Remark(message=message, reason="Passed"))


def note(reason: str, message: str, remedy: str = "", **about: Any) -> Said:
    return Said(Verdict.NOTE, Remark(message=message, remedy=remedy, reason=reason, **about))


def unchecked(reason: str, message: str, remedy: str = "", **about: Any) -> Said:
    return Said(Verdict.UNCHECKED, Remark(message=message, remedy=remedy, reason=reason, **about))


def finding(reason: str, message: str, remedy: str, **about: Any) -> Said:
    return Said(Verdict.FINDING, Remark(message=message, remedy=remedy, reason=reason, **about))


def said(verdict: Verdict, problem: Problem, **changes: Any) -> Said:
    return Said(verdict, Remark(**asdict(problem) | changes))


def some(names: Sequence[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + (f" and {rest:,} more" if rest > 0 else "")


def diagnose(checks: Mapping[str, Check]) -> Diagnosis:
    remarks: dict[Verdict, list[Remark]] = {verdict: [] for verdict in Verdict}
    for name, check in checks.items():
        results = list(dict.fromkeys(_as_far_as_allowed(check)))
        clean = all(verdict in (Verdict.PASSED, Verdict.NOTE) for verdict, _ in results)
        for verdict, remark in results:
            if clean or verdict is not Verdict.PASSED:
                remarks[verdict].append(replace(remark, check=name))
    return Diagnosis(
        findings=tuple(remarks[Verdict.FINDING]),
        unchecked=tuple(remarks[Verdict.UNCHECKED]),
        notes=tuple(remarks[Verdict.NOTE]),
        passed=tuple(remarks[Verdict.PASSED]),
    )


class CannotCheckError(FleetnsError):
    """Something that a check builds on is not to be had."""


def _as_far_as_allowed(check: Check) -> Iterator[Said]:
    try:
        yield from check()
    except CannotCheckError as error:
        yield from (said(Verdict.UNCHECKED, problem) for problem in error.problems)
    except FleetnsError as error:
        if error.problems[0].reason != "Forbidden":
            raise
        yield unchecked("NoRight", error.problems[0].message, "Run doctor as a user who has that right.")
