"""Warnings and errors, as data and as the one exception that carries them."""

from dataclasses import dataclass

from fleetns._model.reasons import Reason


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    """A warning or an error: what is wrong, where, and what to do about it."""

    message: str
    remedy: str = ""
    reason: str = Reason.INVALID
    """One CamelCase word for programs. It is also the reason of conditions and Events."""
    repo: str | None = None
    bundle: str | None = None
    namespace: str | None = None
    file: str | None = None
    line: int | None = None
    field: str | None = None

    def __post_init__(self) -> None:
        # Callers get plain text, which any serializer takes.
        object.__setattr__(self, "reason", str(self.reason))

    @property
    def place(self) -> str:
        """`file:line`, as far as it is known."""
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""

    def __str__(self) -> str:
        return _with_remedy(_joined(self.place, self.field, self.message), self.remedy)


def headline(problem: Problem) -> str:
    """The message, led by all that it is about."""
    owner = f"bundle {problem.bundle}" if problem.bundle else f"repo {problem.repo}" if problem.repo else None
    return _joined(problem.namespace, problem.place or owner, problem.field, problem.message)


def in_full(problem: Problem) -> str:
    return _with_remedy(headline(problem), problem.remedy)


def _joined(*parts: str | None) -> str:
    return ": ".join(filter(None, parts))


def _with_remedy(text: str, remedy: str) -> str:
    return f"{text.rstrip('.')}. {remedy}".replace(".\n", ". ").replace("\n", "; ") if remedy else text


class FleetnsError(Exception):
    """The base of every exception that the library raises. `problems` lists each cause."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems


def usage(message: str, remedy: str) -> FleetnsError:
    return FleetnsError(Problem(message=message, remedy=remedy, reason=Reason.USAGE))
