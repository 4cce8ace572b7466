"""Room for what lasts no longer than the process, even one that is killed."""

import fcntl
import os
import shutil
from contextlib import suppress
from pathlib import Path
from tempfile import TemporaryDirectory, gettempdir

from fleetns._model.problems import usage

# Release 0.1.0 locks nothing, and so its directories, which are named otherwise, must be left alone.
_PREFIX = "fleetns-scratch-"
_LOCK = "lock"


class _Scratch(TemporaryDirectory[str]):
    """Its lock shows that it is in use. A process id would mean nothing in another container."""

    def __init__(self, parent: str | None) -> None:
        while True:
            super().__init__(prefix=_PREFIX, dir=parent, ignore_cleanup_errors=True)
            self._lock = Path(self.name, _LOCK).open("wb")  # noqa: SIM115 (`cleanup` closes it)
            with suppress(OSError):  # Where there are no locks, nothing is swept either.
                fcntl.flock(self._lock, fcntl.LOCK_EX)
            # Until it was locked, another process may have taken it for abandoned.
            if os.fstat(self._lock.fileno()).st_nlink:
                return
            self.cleanup()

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
    """One with no lock file may be in use: it is new, or a cleaner of old files has been there."""
    for directory in parent.glob(f"{_PREFIX}*"):
        with suppress(OSError):
            if directory.lstat().st_uid == os.geteuid() and not directory.is_symlink():
                with (directory / _LOCK).open("r+b") as lock:
                    fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    shutil.rmtree(directory, ignore_errors=True)
