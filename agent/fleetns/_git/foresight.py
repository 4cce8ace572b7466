"""Guesses which files will be read after one that is not here, so that one fetch brings them all."""

import posixpath
from collections.abc import Iterator, Mapping
from contextlib import suppress
from heapq import nsmallest

from fleetns._bundle.files import FLEET_FILES, join
from fleetns._bundle.listing import Listing
from fleetns._model.problems import FleetnsError
from fleetns._model.tree import Entry, Kind, Tree

_Listings = Mapping[str, Mapping[str, Entry]]

_SHAPING = frozenset({*FLEET_FILES, ".fleetignore"})
_NEARBY_FETCHES = 4
_MOST_DIRECTORIES = 20_000
_GROWTH = 8


class Foresight:
    """It goes by the directories that have been listed, since a reader looks for bundles before it reads."""

    def __init__(self) -> None:
        self._fetches = self._surprises = 0
        self._guessed: set[str] = set()

    def wanted_with(self, path: str, tree: Tree, listings: _Listings) -> set[str]:
        """Their ids. `listings` is what the tree has listed so far, and grows with it."""
        self._fetches += 1
        if self._fetches == _NEARBY_FETCHES + 1:
            # A reader that remembers an earlier commit lists little, which leaves little to guess from.
            _list_all(tree)
        directory, name = posixpath.split(path)
        missed = listings[directory or "."][name]
        if _gives_shape(name, missed):
            found = [
                entry for each in listings.values() for n, entry in each.items() if _gives_shape(n, entry)
            ]
        elif missed not in (found := list(_manifests(tree, listings))):
            found = self._nearest(path, listings)
        digests = {entry.digest for entry in found if entry.digest}
        self._guessed |= digests
        return digests

    def _nearest(self, path: str, listings: _Listings) -> list[Entry]:
        """For a file that a link, an overlay or an option names. Each surprise brings more of its type."""
        self._surprises += 1
        name, suffix, parts = posixpath.basename(path), posixpath.splitext(path)[1], path.split("/")
        alike = (
            (each != name, -len(posixpath.commonprefix([parts, directory.split("/")])), entry.digest)
            for directory, entries in listings.items()
            for each, entry in entries.items()
            if entry.kind is Kind.FILE and each.endswith(suffix) and entry.digest not in self._guessed
        )
        return [Entry(Kind.FILE, digest) for *_, digest in nsmallest(_GROWTH**self._surprises, alike)]


def _gives_shape(name: str, entry: Entry) -> bool:
    """Whether it decides what else is read."""
    return entry.kind is Kind.SYMLINK or (entry.kind is Kind.FILE and name in _SHAPING)


def _manifests(tree: Tree, listings: _Listings) -> Iterator[Entry]:
    for directory in [each for each, entries in listings.items() if entries.keys() & FLEET_FILES]:
        with suppress(FleetnsError):
            yield from Listing(tree, directory, ()).manifests.values()


def _list_all(tree: Tree) -> None:
    directories = ["."]
    for directory in directories:
        with suppress(FleetnsError):
            below = (name for name, entry in tree.entries(directory).items() if entry.kind is Kind.DIRECTORY)
            directories += (join(directory, name) for name in below)
        del directories[_MOST_DIRECTORIES:]
