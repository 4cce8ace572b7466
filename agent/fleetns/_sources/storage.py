"""Where configuration files are read from: the disk, or a checkout as it is at some revision."""

import errno
import os
from collections.abc import Hashable
from functools import cache
from pathlib import Path

from fleetns._bundle.files import Files, Place
from fleetns._model.tree import Kind, Tree


class Disk:
    """Each method may raise `OSError`."""

    def is_directory(self, path: Path) -> bool:
        return path.is_dir()

    def is_file(self, path: Path) -> bool:
        return path.is_file()

    def identity(self, path: Path) -> Hashable:
        """The same by whichever symlinks it is reached."""
        status = path.stat()
        return status.st_dev, status.st_ino

    def children(self, directory: Path) -> list[Path]:
        return sorted(directory.iterdir())

    def read(self, path: Path, limit: int) -> bytes:
        """Past the limit, it may give one byte more."""
        with path.open("rb") as stream:
            return stream.read(limit + 1)


class DiskReadOnce(Disk):
    """For reading twice what may be there only once, such as `<(kubectl get clusters -o yaml)`."""

    def __init__(self) -> None:
        self._read = cache(super().read)

    def read(self, path: Path, limit: int) -> bytes:
        return self._read(path, limit)


class CheckoutFiles(Disk):
    """The disk, with `tree` in place of the checkout at `root`. Submodules stay as they are on disk."""

    def __init__(self, root: Path, tree: Tree, disk: Disk, untracked: frozenset[Path] = frozenset()) -> None:
        self._root, self._tree, self._disk, self._untracked = root, tree, disk, untracked
        self._files = Files(tree, {})
        self._inside, self._place = cache(self._from_root), cache(self._find)
        self.submodules: set[str] = set()
        """Those that a path has led into."""

    def has(self, path: Path) -> bool:
        """Whether the tree itself has it."""
        return self._kind(path) in (Kind.FILE, Kind.DIRECTORY)

    def lacks(self, path: Path) -> bool:
        """Whether it is for the tree to have it, and that does not."""
        return self._inside(path) is not None and self._kind(path) is None

    def is_directory(self, path: Path) -> bool:
        return self._kind(path) is Kind.DIRECTORY if self._covers(path) else self._disk.is_directory(path)

    def is_file(self, path: Path) -> bool:
        return self._kind(path) is Kind.FILE if self._covers(path) else self._disk.is_file(path)

    def identity(self, path: Path) -> Hashable:
        return self._real(path) if self._covers(path) else self._disk.identity(path)

    def children(self, directory: Path) -> list[Path]:
        if not self._covers(directory):
            return self._disk.children(directory)
        return [directory / name for name in sorted(self._tree.entries(self._real(directory)))]

    def read(self, path: Path, limit: int) -> bytes:
        return (
            self._tree.read(self._real(path), limit) if self._covers(path) else self._disk.read(path, limit)
        )

    def _covers(self, path: Path) -> bool:
        return self._inside(path) is not None and self._kind(path) is not Kind.SUBMODULE

    def _kind(self, path: Path) -> Kind | None:
        place = self._place(path)
        return place.entry.kind if place else None

    def _real(self, path: Path) -> str:
        if not (place := self._place(path)):
            raise FileNotFoundError(errno.ENOENT, os.strerror(errno.ENOENT))
        return place.path

    def _find(self, path: Path) -> Place | None:
        inside = self._inside(path)
        place = None if inside is None else self._files.find(".", inside)
        if place and place.entry.kind is Kind.SUBMODULE:
            self.submodules.add(place.path)
        return place

    def _from_root(self, path: Path) -> str | None:
        """Symlinks on the way to the checkout are the disk's, and the rest the tree's."""
        if any(map(path.is_relative_to, self._untracked)):
            return None
        absolute = Path(os.path.abspath(path))  # noqa: PTH100 (`resolve` would follow symlinks)
        if absolute.is_relative_to(self._root):
            return absolute.relative_to(self._root).as_posix()
        for above in reversed((absolute, *absolute.parents)):
            if (real := Path(os.path.realpath(above))).is_relative_to(self._root):
                return (real.relative_to(self._root) / absolute.relative_to(above)).as_posix()
        return None
