"""The status of many clusters: a row for each, and what several have in common said once."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from shlex import join

from rich.table import Table
from rich.text import Text

from fleetns._cli.output.documents import as_json, as_object
from fleetns._cli.output.summary import led_by_contexts
from fleetns._cli.output.tables import table_console
from fleetns._cli.output.text import Printer
from fleetns._config.flags import FLEET_NAMESPACE
from fleetns._model.contexts import ContextResult
from fleetns._model.problems import Problem
from fleetns._model.text import counted, printable
from fleetns._status.health import count_levels
from fleetns._status.overview import named
from fleetns._status.rows import Status

Cluster = ContextResult[Status]

_LEVELS = tuple(count_levels(()))
_MOST_PROBLEMS = 10
_MOST_WARNINGS = 5


def failed(errors: Sequence[Problem]) -> Status:
    """For a cluster that could not be read, so that it has the fields of any other."""
    first = errors[0]
    return Status(ready=False, reason=first.reason, message=str(first), dry_run=False, leader=None, levels={})


def status_of(cluster: Cluster) -> Status:
    return cluster.result or failed(cluster.errors)


def clusters_as_json(clusters: Sequence[Cluster]) -> str:
    rows = [as_object(each) | as_object(status_of(each)) for each in clusters]
    for row in rows:
        del row["result"]
    return as_json({"clusters": rows})


def print_clusters(clusters: Sequence[Cluster], namespace: str | None) -> None:
    console = table_console()
    clusters = sorted(clusters, key=lambda each: (each.reachable, not each.errors, status_of(each).ready))
    console.print(_table(clusters, namespace))
    console.line()
    causes = _in_common(clusters, _causes)
    for cause in _first(causes, _MOST_PROBLEMS):
        reason = (f"{printable(cause.reason)}: ", "red") if cause.reason else ""
        console.print(Text.assemble(reason, printable(str(cause))), soft_wrap=True)
    if troubled := next((each for each in clusters if each.reachable and _causes(each)), None):
        console.print(Text(printable(_closer_look(troubled, namespace)), "dim"), soft_wrap=True)
    console.line(bool(causes))
    console.print(Text("\n".join(_summary(clusters, namespace)), "bold"), soft_wrap=True)


def print_problems(clusters: Sequence[Cluster], *, with_causes: bool) -> None:
    """On stderr. `print_clusters` has shown the causes, among which are the errors and some warnings."""

    def warnings_of(cluster: Cluster) -> Iterable[Problem]:
        shown = () if with_causes else set(map(str, _causes(cluster)))
        return (each for each in status_of(cluster).warnings if str(each) not in shown)

    warnings = _in_common(clusters, warnings_of)
    failures = _in_common(clusters, lambda each: each.errors) if with_causes else []
    Printer().problems(_first(warnings, _MOST_WARNINGS), failures)


def _table(clusters: Sequence[Cluster], namespace: str | None) -> Table:
    table = Table(box=None, pad_edge=False)
    for heading in ("CONTEXT", "READY", *(("ENFORCE", "BUNDLES") if namespace else ())):
        table.add_column(heading, overflow="fold")
    for heading in () if namespace else ("bundles", *_LEVELS):
        table.add_column(heading.upper(), justify="right", no_wrap=True)
    for cluster in clusters:
        status = status_of(cluster)
        state = "yes" if status.ready else f"{'no' if cluster.result else '?'} ({status.reason})"
        figures = _figures(status, namespace) if cluster.result else ()
        table.add_row(
            Text(printable(cluster.context)),
            Text(printable(state), "green" if status.ready else "red"),
            *(Text(printable(figure)) for figure in figures),
        )
    return table


def _figures(status: Status, namespace: str | None) -> Sequence[str]:
    if namespace:
        (row,) = status.namespaces
        return (row.enforce or "unset") if row.exists else "(no namespace)", named(row.bundles)
    ready = sum(bundle.ready for bundle in status.bundles)
    return f"{ready}/{len(status.bundles)}", *(str(status.levels[level]) for level in _LEVELS)


def _causes(cluster: Cluster) -> Sequence[Problem]:
    status = status_of(cluster)
    first = () if status.ready else (Problem(message=status.message, reason=status.reason),)
    return cluster.errors or [replace(cause, namespace=None) for cause in status.causes] or first


def _in_common(clusters: Iterable[Cluster], of: Callable[[Cluster], Iterable[Problem]]) -> list[Problem]:
    return led_by_contexts({each.context: of(each) for each in clusters}, named)


def _first(problems: Sequence[Problem], most: int) -> list[Problem]:
    """Each reason gets a place before any gets a second, so that a common one hides no other."""
    seen, turns = Counter[str](), {}
    for problem in problems:
        turns[problem] = seen[problem.reason]
        seen[problem.reason] += 1
    chosen = sorted(problems, key=turns.__getitem__)[:most]
    more = Problem(message=f"And {len(problems) - most:,} more; -o json lists them all.", reason="")
    return [*(each for each in problems if each in chosen), *([more] if len(problems) > most else [])]


def _closer_look(cluster: Cluster, namespace: str | None) -> str:
    words = ["fleetns", "status", "--context", cluster.context]
    if cluster.agent_namespace and cluster.agent_namespace != FLEET_NAMESPACE:
        words += "--agent-namespace", cluster.agent_namespace
    if namespace:
        words += "--namespace", namespace
    return f"A command above needs that cluster's --context. For all about one cluster: {join(words)}"


def _summary(clusters: Sequence[Cluster], namespace: str | None) -> Iterator[str]:
    read = [each.result for each in clusters if each.result]
    failures = Counter(
        "answered with an error" if each.reachable else "could not be read"
        for each in clusters
        if each.errors
    )
    unread = "".join(f"; {count:,} {how}" for how, count in failures.items())
    ready = f"{sum(each.ready for each in read):,} of {counted(len(clusters), 'cluster')} ready{unread}."
    yield f"{namespace}: {ready}" if namespace else ready
    if dry_runs := [each.context for each in clusters if each.result and each.result.dry_run]:
        yield printable(f"A dry run writes no namespace on {named(dry_runs)}.")
    if read and not namespace:
        levels = {level: sum(each.levels[level] for each in read) for level in _LEVELS}
        counts = ", ".join(f"{count:,} {level}" for level, count in levels.items())
        yield f"{counted(sum(levels.values()), 'namespace')}: {counts}."
