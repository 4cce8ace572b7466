"""What the sources that `--config` applies to have in common: the files, and a thread that keeps up."""

import logging
import threading
import time
from abc import abstractmethod
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.reasons import Reason
from fleetns._plan.desired import DesiredState
from fleetns._sources.configuration import load_configuration
from fleetns._sources.source import Source, Watcher

T = TypeVar("T")

_log = logging.getLogger("fleetns.repos")

_SETTLE_SECONDS = 0.1
# Each kind has its own watch, so related changes arrive a little apart.
_GATHER_SECONDS = 0.05
_OWN_REASONS = frozenset(
    {Reason.UNREACHABLE, Reason.UNAUTHORIZED, Reason.FORBIDDEN, Reason.API_ERROR, Reason.WRONG_CLUSTER}
)
"""For these, nothing need be wrong with the configuration itself."""


def load_files(flags: Flags) -> Configuration:
    return checked_files(flags, load_configuration([Path(path) for path in flags.config]))


def checked_files(flags: Flags, files: Configuration) -> Configuration:
    in_vain = not (files.has_settings or files.resources) or Reason.IGNORED in (
        w.reason for w in files.warnings
    )
    if flags.source and flags.config and in_vain and not (flags.from_fleet or files.repos):
        message = "a --config path holds nothing that fleetns reads, and no other has a GitRepo for SOURCE"
        raise usage(message, "Check what wrote it, or leave it out.")
    return files


def settled(read: Callable[[], T], stop: threading.Event) -> T:
    """Files count once they have read the same twice: one that is being saved can look empty."""
    value = read()
    while not stop.wait(_SETTLE_SECONDS):
        value, earlier = read(), value
        if value == earlier:
            break
    return value


class ConfiguredSource(Source):
    def __init__(self, flags: Flags) -> None:
        self._flags = flags
        self._lock = threading.RLock()
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._files_read_at = time.monotonic()
        self._files = load_files(flags)
        self._files_touched = False
        self._file_errors: tuple[Problem, ...] = ()
        self._errors: tuple[Problem, ...] = ()
        """Why the newest configuration is not in force."""
        self._trusted_from = 0.0
        """What was listed before this does not count."""
        self._look_again_in: float | None = None

    def watch(self, watcher: Watcher) -> None:
        from fleetns._sources.watching import watch_paths

        if self._flags.config:
            watcher.start("configuration watch", lambda: watch_paths(self._paths, self._touch, watcher.stop))
        watcher.start("sources", lambda: self._keep_up(watcher))

    def distrust(self) -> None:
        self._trusted_from = time.monotonic()
        self.refresh()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    @abstractmethod
    def _update(self, watcher: Watcher) -> None:
        """Take in what has changed. Raises `FleetnsError` if the configuration cannot be put in force."""

    def _with_settings(self, state: DesiredState, configuration: Configuration) -> DesiredState:
        readings = state.readings
        if self._errors:
            readings = tuple(replace(each, errors=each.errors + self._errors) for each in readings)
        return replace(
            state,
            readings=readings,
            holds=(*state.holds, *configuration.holds),
            pins=configuration.pins if configuration.has_settings else state.pins,
            pod_security=configuration.pod_security,
            create_namespaces=self._flags.create_namespaces or configuration.create_namespaces,
            prune_leftovers=self._flags.prune_leftovers,
            warnings=(*configuration.warnings, *state.warnings),
            errors=self._errors,
        )

    def _paths(self) -> list[Path]:
        given = [Path(path) for path in self._flags.config]
        return given + [file for file in self._files.files if not any(map(file.is_relative_to, given))]

    def _touch(self) -> None:
        self._files_touched = True
        self._wake.set()

    def _keep_up(self, watcher: Watcher) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            if self._files_touched:
                self._files_touched = False
                self._reload_files()
            with self._lock:
                if self._closed.is_set():
                    return
                if self._files_touched:  # Again, so what was just read may be from before a change of leader.
                    continue
                self._look_again_in = None
                try:
                    self._update(watcher)
                    self._note(self._file_errors)
                except FleetnsError as error:
                    self._note(self._file_errors + error.problems)
            watcher.changed()
            self._wake.wait(self._look_again_in)
            self._closed.wait(_GATHER_SECONDS)

    def _reload_files(self) -> None:
        started = time.monotonic()
        try:
            if load_files(self._flags) != self._files:
                self._files = settled(lambda: load_files(self._flags), self._closed)
            self._files_read_at, self._file_errors = started, ()
        except FleetnsError as error:
            self._file_errors = error.problems

    def _note(self, errors: tuple[Problem, ...]) -> None:
        in_force = not errors or self.state().read_at is not None
        outcome = (
            "the previous configuration stays in force"
            if in_force
            else "no repo is synced until that is mended"
        )
        errors = tuple(
            replace(
                error,
                message=f"{error.message} ({outcome})",
                reason=error.reason if error.reason in _OWN_REASONS else Reason.CONFIGURATION_INVALID,
            )
            for error in errors
        )
        for error in set(errors).difference(self._errors):
            _log.error("%s", error)
        if self._errors and not errors:
            _log.info("the newest configuration is in force again")
        self._errors = errors
