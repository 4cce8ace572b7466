"""Tells apart the configurations of several management clusters, which may use one name for two objects."""

import os
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

from fleetns._sources.configuration import ConfigurationFiles


class Site(NamedTuple):
    name: str
    """Empty if it is the only one."""
    keeps: Callable[[Path], bool]
    """Whether a file is its own, or is shared with it."""


def sites_in(revisions: Sequence[ConfigurationFiles]) -> list[Site]:
    """Where namesakes clash, the directories or files at which their paths part are sites.

    Each must hold a GitRepo. Any other clash stays an error.
    """
    repos = [_absolute(file) for each in revisions for file in each.with_git_repos]
    roots: set[Path] = set()
    while True:
        sites = _sites(roots)
        clashes = [clash for site in sites for each in revisions for clash in each.clashes(site.keeps)]
        partings = (_parting(_absolute(each.first), _absolute(each.second)) for each in clashes)
        found = {root for pair in partings if all(_holds(root, repos) for root in pair) for root in pair}
        if found <= roots:
            return sites
        roots |= found


def _sites(roots: set[Path]) -> list[Site]:
    if not roots:
        return [Site("", lambda _: True)]
    above = Path(os.path.commonpath(roots))
    innermost = (root for root in sorted(roots) if not _holds(root, roots - {root}))
    return [
        Site(root.relative_to(above).as_posix(), partial(_is_outside, roots - {root, *root.parents}))
        for root in innermost
    ]


def _is_outside(others: set[Path], file: Path) -> bool:
    return others.isdisjoint((path := _absolute(file), *path.parents))


def _holds(root: Path, paths: Iterable[Path]) -> bool:
    return any(each.is_relative_to(root) for each in paths)


def _parting(first: Path, second: Path) -> tuple[Path, ...]:
    shared = len(Path(os.path.commonpath([first, second])).parts)
    return () if first == second else tuple(Path(*each.parts[: shared + 1]) for each in (first, second))


def _absolute(path: Path) -> Path:
    return Path(os.path.abspath(path))  # noqa: PTH100 (the file may be at another revision)
