"""`POST /shield`, over TLS: the program of the shield's process, which shieldprocess.py starts."""

import gc
import logging
import os
import signal
import socket
import ssl
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from functools import partial
from logging.handlers import QueueHandler
from pathlib import Path
from types import SimpleNamespace

from prometheus_client import CollectorRegistry

from fleetns._admission.reviews import Patch, Request, admit, parse_review
from fleetns._sidecar.callers import ARRIVAL_SECONDS, Caller, RefusedError
from fleetns._sidecar.certificates import ServingCertificate
from fleetns._sidecar.link import Link
from fleetns._sidecar.metrics import ShieldMetrics
from fleetns._sidecar.shield import Shield

_log = logging.getLogger("fleetns")

FAILED = "the shield failed unexpectedly, and let a write through as it was"
MAX_REVIEW = 3 * 2**20
"""A review has two copies of an object, and etcd stores none above 1.5 MiB."""
_SMALL_REVIEW = 64 * 1024
_MOST_LARGE_REVIEWS = 2
# Parsing takes its time and memory by the value, not by the byte. A usual review has a few hundred.
_MOST_VALUES = 40_000
_MOST_VALUES_AT_BIRTH = 1_000
MOST_CONNECTIONS = 192
# The Fleet agent deploys 50 bundles at once.
MOST_BIRTHS = 64


class ShieldServer:
    """Each connection has a thread."""

    def __init__(self, certificates: Path, shield: Shield, sidecar: Link) -> None:
        self._certificate = ServingCertificate(certificates)
        self._certificate.current()  # For its warning, if it has expired.
        self._shield = shield
        self._sidecar = sidecar
        self._registry = CollectorRegistry()
        self._metrics = ShieldMetrics(self._registry)
        self._metrics.expiry.set_function(lambda: self._certificate.current().expires_at)
        self._connections: list[ssl.SSLSocket] = []
        """The oldest first."""
        self._connections_lock = threading.Lock()
        # A thread that waits for a birth outlives its connection.
        self._threads = threading.Semaphore(MOST_CONNECTIONS + MOST_BIRTHS)
        self._large = threading.Semaphore(_MOST_LARGE_REVIEWS)
        self._births = threading.Semaphore(MOST_BIRTHS)
        self._parsing = threading.Lock()
        """A parsed review may be far larger than its bytes, so there is one at a time, apart from births."""
        self._draining = threading.Event()

    def obey(self) -> None:
        """The process ends with the sidecar, however that ends."""
        try:
            self._sidecar.serve(
                {
                    "declare": self._shield.declare,
                    "collect": lambda: list(self._registry.collect()),
                    "drain": self._draining.set,
                }
            )
        finally:
            os._exit(1)

    def accept(self, listener: socket.socket) -> None:
        """The oldest connection makes way, so idle ones cannot keep the API server out."""
        while True:
            try:
                with listener.accept()[0] as plain:
                    plain.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    plain.settimeout(ARRIVAL_SECONDS)
                    tls = self._certificate.current().context
                    connection = tls.wrap_socket(plain, server_side=True, do_handshake_on_connect=False)
            except OSError:  # It was reset while it waited, or file descriptors have run out.
                time.sleep(0.001)
                continue
            with self._connections_lock, suppress(OSError):
                self._connections.append(connection)
                if len(self._connections) > MOST_CONNECTIONS:
                    # Beneath TLS, which its own thread is using.
                    socket.socket.shutdown(self._connections.pop(0), socket.SHUT_RDWR)
            self._threads.acquire()
            threading.Thread(target=self._attend, args=(connection,), daemon=True).start()

    def _attend(self, connection: ssl.SSLSocket) -> None:
        try:
            connection.do_handshake()
        except OSError:
            self._metrics.refusals.labels("handshake").inc()
        else:
            with suppress(OSError):
                self._converse(Caller(connection))
        finally:
            with self._connections_lock, connection, suppress(ValueError):
                self._connections.remove(connection)
            self._threads.release()

    def _converse(self, caller: Caller) -> None:
        """While it drains, each answer is the last, so that the next review goes to another replica."""
        is_last = False
        while not is_last:
            try:
                is_last = self._answer_next(caller)
            except RefusedError as refusal:
                self._metrics.refusals.labels(refusal.cause).inc()
                caller.refuse(refusal.with_traceback(None))  # That would keep the body in memory.
                return

    def _answer_next(self, caller: Caller) -> bool:
        length = caller.await_request()
        if length > MAX_REVIEW:
            raise RefusedError("oversized", 413, f"the review is above the limit of {MAX_REVIEW:,} bytes")
        with _if_free(self._large) if length > _SMALL_REVIEW else nullcontext(True) as has_room:
            if not has_room:
                raise RefusedError("busy", 429, "too many large reviews at once")
            answer = self._review(caller.read_body(length))
            caller.answer(answer, is_last=(is_last := self._draining.is_set()))
        return is_last

    def _review(self, body: bytes) -> bytes:
        began, values = time.monotonic(), sum(map(body.count, (b",", b"{", b"[")))
        if values > _MOST_VALUES:
            raise RefusedError("oversized", 413, f"the review is above the limit of {_MOST_VALUES:,} values")
        with self._parsing:
            if not (request := parse_review(body)):
                raise RefusedError("malformed", 400, "not an AdmissionReview of a namespace")
            if not self._shield.acts_on(request):
                return self._admit(request, [], began)
            if request.operation == "UPDATE" and not self._shield.needs_reading(request):
                return self._admit(request, self._patch_for_update(request), began)
            if len(body) > _SMALL_REVIEW or values > _MOST_VALUES_AT_BIRTH:
                return self._admit(request, [], began, "busy")
        with _if_free(self._births) as has_room:
            if has_room:
                return self._admit(request, self._sidecar.call("birth", request).result(), began)
        return self._admit(request, [], began, "busy")

    def _patch_for_update(self, request: Request) -> Patch | None:
        try:
            return self._shield.patch_for_update(request)
        except Exception:
            _log.exception(FAILED)
            return None

    def _admit(self, request: Request, patch: Patch | None, began: float, result: str = "") -> bytes:
        """`patch` is None where a bug kept it from being made."""
        answer = admit(request, patch or [], self._shield.warnings_for(request))
        operation = request.operation.lower()
        result = result or ("error" if patch is None else "changed" if patch else "unchanged")
        self._metrics.reviews.labels(operation, result).inc()
        self._metrics.seconds.labels(operation).observe(time.monotonic() - began)
        return answer


@contextmanager
def _if_free(places: threading.Semaphore) -> Iterator[bool]:
    taken = places.acquire(blocking=False)
    try:
        yield taken
    finally:
        if taken:
            places.release()


def _main(listener: str, link: str, certificates: str, agent_namespace: str, dry_run: str) -> None:
    # A supervisor may signal both processes, and this one has to answer until the sidecar has drained.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    sidecar = Link(socket.socket(fileno=int(link)))
    logging.root.addHandler(QueueHandler(SimpleNamespace(put_nowait=partial(sidecar.call, "log"))))
    _log.setLevel(logging.INFO)
    server = ShieldServer(Path(certificates), Shield(agent_namespace, dry_run=dry_run == "1"), sidecar)
    gc.freeze()  # A review must not wait while the imports are searched for garbage.
    threading.Thread(target=server.obey, daemon=True).start()
    server.accept(socket.socket(fileno=int(listener)))


if __name__ == "__main__":
    _main(*sys.argv[1:])
