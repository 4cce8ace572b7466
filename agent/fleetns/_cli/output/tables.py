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
_MOST_ROWS = 20
_MOST_WARNINGS = 5
_SEE_ALL = "-o json lists them all"


def print_overview(status: Status, namespace: str | None) -> None:
    console = Console(highlight=False)
    if not console.is_terminal:
        console.width = 10_000  # Whatever reads a pipe wants each row on one line.
    parts = _namespace(status) if namespace else _cluster(status)
    for index, part in enumerate(filter(None, parts)):
        console.line(min(index, 1))
        console.print(part)
    warnings = list(status.warnings[:_MOST_WARNINGS])
    if more := len(status.warnings) - len(warnings):
        warnings.append(Problem(message=f"and {more:,} more; {_SEE_ALL}"))
    Printer().problems(warnings)


def _cluster(status: Status) -> Iterator[RenderableType | None]:
    yield _lines(_exceptions(status))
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
        yield Text(f"The {counted(len(status.bundles), 'bundle')} are not listed; {_SEE_ALL}.", "dim")


def _exceptions(status: Status) -> Iterator[Text]:
    """Each reason gets a line before any gets a second, so that a common one hides no other."""
    of_repos = {(repo.name, repo.message) for repo in status.repos}
    of_bundles = {(bundle.repo, bundle.message) for bundle in status.bundles}
    rows: list[tuple[str, RepoStatus | BundleStatus]] = [
        (f"repo {repo.name}", repo)
        for repo in status.repos
        if not repo.ready
        and (repo.reason == Reason.NOT_RUNNING or (repo.name, repo.message) not in of_bundles)
        and (
            repo.reason != Reason.BUNDLES_NOT_READY
            or all(b.ready for b in status.bundles if b.repo == repo.name)
        )
    ]
    rows += (
        (f"bundle {bundle.name}{f' in {bundle.namespace}' if bundle.namespace else ''}", bundle)
        for bundle in status.bundles
        if not bundle.ready
        and (bundle.reason != Reason.NOT_RUNNING or (bundle.repo, bundle.message) not in of_repos)
    )
    places: defaultdict[str, list[int]] = defaultdict(list)
    for index, (_, row) in enumerate(rows):
        places[row.reason].append(index)
    in_turn = sorted((turn, index) for each in places.values() for turn, index in enumerate(each))
    for _, index in sorted(in_turn[:_MOST_EXCEPTIONS], key=lambda each: each[1]):
        what, row = rows[index]
        yield _cause(row.reason, what, row.message)
    if rest := Counter(rows[index][1].reason for _, index in in_turn[_MOST_EXCEPTIONS:]):
        counts = ", ".join(f"{count:,} {reason}" for reason, count in rest.most_common())
        yield Text(printable(f"And {rest.total():,} more ({counts}); {_SEE_ALL}."))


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
    yield _lines(line for cause in status.causes for line in _explained(cause))
    keys = sorted((*status.missing_keys, *status.keys), key=lambda key: not key.reason)
    yield _table(("FIELD", "KEY", "VALUE", "HELD BY", "WHY"), list(map(_key, keys))) or (
        Text(f"{row.name} has no labels or annotations.") if row.exists else None
    )
    yield _bundles(status.bundles)


def _explained(cause: Problem) -> Iterator[Text]:
    whose = f"bundle {cause.bundle}" if cause.bundle else f"repo {cause.repo}" if cause.repo else ""
    yield _cause(cause.reason or "Warning", whose, cause.message)
    yield from (Text(f"  {printable(line)}") for line in cause.remedy.splitlines())


def _key(key: KeyStatus) -> tuple[str | Text, ...]:
    why = f"{key.why} ({key.reason})" if key.reason else key.why
    value = Text("(missing)" if key.value is None else shown(key.value), "red" if key.reason else "")
    return key.field, key.key, value, ", ".join(key.managers), why


def _verdict(status: Status, subject: str, detail: str) -> Text:
    word = Text("Ready.", "bold green") if status.ready else Text("Not ready.", "bold red")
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
