"""Following one repo: on a timer, on a trigger, and keeping its last good state."""

import logging
import random
import shutil
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from fleetns._engine.loader import RepoLoader
from fleetns._engine.repos import RepoSpec, RepoState
from fleetns._engine.secrets import Secrets
from fleetns._git.access import Access
from fleetns._git.clone import Commit
from fleetns._model.declarations import Reading
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._plan.intent import RepoIntent
from fleetns._sidecar.metrics import Metrics

_log = logging.getLogger("fleetns.repos")

SETTLE_SECONDS = 0.1
"""Files count once they have read the same for this long: one that is being saved can look empty."""

_DEFAULT_INTERVAL = 15.0
_LONGEST_BACKOFF = 60.0
# After a trigger that brought nothing new, the next waits this long. A flood then costs one fetch a second.
_COOLDOWN = 1.0


class FetchSlots:
    """Bounds how many gits start at once. A slow one loses its slot, so it holds up nobody for long."""

    def __init__(self, count: int = 6, lease: float = 1.0) -> None:
        self._count = count
        self._lease = lease
        self._freed = threading.Condition()
        self._expiries: dict[object, float] = {}

    @contextmanager
    def slot(self) -> Iterator[None]:
        ticket = object()
        with self._freed:
            while len(live := [at for at in self._expiries.values() if at > time.monotonic()]) >= self._count:
                self._freed.wait(min(live) - time.monotonic())
            self._expiries[ticket] = time.monotonic() + self._lease
        try:
            yield
        finally:
            with self._freed:
                del self._expiries[ticket]
                self._freed.notify()


@dataclass(frozen=True, slots=True)
class PollerTools:
    """What all pollers share."""

    origin: str
    reserved_accounts: frozenset[str]
    healthy: FetchSlots
    ailing: FetchSlots
    metrics: Metrics
    changed: Callable[[], None]


class Poller:
    def __init__(self, spec: RepoSpec, secrets: Secrets, scratch: Path, tools: PollerTools) -> None:
        self._scratch = scratch
        self._tools = tools
        self._loader = RepoLoader(scratch, tools.reserved_accounts)
        self._lock = threading.Lock()
        self._wake = threading.Event()
        self._closed = threading.Event()
        self._secrets = secrets
        self._access: Access | None = None
        self._expect_change = False
        self._epoch = 0
        self._failures = 0
        self._fetched: tuple[RepoSpec, Commit] | None = None
        self.spec = spec
        self.state = RepoState.of(spec, None, spec.errors)

    def update(self, spec: RepoSpec, secrets: Secrets, *, credentials_changed: bool) -> None:
        """A reading made under other terms is withdrawn at once: they may have just forbidden it."""
        with self._lock:
            self._secrets = secrets
            if spec != self.spec:
                self.spec = spec
                self._withdraw()
            elif credentials_changed:
                self._access = None
                self._wake.set()

    def distrust(self) -> None:
        """Another replica has been leading, and may have applied a newer commit than the one we know."""
        with self._lock:
            self._fetched = None
            self._withdraw()

    def trigger(self, *, expect_change: bool = False) -> None:
        self._expect_change |= expect_change
        self._wake.set()

    def close(self) -> None:
        self._closed.set()
        self._wake.set()
        self._loader.abort()

    def run(self) -> None:
        while not self._closed.is_set():
            self._wake.clear()
            hinted, self._expect_change = self._expect_change, False
            if self.spec.admitted and not self._poll(hinted) and hinted:
                self._closed.wait(_COOLDOWN)
            if not self._closed.is_set():
                self._wake.wait(self._pause())
        shutil.rmtree(self._scratch, ignore_errors=True)

    def _withdraw(self) -> None:
        self._epoch += 1
        self._access = None
        self.state = RepoState.of(self.spec, None, self.spec.errors)
        self._wake.set()

    def _pause(self) -> float | None:
        spec = self.spec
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

    def _poll(self, expect_change: bool) -> bool:
        """Returns whether there was anything new."""
        with self._lock:
            epoch, spec, secrets, last = self._epoch, self.spec, self._secrets, self.state
        if spec.admitted is None:
            return False
        try:
            slots = self._tools.ailing if self._failures else self._tools.healthy
            with slots.slot(), self._tools.metrics.fetch_seconds.time():
                state = self._load(spec, secrets, last, expect_change)
            self._failures = 0
        except Exception as error:
            if self._closed.is_set():
                return False
            self._failures += 1
            self._access = None  # The Secret may have been rotated.
            state = RepoState.of(spec, last.intent or self._cached(spec), _problems(spec, error))
        with self._lock:
            news = epoch == self._epoch and state != last
            if news:
                self.state = state
        self._tools.metrics.fetches.labels(
            "error" if state.errors else "changed" if news else "unchanged"
        ).inc()
        if news:
            self._tools.changed()
        return news

    def _load(self, spec: RepoSpec, secrets: Secrets, last: RepoState, expect_change: bool) -> RepoState:
        access = self._access = self._access or secrets.access(spec)
        commit = self._loader.fetch(spec, access, expect_change=expect_change)
        previous = last.intent.reading if last.intent else None
        self._fetched = (spec, commit) if commit else None
        if commit and previous and previous.revision == commit.sha and not last.all_errors:
            return last
        reading = self._loader.read(spec, commit)
        while commit is None and not self._closed.wait(SETTLE_SECONDS):
            reading, earlier = self._loader.read(spec, None), reading
            if reading == earlier:
                break
        return RepoState.of(spec, self._intent(spec, with_last_good(reading, previous)))

    def _cached(self, spec: RepoSpec) -> RepoIntent | None:
        """The last commit under the new terms. It may be stale, so absence from it proves nothing."""
        if self._fetched is None:
            return None
        old, commit = self._fetched
        if (old.source, old.branch, old.revision) != (spec.source, spec.branch, spec.revision):
            return None
        try:
            return self._intent(spec, replace(self._loader.read(spec, commit), complete=False))
        except FleetnsError:
            return None

    def _intent(self, spec: RepoSpec, reading: Reading) -> RepoIntent:
        return RepoIntent(reading, origin=self._tools.origin, named=spec.named)


def with_last_good(reading: Reading, previous: Reading | None) -> Reading:
    """A bundle that has broken goes on as it last was, so that its drift is still repaired."""
    if reading.complete or previous is None:
        return reading
    if not reading.bundles and not reading.broken:
        carried = previous.bundles  # Nothing at all could be read.
    else:
        carried = tuple(bundle for bundle in previous.bundles if bundle.name in reading.broken)
    return replace(reading, bundles=reading.bundles + carried)


def _problems(spec: RepoSpec, error: Exception) -> tuple[Problem, ...]:
    if isinstance(error, FleetnsError):
        return error.problems
    # One repo's surprise must not take the others down with it.
    _log.error("reading repo %s failed unexpectedly", spec.name, exc_info=error)
    message = f"reading it failed with {type(error).__name__}"
    return (
        Problem(
            message=message, remedy="See the log, and report this as a bug.", reason=Reason.INTERNAL_ERROR
        ),
    )
