"""A diff as Markdown, short enough for a comment on a pull request."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from fleetns._cli.output.changes import MergedChange, merged
from fleetns._cli.output.markup import code, row
from fleetns._cli.output.summary import listed_clusters, shown, summary, warnings_of
from fleetns._model.problems import Problem, in_full
from fleetns._model.results import Comparison, Effect, Result

# GitHub takes 65,536 characters. Counting bytes is safe however it counts, and the rest is for the caller.
_MOST_BYTES = 65_000
_FRAME_BYTES = 400
"""More than a section takes besides its lines."""
_UNFOLDED = 20

_MARKS = {Effect.WEAKENING: "**weakening**", Effect.TIGHTENING: "tightening", None: ""}
_HEADINGS = ("Namespace", "Action", "Key", "Old", "New", "Pod security", "Bundle", "Note")


@dataclass(slots=True)
class _Section:
    title: str
    lines: Sequence[str]
    header: Sequence[str] = ()
    unfolded: int = _UNFOLDED
    fitting: int = 0
    """How many of the lines there is room for."""


def as_markdown(result: Result | Comparison) -> str:
    changes = merged(result)
    sections = [
        _table("Weakenings", [each for each in changes if each.is_weakening]),
        _problems("Errors", result.errors),
        _table("Changes", [each for each in changes if not each.is_weakening]),
        _problems("Warnings", warnings_of(result)),
    ]
    if isinstance(result, Comparison):
        sections.append(_problems("Not looked at", result.unchecked))
        sections.append(_problems("Refused before this change too", result.already_refused, unfolded=0))
    else:
        pending = [f"{each.namespace}: {each.bundle}: {each.message}" for each in result.pending]
        sections += [_list("To create", result.created), _list("Pending", pending)]
        sections.append(_problems("Notes", result.notes))
    _share_out(sections, _MOST_BYTES - _FRAME_BYTES * (len(sections) + 1))
    return "\n".join([f"**{summary(result)}**", *(line for each in sections for line in _written(each))])


def _share_out(sections: Sequence[_Section], room: int) -> None:
    """The first lines of each in turn, so that no section crowds another out. Then the rest, in order."""
    in_turn = [(section, index) for index in range(_UNFOLDED) for section in sections]
    in_order = [(section, index) for section in sections for index in range(_UNFOLDED, len(section.lines))]
    for section, index in (*in_turn, *in_order):
        if index == section.fitting < len(section.lines):
            size = len(section.lines[index].encode()) + 1
            if size <= room:
                room, section.fitting = room - size, index + 1


def _written(section: _Section) -> Iterator[str]:
    lines = section.lines[: section.fitting]
    if section.lines:
        yield from ("", f"### {section.title}")
    if first := lines[: section.unfolded]:
        yield from ("", *section.header, *first)
    if rest := lines[section.unfolded :]:
        yield from ("", f"<details><summary>{len(rest):,} {'more' if first else 'in all'}</summary>")
        yield from ("", *section.header, *rest, "", "</details>")
    if left_out := len(section.lines) - len(lines):
        yield from ("", f"There is no room for {left_out:,} more. `-o text` and `-o json` show all.")


def _table(title: str, changes: Sequence[MergedChange]) -> _Section:
    has_clusters = any(any(each.clusters) for each in changes)
    headings = (*_HEADINGS[:6], *["Clusters"] * has_clusters, *_HEADINGS[6:])
    rows = []
    for each in changes:
        change, clusters = each.change, [code(listed_clusters(each.clusters))] * has_clusters
        old, new = (code("" if value is None else shown(value)) for value in (change.old, change.new))
        what = code(change.namespace), f"{change.action} {change.field}", code(change.key)
        why = code(each.author), code(change.note)
        rows.append(row((*what, old, new, _MARKS[change.pod_security], *clusters, *why)))
    return _Section(title, rows, (row(headings), row(["---"] * len(headings))))


def _problems(title: str, problems: Sequence[Problem], unfolded: int = _UNFOLDED) -> _Section:
    return _list(title, [in_full(each) for each in problems], unfolded)


def _list(title: str, items: Sequence[str], unfolded: int = _UNFOLDED) -> _Section:
    return _Section(title, [f"- {code(item)}" for item in items], unfolded=unfolded)
