"""The other paths by which a repository's symlinks lead to a file."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from fleetns._bundle.files import Files, LimitError, join
from fleetns._model.problems import FleetnsError
from fleetns._model.tree import Kind, Tree
from fleetns._model.unreadable import unreadable


@dataclass(frozen=True, slots=True)
class Links:
    """Paths are from the repository's root."""

    by_target: Mapping[str, Sequence[str]] = field(default_factory=dict)

    @classmethod
    def of(cls, tree: Tree) -> "Links":
        files, by_target = Files(tree, {}), defaultdict(list)
        try:
            for directory, name in _symlinks(files):
                with suppress(FleetnsError):  # One that loops or leads outside shares nothing.
                    place = files.find(directory, name)
                    # One that leads to its own parent would give every file endless paths.
                    if place and not PurePosixPath(directory).is_relative_to(place.path):
                        by_target[place.path].append(join(directory, name))
        except LimitError as error:
            raise unreadable(".", str(error), "Give a fresh clone, or the repo's URL.") from None
        return cls(dict(by_target))

    def to(self, path: PurePosixPath) -> Iterator[PurePosixPath]:
        """Through one link, to the file itself or to a directory above it."""
        for target in (path, *path.parents):
            yield from (link / path.relative_to(target) for link in self.by_target.get(str(target), ()))


def _symlinks(files: Files) -> Iterator[tuple[str, str]]:
    pending = ["."]
    while pending:
        directory = pending.pop()
        with suppress(FleetnsError):  # What cannot be listed is not what git has checked out.
            for name, entry in files.entries(directory).items():
                if entry.kind is Kind.DIRECTORY:
                    pending.append(join(directory, name))
                elif entry.kind is Kind.SYMLINK:
                    yield directory, name
