"""Threads for requests, of which those that hang take no other's turn."""

import threading
import time
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import Executor, Future, wait
from functools import partial
from typing import Any, ParamSpec, TypeVar

P = ParamSpec("P")
T = TypeVar("T")

SLOW_SECONDS = 1.0
"""A job that has run for this long is waiting for something, such as an admission webhook."""
STRETCH = 4
"""With the slow ones, this many times the width may be under way."""

_LOOK_SECONDS = 0.1


class Pool(Executor):
    """Runs `width` jobs at once. Unlike those of `ThreadPoolExecutor`, its threads never delay an exit."""

    def __init__(self, width: int, name: str) -> None:
        self._width = width
        self._name = f"fleetns {name}"
        self._wake = threading.Condition()
        self._waiting: deque[tuple[Future[Any], Callable[[], object]]] = deque()
        self._started: dict[Future[Any], float] = {}
        self._slow: set[Future[Any]] = set()
        self._urgent: set[Future[Any]] = set()
        self._threads = self._idle = 0
        self._is_closed = False

    def submit(self, fn: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> Future[T]:
        return self._add(partial(fn, *args, **kwargs), urgent=False)

    def start(self, job: Callable[[], T]) -> Future[T]:
        """At once, however many are waiting or under way."""
        return self._add(job, urgent=True)

    def await_all_but_slow(self, futures: Sequence[Future[T]]) -> set[Future[T]]:
        """Returns the slow ones. Their turns have gone to other jobs."""
        for future in reversed(futures):  # When the last has ended, few others need a wait.
            while not future.done() and future not in self._slow and wait([future], _LOOK_SECONDS).not_done:
                with self._wake:
                    long_ago = time.monotonic() - SLOW_SECONDS
                    self._slow.update(each for each, at in self._started.items() if at <= long_ago)
                    self._staff()
        return {future for future in futures if not future.done()}

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        with self._wake:
            self._is_closed = True
            for future, _ in self._waiting if cancel_futures else ():
                future.cancel()
            self._wake.notify_all()
            self._wake.wait_for(lambda: not (wait and self._threads))

    def _add(self, job: Callable[[], T], *, urgent: bool) -> Future[T]:
        future = Future[T]()
        with self._wake:
            if self._is_closed:
                raise RuntimeError("the pool has been shut down")
            if urgent:
                self._urgent.add(future)
            self._waiting.insert(0 if urgent else len(self._waiting), (future, job))
            self._staff()
        return future

    def _has_work(self) -> bool:
        if not self._waiting:
            return False
        running = len(self._started)
        has_room = running - len(self._slow) < self._width and running < self._width * STRETCH
        return has_room or self._waiting[0][0] in self._urgent

    def _staff(self) -> None:
        """Sees to it that a thread comes for the next job. That thread does the same."""
        if not self._has_work():
            return
        if self._idle:
            self._wake.notify()
        elif self._threads == len(self._started):
            self._threads += 1
            threading.Thread(target=self._work, name=self._name, daemon=True).start()

    def _work(self) -> None:
        while self._run_next():
            pass

    def _run_next(self) -> bool:
        with self._wake:
            while not self._has_work():
                if self._is_closed or self._idle >= self._width:
                    self._threads -= 1
                    self._wake.notify_all()
                    return False
                self._idle += 1
                self._wake.wait()
                self._idle -= 1
            future, job = self._waiting.popleft()
            self._urgent.discard(future)
            self._started[future] = time.monotonic()
            self._staff()
        try:
            if future.set_running_or_notify_cancel():
                future.set_result(job())
        except BaseException as error:
            future.set_exception(error)
        with self._wake:
            del self._started[future]
            self._slow.discard(future)
        return True
