"""Writing status objects and Events, behind the namespace writes and never in their way."""

import logging
import threading
import time
from concurrent.futures import Executor
from dataclasses import replace

from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._plan.records import RUN
from fleetns._reconcile.cluster import ClusterState
from fleetns._sidecar.controller import Controller, Snapshot
from fleetns._sidecar.journal import Journal
from fleetns._status.health import Health, count_levels, health_of, level_of
from fleetns._status.objects import CachedObject
from fleetns._status.reporter import Reporter
from fleetns._status.states import PINS_REPORT, BundleStates

_log = logging.getLogger("fleetns")

# Labels come first, but a queue that is never empty must not keep status from being written.
_LONGEST_DEFERRAL = 5.0
_TURN = 0.5
_MOST_WARNINGS = 100
_TICK = 0.05
_LOOK_FOR_TROUBLE = 1.0
_LONGEST_BACKOFF = 15.0
_NOT_GIVEN = Problem(
    message="the sidecar that reported this repo has gone, and the one that leads is not given it",
    remedy="Give it the repo, or forget the repo with `fleetns release`.",
    reason=Reason.NOT_RUNNING,
)


class HealthMonitor:
    """Judges the bundles again only when something has changed, so it may be asked often."""

    def __init__(self, controller: Controller, journal: Journal, cluster: ClusterState) -> None:
        self._controller = controller
        self._journal = journal
        self._cluster = cluster
        self._judged: tuple[object, Health] = None, Health()

    def health(self) -> Health:
        version, snapshot, leading = (
            self._journal.version,
            self._controller.snapshot(),
            self._controller.leading(),
        )
        basis, health = self._judged
        if basis != (version, snapshot.trouble, leading):
            states = self._journal.states if leading else BundleStates()
            health = health_of([*snapshot.readings, states.of_pins()], states.snapshot())
            self._judged = (version, snapshot.trouble, leading), health
        levels = count_levels(map(level_of, self._cluster.namespaces.snapshot().values()))
        settled = snapshot.settled and all(reading.is_tried for reading in snapshot.readings)
        return replace(health, levels=levels, trouble=snapshot.trouble, settled=settled)


class StatusWriter:
    def __init__(self, reporter: Reporter, controller: Controller, journal: Journal, pool: Executor) -> None:
        self._reporter = reporter
        self._controller = controller
        self._journal = journal
        self._pool = pool
        self._giving_way = threading.Lock()
        self._turn_ends = 0.0
        self._served = False
        self._unsettled = False
        self._accounted_for = {PINS_REPORT}
        """A repo is marked as abandoned only once, or that would race with a `sync` that takes it over."""
        self._trouble: Problem | None = None

    def run(self, stop: threading.Event) -> None:
        backoff, complaint = 0.0, None
        while not stop.wait(backoff):
            self._await_news(stop)
            stop.wait(_TICK)
            self._give_way(stop)
            self._journal.unreported.clear()
            if stop.is_set() or not self._controller.leading():
                continue  # A new term marks everything stale.
            failure = self._publish(stop)
            self._forget_departed()
            self._record_events()
            if failure and failure != complaint:
                _log.warning("%s", failure)
            complaint = failure
            backoff = min(_LONGEST_BACKOFF, max(0.25, backoff * 2)) if failure else 0.0

    def _give_way(self, stop: threading.Event) -> None:
        with self._giving_way:
            if self._controller.queue.idle or time.monotonic() < self._turn_ends:
                return
            deadline = time.monotonic() + _LONGEST_DEFERRAL
            while not stop.wait(_TICK) and not self._controller.queue.idle:
                if time.monotonic() >= deadline:
                    self._turn_ends = time.monotonic() + _TURN
                    return

    def _await_news(self, stop: threading.Event) -> None:
        """Trouble is news by lasting, which nothing announces. So is the end of a wait for the watches."""
        while not stop.is_set():
            news = self._journal.unreported.wait(_LOOK_FOR_TROUBLE)
            snapshot = self._controller.snapshot()
            if snapshot.trouble != self._trouble:
                self._trouble, self._accounted_for = snapshot.trouble, {PINS_REPORT}
                self._journal.mark_stale(None)
            elif news or (self._unsettled and snapshot.settled):
                return

    def _publish(self, stop: threading.Event) -> Problem | None:
        # When the server comes back, ten thousand bundles are not worth marking for the last few seconds.
        if not self._reporter.enabled or self._controller.snapshot().unreachable:
            return None
        stale, snapshot = self._journal.take_stale(), self._controller.snapshot()
        states, abandoned = self._journal.states, self._abandoned(snapshot)
        readings, stale = [*snapshot.readings, *abandoned, states.of_pins()], None if abandoned else stale
        failures = self._reporter.publish(
            readings,
            states,
            self._pool,
            stale,
            settled=snapshot.settled,
            give_way=lambda: self._give_way(stop),
        )
        self._unsettled = not snapshot.settled
        if failures or self._unsettled:
            self._journal.mark_stale(stale, urgent=bool(failures) or not self._controller.queue.idle)
        if not failures:
            self._accounted_for.update(each.repo for each in readings)
        return failures[0] if failures else None

    def _forget_departed(self) -> None:
        snapshot, repos, bundles = self._controller.snapshot(), self._reporter.repos, self._reporter.bundles
        if snapshot.settled and repos.mirror.listed_at and bundles.mirror.listed_at:
            reported = {each.repo for each in repos.mirror.snapshot().values()}
            self._controller.forget_departed(reported)
            self._accounted_for &= {PINS_REPORT, *reported, *(each.repo for each in snapshot.readings)}

    def _abandoned(self, snapshot: Snapshot) -> list[Reading]:
        """The repos that an earlier leader reported, and that this one does not maintain."""
        cause = snapshot.trouble or (_NOT_GIVEN if snapshot.has_every_repo else None)
        stored = {
            each.repo for each in self._reporter.repos.mirror.snapshot().values() if each.managed_by == RUN
        }
        names = stored.difference(self._accounted_for, (each.repo for each in snapshot.readings))
        return [Reading.unread(name, None).with_failure([cause]) for name in sorted(names)] if cause else []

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
