"""A diff as Markdown, for a comment on a pull request."""

import re
from collections.abc import Iterator, Sequence

from fleetns._cli.output.summary import cluster_names, shown, summary
from fleetns._model.problems import in_full
from fleetns._model.results import Change, Comparison, Effect, Result
from fleetns._model.text import printable

_MARKS = {Effect.WEAKENING: "**weakening**", Effect.TIGHTENING: "tightening", None: ""}
_HEADINGS = ("Namespace", "Action", "Key", "Old", "New", "Pod security", "Bundle", "Note")


def as_markdown(result: Result | Comparison) -> str:
    lines = [f"**{summary(result)}**"]
    if isinstance(result, Comparison):
        for group in result.groups:
            lines += ["", f"### {_code(cluster_names(group.clusters))}"] * any(group.clusters)
            lines += _table(group.changes)
    else:
        lines += _table(result.changes)
        lines += _list("To create", result.created)
        lines += _list(
            "Pending", [f"{each.namespace}: {each.bundle}: {each.message}" for each in result.pending]
        )
        lines += _list("Notes", [in_full(note) for note in result.notes])
    lines += _list("Warnings", [in_full(warning) for warning in result.warnings])
    lines += _list("Errors", [in_full(error) for error in result.errors])
    return "\n".join(lines)


def _table(changes: Sequence[Change]) -> Iterator[str]:
    if changes:
        yield from ("", _row(_HEADINGS), _row(["---"] * len(_HEADINGS)))
    for change in changes:
        old, new = (_code("" if value is None else shown(value)) for value in (change.old, change.new))
        what = _code(change.namespace), f"{change.action} {change.field}", _code(change.key)
        yield _row((*what, old, new, _MARKS[change.pod_security], _code(change.author), _code(change.note)))


def _row(cells: Sequence[str]) -> str:
    # A pipe ends a cell even inside a code span, and a backslash before it could cancel its escape.
    escaped = (re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in cells)
    return f"| {' | '.join(escaped)} |"


def _list(title: str, items: Sequence[str]) -> list[str]:
    return ["", f"### {title}", "", *(f"- {_code(item)}" for item in items)] if items else []


def _code(text: str) -> str:
    """In a code span, nothing is a link, a mention or HTML."""
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}" if text else ""
