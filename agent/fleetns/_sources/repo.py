"""One repo, in git or in a directory: read on a timer or a trigger, keeping its last good state."""

import logging
import random
import shutil
import threading
import time
from abc import abstractmethod
from collections.abc import Callable, Mapping
from contextlib import nullcontext, suppress
from dataclasses import replace
from pathlib import Path

from fleetns._bundle.mismatches import first_note, unmatched_targets
from fleetns._bundle.reader import RepoReader
from fleetns._git.access import Access
from fleetns._git.clone import Clone, Commit, local_commit
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.text import printable
from fleetns._plan.desired import DesiredState
from fleetns._sources import holds
from fleetns._sources.configured import settled
from fleetns._sources.directory import DirectoryTree
from fleetns._sources.secrets import Secrets
from fleetns._sources.slots import FetchSlots, Turns
from fleetns._sources.source import Meanwhile, Source, Watcher
from fleetns._sources.specs import RepoSpec

_log = logging.getLogger("fleetns.repos")

_DEFAULT_INTERVAL = 15.0
_LONGEST_BACKOFF = 60.0
# After a push that brought nothing new, the next waits this long. A flood then costs one fetch a second.
_COOLDOWN = 1.0


def repo_source(spec: RepoSpec, secrets: Secrets, scratch: Path, slots: FetchSlots) -> "RepoSource":
    kind = DirectorySource if spec.is_directory else GitSource
    return kind(spec, secrets, scratch, slots)


class RepoSource(Source):
    def __init__(self, spec: RepoSpec, secrets: Secrets, scratch: Path, slots: FetchSlots) -> None:
        self._spec = spec
        self._secrets = secrets
        self._scratch = scratch
        self._turns = Turns(slots)
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._reader = RepoReader()
        self._access: Access | None = None
        self._pushed = self._asked = False
        self._expected = ""
        self._failures = 0
        self._fetched: tuple[RepoSpec, Commit] | None = None
        self._last_good = self._reading = _unread(spec)
        self._overdue: Reading | None = None

    @abstractmethod
    def fetch(self, spec: RepoSpec, *, expect_change: bool) -> Commit | None:
        """None stands for a directory as it is now."""

    def load(self, spec: RepoSpec, commit: Commit | None) -> Reading:
        assert spec.admitted
        with commit.tree() if commit else nullcontext(DirectoryTree(Path(spec.source))) as tree:
            return self._reader.read(
                tree,
                spec.admitted,
                spec.cluster,
                revision=commit.sha if commit else None,
                scope=spec.scope,
                reserved_accounts=spec.reserved_accounts,
                with_contents=spec.with_contents,
            )

    def read(self, meanwhile: Meanwhile | None = None) -> DesiredState:
        self._poll(expect_change=False, settle=False)
        return self.state()

    def watch(self, watcher: Watcher) -> None:
        watcher.start(f"repo {self._spec.name}", lambda: self._keep_up(watcher))

    @property
    def reading(self) -> Reading:
        reading = self._reading
        return reading if reading.is_tried else self._overdue or reading

    def state(self) -> DesiredState:
        return DesiredState(readings=(self.reading,))

    def stop_waiting(self) -> None:
        """Has it count as failed if its first look is still going on. That look is not disturbed."""
        problem = Problem(
            message=f"cannot read {printable(self._spec.location.source)}: it has not answered yet",
            remedy="Check that the server answers. It is read as soon as it does.",
            reason=Reason.FETCH_FAILED,
        )
        with self._lock:
            if not self._reading.is_tried:
                self._overdue = self._reading.with_failure([problem])

    def refresh(self, repo: str | None = None) -> None:
        self._asked = True
        self._turns.is_urgent |= repo is not None
        self._wake.set()

    def expect(self, commit: str) -> None:
        """Unless that commit has been read, the next look fetches without first checking the ref."""
        self._expected = commit

    def distrust(self) -> None:
        with self._lock:
            self._fetched, self._reader = None, RepoReader()
            self._withdraw()

    def update(self, spec: RepoSpec, secrets: Secrets) -> None:
        """A reading made under another spec is withdrawn at once: a Policy may have just forbidden it."""
        with self._lock:
            earlier, self._secrets = self._secrets, secrets
            if spec != self._spec:
                self._spec = spec
                self._withdraw()
            elif secrets is not earlier and secrets.configured_for(spec) != earlier.configured_for(spec):
                self._access = None
                self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()

    def follows(self, concerns: Callable[[str, str, str], bool]) -> bool:
        spec = self._spec
        return spec.admitted is not None and concerns(spec.source, spec.branch, spec.revision)

    def webhook_secret(self) -> Mapping[str, bytes] | None:
        return self._secrets.for_webhook(self._spec)

    def pushed(self) -> None:
        self._pushed = self._turns.is_urgent = True
        self._wake.set()

    def _withdraw(self) -> None:
        self._access = self._overdue = None
        self._last_good = self._reading = _unread(self._spec)
        self._wake.set()

    def _keep_up(self, watcher: Watcher) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            pushed, asked, self._pushed, self._asked = self._pushed, self._asked, False, False
            expected, self._expected = self._expected, ""
            if self._spec.admitted:
                is_behind = expected not in ("", self._last_good.revision)
                started = time.monotonic()
                news = self._poll(expect_change=pushed or is_behind, settle=True)
                self._turns.is_urgent = self._pushed
                result = "error" if self._failures else "changed" if news else "unchanged"
                watcher.fetched(result, time.monotonic() - started)
                if news or asked:
                    watcher.changed()
                if pushed and not news:
                    self._closed.wait(_COOLDOWN)
            if not self._closed.is_set():
                self._wake.wait(self._pause())
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _pause(self) -> float | None:
        spec = self._spec
        if spec.admitted is None:
            return None
        repo = spec.admitted.repo.spec
        # Whoever may create a GitRepo must not be able to keep a core busy with it.
        interval = min(max(repo.polling_interval or _DEFAULT_INTERVAL, 0.1 if spec.trusted else 1), 1e6)
        if self._failures:
            interval = min(interval, _LONGEST_BACKOFF, 2.0 ** min(self._failures - 2, 10))
        elif repo.disable_polling or (spec.is_directory and not (spec.branch or spec.revision)):
            return None
        return interval * random.uniform(0.9, 1.1)

    def _poll(self, *, expect_change: bool, settle: bool) -> bool:
        """Returns whether there was anything new."""
        with self._lock:
            spec, before, good, started = self._spec, self._reading, self._last_good, time.monotonic()
        if spec.admitted is None:
            return False
        fetched, commit = self._fetched, None
        try:
            commit = self.fetch(spec, expect_change=expect_change)
            fetched = (spec, commit) if commit else None
            # Fetches of missing files go first, since a half-made reading waits for them in memory.
            self._turns.is_urgent = True
            if commit is None and settle:
                good = _finished(spec, settled(lambda: self.load(spec, None), self._closed))
            elif commit is None or commit.sha != good.revision:  # Errors too stand until the spec changes.
                good = _finished(spec, self.load(spec, commit))
            reading = good = good.confirmed_at(started)
            self._failures = 0
        except Exception as error:
            if self._closed.is_set():
                return False
            self._failures += 1
            self._access = None  # The Secret may have been rotated.
            if not (good.is_read or commit):
                good = self._from_last_commit(spec, fetched) or good
            reading = good.with_failure(_problems(spec, error))
        with self._lock:
            if self._reading is not before:  # It has been withdrawn meanwhile.
                return False
            self._fetched, self._last_good, self._reading = fetched, good, reading
        if reading != before or reading.is_read != before.is_read:
            return True
        # Lines take no part in equality. The reader keeps a declaration unless those have changed too.
        return any(new is not old for new, old in zip(reading.bundles, before.bundles, strict=True))

    def _from_last_commit(self, spec: RepoSpec, fetched: tuple[RepoSpec, Commit] | None) -> Reading | None:
        """Under the new spec, so that drift is repaired while the remote is down."""
        if fetched and fetched[0].location == spec.location:
            with suppress(FleetnsError):
                return _finished(spec, self.load(spec, fetched[1]))
        return None


