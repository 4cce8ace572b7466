"""Warnings and errors, as data and as the one exception that carries them."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True, kw_only=True)
class Problem:
    """A warning or an error: what is wrong, where, and what to do about it."""

    message: str
    remedy: str = ""
    reason: str = "Invalid"
    """One CamelCase word for programs. It is also the reason of conditions and Events."""
    repo: str | None = None
    bundle: str | None = None
    namespace: str | None = None
    file: str | None = None
    line: int | None = None
    field: str | None = None

    @property
    def place(self) -> str:
        """`file:line`, as far as it is known."""
        return f"{self.file}:{self.line}" if self.file and self.line else self.file or ""

    def __str__(self) -> str:
        text = ": ".join(part for part in (self.place, self.field, self.message) if part)
        return f"{text.rstrip('.')}. {self.remedy}" if self.remedy else text


class FleetnsError(Exception):
    """The base of every exception that the library raises. `problems` lists each cause."""

    def __init__(self, *problems: Problem) -> None:
        super().__init__("\n".join(map(str, problems)))
        self.problems = problems
