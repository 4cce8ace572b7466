"""The HTTP endpoints: webhook, probes and metrics."""

import asyncio
import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext, suppress
from functools import partial

from aiohttp import web
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from fleetns._sidecar.listening import bind
from fleetns._sidecar.metrics import Metrics
from fleetns._sidecar.pushes import Answer, Pushes
from fleetns._sidecar.webhook import MAX_BODY

Probe = Callable[[], str | None]
"""Says what is wrong, if anything is."""

_RESULTS = {200: "ignored", 202: "accepted", 401: "unauthorized"}
# Bodies are held in memory, so only so many deliveries are taken at once, and few large ones.
_MOST_DELIVERIES = 128
_SMALL_BODY = 128 * 1024
_BODY_SECONDS = 10
# So are headers, at up to three times their size.
_MOST_CONNECTIONS = 160
_MOST_HEADERS = 64
_LARGEST_HEADER = 2048


class Server:
    def __init__(
        self, listen: str, pushes: Pushes, metrics: Metrics, *, unhealthy: Probe, unready: Probe
    ) -> None:
        """Binds at once, so that a port in use is an error for the caller."""
        self._socket = bind("--listen", listen)
        self._pushes = pushes
        self._metrics = metrics
        self._probes = {"/healthz": unhealthy, "/readyz": unready}
        self._loop = asyncio.new_event_loop()
        self._closed = asyncio.Event()
        self._large = asyncio.Semaphore(2)
        self._deliveries = 0
        self._workers = ThreadPoolExecutor(2, "fleetns webhook")
        self.address: tuple[str, int] = self._socket.getsockname()[:2]

    def run(self) -> None:
        try:
            self._loop.run_until_complete(self._serve())
        finally:
            self._workers.shutdown(wait=False, cancel_futures=True)
            self._loop.close()

    def close(self) -> None:
        with suppress(RuntimeError):  # The loop has ended already.
            self._loop.call_soon_threadsafe(self._closed.set)

    async def _serve(self) -> None:
        app = web.Application(client_max_size=MAX_BODY + 1)
        app.add_routes([web.get(path, self._probe) for path in self._probes])
        # As in Fleet, a push may come to any path, since an ingress may have rewritten it.
        app.add_routes([web.get("/metrics", self._scrape), web.post("/{path:.*}", self._webhook)])
        # A stranger's malformed request is not worth a traceback in the log.
        quiet = logging.Logger("fleetns.http", logging.CRITICAL)
        runner = web.AppRunner(
            app,
            access_log=None,
            logger=quiet,
            auto_decompress=False,
            keepalive_timeout=30,
            max_headers=_MOST_HEADERS,
            max_field_size=_LARGEST_HEADER,
            shutdown_timeout=0.5,
        )
        await runner.setup()
        assert runner.server
        listener = await self._loop.create_server(partial(self._accept, runner.server), sock=self._socket)
        await self._closed.wait()
        listener.close()
        await runner.cleanup()

    def _accept(self, server: web.Server) -> web.RequestHandler:
        self._loop.call_soon(_make_room, server)  # By then it knows those that were accepted with this one.
        return server()

    async def _probe(self, request: web.Request) -> web.Response:
        trouble = self._probes[request.path]()
        return web.Response(status=503 if trouble else 200, text=f"{trouble or 'ok'}\n")

    async def _scrape(self, _: web.Request) -> web.Response:
        # It waits for locks, and the probes must not.
        text = await asyncio.to_thread(generate_latest, self._metrics.registry)
        return web.Response(body=text, headers={"Content-Type": CONTENT_TYPE_LATEST})

    async def _webhook(self, request: web.Request) -> web.Response:
        self._deliveries += 1
        try:
            answer = await self._answer(request)
        except web.HTTPRequestEntityTooLarge:
            answer = _TOO_LARGE
        except TimeoutError:
            answer = Answer(408, "the body took too long to arrive")
        finally:
            self._deliveries -= 1
        self._metrics.webhooks.labels(_RESULTS.get(answer.status, "refused")).inc()
        return web.Response(status=answer.status, text=f"{answer.text}\n")

    async def _answer(self, request: web.Request) -> Answer:
        size = request.content_length
        if size and size > MAX_BODY:
            return _TOO_LARGE
        if self._deliveries > _MOST_DELIVERIES:
            return Answer(429, "too many deliveries at once")
        async with nullcontext() if size is not None and size <= _SMALL_BODY else self._large:
            async with asyncio.timeout(_BODY_SECONDS):
                body = await request.read()
            return await self._loop.run_in_executor(
                self._workers, self._pushes.receive, request.headers, body
            )


def _make_room(server: web.Server) -> None:
    """The oldest connection makes way, so idle ones cannot keep the probes out."""
    transports = [each.transport for each in server.connections if each.transport]
    for transport in transports[: 1 - _MOST_CONNECTIONS]:
        transport.abort()


_TOO_LARGE = Answer(413, f"the body is larger than the limit of {MAX_BODY:,} bytes")
