"""The files of the merge base and of the head, each fetched once for all repos and clusters."""

from contextlib import ExitStack
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from fleetns._config.flags import Flags
from fleetns._git.clone import Clone, Commit, local_commit
from fleetns._git.history import checkout_root, is_sparse, merge_base
from fleetns._model.problems import FleetnsError
from fleetns._model.tree import Tree
from fleetns._sources.directory import DirectoryTree
from fleetns._sources.scratch import scratch_directory
from fleetns._sources.secrets import Secrets
from fleetns._sources.snapshot import Snapshot
from fleetns._sources.specs import RepoSpec, is_remote


class Pair(NamedTuple):
    old: Tree
    new: Tree


class Checkout(NamedTuple):
    """All of the one that SOURCE is in, since configuration may lie beside SOURCE."""

    root: Path
    trees: Pair
    committed: Tree
    """The head, without what only the working tree has."""


class Trees:
    def __init__(self, flags: Flags, base: str, cleanup: ExitStack) -> None:
        self._flags, self._base, self._cleanup = flags, base, cleanup
        self._pairs: dict[tuple[str, str, str], Pair] = {}
        self._merge_base = ""

    @cached_property
    def _head(self) -> str | None:
        """None is the working tree. The files that a sparse one leaves out would seem to be deleted."""
        flags = self._flags
        return flags.revision or flags.branch or ("HEAD" if is_sparse(Path(flags.source or ".")) else None)

    def checkout(self) -> Checkout | None:
        """None unless SOURCE is a directory in one that also holds configuration."""
        source = str(self._flags.source or "")
        root = checkout_root(Path(source)) if source and not is_remote(source) else None
        paths = [each for path in map(Path, self._flags.config) for each in (path.absolute(), path.resolve())]
        if root is None or not any(each.is_relative_to(root) for each in paths):
            return None
        trees = self._local(root)
        return Checkout(root, trees, trees.new if self._head else self._open(local_commit(root, "HEAD")))

    def of(self, spec: RepoSpec, secrets: Secrets) -> Pair:
        if spec.is_directory:
            return self._local(Path(spec.source))
        key = spec.source, spec.branch, spec.revision
        if key not in self._pairs:
            try:
                self._pairs[key] = self._remote(spec, secrets)
            except FleetnsError as error:
                raise FleetnsError(*(replace(each, repo=spec.name) for each in error.problems)) from error
        return self._pairs[key]

    def _local(self, directory: Path) -> Pair:
        key = str(directory.resolve()), "", ""
        if key not in self._pairs:
            on_disk = Snapshot(DirectoryTree(directory))
            self._merge_base = self._merge_base or merge_base(directory, self._base, self._head or "HEAD")
            new = self._open(local_commit(directory, self._head)) if self._head else on_disk
            self._pairs[key] = Pair(self._open(local_commit(directory, self._merge_base)), new)
        return self._pairs[key]

    def _remote(self, spec: RepoSpec, secrets: Secrets) -> Pair:
        scratch, access = Path(self._cleanup.enter_context(scratch_directory())), secrets.access(spec)
        new = Clone(scratch / "new").fetch(access, branch=spec.branch, revision=spec.revision)
        old = Clone(scratch / "old").fetch_merge_base(
            access, self._base, branch=spec.branch, revision=spec.revision
        )
        return Pair(self._open(old), self._open(new))

    def _open(self, commit: Commit) -> Tree:
        return Snapshot(self._cleanup.enter_context(commit.tree()))
