"""Notices changes to files and directories, however they are made."""

import os
import stat
import threading
from collections.abc import Callable, Generator, Sequence
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from watchfiles import watch

_QUIET_MS = 25
_LONGEST_BURST_MS = 250
_RECHECK_MS = 150
_POLL_MS = 1000


class _Target(NamedTuple):
    """What a path leads to at one moment."""

    real: Path
    is_directory: bool
    version: tuple[int, ...]


def watch_paths(
    paths: Callable[[], Sequence[Path]], changed: Callable[[], None], stop: threading.Event
) -> None:
    """Calls `changed` whenever something at or under `paths()` may differ, until `stop` is set.

    The kernel watches an inode, not a name, so it is silent when a symlink is swapped or a path comes
    back. Hence two means: events for what is inside directories, and a `stat` of each path itself a
    few times a second. `paths` is asked as often, and should be cheap.
    """
    polling = False
    while not stop.is_set():
        targets = _targets(paths)
        directories = [target.real for target in targets if target and target.is_directory]
        with closing(_ticks(directories, stop, polling)) as ticks:
            armed = False
            while True:
                try:
                    touched = next(ticks)
                except StopIteration:
                    break
                except (OSError, RuntimeError) as error:
                    # Out of inotify watches, say. A directory that merely vanished is no reason to poll.
                    polling = polling or not isinstance(error, FileNotFoundError)
                    if not stop.wait((_POLL_MS if polling else _RECHECK_MS) / 1000) and polling:
                        changed()
                    break
                moved = _targets(paths) != targets
                if not armed or (touched and not moved):
                    armed = True
                    changed()
                if moved:
                    break


def _targets(paths: Callable[[], Sequence[Path]]) -> list[_Target | None]:
    return [_target(path) for path in paths()]


def _target(path: Path) -> _Target | None:
    try:
        real = Path(os.path.realpath(path, strict=True))
        status = real.stat()
    except OSError:
        return None
    if stat.S_ISDIR(status.st_mode):
        # Its time of change tells it from an earlier directory that had the same inode number.
        return _Target(real, True, (status.st_dev, status.st_ino, status.st_ctime_ns))
    return _Target(real, False, (status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns))


def _ticks(directories: list[Path], stop: threading.Event, polling: bool) -> Generator[bool, None, None]:
    """Says, a few times a second, whether anything in the directories was touched."""
    if not directories:
        while not stop.wait(_RECHECK_MS / 1000):
            yield False
        return

    def matters(_: object, name: str) -> bool:
        path = Path(name)
        return any(
            path.is_relative_to(top) and ".git" not in path.relative_to(top).parts for top in directories
        )

    for changes in watch(
        *directories,
        watch_filter=None,
        step=_QUIET_MS,
        debounce=_LONGEST_BURST_MS,
        rust_timeout=_RECHECK_MS,
        yield_on_timeout=True,
        stop_event=stop,
        force_polling=polling or None,
        poll_delay_ms=_POLL_MS,
        ignore_permission_denied=True,
    ):
        # Filtered here: changes that watchfiles filters out give no tick, so a busy .git would starve us.
        yield any(matters(*change) for change in changes)
