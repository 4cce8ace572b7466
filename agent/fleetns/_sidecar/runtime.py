"""The parts of a running agent, wired together."""

import logging
import secrets
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from fleetns._config.flags import Flags
from fleetns._kube.client import ApiError, Kube
from fleetns._kube.lease import Leadership, Lease
from fleetns._kube.pool import Pool
from fleetns._kube.watch import Mirror
from fleetns._model.problems import FleetnsError
from fleetns._model.results import Result
from fleetns._plan.records import RUN
from fleetns._reconcile.cluster import ClusterState
from fleetns._sidecar.callback import Callback
from fleetns._sidecar.controller import Controller
from fleetns._sidecar.journal import Journal
from fleetns._sidecar.metrics import Metrics
from fleetns._sidecar.pushes import Pushes
from fleetns._sidecar.status import HealthMonitor, StatusWriter
from fleetns._sidecar.summary import SummaryWriter
from fleetns._sidecar.threads import Threads
from fleetns._sources.source import Source, Watcher
from fleetns._status.health import Health
from fleetns._status.reporter import Reporter

if TYPE_CHECKING:
    from fleetns._identity.certificate import Identity
    from fleetns._sidecar.server import Server
    from fleetns._sidecar.shieldprocess import ShieldProcess

_log = logging.getLogger("fleetns")

# While one worker is busy with a large push, the others repair drift.
_WORKERS = 3
_STATUS_WRITERS = 4
_STOP_SECONDS = 3.5
# Part of that time. The API server goes on calling a pod that is stopping, until its endpoint has gone.
DRAIN_SECONDS = 2.5


class ShieldEndpoint(NamedTuple):
    listen: str
    certificates: Path


