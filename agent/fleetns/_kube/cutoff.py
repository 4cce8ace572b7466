"""Ends a client's work from another thread. A socket's timeout would not: each byte restarts it."""

import socket
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

from kubernetes.client import ApiClient


class Cutoff:
    """Nothing that is tied to it outlasts `cut`."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._ends: ExitStack | None = ExitStack()

    def tie(self, end: Callable[[], object]) -> None:
        """If it is too late, calls `end` at once and raises `TimeoutError`."""
        with self._lock:
            if self._ends is None:
                end()
                raise TimeoutError("the time is up")
            self._ends.callback(end)

    def tie_sockets(self, client: ApiClient) -> None:
        """Those that the client opens from now on, whether straight or through a proxy."""
        manager = client.rest_client.pool_manager
        manager.pool_classes_by_scheme = {
            scheme: subclass(pool, ConnectionCls=self._tied(pool.ConnectionCls))
            for scheme, pool in manager.pool_classes_by_scheme.items()
        }
        self.tie(manager.clear)

    def cut(self) -> None:
        with self._lock:
            ends, self._ends = self._ends, None
        if ends:
            ends.close()

    def _tied(self, connection_class: Any) -> type:
        def open_socket(connection: object) -> socket.socket:
            opened: socket.socket = connection_class._new_conn(connection)
            twin = opened.dup()  # TLS takes the first one's descriptor away.
            try:
                self.tie(lambda: _shut(twin))
            except TimeoutError:
                opened.close()
                raise
            return opened

        return subclass(connection_class, _new_conn=open_socket)


def subclass(base: type, **members: object) -> type:
    """With the same name, which urllib3 puts in its messages."""
    return type(base.__name__, (base,), members)


def _shut(connection: socket.socket) -> None:
    with connection, suppress(OSError):  # The peer may have closed it.
        connection.shutdown(socket.SHUT_RDWR)
