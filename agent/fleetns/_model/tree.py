"""A repository's files, whether they lie in a directory or in a git commit."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple, Protocol


class Kind(Enum):
    FILE = "file"
    DIRECTORY = "directory"
    SYMLINK = "symlink"
    SUBMODULE = "submodule"


class Entry(NamedTuple):
    kind: Kind
    digest: str | None = None
    """Git's object id: equal digests mean equal content, for directories too. None on disk."""


class Tree(Protocol):
    """Paths are relative, slash-separated, clean and free of symlinks: the caller resolves those.

    The root is `.`. Every method raises `FleetnsError` for what it cannot read.
    """

    def entries(self, directory: str) -> Mapping[str, Entry]:
        """A directory's children by name, without `.git`."""

    def read(self, path: str, limit: int) -> bytes:
        """A file's content. One of more than `limit` bytes is refused unread."""

    def link_target(self, path: str) -> str:
        """Where a symlink points, as written."""
