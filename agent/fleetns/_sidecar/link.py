"""Calls between the sidecar and the shield's process, over a socket pair that only they hold."""

import pickle
import socket
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from itertools import count
from queue import SimpleQueue
from typing import Any


class Link:
    """Calls arrive in order. Making one never waits, even if the other end has stopped reading."""

    def __init__(self, end: socket.socket) -> None:
        self._end = end
        self._numbers = count()
        self._waiting: dict[int, Future[Any]] = {}
        self._outbox = SimpleQueue[bytes]()

    def call(self, name: str, *arguments: object) -> Future[Any]:
        number = next(self._numbers)
        future = self._waiting[number] = Future()
        future.set_running_or_notify_cancel()  # So that a caller who gives up cannot cancel it.
        self._outbox.put(pickle.dumps((number, name, arguments)))
        return future

    def serve(self, functions: Mapping[str, Callable[..., object]]) -> None:
        """Until the other end has gone. A function that has to wait returns a `Future`."""
        sender = threading.Thread(target=self._send, name="fleetns link", daemon=True)
        sender.start()
        with self._end, self._end.makefile("rb") as stream:
            with suppress(EOFError, ConnectionError, pickle.UnpicklingError):
                while True:
                    number, name, content = pickle.load(stream)
                    if name is None:
                        self._waiting.pop(number).set_result(content)
                    elif isinstance(result := functions[name](*content), Future):
                        result.add_done_callback(partial(self._reply_with, number))
                    else:
                        self._reply(number, result)
            self._outbox.put(b"")
            sender.join()

    def _reply_with(self, number: int, done: Future[Any]) -> None:
        self._reply(number, None if done.cancelled() else done.result())

    def _reply(self, number: int, result: object) -> None:
        self._outbox.put(pickle.dumps((number, None, result)))

    def _send(self) -> None:
        with suppress(OSError):
            while message := self._outbox.get():
                self._end.sendall(message)
