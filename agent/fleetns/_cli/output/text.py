"""Results as text, in colour on a terminal."""

import os
import sys
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import groupby
from typing import Any

import click

from fleetns._cli.output.changes import merged
from fleetns._cli.output.summary import cluster_names, shown, summary, warnings_of
from fleetns._config.flags import WAITING, WAITING_FOR_REPOS
from fleetns._model.keys import Key, keyed
from fleetns._model.problems import Problem, headline
from fleetns._model.reasons import Reason
from fleetns._model.repos import is_outside_git
from fleetns._model.results import Action, Change, Comparison, Effect, Rendering, Result
from fleetns._model.text import counted, printable

_SIGNS = {Action.ADD: ("+", "green"), Action.UPDATE: ("~", "yellow"), Action.PRUNE: ("-", "red")}
_MARKS = {Effect.TIGHTENING: "cyan", Effect.WEAKENING: "red"}


class Printer:
    """Results go to stdout; warnings, errors and progress to stderr."""

    def __init__(self) -> None:
        self._colour = (
            False if os.environ.get("NO_COLOR") else True if os.environ.get("FORCE_COLOR") else None
        )

    def rendering(self, rendering: Rendering) -> None:
        lines = []
        for bundle in rendering.bundles:
            if values := keyed(bundle.labels, bundle.annotations):
                account = f" as {bundle.service_account}" if bundle.service_account else ""
                place = f"the repo {bundle.repo}" if is_outside_git(bundle.repo, bundle.name) else bundle.path
                about = f"{bundle.name}{account}, from {place}{', paused' if bundle.paused else ''}"
                lines.append(f"{_styled(bundle.namespace, bold=True)}  {_styled(about, dim=True)}")
                lines += (f"  {key} = {shown(values[key])}" for key in sorted(values, key=Key.order))
                lines.append("")
        declaring = [bundle for bundle in rendering.bundles if bundle.labels or bundle.annotations]
        namespaces = counted(len({bundle.namespace for bundle in declaring}), "namespace")
        total = counted(len(rendering.bundles), "bundle")
        self.echo([*lines, f"{total} for this cluster, {len(declaring):,} with keys, in {namespaces}."])

    def result(self, result: Result | Comparison) -> None:
        if isinstance(result, Comparison):
            self.echo(list(_clusters(result)))
            self.echo(list(_section("Not looked at", result.unchecked)))
            self.echo(list(_section("Refused before this change too", result.already_refused)))
            self.problems(warnings_of(result), result.errors)
        else:
            self.echo(list(_namespaces(result)))
            self.problems([warning for warning in result.warnings if not warning.namespace], result.errors)
        self.echo([_styled(summary(result), bold=True)])

    def problems(self, warnings: Sequence[Problem] = (), errors: Sequence[Problem] = ()) -> None:
        lines = [line for warning in warnings for line in _problem("warning", "yellow", warning)]
        self.echo([*lines, *(line for error in errors for line in _problem("error", "red", error))], err=True)

    @contextmanager
    def progress(self) -> Iterator[Callable[[str, int, int], None]]:
        if not sys.stderr.isatty():
            yield self._announce_wait
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, SpinnerColumn

        columns = SpinnerColumn(), "{task.description}", BarColumn(), MofNCompleteColumn()
        with Progress(*columns, console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
            task = bar.add_task("Starting", total=None)
            yield lambda doing, done, total: bar.update(task, description=doing, completed=done, total=total)

    def _announce_wait(self, doing: str, done: int, total: int) -> None:
        """A minute of silence in a CI log would look like a hang."""
        if (doing, done) == (WAITING, 0):
            self.echo([f"{WAITING}: {total} s."], err=True)
        elif doing.startswith(WAITING_FOR_REPOS):
            self.echo([f"{doing}."], err=True)

    def echo(self, lines: Sequence[str], *, err: bool = False) -> None:
        if lines:
            click.echo("\n".join(lines), err=err, color=self._colour)


def _styled(text: str, **style: Any) -> str:
    return click.style(printable(text), **style)


def _clusters(result: Comparison) -> Iterator[str]:
    for clusters, alike in groupby(merged(result), lambda each: each.clusters):
        yield from [_styled(cluster_names(clusters), underline=True), ""] * any(clusters)
        for namespace, changes in groupby(alike, lambda each: each.change.namespace):
            yield _styled(namespace, bold=True)
            for author, own in groupby(changes, lambda each: each.author):
                yield f"  {_styled(author, dim=True)}"
                yield from (line for each in own for line in _change(each.change))
            yield ""


def _section(title: str, problems: Sequence[Problem]) -> Iterator[str]:
    if problems:
        yield _styled(title, underline=True)
        for problem in problems:
            yield f"  - {printable(headline(problem))}"
            yield from (f"    {_styled(line, dim=True)}" for line in problem.remedy.split("\n") if line)
        yield ""


def _namespaces(result: Result) -> Iterator[str]:
    """What is said about a namespace belongs with its changes: it is part of the diff."""
    changes, remarks = defaultdict(list), defaultdict(list)
    for change in result.changes:
        changes[change.namespace].append(change)
    for wait in result.pending:
        remarks[wait.namespace].append(_styled(f"? pending: {wait.bundle}: {wait.message}", fg="blue"))
    for note in result.notes:
        remarks[note.namespace or ""].append(_styled(f"= {note.bundle or 'pins'}: {note}", dim=True))
    for warning in result.warnings:
        if warning.namespace:
            whose = (
                f"{warning.bundle}: " if warning.bundle and warning.reason != Reason.SERVER_WARNING else ""
            )
            lines = (f"! {whose}{warning.message}", *(f"  {line}" for line in warning.remedy.splitlines()))
            remarks[warning.namespace] += (_styled(line, fg="yellow") for line in lines)
    for name in sorted({*changes, *remarks}):
        new = ("  (to be created)" if result.dry_run else "  (created)") if name in result.created else ""
        yield _styled(name, bold=True) + new
        author = None
        for change in changes[name]:
            if author != (author := change.author):
                yield f"  {_styled(author, dim=True)}"
            yield from _change(change)
        yield from (f"  {remark}" for remark in remarks[name])
        yield ""


def _change(change: Change) -> Iterator[str]:
    sign, colour = _SIGNS[change.action]
    values = " -> ".join(shown(value) for value in (change.old, change.new) if value is not None)
    line = "    " + _styled(f"{sign} {change.field} {change.key}: {values}", fg=colour)
    if change.pod_security:
        line += "  " + _styled(f"[{change.pod_security}]", fg=_MARKS[change.pod_security], bold=True)
    yield line
    if change.note:
        yield f"      {_styled(change.note, dim=True)}"


def _problem(level: str, colour: str, problem: Problem) -> Iterator[str]:
    yield f"{_styled(f'{level}:', fg=colour, bold=True)} {printable(headline(problem))}"
    yield from (f"  {printable(line)}" for line in problem.remedy.split("\n") if line)
