"""Calls the host's `on_result`, on a thread of its own so that it can hold nothing up."""

import logging
import threading
from collections import deque
from collections.abc import Callable

from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Result
from fleetns._model.text import counted

_log = logging.getLogger("fleetns")

_MOST_WAITING = 50_000
"""Changes and problems. A first sync of 10,000 bundles has about this many."""


class Callback:
    """When it falls too far behind, it misses the oldest results, and is told so."""

    def __init__(self, on_result: Callable[[Result], None]) -> None:
        self._on_result = on_result
        self._wake = threading.Condition()
        self._results: deque[Result] = deque()
        self._waiting = self._missed = 0
        self._is_closed = False

    def add(self, result: Result) -> None:
        with self._wake:
            self._results.append(result)
            self._waiting += _size(result)
            while self._waiting > _MOST_WAITING and len(self._results) > 1:
                self._waiting -= _size(self._results.popleft())
                self._missed += 1
            self._wake.notify()

    def run(self) -> None:
        while result := self._next():
            try:
                self._on_result(result)
            except Exception:
                _log.exception("the on_result callback failed")

    def close(self) -> None:
        """What is waiting is still delivered."""
        with self._wake:
            self._is_closed = True
            self._wake.notify()

    def _next(self) -> Result | None:
        with self._wake:
            self._wake.wait_for(lambda: self._results or self._is_closed)
            if self._missed:
                gap, self._missed = _gap(self._missed), 0
                _log.warning("%s", gap)
                return Result(warnings=(gap,), dry_run=self._results[0].dry_run)
            if not self._results:
                return None
            self._waiting -= _size(self._results[0])
            return self._results.popleft()


def _size(result: Result) -> int:
    parts = result.changes, result.pending, result.notes, result.warnings, result.errors, result.violations
    return 1 + sum(map(len, parts))


def _gap(missed: int) -> Problem:
    return Problem(
        message=f"on_result is too slow, and has missed {counted(missed, 'result')}",
        remedy="The log has them all. Have it hand its work to a queue.",
        reason=Reason.NOT_REPORTED,
    )
