"""Timing the holds that have a delay. It is kept in memory alone, so a new leader starts again."""

import math
from collections.abc import Mapping, Sequence

from fleetns._model.holds import Hold
from fleetns._model.keys import Key

_TimesRead = Mapping[str | None, float | None]


class PruneClock:
    """Times are monotonic seconds. One namespace is for one thread at a time."""

    def __init__(self) -> None:
        self._due: dict[str, dict[Key, dict[str | None, float]]] = {}
        """By namespace, key and repo: the earliest that a reading of the repo can lift its hold."""

    def note(self, namespace: str, delays: Mapping[Key, Sequence[Hold]], now: float) -> None:
        """Starts the time of keys that have begun to wait, and forgets that of keys that do not wait."""
        before = self._due.pop(namespace, {})
        if delays:
            self._due[namespace] = {
                key: {h.repo: before.get(key, {}).get(h.repo, now + (h.delay or 0)) for h in holds}
                for key, holds in delays.items()
            }

    def waited(self, namespace: str, times_read: _TimesRead) -> frozenset[Key]:
        """The keys whose every delay has been followed by a reading."""
        return frozenset(
            key for key, due in self._due.get(namespace, {}).items() if not _owed(due, times_read)
        )

    def readings_due(self, namespace: str, times_read: _TimesRead) -> list[tuple[str | None, float]]:
        """Which repos must be read again for the rest, and when."""
        return [each for due in self._due.get(namespace, {}).values() for each in _owed(due, times_read)]

    def skip(self) -> None:
        """As if every delay had passed, and nothing had changed."""
        for keys in self._due.values():
            for key, due in keys.items():
                keys[key] = dict.fromkeys(due, -math.inf)

    def restart(self) -> None:
        self._due.clear()


def _owed(due: Mapping[str | None, float], times_read: _TimesRead) -> list[tuple[str | None, float]]:
    return [(repo, at) for repo, at in due.items() if (read := times_read.get(repo)) is None or read < at]
