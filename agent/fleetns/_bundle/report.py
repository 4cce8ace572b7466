"""The problems of one bundle."""

from dataclasses import replace
from typing import NamedTuple

from fleetns._config.schema import FieldPath, field_name
from fleetns._config.syntax import Fault
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason

MAX_PROBLEMS = 100
"""Of each severity, for one bundle. Past that, more would only cost memory."""


class Value(NamedTuple):
    """Text from a fleet file, and where it stands."""

    text: str
    path: FieldPath
    line: int | None = None


class Report:
    def __init__(self, repo: str, bundle: str, file: str | None) -> None:
        self.repo = repo
        self.bundle = bundle
        """It changes once the file is found to set a name."""
        self.file = file
        self.has_near_miss = False
        """Whether something that was ignored may have been meant to declare keys, or to place them."""
        self._errors: list[Problem] = []
        self._warnings: list[Problem] = []

    @property
    def failed(self) -> bool:
        return bool(self._errors)

    @property
    def errors(self) -> tuple[Problem, ...]:
        return self._finished(self._errors)

    @property
    def warnings(self) -> tuple[Problem, ...]:
        return self._finished(self._warnings)

    def error(self, at: Value, fault: Fault | None, reason: Reason = Reason.INVALID) -> None:
        if fault:
            self.add_errors(self._problem(at, fault, reason))

    def warn(self, at: Value, fault: Fault | None, reason: Reason) -> None:
        if fault:
            self.add_warnings(self._problem(at, fault, reason))

    def near_miss(self, at: Value, fault: Fault) -> None:
        self.has_near_miss = True
        self.warn(at, fault, Reason.IGNORED)

    def add_errors(self, *problems: Problem) -> None:
        self._errors += problems[: MAX_PROBLEMS + 1 - len(self._errors)]

    def add_warnings(self, *problems: Problem) -> None:
        self._warnings += problems[: MAX_PROBLEMS + 1 - len(self._warnings)]

    def absorb(self, other: "Report") -> None:
        """What was found in a file before it was known which bundle reads it."""
        self.bundle = other.bundle or self.bundle
        self.has_near_miss |= other.has_near_miss
        self.add_errors(*other._errors)
        self.add_warnings(*other._warnings)

    def _problem(self, at: Value, fault: Fault, reason: Reason) -> Problem:
        field = field_name(at.path) or None
        return Problem(
            message=fault.message, remedy=fault.remedy, reason=reason, line=at.line or None, field=field
        )

    def _finished(self, problems: list[Problem]) -> tuple[Problem, ...]:
        if not problems:
            return ()
        shown = sorted(problems[:MAX_PROBLEMS], key=lambda problem: problem.line or 0)
        if len(problems) > MAX_PROBLEMS:
            shown.append(Problem(message=f"only the first {MAX_PROBLEMS} problems are shown"))
        return tuple(
            replace(each, repo=self.repo, bundle=self.bundle, file=each.file or self.file) for each in shown
        )
