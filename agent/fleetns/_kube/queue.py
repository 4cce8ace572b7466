"""A queue of keys to reconcile."""

import heapq
import itertools
import threading
import time
from collections.abc import Iterable

_MOST_SLOW = 16
_FIRST_BACKOFF = 0.25
_LONGEST_BACKOFF = 30.0


class WorkQueue:
    """Holds each key once, and never hands out one that is being worked on.

    A key added meanwhile comes round again after `done`, so no change is missed. Keys that have failed slowly
    come after all others, and only a few are worked on at once.
    """

    def __init__(self) -> None:
        self._wake = threading.Condition()
        self._ready: dict[str, None] = {}
        self._slow: set[str] = set()
        self._ready_slow: dict[str, None] = {}
        self._working: set[str] = set()
        self._again: set[str] = set()
        self._due: dict[str, float] = {}
        self._timers: list[tuple[float, str]] = []
        self._failures: dict[str, int] = {}
        self._closed = False

    def __len__(self) -> int:
        return len(self._ready) + len(self._ready_slow) + len(self._again)

    @property
    def idle(self) -> bool:
        """Nothing is ready or being worked on. Delayed keys and slow ones do not count."""
        with self._wake:
            return not self._ready and self._working <= self._slow

    def add(self, keys: Iterable[str]) -> None:
        with self._wake:
            for key in keys:
                self._admit(key)
            self._wake.notify()

    def add_after(self, key: str, delay: float) -> None:
        """Of several delays for one key, the shortest holds."""
        due = time.monotonic() + delay
        with self._wake:
            if due < self._due.get(key, float("inf")):
                self._due[key] = due
                heapq.heappush(self._timers, (due, key))
                if len(self._timers) > 2 * len(self._due):  # An overtaken timer would stay until it is due.
                    self._timers = sorted((at, each) for each, at in self._due.items())
                self._wake.notify()

    def retry(self, key: str, *, slow: bool = False) -> None:
        """Add the key after a delay that doubles with each call, until `forget`."""
        with self._wake:
            (self._slow.add if slow else self._slow.discard)(key)
            failures = self._failures.get(key, 0)
            self._failures[key] = min(failures + 1, 32)
            self.add_after(key, min(_LONGEST_BACKOFF, _FIRST_BACKOFF * 2**failures))

    def forget(self, key: str) -> None:
        with self._wake:
            self._failures.pop(key, None)
            self._slow.discard(key)

    def forget_slowness(self) -> None:
        with self._wake:
            self._ready |= self._ready_slow
            self._slow, self._ready_slow = set(), {}
            self._wake.notify()

    def take(self, limit: int = 1) -> list[str]:
        """Wait for keys, and return up to `limit` of them. Empty means that the queue is closed."""
        with self._wake:
            while not self._closed:
                wait = self._admit_due()
                lane = self._ready or self._ready_slow
                room = limit if self._ready else min(limit, _MOST_SLOW - len(self._working & self._slow))
                if keys := list(itertools.islice(lane, max(0, room))):
                    for key in keys:
                        del lane[key]
                    self._working.update(keys)
                    if self._ready or self._ready_slow or self._timers:
                        self._wake.notify()
                    return keys
                self._wake.wait(wait)
            return []

    def done(self, keys: Iterable[str]) -> None:
        with self._wake:
            for key in keys:
                self._working.discard(key)
                if key in self._again:
                    self._again.remove(key)
                    self._admit(key)
            self._wake.notify()

    def close(self) -> None:
        with self._wake:
            self._closed = True
            self._wake.notify_all()

    def _admit(self, key: str) -> None:
        if key in self._working:
            self._again.add(key)
        else:
            (self._ready_slow if key in self._slow else self._ready)[key] = None

    def _admit_due(self) -> float | None:
        """Returns the time until the next timer."""
        now = time.monotonic()
        while self._timers and self._timers[0][0] <= now:
            due, key = heapq.heappop(self._timers)
            if self._due.get(key) == due:
                del self._due[key]
                self._admit(key)
        return self._timers[0][0] - now if self._timers else None