class GitSource(RepoSource):
    def __init__(self, spec: RepoSpec, secrets: Secrets, scratch: Path, slots: FetchSlots) -> None:
        super().__init__(spec, secrets, scratch, slots)
        self._clone = Clone(scratch, pacing=self._turns)

    def fetch(self, spec: RepoSpec, *, expect_change: bool) -> Commit:
        access = self._access = self._access or self._secrets.access(spec)
        return self._clone.fetch(
            access, branch=spec.branch, revision=spec.revision, expect_change=expect_change
        )

    def close(self) -> None:
        super().close()
        self._clone.abort()


class DirectorySource(RepoSource):
    def fetch(self, spec: RepoSpec, *, expect_change: bool) -> Commit | None:
        revision = spec.revision or spec.branch
        return local_commit(Path(spec.source), revision) if revision else None

    def watch(self, watcher: Watcher) -> None:
        from fleetns._sources.watching import watch_paths

        paths = [Path(self._spec.source)]
        watcher.start("directory watch", lambda: watch_paths(lambda: paths, self._wake.set, self._closed))
        super().watch(watcher)


def _unread(spec: RepoSpec) -> Reading:
    reading = Reading.unread(spec.name, spec.location)
    return reading.with_failure(spec.errors) if spec.errors else reading


def _finished(spec: RepoSpec, reading: Reading) -> Reading:
    found = [*(() if spec.named else [holds.for_guessed_name(spec.name)]), *reading.holds]
    if not (reading.bundles or spec.allow_empty):
        found.append(holds.for_empty_repo(spec.name))
    assert spec.admitted
    unmatched = () if reading.bundles else unmatched_targets(spec.name, spec.admitted.repo, [spec.cluster])
    unmatched = unmatched or (first_note(reading) if spec.admitted.mappings else ())
    warnings = (*spec.warnings, *unmatched, *reading.warnings)
    return replace(reading, location=spec.location, holds=tuple(found), warnings=warnings)


def _problems(spec: RepoSpec, error: Exception) -> tuple[Problem, ...]:
    if isinstance(error, FleetnsError):
        return error.problems
    # One repo's surprise must not take the others down with it.
    _log.error("reading repo %s failed unexpectedly", spec.name, exc_info=error)
    message, remedy = (
        f"reading it failed with {type(error).__name__}",
        "See the log, and report this as a bug.",
    )
    return (Problem(message=message, remedy=remedy, reason=Reason.INTERNAL_ERROR),)
