"""`POST /shield`, over TLS: the program of the shield's process, which shieldprocess.py starts."""

import asyncio
import gc
import logging
import signal
import socket
import sys
import threading
import time
from contextlib import suppress
from functools import partial
from logging.handlers import QueueHandler
from pathlib import Path
from types import SimpleNamespace

from aiohttp import web
from prometheus_client import CollectorRegistry

from fleetns._admission.reviews import Patch, Request, admit, parse_review
from fleetns._admission.shield import PATH
from fleetns._sidecar.certificates import ServingCertificate
from fleetns._sidecar.link import Link
from fleetns._sidecar.listening import started
from fleetns._sidecar.metrics import ShieldMetrics
from fleetns._sidecar.shield import Shield

_log = logging.getLogger("fleetns")

FAILED = "the shield failed unexpectedly, and let a write through as it was"
MAX_REVIEW = 3 * 2**20
"""A review has two copies of an object, and etcd stores none above 1.5 MiB."""
# Parsing takes its time and memory by the value, not by the byte. A usual review has a few hundred.
_MOST_VALUES = 100_000
# Bodies are held in memory, and so is a TLS buffer for each connection.
_SMALL_REVIEW = 64 * 1024
_MOST_LARGE_REVIEWS = 4
MOST_CONNECTIONS = 192
# The Fleet agent deploys 50 bundles at once.
MOST_BIRTHS = 64
_ARRIVAL_SECONDS = 2
# Longer than the API server keeps an idle connection, so that none is closed under a new review.
_IDLE_SECONDS = 120


