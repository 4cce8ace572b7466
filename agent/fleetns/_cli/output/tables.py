"""`fleetns status` as text: the exceptions first, and little enough of the rest to fit a screen."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence

from rich.console import Console, RenderableType
from rich.table import Table
from rich.text import Text

from fleetns._cli.output.summary import shown
from fleetns._cli.output.text import Printer
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.text import counted, printable
from fleetns._status.health import UNSET
from fleetns._status.rows import BundleStatus, KeyStatus, RepoStatus, Status

_MOST_EXCEPTIONS = 10
_MOST_ALIKE = 3
_MOST_ROWS = 20
_MOST_WARNINGS = 5
_SEE_ALL = "-o json lists them all"


def table_console() -> Console:
    """Whatever reads a pipe wants each row on one line, even with FORCE_COLOR."""
    console = Console(highlight=False)
    if not console.file.isatty():
        console.size = 10_000, console.height
    return console


def print_overview(status: Status, namespace: str | None) -> None:
    console = table_console()
    parts = _namespace(status) if namespace else _cluster(status)
    for index, part in enumerate(filter(None, parts)):
        console.line(min(index, 1))
        console.print(part, soft_wrap=isinstance(part, Text))
    warnings = list(status.warnings[:_MOST_WARNINGS])
    if more := len(status.warnings) - len(warnings):
        warnings.append(Problem(message=f"and {more:,} more; {_SEE_ALL}"))
    Printer().problems(warnings)


def _cluster(status: Status) -> Iterator[RenderableType | None]:
    yield _lines(_exceptions(status))
    yield from _violations(status)
    yield _lines(_summary(status))
    fits = len(status.repos) + len(status.bundles) <= _MOST_ROWS
    if fits or len(status.repos) <= _MOST_EXCEPTIONS:
        yield _table(
            ("REPO", "READY", "BUNDLES", "REVISION"),
            [(r.name, _state(r), f"{r.ready_bundles}/{r.bundles}", r.revision[:10]) for r in status.repos],
        )
    if fits:
        yield _bundles(status.bundles)
    else:
        yield Text(f"There are too many repos and bundles to list here; {_SEE_ALL}.", "dim")


def _exceptions(status: Status) -> Iterator[Text]:
    """Of many, each reason gets a line before any gets a second, so that a common one hides no other."""
    rows = list(_troubles(status))
    turns, taken = [], Counter[str]()
    for index, (_, row) in enumerate(rows):
        turns.append((taken[row.reason], index))
        taken[row.reason] += 1
    if len(rows) > _MOST_EXCEPTIONS:
        turns = sorted(each for each in turns if each[0] < _MOST_ALIKE)[:_MOST_EXCEPTIONS]
    for index in sorted(index for _, index in turns):
        what, row = rows[index]
        taken[row.reason] -= 1
        yield _cause(row.reason, what, row.message)
    if rest := +taken:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in rest.most_common())
        yield Text(printable(f"And {rest.total():,} more ({counts}); {_SEE_ALL}."))


def _troubles(status: Status) -> Iterator[tuple[str, RepoStatus | BundleStatus]]:
    """Each cause once: under the repo if its bundles only repeat it, and otherwise under the bundle."""
    failing = [bundle for bundle in status.bundles if not bundle.ready]
    messages = defaultdict(set)
    for bundle in failing:
        messages[bundle.repo].add(bundle.message)
    said = {}
    for repo in status.repos:
        sums_up = repo.reason in (Reason.BUNDLES_NOT_READY, Reason.PRUNE_HELD) and messages[repo.name]
        repeats = repo.message in messages[repo.name] and repo.reason != Reason.NOT_RUNNING
        if not (repo.ready or sums_up or repeats):
            said[repo.name] = repo.message
            yield f"repo {repo.name}", repo
    for bundle in failing:
        if not (bundle.repo in said and said[bundle.repo] in bundle.message):
            yield f"bundle {bundle.name}{f' in {bundle.namespace}' if bundle.namespace else ''}", bundle


def _violations(status: Status) -> Iterator[RenderableType | None]:
    first = status.violations[:_MOST_EXCEPTIONS]
    yield _table(
        ("NAMESPACE", "WORKLOAD", "WOULD BE REFUSED BECAUSE"),
        [(each.namespace, f"{each.kind}/{each.name}", str(each)) for each in first],
    )
    if more := len(status.violations) - len(first) + status.omitted_violations:
        yield Text(f"And {counted(more, 'more violation')}; `fleetns audit --level LEVEL` lists them all.")


def _summary(status: Status) -> Iterator[Text]:
    ready = sum(bundle.ready for bundle in status.bundles)
    bundles, repos = counted(len(status.bundles), "bundle"), counted(len(status.repos), "repo")
    counts = f"{ready:,} of {bundles} ready, in {repos}."
    yield _verdict(status, "", counts if status.repos or status.bundles else "Nothing is reported yet.")
    levels = ", ".join(f"{count:,} {level}" for level, count in status.levels.items() if level != UNSET)
    total = counted(sum(status.levels.values()), "namespace")
    yield Text(f"{total}: {levels}, {status.levels[UNSET]:,} with no enforce label.")


def _namespace(status: Status) -> Iterator[RenderableType | None]:
    (row,) = status.namespaces
    level = f"It enforces {row.enforce}." if row.enforce else "It has no enforce label."
    yield _verdict(status, f"{row.name}: ", level if row.exists else "The namespace does not exist.")
    yield _lines(line for cause in status.causes[:_MOST_ROWS] for line in _explained(cause))
    if status.causes[_MOST_ROWS:]:
        yield Text(f"And {len(status.causes) - _MOST_ROWS:,} more; {_SEE_ALL}.")
    keys = sorted((*status.missing_keys, *status.keys), key=lambda key: not key.reason)
    if row.exists and not keys:
        yield Text(f"{row.name} has no labels or annotations.")
    yield _lines(line for key in keys for line in _key(key))
    yield _bundles(status.bundles)


def _explained(cause: Problem) -> Iterator[Text]:
    whose = f"bundle {cause.bundle}" if cause.bundle else f"repo {cause.repo}" if cause.repo else ""
    yield _cause(cause.reason or "Warning", whose, cause.message)
    yield from (Text(f"  {printable(line)}") for line in cause.remedy.splitlines())


def _key(key: KeyStatus) -> Iterator[Text]:
    value = "is missing" if key.value is None else f"= {shown(key.value)}"
    reason = printable(f"  ({key.reason})" if key.reason else "")
    held_by = printable(f"  held by {', '.join(key.managers)}" if key.managers else "")
    yield Text.assemble(
        (printable(f"{key.field} {key.key} {value}"), "bold"), (reason, "red"), (held_by, "dim")
    )
    yield Text(f"  {printable(key.why)}")


def _verdict(status: Status, subject: str, detail: str) -> Text:
    word = Text("Ready.", "bold green") if status.ready else Text("Not ready.", "bold red")
    if status.ready and not status.reason:
        word = Text("No bundle applies.", "bold")
    leader = f" {printable(status.leader)} leads." if status.leader else ""
    dry_run = " This is a dry run, which writes no namespace." if status.dry_run else ""
    return Text.assemble(subject, word, f" {detail}{leader}{dry_run}")


def _cause(reason: str, whose: str, message: str) -> Text:
    return Text.assemble(
        (printable(reason), "red"), printable(f": {whose}: {message}" if whose else f": {message}")
    )


def _bundles(bundles: Sequence[BundleStatus]) -> Table | None:
    return _table(
        ("BUNDLE", "NAMESPACE", "READY", "WRITES AS", "REVISION"),
        [(b.name, b.namespace, _state(b), b.identity.rpartition(":")[2], b.revision[:10]) for b in bundles],
    )


def _state(row: RepoStatus | BundleStatus) -> Text:
    return Text("yes", "green") if row.ready else Text(printable(f"no ({row.reason})"), "red")


def _lines(lines: Iterable[Text]) -> Text:
    return Text("\n").join(lines)


def _table(headings: Sequence[str], rows: Sequence[Sequence[str | Text]]) -> Table | None:
    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading, overflow="fold")
    for row in rows:
        table.add_row(*(cell if isinstance(cell, Text) else Text(printable(cell)) for cell in row))
    return table if rows else None
