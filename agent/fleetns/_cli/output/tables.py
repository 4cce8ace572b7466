"""`fleetns status` as tables."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Table
from rich.text import Text

from fleetns._cli.output.summary import shown
from fleetns._model.text import printable
from fleetns._status.overview import BundleRow, Overview, RepoRow


def print_overview(overview: Overview, namespace: str | None) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # Whatever reads a pipe wants each row on one line.
    tables = [
        _table(
            ("REPO", "READY", "BUNDLES", "REVISION"),
            ((r.name, _state(r), f"{r.ready_bundles}/{r.bundles}", r.revision[:10]) for r in overview.repos),
        ),
        _table(
            ("BUNDLE", "NAMESPACE", "READY", "WRITES AS", "REVISION"),
            (
                (b.name, b.namespace, _state(b), b.identity.rpartition(":")[2], b.revision[:10])
                for b in overview.bundles
            ),
        ),
        _table(
            ("FIELD", "KEY", "VALUE", "HELD BY", "WHY"),
            ((k.field, k.key, shown(k.value), ", ".join(k.managers), k.why) for k in overview.keys),
        ),
    ]
    rows: list[RepoRow | BundleRow] = [*overview.repos, *overview.bundles]
    troubles = "\n".join(printable(f"{row.name}: {row.message}") for row in rows if not row.ready)
    parts = [*(table for table in tables if table.row_count), *([Text(troubles)] if troubles else [])]
    for index, part in enumerate(parts):
        console.line(min(index, 1))
        console.print(part)
    if not parts:
        console.print(
            f"{namespace} has no labels or annotations." if namespace else "Nothing is reported yet."
        )


def _state(row: RepoRow | BundleRow) -> Text:
    return Text("yes", "green") if row.ready else Text(printable(f"no ({row.reason})"), "red")


def _table(headings: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    return table