class ShieldServer:
    def __init__(self, listener: socket.socket, certificates: Path, shield: Shield, sidecar: Link) -> None:
        self._certificate = ServingCertificate(certificates)
        self._socket = listener
        self._socket.setblocking(False)
        self._shield = shield
        self._sidecar = sidecar
        self._registry = CollectorRegistry()
        self._metrics = ShieldMetrics(self._registry)
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._connections: dict[socket.socket, asyncio.Task[None]] = {}
        """The oldest first, each with its handshake."""
        self._large = self._births = 0
        self._draining = False
        self._metrics.expiry.set_function(lambda: self._certificate.expires_at)

    def run(self) -> None:
        threading.Thread(target=self._obey, daemon=True).start()
        with asyncio.Runner(loop_factory=lambda: self._loop) as runner:
            runner.run(self._serve())

    def _obey(self) -> None:
        """It ends with the sidecar, however that ends."""
        try:
            self._sidecar.serve(
                {
                    "declare": self._shield.declare,
                    "collect": lambda: list(self._registry.collect()),
                    "drain": self._drain,
                    "close": self._close,
                }
            )
        finally:
            self._close()

    def _drain(self) -> None:
        """Each answer ends its connection, so that the API server's next one goes to another replica."""
        self._draining = True

    def _close(self) -> None:
        with suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._closed.set)

    async def _serve(self) -> None:
        app = web.Application(client_max_size=MAX_REVIEW + 1)
        app.add_routes([web.post(PATH, self._review)])
        runner = await started(app, idle_seconds=_IDLE_SECONDS)
        assert runner.server
        with self._socket:
            async with asyncio.TaskGroup() as group:
                chores = group.create_task(self._accept(runner.server)), group.create_task(self._renew())
                await self._closed.wait()
                for chore in chores:
                    chore.cancel()
        await runner.cleanup()
        for connection in self._connections:
            _hang_up(connection)

    async def _renew(self) -> None:
        """Keeps the expiry's metric right while no new connection comes."""
        while True:
            await asyncio.sleep(1)
            self._certificate.refresh()

    async def _accept(self, server: web.Server) -> None:
        """The oldest connection makes way, so idle ones cannot keep the API server out."""
        while True:
            try:
                connection, _ = await self._loop.sock_accept(self._socket)
            except OSError:  # It was reset while it waited, or file descriptors have run out.
                await asyncio.sleep(0.01)
                continue
            self._connections = {each: task for each, task in self._connections.items() if each.fileno() >= 0}
            self._connections[connection] = asyncio.create_task(self._shake_hands(server, connection))
            if len(self._connections) > MOST_CONNECTIONS:
                _hang_up(oldest := next(iter(self._connections)))
                del self._connections[oldest]
            await asyncio.sleep(0)  # An accept that need not wait lets nothing else run.

    async def _shake_hands(self, server: web.Server, connection: socket.socket) -> None:
        try:
            await self._loop.connect_accepted_socket(
                server,
                connection,
                ssl=self._certificate.context,
                ssl_handshake_timeout=_ARRIVAL_SECONDS,
                ssl_shutdown_timeout=_ARRIVAL_SECONDS,
            )
        except OSError:
            self._metrics.refusals.labels("handshake").inc()

    async def _review(self, http: web.Request) -> web.Response:
        began = time.monotonic()
        request, size = await self._read(http)
        patch: Patch | None = []
        if request.operation in ("CREATE", "UPDATE"):
            operation = request.operation.lower()
            try:
                patch = await self._patch_for(request, size)
                result = "error" if patch is None else "changed" if patch else "unchanged"
            except _BusyError:
                result = "busy"
            except Exception:
                _log.exception(FAILED)
                result = "error"
            self._metrics.reviews.labels(operation, result).inc()
            self._metrics.seconds.labels(operation).observe(time.monotonic() - began)
        body = admit(request, patch or [], self._shield.warnings_for(request))
        response = web.Response(body=body, content_type="application/json")
        if self._draining:
            response.force_close()
        return response

    async def _patch_for(self, request: Request, size: int) -> Patch | None:
        """None if the sidecar has failed at it."""
        if not self._shield.acts_on(request):
            return []
        if request.operation == "UPDATE" and (known := self._shield.patch_for_update(request)) is not None:
            return known
        if self._births >= MOST_BIRTHS or size > _SMALL_REVIEW:
            raise _BusyError
        self._births += 1
        try:
            patch: Patch | None = await asyncio.wrap_future(self._sidecar.call("birth", request))
            return patch
        finally:
            self._births -= 1

    async def _read(self, http: web.Request) -> tuple[Request, int]:
        size = MAX_REVIEW if http.content_length is None else http.content_length
        too_large = web.HTTPRequestEntityTooLarge(MAX_REVIEW, size)
        if size > MAX_REVIEW:
            raise self._refusal("oversized", too_large)
        is_large = size > _SMALL_REVIEW
        if is_large and self._large >= _MOST_LARGE_REVIEWS:
            raise self._refusal("busy", web.HTTPTooManyRequests(text="too many large reviews at once\n"))
        self._large += is_large
        try:
            async with asyncio.timeout(_ARRIVAL_SECONDS):
                body = await http.read()
        except web.HTTPRequestEntityTooLarge:
            raise self._refusal("oversized", too_large) from None
        except TimeoutError:
            raise self._refusal("slow", web.HTTPRequestTimeout(text="the review took too long\n")) from None
        finally:
            self._large -= is_large
        if sum(map(body.count, (b",", b"{", b"["))) > _MOST_VALUES:
            raise self._refusal("oversized", too_large)
        if request := parse_review(body):
            return request, len(body)
        raise self._refusal("malformed", web.HTTPBadRequest(text="not an AdmissionReview of a namespace\n"))

    def _refusal(self, cause: str, answer: web.HTTPException) -> web.HTTPException:
        self._metrics.refusals.labels(cause).inc()
        answer.force_close()
        return answer


class _BusyError(Exception):
    pass


def _hang_up(connection: socket.socket) -> None:
    """Its transport then sees the end, and closes it."""
    with suppress(OSError):
        connection.shutdown(socket.SHUT_RDWR)


def _main(listener: str, link: str, certificates: str, agent_namespace: str, dry_run: str) -> None:
    # A supervisor may signal both processes, and this one has to answer until the sidecar has drained.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sidecar = Link(socket.socket(fileno=int(link)))
    logging.root.addHandler(QueueHandler(SimpleNamespace(put_nowait=partial(sidecar.call, "log"))))
    _log.setLevel(logging.INFO)
    shield = Shield(agent_namespace, dry_run=dry_run == "1")
    server = ShieldServer(socket.socket(fileno=int(listener)), Path(certificates), shield, sidecar)
    gc.freeze()  # A review must not wait while the imports are searched for garbage.
    server.run()


if __name__ == "__main__":
    _main(*sys.argv[1:])
