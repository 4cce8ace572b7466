"""Which problems are the same: in two revisions, or in one file that many bundles share."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import replace

from fleetns._model.problems import Problem, in_full
from fleetns._model.text import counted

_POSITION = re.compile(r"(?<=\[)\d+(?=])|(?<=[a-z]:)\d+|(?<=line )\d+")


def distinct(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """Of those that read the same, the first."""
    found: dict[str, Problem] = {}
    for problem in problems:
        found.setdefault(in_full(problem), problem)
    return tuple(found.values())


def for_all_bundles(problems: Iterable[Problem]) -> tuple[Problem, ...]:
    """One for those that differ only in their bundle, as when each cluster's GitRepo reaches one file."""
    alike = defaultdict[Problem, list[Problem]](list)
    for each in problems:
        said = each.message.replace(f"repo {each.repo}", "")
        alike[
            replace(each, message=said, repo=None, bundle=None, remedy="") if each.namespace else each
        ].append(each)
    return tuple(
        replace(first, message=f"{first.message} (and {counted(len(rest), 'more bundle')})")
        if rest
        else first
        for first, *rest in alike.values()
    )


def introduced(old: Iterable[Problem], new: Iterable[Problem]) -> tuple[Problem, ...]:
    """One that has only moved, within its file or with it, is not new."""
    earlier, later = distinct(old), distinct(new)
    for key in (in_full, _in_place, _anywhere):
        earlier, later = _without(earlier, later, key), _without(later, earlier, key)
    return later


def without_positions(text: str) -> str:
    """Lines and indexes, which shift when something is added above."""
    return _POSITION.sub("", text)


def _without(
    problems: Iterable[Problem], others: Iterable[Problem], key: Callable[[Problem], object]
) -> tuple[Problem, ...]:
    """Each of the others takes away one."""
    counts, left = Counter(map(key, others)), []
    for problem in problems:
        counts[key(problem)] -= 1
        left += [problem] if counts[key(problem)] < 0 else []
    return tuple(left)


def _in_place(problem: Problem) -> object:
    return problem.file or (problem.repo, problem.bundle), _anywhere(problem)


def _anywhere(problem: Problem) -> object:
    return problem.reason, without_positions(problem.field or ""), without_positions(problem.message)
