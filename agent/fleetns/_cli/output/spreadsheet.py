"""CSV whose cells stay text in a spreadsheet."""

import csv
import io
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence

from fleetns._model.text import printable
from fleetns._status.rows import Status

_HEADINGS = (
    "context",
    "namespace",
    "exists",
    "enforce",
    "ready",
    "reason",
    "message",
    "bundles",
    "clusterReady",
    "clusterReason",
)
# Where the comma is the decimal sign, a spreadsheet starts a new cell at each semicolon.
_FORMULA = re.compile(r"(?:^|(?<=;))(?=[ \"]*[-=+@\uff0d\uff1d\uff0b\uff20])")
_MONTH = "jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec"
_MONTH_IN_FULL = "january|february|march|april|june|july|august|sept|september|october|november|december"
# Numbers, dates and times, the booleans, and text whose own apostrophe would be taken for ours.
_CONVERTED = re.compile(
    rf"(?=.*\d)(?:[-\d .,:/%$()+]|(?<=\d)(?:[et]|[ap]m)|{_MONTH_IN_FULL}|{_MONTH})++|true|false|'.*",
    re.IGNORECASE,
)


def as_csv(clusters: Mapping[str, Status]) -> str:
    """One row for each namespace, and one for a cluster that could not be read."""
    rows = (
        {"context": context, "clusterReady": status.ready, "clusterReason": status.reason, **row}
        for context, status in clusters.items()
        for row in _rows(status)
    )
    return as_rows(_HEADINGS, rows)


def as_rows(headings: Sequence[str], rows: Iterable[Mapping[str, object]]) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, headings, lineterminator="\n")
    writer.writeheader()
    writer.writerows({heading: cell(value) for heading, value in row.items()} for row in rows)
    return text.getvalue()


def cell(value: object) -> str:
    """CSV has no types, and quotes change nothing, so an apostrophe marks what would not stay text."""
    if isinstance(value, int):
        return str(value).lower()
    text = printable(str(value))
    return f"'{text}" if _CONVERTED.fullmatch(text) else _FORMULA.sub("'", text)


def _rows(status: Status) -> Iterator[dict[str, object]]:
    if not status.namespaces:
        yield {"ready": status.ready, "reason": status.reason, "message": status.message}
    for namespace in status.namespaces:
        yield {
            "namespace": namespace.name,
            "exists": namespace.exists,
            "enforce": namespace.enforce or "",
            "ready": namespace.ready,
            "reason": namespace.reason,
            "message": namespace.message,
            "bundles": " ".join(namespace.bundles),
        }
