"""The loop: watches and new readings put namespaces on a queue, and workers reconcile them in batches."""

import logging
import math
import threading
import time
from collections.abc import Callable, Container, Iterable, Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

from fleetns._kube.client import ApiError
from fleetns._kube.pool import Pool
from fleetns._kube.queue import WorkQueue
from fleetns._ledger.format import Shard
from fleetns._ledger.store import LedgerView
from fleetns._model.outcomes import Outcome
from fleetns._model.pins import pinned_labels
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._plan.delta import delta, new_commits
from fleetns._plan.desired import DesiredState
from fleetns._plan.enforcement import has_lost_level
from fleetns._plan.live import LiveNamespace
from fleetns._plan.losses import losses
from fleetns._plan.records import RUN
from fleetns._reconcile.cluster import ClusterState
from fleetns._reconcile.reconciler import BATCH, Reconciler
from fleetns._sidecar.fights import QUIET_SECONDS, Fights
from fleetns._sidecar.journal import Journal
from fleetns._sidecar.newborns import Newborns
from fleetns._sources.source import Source

_log = logging.getLogger("fleetns")

# A watch that was cut is mended within moments, and that is not worth telling.
_OUTAGE_SECONDS = 3.0
# How often workloads are listed again. A dry run may go on for months, and nothing waits on it.
_HOLD_SECONDS = 15.0
_PREVIEW_SECONDS = 60.0
_SMALL_BATCH = 100


class Snapshot(NamedTuple):
    readings: tuple[Reading, ...]
    trouble: Problem | None
    """Why no bundle can be maintained at all."""
    settled: bool
    """Whether all that the readings ask for has been tried."""
    has_every_repo: bool
    unreachable: bool
    """Whether the trouble is that the API server does not answer."""


