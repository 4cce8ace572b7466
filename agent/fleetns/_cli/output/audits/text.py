"""An audit as lines for a terminal."""

from collections.abc import Iterator, Mapping, Sequence

import click

from fleetns._cli.output.audits import blockers
from fleetns._model.audits import Audit
from fleetns._model.text import printable


def of_one(audit: Audit) -> list[str]:
    rows = [blockers.namespace_row(each, blockers.blockers_of(each)) for each in audit.namespaces]
    table = _table(blockers.NAMESPACE_HEADINGS, rows, [each.passes is False for each in audit.namespaces])
    return [*table, *_blockers({"": audit}), click.style(blockers.summary(audit), bold=True)]


def of_many(audits: Mapping[str, Audit]) -> list[str]:
    rows = [blockers.cluster_row(context, audit) for context, audit in audits.items()]
    table = _table(blockers.CLUSTER_HEADINGS, rows, [row[1] != "yes" for row in rows])
    summary = blockers.summary(blockers.in_common(audits), len(audits))
    return [*table, *_blockers(audits), click.style(summary, bold=True)]


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]], are_bad: Sequence[bool]) -> Iterator[str]:
    if not rows:
        return
    cells = [[printable(cell) for cell in row] for row in ([each.upper() for each in headings], *rows)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    head, *lines = ("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)
    yield click.style(head, bold=True)
    yield from (
        click.style(line, fg="red") if bad else line for line, bad in zip(lines, are_bad, strict=True)
    )
    yield ""


def _blockers(audits: Mapping[str, Audit]) -> Iterator[str]:
    for title, workloads in blockers.titled(audits).items():
        yield click.style(printable(f"{title}:"), bold=True)
        for workload in workloads:
            yield f"  {printable(str(workload))}"
            yield from (f"    {printable(blockers.in_words(each))}" for each in workload.violations)
        yield ""