class Runtime:
    def __init__(
        self,
        flags: Flags,
        source: Source,
        kube: Kube,
        leadership: Leadership,
        identity: "Identity | None",
        *,
        dry_run: bool,
        listen: str | None,
        shield: ShieldEndpoint | None,
        on_result: Callable[[Result], None] | None,
    ) -> None:
        """Raises `FleetnsError` for what no retry would mend, and otherwise starts."""
        self.source = source
        self._flags = flags
        self._dry_run = dry_run
        self._leadership = leadership
        self._identity = identity
        self._threads = Threads()
        self._stopping = threading.Event()
        self._lease: Lease | None = None
        self._misplaced: str | None = None
        self._mirrors: list[Mirror[Any]] = []
        self._cluster = cluster = ClusterState(kube, flags.agent_namespace, never_as_self=flags.never_as_self)
        self._metrics = metrics = Metrics(source.state, self.health, dry_run=dry_run)
        self._callback = callback = Callback(on_result) if on_result else None
        self._journal = journal = Journal(metrics, callback.add if callback else None, dry_run=dry_run)
        self._writers = writers = Pool(kube.concurrency, "writer")
        self._status_pool = Pool(_STATUS_WRITERS, "status")
        self._controller = Controller(source, cluster, writers, journal, leadership.held, dry_run=dry_run)
        self._monitor = HealthMonitor(self._controller, journal, cluster)
        metrics.leader.set_function(leadership.held)
        metrics.queue_depth.set_function(self._controller.queue.__len__)
        with ExitStack() as undo:
            self._shield = self._serve_shield(shield, undo) if shield else None
            self._server = self._serve(listen) if listen else None
            undo.pop_all()
        self.address = self._server.address if self._server else None
        self.shield_address = self._shield.address if self._shield else None
        if callback:
            self._threads.start("callback", callback.run)
        self._threads.start("start-up", self._come_up)

    def health(self) -> Health:
        return self._monitor.health()

    def unhealthy(self) -> str | None:
        return f"the {self._threads.died[0]} thread has died" if self._threads.died else None

    def unready(self) -> str | None:
        if self._stopping.is_set():
            return "stopping"
        if self._misplaced:
            return self._misplaced
        if self._identity and self._identity.trouble:
            return self._identity.trouble
        for mirror in self._cluster.mirrors:
            if not mirror.listed_at:
                return str(mirror.trouble or "filling the caches")
        if trouble := self._controller.watch_trouble():
            return str(trouble)
        if self._lease and self._lease.trouble and self._lease.trouble.status == 403:
            return str(self._lease.trouble)
        if not self._controller.tried.is_set():
            return str(next(iter(self.source.state().errors), "fetching the repos"))
        return self._shield.unready() if self._shield else None

    def stop(self) -> None:
        deadline = time.monotonic() + _STOP_SECONDS
        self._leadership.resign()
        self._stopping.set()
        if self._shield:
            self._shield.drain()
            time.sleep(DRAIN_SECONDS)
            self._shield.close()
        self._threads.stop.set()
        if self._server:
            self._server.close()
        self._controller.queue.close()
        self.source.close()
        self._journal.unreported.set()
        if self._callback:
            self._callback.close()
        for mirror in self._mirrors:
            mirror.close()
        self._threads.join(deadline - time.monotonic())
        for pool in (self._writers, self._status_pool):
            pool.shutdown(wait=False, cancel_futures=True)

    def _serve(self, listen: str) -> "Server":
        from fleetns._sidecar.server import Server

        pushes = Pushes(self.source, self._pass_on_push)
        server = Server(listen, pushes, self._metrics, unhealthy=self.unhealthy, unready=self.unready)
        self._threads.start("http", server.run)
        _log.info("listening on %s:%d", *server.address)
        return server

    def _serve_shield(self, endpoint: ShieldEndpoint, undo: ExitStack) -> "ShieldProcess":
        from fleetns._sidecar.shieldprocess import ShieldProcess

        shield = ShieldProcess(*endpoint, self.source, self._cluster, dry_run=self._dry_run)
        undo.callback(self._threads.start("shield", shield.run).join)
        undo.callback(shield.close)
        self._metrics.registry.register(shield)
        _log.info("the shield is on %s:%d", *shield.address)
        return shield

    def _source_changed(self) -> None:
        # The shield comes first, since the controller may be busy.
        if self._shield:
            self._shield.update()
        self._controller.update()

    def _pass_on_push(self) -> None:
        """A Service may hand a delivery to a replica that does not write."""
        if self._lease and not self._leadership.held():
            self._lease.nudge()

    def _come_up(self) -> None:
        threads, cluster, controller = self._threads, self._cluster, self._controller
        if identity := self._identity:
            threads.start("certificate", lambda: identity.run(threads.stop))
            if not self._await(identity.issued.is_set):
                return
        self._follow(cluster.namespaces, controller.namespace_changed, controller.listed)
        self._follow(cluster.service_accounts, controller.account_changed, controller.listed)
        self._follow(cluster.ledger.mirror, controller.ledger_changed, controller.listed)
        if not self._await(lambda: all(mirror.listed_at for mirror in cluster.mirrors)):
            return
        if not self._await(self._load_fallback, every=1.0):
            return
        try:
            for warning in cluster.check_home():
                _log.warning("%s", warning)
        except FleetnsError as error:
            _log.error("%s", error)
            self._misplaced = str(error)
            return
        self.source.watch(Watcher(threads.start, threads.stop, self._source_changed, self._metrics.fetched))
        for _ in range(_WORKERS):
            threads.start("worker", controller.work)

        reporter = Reporter(cluster.kube, cluster.home, cluster.agent_namespace, RUN, dry_run=self._dry_run)
        status = StatusWriter(reporter, controller, self._journal, self._status_pool)
        for mirror in (reporter.bundles.mirror, reporter.repos.mirror):
            self._follow(mirror, status.object_changed, status.listed)
        threads.start("status", lambda: status.run(threads.stop))
        threads.start("summary", self._summarize)

        self._lease = Lease(
            cluster.kube,
            cluster.home,
            f"{socket.gethostname()}_{secrets.token_hex(4)}",
            self._leadership,
            taking_over=controller.distrust,
            elected=controller.begin_term,
            nudged=self.source.refresh,
        )
        self._lease.run(self._stopping)

    def _summarize(self) -> None:
        cluster, stop = self._cluster, self._threads.stop
        summary = SummaryWriter(
            cluster.kube, cluster.home, self._flags, self.health, self._leadership.held, dry_run=self._dry_run
        )
        if summary.await_access(stop):
            self._follow(summary.mirror, lambda *_: None, lambda: None)
            summary.run(stop)

    def _follow(self, mirror: Mirror[Any], changed: Callable[..., None], listed: Callable[[], None]) -> None:
        self._mirrors.append(mirror)
        if not self._threads.stop.is_set():
            self._threads.start("watch", lambda: mirror.follow(changed, listed))

    def _load_fallback(self) -> bool:
        try:
            self._cluster.ledger.load_fallback()
        except ApiError as error:
            _log.warning("cannot read the ledger: %s", error)
            return False
        return True

    def _await(self, check: Callable[[], bool], every: float = 0.02) -> bool:
        while not check():
            if self._threads.stop.wait(every):
                return False
        return True
