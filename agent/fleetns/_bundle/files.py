"""One reading's access to a tree: symlinks are resolved inside the repository, and the work is bounded."""

from collections.abc import Mapping
from enum import Enum
from typing import NamedTuple

from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.tree import Entry, Kind, Tree

FLEET_FILES = ("fleet.yaml", "fleet.yml")
"""In order of precedence."""
MAX_FILE_BYTES = 1024 * 1024
MAX_LINKS = 40
_MOST_READ_AHEAD = 4 * 1024 * 1024
"""Bytes. The files beyond are read twice."""


class Limit(Enum):
    """What one reading may spend. A few git objects can stand for billions of files."""

    BUNDLES = 20_000, "bundles"
    DIRECTORIES = 200_000, "directories"
    ENTRIES = 2_000_000, "directory entries"
    BYTES = 64 * 1024 * 1024, "bytes of fleet files"
    MANIFEST_BYTES = 128 * 1024 * 1024, "bytes of manifests"
    VALUES = 10_000_000, "values in fleet files, with aliases and look-ups expanded"

    __hash__ = object.__hash__  # Enum's own is slow, and one is looked up for each directory.


class LimitError(Exception):
    """Ends the whole reading, unlike a `FleetnsError`, which is about one file or directory."""

    def __init__(self, limit: Limit) -> None:
        amount, unit = limit.value
        super().__init__(f"the repo's paths hold more than {amount:,} {unit}")


class Place(NamedTuple):
    path: str
    """Free of symlinks."""
    entry: Entry


ROOT = Place(".", Entry(Kind.DIRECTORY))


def join(directory: str, name: str) -> str:
    return name if directory == "." else f"{directory}/{name}"


def leads_outside(path: str) -> FleetnsError:
    message, remedy = "this leads outside the repository", "Use a relative path that stays inside it."
    return FleetnsError(Problem(message=message, remedy=remedy, file=path))


class Files:
    def __init__(self, tree: Tree, known_links: Mapping[str, str]) -> None:
        self._tree = tree
        self._known_links = known_links
        self.links: dict[str, str] = {}
        """The target of each symlink that was followed, by digest, for the next reading."""
        self._listings: dict[str, Mapping[str, Entry]] = {}
        self._left = {limit: limit.value[0] for limit in Limit}
        self._peeked: dict[str, Mapping[str, Entry]] = {}
        self._ahead: dict[str, bytes] = {}
        self._bytes_ahead = 0

    def spend(self, limit: Limit, amount: int = 1) -> None:
        self._left[limit] = left = self._left[limit] - amount
        if left < 0:
            raise LimitError(limit)

    def foresee(self, limit: Limit, amount: int) -> None:
        """Raises at once if spending this much would."""
        if amount > self._left[limit]:
            raise LimitError(limit)

    def peek(self, directory: str) -> Mapping[str, Entry]:
        """The entries of one that is yet to be accounted for. Empty if that fails, which is reported then."""
        try:
            self._peeked[directory] = entries = self._peeked.get(directory) or self._tree.entries(directory)
        except FleetnsError:
            return {}
        return entries

    def read_ahead(self, path: str) -> bytes:
        """A file that `read` will be asked for."""
        content = self._ahead.get(path) or self._tree.read(path, MAX_FILE_BYTES)
        self._bytes_ahead += len(content)
        self.foresee(Limit.BYTES, self._bytes_ahead)
        if self._bytes_ahead <= _MOST_READ_AHEAD:
            self._ahead[path] = content
        return content

    def visit(self, path: str) -> None:
        """Accounts for a directory whose path may be kept. A very long path counts as several."""
        self.spend(Limit.DIRECTORIES, 1 + len(path) // 256)

    def entries(self, directory: str) -> Mapping[str, Entry]:
        self.visit(directory)
        known = self._peeked.pop(directory, None) or self._listings.get(directory)
        entries = known or self._tree.entries(directory)
        self.spend(Limit.ENTRIES, len(entries))
        return entries

    def read(self, path: str) -> bytes:
        content = self._ahead.pop(path, None) or self._tree.read(path, MAX_FILE_BYTES)
        self.spend(Limit.BYTES, len(content))
        return content

    def find(self, directory: str, path: str) -> Place | None:
        """Where `path` leads from a directory: None if nowhere, and the submodule if into one."""
        origin = join(directory, path)
        place = Place(directory, ROOT.entry)
        pending = path.split("/")[::-1]
        followed = 0
        while pending and place.entry.kind is Kind.DIRECTORY:
            name = pending.pop()
            if name in ("", "."):
                continue
            if name == "..":
                if place.path == ".":
                    raise leads_outside(origin)
                place = Place(place.path.rpartition("/")[0] or ".", ROOT.entry)
            elif (entry := self._child(place.path, name)) is None:
                return None
            elif entry.kind is not Kind.SYMLINK:
                place = Place(join(place.path, name), entry)
            elif (followed := followed + 1) > MAX_LINKS:
                message = f"this is a loop of symlinks, or a chain of more than {MAX_LINKS}"
                raise FleetnsError(Problem(message=message, remedy="Point it at the real path.", file=origin))
            elif (target := self._link_target(join(place.path, name), entry)).startswith("/"):
                raise leads_outside(origin)
            else:
                pending += target.split("/")[::-1]
                self.spend(Limit.ENTRIES, target.count("/"))
        return None if pending and place.entry.kind is Kind.FILE else place

    def _child(self, directory: str, name: str) -> Entry | None:
        if directory not in self._listings:
            self._listings[directory] = self.entries(directory)
        return self._listings[directory].get(name)

    def _link_target(self, path: str, entry: Entry) -> str:
        if entry.digest is None:
            return self._tree.link_target(path)
        if entry.digest not in self.links:
            self.links[entry.digest] = self._known_links.get(entry.digest) or self._tree.link_target(path)
        return self.links[entry.digest]
