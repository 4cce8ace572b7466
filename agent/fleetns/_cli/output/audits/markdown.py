"""An audit as Markdown."""

from collections.abc import Iterator, Mapping, Sequence

from fleetns._cli.output.audits import blockers
from fleetns._cli.output.markup import code, row
from fleetns._model.audits import Audit
from fleetns._model.problems import in_full


def of_one(audit: Audit) -> str:
    rows = [blockers.namespace_row(each, blockers.blockers_of(each)) for each in audit.namespaces]
    lines = (*_table(blockers.NAMESPACE_HEADINGS, rows), *_blockers({"": audit}), *_problems(audit))
    return "\n".join((f"**{blockers.summary(audit)}**", *lines))


def of_many(audits: Mapping[str, Audit]) -> str:
    rows, together = [blockers.cluster_row(*each) for each in audits.items()], blockers.in_common(audits)
    lines = (*_table(blockers.CLUSTER_HEADINGS, rows), *_blockers(audits), *_problems(together))
    return "\n".join((f"**{blockers.summary(together, len(audits))}**", *lines))


def _table(headings: Sequence[str], rows: Sequence[Sequence[str]]) -> Iterator[str]:
    if rows:
        yield from ("", row(headings), row(["---"] * len(headings)))
    yield from (row([code(cell) for cell in cells]) for cells in rows)


def _blockers(audits: Mapping[str, Audit]) -> Iterator[str]:
    for title, workloads in blockers.titled(audits).items():
        yield from ("", f"### {code(title)}", "")
        for workload in workloads:
            yield f"- {code(str(workload))}"
            yield from (f"  - {code(blockers.in_words(each))}" for each in workload.violations)


def _problems(audit: Audit) -> Iterator[str]:
    for title, problems in (("Warnings", audit.warnings), ("Errors", audit.errors)):
        if problems:
            yield from ("", f"### {title}", "", *(f"- {code(in_full(each))}" for each in problems))
