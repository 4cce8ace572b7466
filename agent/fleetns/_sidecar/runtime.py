"""The parts of a running agent, wired together."""

import logging
import os
import secrets
import shutil
import socket
import tempfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleetns._engine.cluster import ClusterState
from fleetns._engine.links import Links
from fleetns._engine.options import Request, usage
from fleetns._engine.reporter import Reporter
from fleetns._kube.client import ApiError
from fleetns._kube.lease import Lease
from fleetns._kube.watch import Mirror
from fleetns._model.problems import FleetnsError
from fleetns._model.results import Result
from fleetns._sidecar.controller import Controller
from fleetns._sidecar.crew import Crew
from fleetns._sidecar.journal import Journal
from fleetns._sidecar.metrics import Metrics
from fleetns._sidecar.pushes import Pushes
from fleetns._sidecar.sources import Sources
from fleetns._sidecar.status import StatusWriter

if TYPE_CHECKING:
    from fleetns._identity.certificate import Identity

_log = logging.getLogger("fleetns")

# While one worker is busy with a large push, or with a request that hangs, the others repair drift.
_WORKERS = 3
_STATUS_WRITERS = 4
_STOP_SECONDS = 3.5


class Runtime:
    def __init__(
        self,
        request: Request,
        *,
        dry_run: bool,
        listen: str | None,
        identity: str | None,
        on_result: Callable[[Result], None] | None,
    ) -> None:
        """Raises `FleetnsError` for what no retry would mend, and otherwise starts."""
        self._request = request
        self._crew = Crew()
        self._lease: Lease | None = None
        self._misplaced: str | None = None
        self._mirrors: list[Mirror[Any]] = []
        self.address: tuple[str, int] | None = None
        self._close_server: Callable[[], None] = lambda: None
        with ExitStack() as stack:
            self._links = links = Links(request)
            stack.callback(links.close)
            self._identity = self._certify(identity, stack) if identity else None
            self._cluster = ClusterState(links.kube, request.home, never_as_self=request.never_as_self)
            links.kube.may_write = self.leading
            _ = links.upstream
            metrics = Metrics()
            self._journal = Journal(metrics, on_result, dry_run=dry_run)
            writers = _pool(stack, links.kube.concurrency, "writer")
            self._status_pool = _pool(stack, _STATUS_WRITERS, "status")
            self._controller = Controller(request, self._cluster, writers, self._journal, dry_run=dry_run)
            self._controller.leading = self.leading
            self.sources = Sources(
                request, links, _scratch(stack), self._crew, metrics, self._controller.want
            )
            metrics.leader.set_function(self.leading)
            metrics.queue_depth.set_function(self._controller.queue.__len__)
            if listen:
                self._serve(listen, metrics)
            self._cleanup = stack.pop_all()
        self._crew.start("callback", lambda: self._journal.deliver(self._crew.stop))
        self._crew.start("start-up", self._come_up)

    def leading(self) -> bool:
        return not self._crew.stop.is_set() and self._lease is not None and self._lease.held()

    def unhealthy(self) -> str | None:
        return f"the {self._crew.casualties[0]} thread has died" if self._crew.casualties else None

    def unready(self) -> str | None:
        if self._crew.stop.is_set():
            return "stopping"
        if self._misplaced:
            return self._misplaced
        if self._identity and self._identity.trouble:
            return self._identity.trouble
        for mirror in self._cluster.mirrors:
            if not mirror.filled.is_set():
                return str(mirror.trouble or "filling the caches")
        if self._lease and self._lease.trouble and self._lease.trouble.status == 403:
            return str(self._lease.trouble)
        if not self.sources.tried.is_set():
            return str(self.sources.errors[0]) if self.sources.errors else "fetching the repos"
        return None

    def stop(self) -> None:
        self._crew.stop.set()
        self._close_server()
        self._controller.queue.close()
        self.sources.wake()
        self._journal.unreported.set()
        self._journal.undelivered.set()
        for mirror in self._mirrors:
            mirror.close()
        self._crew.join(_STOP_SECONDS)
        self._cleanup.close()

    def _certify(self, user: str, stack: ExitStack) -> "Identity":
        from fleetns._identity.certificate import Identity

        memory = os.environ.get("FLEETNS_KEY_DIR") or ("/dev/shm" if Path("/dev/shm").is_dir() else None)
        identity = Identity(self._links.kube, user, _scratch(stack, memory))
        stack.callback(identity.close)
        self._links.act_as(identity.kube)
        return identity

    def _serve(self, listen: str, metrics: Metrics) -> None:
        from fleetns._sidecar.server import Server

        pushes = Pushes(self.sources, self._pass_on_push)
        server = Server(listen, pushes, metrics, unhealthy=self.unhealthy, unready=self.unready)
        self.address, self._close_server = server.address, server.close
        self._crew.start("http", server.run)
        _log.info("listening on %s:%d", *server.address)

    def _pass_on_push(self) -> None:
        """A Service may hand a delivery to a replica that does not write."""
        if self._lease and not self.leading():
            self._lease.nudge()

    def _come_up(self) -> None:
        crew, cluster = self._crew, self._cluster
        if identity := self._identity:
            crew.start("certificate", lambda: identity.run(crew.stop))
            if not self._await(identity.issued.is_set):
                return
        for mirror in cluster.mirrors:
            self._follow(mirror)
        if not self._await(lambda: all(mirror.filled.is_set() for mirror in cluster.mirrors)):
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
        crew.start("sources", self.sources.run)
        for _ in range(_WORKERS):
            crew.start("worker", self._controller.work)

        reporter = Reporter(cluster.kube, cluster.home, self._request.home)
        status = StatusWriter(reporter, self._controller, self._journal, self._status_pool)
        for mirror in status.mirrors:
            self._follow(mirror)
        crew.start("status", lambda: status.run(crew.stop))

        self._lease = Lease(cluster.kube, cluster.home, f"{socket.gethostname()}_{secrets.token_hex(4)}")
        self._lease.succeeding = self.sources.distrust
        self._lease.elected = self._controller.begin_term
        self._lease.nudged = self.sources.trigger
        self._lease.run(crew.stop)

    def _follow(self, mirror: Mirror[Any]) -> None:
        self._mirrors.append(mirror)
        if not self._crew.stop.is_set():
            self._crew.start("watch", mirror.follow)

    def _load_fallback(self) -> bool:
        try:
            self._cluster.ledger.load_fallback()
        except ApiError as error:
            _log.warning("cannot read the ledger: %s", error)
            return False
        return True

    def _await(self, check: Callable[[], bool], every: float = 0.02) -> bool:
        while not check():
            if self._crew.stop.wait(every):
                return False
        return True


def _pool(stack: ExitStack, threads: int, name: str) -> ThreadPoolExecutor:
    pool = ThreadPoolExecutor(threads, f"fleetns {name}")
    stack.callback(pool.shutdown, wait=False, cancel_futures=True)
    return pool


def _scratch(stack: ExitStack, parent: str | None = None) -> Path:
    try:
        path = tempfile.mkdtemp(prefix="fleetns-", dir=parent)
    except OSError as error:
        raise usage(f"cannot make a scratch directory: {error}", "Mount a writable volume there.") from error
    stack.callback(shutil.rmtree, path, ignore_errors=True)
    return Path(path)
