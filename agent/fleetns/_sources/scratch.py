"""Room for what lasts no longer than the process, even one that is killed."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir
from typing import BinaryIO

from fleetns._model.problems import usage

# Release 0.1.0 locks nothing, and so its directories, which are named otherwise, must be left alone.
_PREFIX = "fleetns-scratch-"


class _Scratch(TemporaryDirectory[str]):
    """Its lock shows that it is in use. A process id would mean nothing in another container."""

    def __init__(self, parent: str | None) -> None:
        while True:
            super().__init__(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
            # Until it is locked, another process may take it for abandoned.
            with suppress(FileNotFoundError):
                self._lock = _lock_file(Path(self.name))
                with suppress(OSError):  # Where there are no locks, nothing is swept either.
                    fcntl.flock(self._lock, fcntl.LOCK_EX)
                if os.fstat(self._lock.fileno()).st_nlink:
                    return
                self._lock.close()
            super().cleanup()

    def cleanup(self) -> None:
        super().cleanup()
        self._lock.close()


def scratch_directory(parent: str | None = None) -> TemporaryDirectory[str]:
    """Also removes those that dead processes have left in the same place."""
    try:
        _sweep(Path(parent or gettempdir()))
        return _Scratch(parent)
    except OSError as error:
        raise usage(f"cannot make a scratch directory: {error}", "Mount a writable volume there.") from error


def _sweep(parent: Path) -> None:
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if directory.lstat().st_uid == os.geteuid() and not directory.is_symlink():
                with _lock_file(directory) as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(directory, ignore_errors=True)


def _lock_file(directory: Path) -> BinaryIO:
    return (directory / "lock").open("ab")
