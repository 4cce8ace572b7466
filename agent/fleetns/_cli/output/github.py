"""A diff as workflow commands, which GitHub Actions shows at their files and lines."""

import os
from collections.abc import Iterator
from functools import cache, partial
from pathlib import Path

from fleetns._cli.output.changes import merged
from fleetns._cli.output.summary import cluster_names, warnings_of
from fleetns._git.history import checkout_root
from fleetns._model.problems import Problem, headline
from fleetns._model.results import Comparison, Result
from fleetns._model.text import printable

_IN_MESSAGES = str.maketrans({"%": "%25", "\r": "%0D", "\n": "%0A"})
_IN_PROPERTIES = _IN_MESSAGES | str.maketrans({":": "%3A", ",": "%2C"})


def annotations(result: Result | Comparison, source: str) -> Iterator[str]:
    """The gravest first, since GitHub shows only the first ten of each level."""
    locate = cache(partial(_in_checkout, Path(source)))

    def of_problem(level: str, title: str, problem: Problem) -> str:
        lines = [headline(problem), *filter(None, problem.remedy.split("\n"))]
        return _command(level, title, lines, locate(problem.file), problem.line)

    yield from (of_problem("error", each.reason, each) for each in result.errors)
    for each in merged(result):
        change, level = each.change, "warning" if each.is_weakening else "notice"
        clusters = cluster_names(each.clusters) if any(each.clusters) else ""
        lines = list(filter(None, (f"{change.namespace}: {change}", change.note, clusters)))
        places = ((c.origin.file, c.origin.line) if c.origin else (None, None) for c in each.alike)
        for file, line in dict.fromkeys(places):
            yield _command(level, change.pod_security or "change", lines, locate(file), line)
    yield from (of_problem("warning", each.reason, each) for each in warnings_of(result))
    if isinstance(result, Comparison):
        yield from (of_problem("notice", "not looked at", each) for each in result.unchecked)
        yield from (of_problem("notice", "refused before too", each) for each in result.already_refused)


def notice(message: str) -> str:
    return _command("notice", "preview", [message], None, None)


def _command(level: str, title: str, lines: list[str], file: str | None, line: int | None) -> str:
    given = {"file": file, "line": file and line, "title": f"fleetns {title}"}
    properties = (f"{name}={printable(str(v)).translate(_IN_PROPERTIES)}" for name, v in given.items() if v)
    message = "\n".join(map(printable, lines)).translate(_IN_MESSAGES)
    return f"::{level} {','.join(properties)}::{message}"


def _in_checkout(source: Path, file: str | None) -> str | None:
    """From the checkout's root. A bundle's file is named from SOURCE, and configuration as it was given."""
    if file is None:
        return None
    path = next((each for each in (source / file, Path(file)) if os.path.lexists(each)), source / file)
    root, real = checkout_root(source) or Path.cwd(), Path(os.path.realpath(path.parent), path.name)
    return real.relative_to(root).as_posix() if real.is_relative_to(root) else None
