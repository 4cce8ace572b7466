"""Writing status objects and Events, behind the namespace writes and never in their way."""

import logging
import threading
import time
from concurrent.futures import Executor

from fleetns._model.problems import Problem
from fleetns._sidecar.controller import Controller
from fleetns._sidecar.journal import Journal
from fleetns._status.objects import CachedObject
from fleetns._status.reporter import Reporter

_log = logging.getLogger("fleetns")

# Labels come first, but a queue that is never empty must not keep status from being written.
_LONGEST_DEFERRAL = 5.0
_MOST_WARNINGS = 100
_TICK = 0.05
_LONGEST_BACKOFF = 15.0


class StatusWriter:
    def __init__(self, reporter: Reporter, controller: Controller, journal: Journal, pool: Executor) -> None:
        self._reporter = reporter
        self._controller = controller
        self._journal = journal
        self._pool = pool
        self._served = False

    def run(self, stop: threading.Event) -> None:
        backoff, complaint = 0.0, None
        while not stop.wait(backoff):
            self._journal.unreported.wait()
            deadline = time.monotonic() + _LONGEST_DEFERRAL
            while not stop.wait(_TICK) and not self._controller.queue.idle and time.monotonic() < deadline:
                pass
            self._journal.unreported.clear()
            if stop.is_set() or not self._controller.leading():
                continue  # A new term marks everything stale.
            failure = self._publish()
            self._record_events()
            if failure and failure != complaint:
                _log.warning("%s", failure)
            complaint = failure
            backoff = min(_LONGEST_BACKOFF, max(0.25, backoff * 2)) if failure else 0.0

    def _publish(self) -> Problem | None:
        if not self._reporter.enabled:
            return None
        stale = self._journal.take_stale()
        readings, settled = self._controller.snapshot()
        tried = [reading for reading in readings if reading.is_tried]
        failures = self._reporter.publish(tried, self._journal.states, self._pool, stale, settled=settled)
        if failures or not settled:
            self._journal.mark_stale(stale)
        return failures[0] if failures else None

    def _record_events(self) -> None:
        events = [self._journal.events.popleft() for _ in range(len(self._journal.events))]
        for problem in [event for event in events if isinstance(event, Problem)][-_MOST_WARNINGS:]:
            self._reporter.warn(problem)
        self._reporter.announce(
            (c for event in events if not isinstance(event, Problem) for c in event), self._pool
        )

    def object_changed(self, _: str, old: CachedObject | None, new: CachedObject | None) -> None:
        self._journal.mark_stale({(each.repo, each.bundle) for each in (old, new) if each and each.bundle})

    def listed(self) -> None:
        if self._reporter.enabled != self._served:
            self._served = self._reporter.enabled
            self._journal.mark_stale(None)
