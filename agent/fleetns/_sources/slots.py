"""Bounding how many gits start at once."""

import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager


class FetchSlots:
    """A slow git loses its slot, so it holds up nobody for long. Failing repos have slots of their own."""

    def __init__(self, count: int = 6, lease: float = 1.0) -> None:
        self._count = count
        self._lease = lease
        self._freed = {True: threading.Condition(), False: threading.Condition()}
        self._expiries: dict[bool, dict[object, float]] = {True: {}, False: {}}

    @contextmanager
    def slot(self, *, failing: bool) -> Iterator[None]:
        ticket, freed, expiries = object(), self._freed[failing], self._expiries[failing]
        with freed:
            while len(live := [at for at in expiries.values() if at > time.monotonic()]) >= self._count:
                freed.wait(min(live) - time.monotonic())
            expiries[ticket] = time.monotonic() + self._lease
        try:
            yield
        finally:
            with freed:
                del expiries[ticket]
                freed.notify()
