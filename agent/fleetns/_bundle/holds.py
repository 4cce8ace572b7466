"""What the unread parts of a repo may be hiding."""

import posixpath
import re
from collections.abc import Iterator, Sequence

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.problems import Problem
from fleetns._podsecurity.levels import LABELS

_WORD = re.compile(r"[\w./-]+", re.ASCII)
_MOST_SEARCHED = 64 * 1024

Words = frozenset[str] | None
"""The only keys that a file can be declaring, however it was meant to be read. None is any."""


def words_in(content: bytes) -> Words:
    # Keys are ASCII, so UTF-16 differs only by its zeros.
    text = content.replace(b"\0", b"").decode(errors="replace")
    return frozenset(_WORD.findall(text)) if len(content) <= _MOST_SEARCHED else None


def for_errors(repo: str, first: Problem, words: Sequence[Words]) -> Iterator[Hold]:
    """`words` has an entry for each part that has errors."""
    cause = f"repo {repo} has errors, which may hide where it is declared"
    remedy = f"Fix those first, starting with {first.place}." if first.place else "Fix those first."
    yield Hold(
        cause=cause, remedy=remedy, kinds=PruneKind.VANISHED | PruneKind.LEFTOVER, repo=repo, blocks=True
    )
    # A misspelt pod-security key is itself an error, so those are held whether or not they are mentioned.
    keys = None if None in words else frozenset(LABELS).union(*filter(None, words))
    yield Hold(cause=cause, remedy=remedy, repo=repo, keys=keys)


def for_near_miss(repo: str, bundle: str, file: str, namespace: str | None, words: Words) -> Iterator[Hold]:
    cause = f"part of {file} is ignored, and may have been meant to declare it"
    remedy = "Correct or remove what the warning about that file points to."
    own = PruneKind.DROPPED | PruneKind.VANISHED
    yield Hold(cause=cause, remedy=remedy, kinds=own, repo=repo, bundle=bundle, blocks=True)
    yield Hold(cause=cause, remedy=remedy, repo=repo, namespace=namespace, keys=words)


def for_misnamed_file(repo: str, file: str) -> Hold:
    return Hold(
        cause=f"{file} of repo {repo} is ignored, and may declare it",
        remedy="Rename that file to fleet.yaml, or remove it.",
        kinds=PruneKind.DROPPED | PruneKind.VANISHED | PruneKind.LEFTOVER,
        repo=repo,
        path=posixpath.dirname(file) or ".",
        blocks=True,
    )


def for_submodule(repo: str, path: str) -> Hold:
    return Hold(
        cause=f"the submodule {path} of repo {repo} is not read, and may declare it",
        remedy="Make the submodule's repository a GitRepo of its own, then remove the submodule.",
        kinds=PruneKind.VANISHED | PruneKind.LEFTOVER,
        repo=repo,
        path=path,
        blocks=True,
    )
