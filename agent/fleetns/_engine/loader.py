"""Fetching and reading one repo."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fleetns._bundle.reader import RepoReader
from fleetns._engine.repos import RepoSpec
from fleetns._git.access import Access
from fleetns._git.clone import Clone, Commit, local_commit
from fleetns._model.declarations import Reading
from fleetns._model.tree import Tree
from fleetns._sources.directory import DirectoryTree


class RepoLoader:
    """Keeps the clone and the last reading, so that the next costs only what has changed."""

    def __init__(self, scratch: Path, reserved_accounts: frozenset[str]) -> None:
        self._clone = Clone(scratch)
        self._reader = RepoReader()
        self._reserved_accounts = reserved_accounts

    def fetch(self, spec: RepoSpec, access: Access, *, expect_change: bool = False) -> Commit | None:
        """None stands for a directory as it is now."""
        if not spec.is_directory:
            return self._clone.fetch(
                access, branch=spec.branch, revision=spec.revision, expect_change=expect_change
            )
        revision = spec.revision or spec.branch
        return local_commit(Path(spec.source), revision) if revision else None

    def read(self, spec: RepoSpec, commit: Commit | None) -> Reading:
        assert spec.admitted
        with _tree(spec, commit) as tree:
            return self._reader.read(
                tree,
                spec.admitted,
                spec.target,
                revision=commit.sha if commit else None,
                scope=spec.scope,
                reserved_accounts=self._reserved_accounts,
            )

    def abort(self) -> None:
        self._clone.abort()


@contextmanager
def _tree(spec: RepoSpec, commit: Commit | None) -> Iterator[Tree]:
    if commit is None:
        yield DirectoryTree(Path(spec.source))
    else:
        with commit.tree() as tree:
            yield tree
