"""A tree that is read many times over, as for each of many clusters."""

import posixpath
from collections.abc import Mapping

from fleetns._model.tree import Entry, Tree

_LARGEST_KEPT = 256 << 10


class Snapshot:
    """It asks `tree` each question once. So a path's content stays, and the path can serve as its digest."""

    def __init__(self, tree: Tree) -> None:
        self._tree = tree
        self._listings: dict[str, Mapping[str, Entry]] = {}
        self._contents: dict[str, bytes] = {}
        self._links: dict[str | None, str] = {}

    def entries(self, directory: str) -> Mapping[str, Entry]:
        if directory not in self._listings:
            self._listings[directory] = {
                name: Entry(kind, digest or posixpath.join(f"{id(self)}", directory, name))
                for name, (kind, digest) in self._tree.entries(directory).items()
            }
        return self._listings[directory]

    def read(self, path: str, limit: int) -> bytes:
        content = self._contents.get(path)
        if content is None or len(content) > limit:
            content = self._tree.read(path, limit)
            if len(content) <= _LARGEST_KEPT:
                self._contents[path] = content
        return content

    def link_target(self, path: str) -> str:
        """By digest, since a directory for each cluster holds the same links as the next."""
        directory, _, name = path.rpartition("/")
        if (digest := self.entries(directory or ".")[name].digest) not in self._links:
            self._links[digest] = self._tree.link_target(path)
        return self._links[digest]
