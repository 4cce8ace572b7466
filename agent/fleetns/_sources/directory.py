"""A directory on disk, read as a commit of the same files would be."""

import os
import re
import stat
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import cached_property
from pathlib import Path

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.tree import Entry, Kind
from fleetns._model.unreadable import too_large, unreadable

_SUBMODULE_PATH = re.compile(rb'^[ \t]*path[ \t]*=[ \t]*"?([^"\r\n]*[^"\s])', re.MULTILINE | re.IGNORECASE)
_GITMODULES_LIMIT = 1 << 20
_ENTRIES = {kind: Entry(kind) for kind in Kind}


class DirectoryTree:
    """The `Tree` under `root`. Make one for each pass: it belongs to what `root` led to at the start."""

    def __init__(self, root: Path) -> None:
        self._given = root.absolute()
        self._listings: dict[str, Mapping[str, Entry]] = {}
        try:
            self._root = Path(os.path.realpath(root, strict=True))
            with os.scandir(self._root):
                self._identity = self._root.stat()
        except OSError as error:
            raise FleetnsError(
                Problem(
                    message=f"cannot read the directory {root}: {_cause(error)}",
                    remedy="Give the path of a readable directory, or a git URL.",
                    reason=Reason.UNREADABLE,
                )
            ) from error

    def entries(self, directory: str) -> Mapping[str, Entry]:
        if directory not in self._listings:
            self._listings[directory] = self._listed(directory)
        return self._listings[directory]

    def _listed(self, directory: str) -> Mapping[str, Entry]:
        with _reading(directory):
            with os.scandir(f"{self._root}/{directory}") as children:
                kinds = {child.name: self._kind(child) for child in children if child.name != ".git"}
            # git-sync swaps its link and then deletes the old checkout file by file. A listing made
            # after the swap may therefore lack bundles, and acting on it would prune them.
            if not os.path.samestat(self._given.stat(), self._identity):
                raise unreadable(directory, f"{self._given} was replaced while it was read", "Try again.")
        return {name: _ENTRIES[kind] for name, kind in sorted(kinds.items()) if kind}

    def read(self, path: str, limit: int) -> bytes:
        with _reading(path), open(f"{self._root}/{path}", "rb", opener=_open_plainly) as file:
            status = os.fstat(file.fileno())
            if not stat.S_ISREG(status.st_mode):
                raise unreadable(path, "it is not a regular file")
            if status.st_size > limit:
                raise too_large(path, limit)
            content = file.read(status.st_size + 1)
        if len(content) != status.st_size:
            raise unreadable(path, "it changed while it was read", "Try again.")
        return content

    def link_target(self, path: str) -> str:
        with _reading(path):
            return os.readlink(f"{self._root}/{path}")  # noqa: PTH115 (a Path would tidy the text)

    def _kind(self, child: os.DirEntry[str]) -> Kind | None:
        if child.is_symlink():
            return Kind.SYMLINK
        if child.is_dir():
            return Kind.SUBMODULE if self._is_submodule(child.path) else Kind.DIRECTORY
        return Kind.FILE if child.is_file() else None

    def _is_submodule(self, path: str) -> bool:
        if os.access(f"{path}/.git", os.F_OK):
            return True
        # A stale line in .gitmodules must not hide files that have since been committed in its place.
        return os.path.normpath(path) in self._listed_submodules and not any(Path(path).iterdir())

    @cached_property
    def _listed_submodules(self) -> frozenset[str]:
        above = (self._root, *self._root.parents)
        top = next((place for place in above if os.access(place / ".git", os.F_OK)), self._root)
        with suppress(OSError), open(top / ".gitmodules", "rb", opener=_open_plainly) as file:
            paths = _SUBMODULE_PATH.findall(file.read(_GITMODULES_LIMIT) or b"")
            return frozenset(str(top / os.fsdecode(path)) for path in paths)
        return frozenset()


def _open_plainly(path: str, flags: int) -> int:
    """Neither follows a symlink nor waits on a FIFO that took the file's place after it was listed."""
    return os.open(path, flags | os.O_NOFOLLOW | os.O_NONBLOCK)


@contextmanager
def _reading(path: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise unreadable(path, _cause(error), "Check that it exists and that fleetns may read it.") from error


def _cause(error: OSError) -> str:
    return (error.strerror or str(error)).lower()
