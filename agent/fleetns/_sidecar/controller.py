"""The loop: watches and new readings put namespaces on a queue, and workers reconcile them in batches."""

import logging
import threading
import time
from collections.abc import Callable, Iterable
from concurrent.futures import Executor
from dataclasses import replace

from fleetns._config.configuration import Configuration
from fleetns._engine.cluster import ClusterState
from fleetns._engine.ledger_format import Shard
from fleetns._engine.options import Request
from fleetns._engine.outcome import Outcome
from fleetns._engine.reconciler import BATCH, Reconciler
from fleetns._engine.repos import RepoState, intent_of
from fleetns._kube.queue import WorkQueue
from fleetns._model.declarations import Reading
from fleetns._plan.delta import delta
from fleetns._plan.intent import Intent, RepoIntent
from fleetns._plan.live import LiveNamespace
from fleetns._plan.losses import losses
from fleetns._plan.records import MANAGED_BY_RUN
from fleetns._sidecar.fights import QUIET_SECONDS, Fights
from fleetns._sidecar.journal import Journal

_log = logging.getLogger("fleetns")


class Controller:
    def __init__(
        self, request: Request, cluster: ClusterState, pool: Executor, journal: Journal, *, dry_run: bool
    ) -> None:
        self._request = request
        self._cluster = cluster
        self._reconciler = Reconciler(cluster, pool, dry_run=dry_run)
        self._journal = journal
        self._fights = Fights()
        self._lock = threading.RLock()
        self._given: tuple[Configuration, list[RepoState]] | None = None
        self._intent: Intent | None = None
        self._states: list[RepoState] = []
        self._managed: set[str] = set()
        self._from_git: set[str] = set()
        """Queued because what is declared has changed, and not because of drift."""
        self._underway: dict[str, bool] = {}
        """The namespaces being reconciled, and whether the watch has reported each meanwhile."""
        self.queue = WorkQueue()
        self.leading: Callable[[], bool] = lambda: False
        cluster.namespaces.changed = self._namespace_changed
        cluster.ledger.mirror.changed = self._ledger_changed
        cluster.service_accounts.changed = lambda _, old, new: self._requeue_all() if old != new else None
        for mirror in cluster.mirrors:
            mirror.listed = self._requeue_all

    def want(self, configuration: Configuration, states: list[RepoState]) -> None:
        with self._lock:
            self._given = configuration, states
            faults = self._cluster.ledger.view().faults
            states = [
                replace(s, errors=(*s.errors, faults[s.name])) if s.name in faults else s for s in states
            ]
            self._states = states = [*states, *self._departed(states)]
            intent = intent_of(self._request, configuration, states)
            if self._request.covers_configuration:
                intent = replace(intent, pins=configuration.pins)
            change, self._intent = delta(self._intent, intent), intent
            if change.everything or change.repos:
                wide = intent if change.everything else Intent(repos=tuple(change.repos))
                change.namespaces.update(self._cluster.concerning(wide))
            self._from_git |= change.namespaces
            self.queue.add(sorted(change.namespaces))
            self._journal.repos_changed(states, None if change.everything or change.repos else change.bundles)

    def begin_term(self) -> None:
        """Start afresh, since the last leader may have left anything."""
        with self._lock:
            self._managed |= self._recorded_as_managed()
            if self._given:
                self._intent = None
                self.want(*self._given)

    def snapshot(self) -> tuple[list[RepoState], bool]:
        """The repos, and whether all that they ask for has been tried."""
        with self._lock:
            return self._states, self.queue.idle and self._able()

    def work(self) -> None:
        while names := self.queue.take(BATCH):
            try:
                self._reconcile(names)
            except Exception:
                if self.leading():
                    _log.exception("reconciling failed unexpectedly; it will be tried again")
                for name in names:
                    self._underway.pop(name, None)
                    self.queue.retry(name)
            finally:
                self.queue.done(names)

    def _able(self) -> bool:
        """A stale list of accounts could make us write as the wrong one. Recovery requeues everything."""
        return self.leading() and not any(mirror.trouble for mirror in self._cluster.mirrors)

    def _reconcile(self, names: list[str]) -> None:
        with self._lock:
            intent = self._intent
            if intent is None or not self._able():
                return
            from_git = self._from_git.intersection(names)
            self._from_git -= from_git
            due = [name for name in names if name in from_git or not self._held_back(name)]
            self._underway.update(dict.fromkeys(due, False))
        started = time.monotonic()
        outcomes = self._reconciler.reconcile(due, intent)
        with self._lock:
            for outcome in outcomes:
                self._follow_up(outcome, from_git=outcome.namespace in from_git)
        self._journal.reconciled(outcomes, intent, time.monotonic() - started)

    def _held_back(self, name: str) -> bool:
        if pause := self._fights.pause(name, time.monotonic()):
            self.queue.add_after(name, pause)
        return bool(pause)

    def _follow_up(self, outcome: Outcome, *, from_git: bool) -> None:
        name = outcome.namespace
        if from_git:
            self._fights.forget(name)
        elif self._fights.note(outcome, time.monotonic()):
            self.queue.add_after(name, QUIET_SECONDS)
        if outcome.retry:
            self.queue.retry(name)
        else:
            self.queue.forget(name)
        # Most of what the watch reports during a pass is the echo of the pass's own writes.
        if self._underway.pop(name) and self._cluster.namespace(name).version != outcome.version:
            self.queue.add([name])

    def _departed(self, states: list[RepoState]) -> list[RepoState]:
        """Repos that `run` has managed and that have left the configuration."""
        if not self._request.covers_configuration:
            return []
        configured = {state.name for state in states}
        self._managed |= configured
        gone = sorted(self._managed - configured)
        if not gone:
            return []
        ledger = self._cluster.ledger.view()
        recorded = {shard.repo for shard in ledger.shards}
        awaited = tuple(
            state.name
            for state in states
            if not (ledger.knows_all_of(state.intent) if state.intent else state.name in recorded)
        )
        intents = (RepoIntent(Reading(repo=name), departed=True, awaited=awaited) for name in gone)
        return [RepoState(name=intent.reading.repo, intent=intent) for intent in intents]

    def _recorded_as_managed(self) -> set[str]:
        records = self._cluster.ledger.view().records()
        return {record.repo for record in records if record.origin == MANAGED_BY_RUN}

    def _namespace_changed(self, name: str, old: LiveNamespace | None, new: LiveNamespace | None) -> None:
        with self._lock:
            intent = self._intent
            if name in self._underway:
                self._underway[name] = True
            elif intent and (intent.concerns(name, old, new) or self._cluster.ledger.view().records_in(name)):
                self.queue.add([name])
            if new is None:
                self._fights.forget(name)
        if intent and old and new and not old.values.keys() <= new.values.keys() and self.leading():
            for problem in losses(old, new, [bundle for _, bundle in intent.declared_in(name)]):
                self._journal.warn(problem)

    def _ledger_changed(self, _: str, old: Shard | None, new: Shard | None) -> None:
        before, after = (shard.records if shard else {} for shard in (old, new))
        differing = (name for name in before.keys() | after.keys() if before.get(name) != after.get(name))
        with self._lock:
            if any(shard and shard.fault for shard in (old, new)):
                self.begin_term()
            self._add(differing)

    def _requeue_all(self) -> None:
        with self._lock:
            if self._intent:
                self._add(self._cluster.concerning(self._intent))

    def _add(self, names: Iterable[str]) -> None:
        if self._intent:
            self.queue.add(names)
