"""An audit as CSV: a row for each namespace, and one for a cluster that could not be read."""

from collections.abc import Iterator, Mapping

from fleetns._cli.output.audits.blockers import blockers_of, in_words
from fleetns._cli.output.spreadsheet import as_rows
from fleetns._config.syntax import shortened
from fleetns._model.audits import Audit

_HEADINGS = (
    *("context", "namespace", "enforce", "required", "version", "exempt", "complete", "strictest", "passes"),
    *("workloads", "blockedFrom", "blockedBy", "blockers", "error"),
)
_LONGEST_CELL = 32_000
"""Excel breaks the row at a longer one."""


def as_csv(audits: Mapping[str, Audit]) -> str:
    return as_rows(_HEADINGS, (row for context, audit in audits.items() for row in _rows(context, audit)))


def _rows(context: str, audit: Audit) -> Iterator[dict[str, object]]:
    if audit.errors and not audit.namespaces:
        yield {"context": context, "error": audit.errors[0]}
    for each in audit.namespaces:
        _, level, _, workloads = blockers_of(each)
        details = (f"{w}: {in_words(violation)}" for w in workloads for violation in w.violations)
        yield {
            "context": context,
            "namespace": each.namespace,
            "enforce": each.enforce,
            "required": each.required,
            "version": each.version,
            "exempt": each.exempt,
            "complete": each.complete,
            "strictest": each.strictest or "",
            "passes": "" if each.passes is None else each.passes,
            "workloads": len(each.workloads),
            "blockedFrom": level if workloads else "",
            "blockedBy": shortened(" ".join(map(str, workloads)), _LONGEST_CELL),
            "blockers": shortened(" | ".join(details), _LONGEST_CELL),
            "error": next((e for e in audit.errors if e.namespace in (None, each.namespace)), ""),
        }