class Controller:
    def __init__(
        self,
        source: Source,
        cluster: ClusterState,
        pool: Pool,
        journal: Journal,
        leading: Callable[[], bool],
        *,
        dry_run: bool,
    ) -> None:
        self._source = source
        self._cluster = cluster
        self._reconciler = Reconciler(cluster, pool, dry_run=dry_run)
        self._journal = journal
        self._fights = Fights()
        self._newborns = Newborns(source.refresh)
        self._lock = threading.RLock()
        self._large_batch = threading.Lock()
        """One is enough to keep the writers busy, and each holds its plans in memory."""
        self._desired: DesiredState | None = None
        self._configured: set[str] = set()
        """The repos that are in the configuration, or have left it and may have something left to remove."""
        self._with_holds: set[str] = set()
        self._redeclared: set[str] = set()
        """Queued because what is declared has changed, and not because of drift."""
        self._underway: dict[str, bool] = {}
        """The namespaces being reconciled, and whether the watch has reported each meanwhile."""
        self._failing_since: dict[int, float] = {}
        """By HTTP status, since a server that starts up refuses for a moment."""
        self.leading = leading
        self.queue = WorkQueue()
        self.tried = threading.Event()
        """Set once each repo has been tried, whether or not it could be fetched."""

    def update(self) -> None:
        """Take in the source's state."""
        with self._lock:
            desired = self._source.state()
            self._journal.configuration_changed(desired)
            if desired.read_at is not None and all(reading.is_tried for reading in desired.readings):
                self.tried.set()
            ledger = self._cluster.ledger.view()
            desired = self._with_departed(desired, ledger).without(ledger.faults)
            self.queue.add(self._fights.note_commits(new_commits(self._desired, desired), time.monotonic()))
            change, self._desired = delta(self._desired, desired), desired
            wide = change.everything or change.readings
            if wide:
                affected = desired if change.everything else DesiredState(readings=tuple(change.readings))
                change.namespaces.update(self._cluster.concerning(affected))
            self._redeclared |= change.namespaces
            self.queue.add(sorted(change.namespaces | self._with_holds))
            self._journal.repos_changed(desired.readings, None if wide else change.bundles)

    def distrust(self) -> None:
        """Another replica has led, so all that this one has seen may be out of date."""
        with self._lock:
            self._reconciler.abandon()
            self._journal.states.clear()
            self._source.distrust()
            self.update()

    def begin_term(self) -> None:
        """Start afresh, since the last leader may have left anything."""
        with self._lock:
            self._desired = None
            self._reconciler.clock.restart()
            self.queue.forget_slowness()
            self.update()

    def forget_departed(self, reported: Container[str]) -> None:
        """Those of which nothing is left: no key, no record, and no status object."""
        with self._lock:
            readings = self._desired.readings if self._desired else ()
            recorded = {shard.repo for shard in self._cluster.ledger.view().shards}
            gone = {
                each.repo
                for each in readings
                if each.location is None and each.repo not in reported and each.repo not in recorded
                if not self._cluster.concerning(DesiredState(readings=(each,)))
            }
            if gone & self._configured:
                self._configured -= gone
                self.update()

    def snapshot(self) -> Snapshot:
        with self._lock:
            desired, trouble = self._desired or DesiredState(read_at=None), self.watch_trouble()
            has_every_repo = desired.read_at is not None
            settled = has_every_repo and self.queue.idle and self._may_write()
        unreachable = bool(trouble and trouble.reason == Reason.UNREACHABLE)
        if not has_every_repo:
            trouble = trouble or next(iter(desired.errors), None)
        if trouble:
            desired = desired.without({reading.repo: trouble for reading in desired.readings})
        return Snapshot(desired.readings, trouble, settled, has_every_repo, unreachable)

    def watch_trouble(self) -> Problem | None:
        """Why the copy of the cluster cannot be kept current, once that has lasted."""
        for error in self._watch_errors():
            if time.monotonic() - self._failing_since.get(error.status, math.inf) >= _OUTAGE_SECONDS:
                return replace(error.problems[0], message=f"no namespace is written: {error.message}")
        return None

    def listed(self) -> None:
        """A watch has begun anew, or has failed."""
        with self._lock:
            since, now = self._failing_since, time.monotonic()
            self._failing_since = {e.status: since.get(e.status, now) for e in self._watch_errors()}
            if not self._failing_since:
                self._requeue_all()

    def work(self) -> None:
        while names := self.queue.take(BATCH):
            rounds = self._rounds(names)
            with self._large_batch if len(names) > _SMALL_BATCH else nullcontext():
                has_slow = next(rounds, None)
            if has_slow:
                threading.Thread(target=list, args=(rounds,), name="fleetns slow", daemon=True).start()

    def namespace_changed(self, name: str, old: LiveNamespace | None, new: LiveNamespace | None) -> None:
        with self._lock:
            desired = self._desired
            if name in self._underway:
                self._underway[name] = True
            elif desired and (
                desired.concerns(name, old, new) or self._cluster.ledger.view().records_in(name)
            ):
                self.queue.add([name])
            if new is None:
                self._fights.forget(name)
        if desired and old and new and not old.values.keys() <= new.values.keys() and self.leading():
            for problem in losses(old, new, [bundle for _, bundle in desired.declared_in(name)]):
                self._journal.warn(problem)

    def ledger_changed(self, _: str, old: Shard | None, new: Shard | None) -> None:
        before, after = (shard.records if shard else {} for shard in (old, new))
        differing = (name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
        with self._lock:
            if not (old and new) or (old.fault, old.managed_by) != (new.fault, new.managed_by):
                self.update()
            self._add(differing)

    def account_changed(self, _: str, old: bool | None, new: bool | None) -> None:
        if old != new:
            self._requeue_all()

    def _requeue_all(self) -> None:
        with self._lock:
            if self._desired:
                self._add(self._cluster.concerning(self._desired))

    def _may_write(self) -> bool:
        """A stale list of accounts could make us write as the wrong one. Recovery requeues everything."""
        return self.leading() and not self._watch_errors()

    def _watch_errors(self) -> list[ApiError]:
        return [error for mirror in self._cluster.mirrors if (error := mirror.trouble)]

    def _rounds(self, names: list[str]) -> Iterator[int]:
        """Yields how many slow namespaces are left, each time that the others are back with the queue."""
        left = set(names)
        try:
            for ended in self._reconcile(names):
                left.difference_update(ended)
                self.queue.done(ended)
                if left:
                    yield len(left)
        except Exception:
            if self.leading():
                _log.exception("reconciling failed unexpectedly; it will be tried again")
            for name in left:
                self._underway.pop(name, None)
                self.queue.retry(name)
        finally:
            self.queue.done(left)

    def _reconcile(self, names: list[str]) -> Iterator[list[str]]:
        """Yields the names that it has finished with."""
        with self._lock:
            desired = self._desired
            if desired is None or not self._may_write():
                return
            explained = self._without_unexplained_births(names, desired)
            redeclared = self._redeclared.intersection(explained)
            self._redeclared -= redeclared
            due = [name for name in explained if name in redeclared or not self._backs_off(name, desired)]
            self._underway.update(dict.fromkeys(due, False))
        skipped, started = set(names).difference(due), time.monotonic()
        for outcomes in self._reconciler.reconcile(due, desired):
            with self._lock:
                for outcome in outcomes:
                    self._follow_up(outcome, desired, redeclared=outcome.namespace in redeclared)
                self._follow_holds(outcomes, desired)
            self._journal.reconciled(outcomes, time.monotonic() - started)
            ended, skipped = [*skipped, *(outcome.namespace for outcome in outcomes)], set()
            outcomes.clear()  # A slow namespace may keep this frame alive for long.
            yield ended

    def _without_unexplained_births(self, names: list[str], desired: DesiredState) -> list[str]:
        """Like those with holds, they come back with the next state."""
        ledger, lives = self._cluster.ledger.view(), map(self._cluster.namespace, names)
        waiting = {live.name for live in lives if self._newborns.awaits_reading(live, ledger, desired)}
        self._with_holds |= waiting
        return [name for name in names if name not in waiting]

    def _backs_off(self, name: str, desired: DesiredState) -> bool:
        if not self._fights.pause(name, time.monotonic()):
            return False
        records, pinned = (
            self._cluster.ledger.view().records_in(name),
            pinned_labels(name, desired.pins or ()),
        )
        level_lost = has_lost_level(self._cluster.namespace(name), records.values(), pinned)
        if pause := self._fights.pause(name, time.monotonic(), level_lost=level_lost):
            self.queue.add_after(name, pause)
        return bool(pause)

    def _follow_up(self, outcome: Outcome, desired: DesiredState, *, redeclared: bool) -> None:
        name = outcome.namespace
        bundles = [bundle for _, bundle in desired.declared_in(name)]
        if redeclared:
            self._fights.forget(name)
        elif self._fights.note(outcome, bundles, time.monotonic()):
            self.queue.add_after(name, QUIET_SECONDS)
        elif outcome.reverted and self._fights.suggests_commit(name):
            for repo in {bundle.repo for bundle in bundles}:
                self._source.refresh(repo)
        if outcome.retry:
            self.queue.retry(name, slow=outcome.was_slow)
        else:
            self.queue.forget(name)
        if outcome.expires_at:
            self.queue.add_after(name, max(1.0, outcome.expires_at - time.time()))
        if outcome.depends_on_workloads:
            # On the clock's beat, so that all such namespaces come up in one batch, and share its lists.
            period = _PREVIEW_SECONDS if self._reconciler.dry_run else _HOLD_SECONDS
            self.queue.add_after(name, period - time.monotonic() % period)
        # Most of what the watch reports during a pass is the echo of the pass's own writes.
        if self._underway.pop(name) and self._cluster.namespace(name).version != outcome.version:
            self.queue.add([name])

    def _follow_holds(self, outcomes: list[Outcome], desired: DesiredState) -> None:
        """Each new state may lift a hold. One with a delay needs a reading to be asked for when that ends."""
        self._with_holds.difference_update(outcome.namespace for outcome in outcomes)
        names = [outcome.namespace for outcome in outcomes if outcome.has_holds]
        self._with_holds.update(names)
        if desired is not self._desired:
            self.queue.add(names)
            return
        overdue, now = set(), time.monotonic()
        for name in names:
            for repo, due in self._reconciler.clock.readings_due(name, desired.times_read):
                if due > now:
                    self.queue.add_after(name, due - now)
                else:
                    overdue.add(repo)
        for repo in overdue:
            self._source.refresh(repo)

    def _with_departed(self, desired: DesiredState, ledger: LedgerView) -> DesiredState:
        """Adds the repos that have left the configuration, unless `sync` has taken them over."""
        if desired.managed_by != RUN:
            return desired
        present = {reading.repo for reading in desired.readings}
        self._configured |= present
        managers = ledger.managed_by(besides=present)
        gone = sorted((self._configured | managers.keys()) - present)
        departed = (Reading(repo=name, location=None) for name in gone if managers.get(name, {RUN}) == {RUN})
        return replace(desired, readings=(*desired.readings, *departed))

    def _add(self, names: Iterable[str]) -> None:
        if self._desired:
            self.queue.add(names)
