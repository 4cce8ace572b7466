"""Another replica may have given a namespace its keys from a commit that the leader has yet to read."""

import time
from collections.abc import Callable, Iterator

from fleetns._ledger.store import LedgerView
from fleetns._model.keys import keyed
from fleetns._model.readings import Reading
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace


class Newborns:
    """So the leader neither changes nor prunes those keys before it has read their repo again."""

    def __init__(self, refresh: Callable[[str], None]) -> None:
        self._refresh = refresh
        self._seen: dict[str, tuple[str, float]] = {}
        """By name, for those with keys that no reading explains: the uid, and when it was first seen."""

    def awaits_reading(self, live: LiveNamespace, ledger: LedgerView, desired: DesiredState) -> bool:
        seen = self._seen.pop(live.name, None)
        if not (readings := list(_at_odds_with(live, ledger, desired))):
            return False
        if seen is None or seen[0] != live.uid:
            seen = live.uid, time.monotonic()
            for reading in readings:
                self._refresh(reading.repo)
        self._seen[live.name] = seen
        # A repo that cannot be read has its prunes held, and that must not stop the other bundles.
        return any(not each.is_stale and (each.read_at or 0) < seen[1] for each in readings)


def _at_odds_with(live: LiveNamespace, ledger: LedgerView, desired: DesiredState) -> Iterator[Reading]:
    for manager in live.born_with:
        reading, record = desired.reading_of(manager), ledger.records_in(live.name).get(manager)
        if reading is None or reading.location is None or (record and record.uid == live.uid):
            continue
        bundle = reading.by_manager.get(manager)
        wanted = keyed(bundle.labels, bundle.annotations) if bundle and bundle.namespace == live.name else {}
        if any(wanted.get(key) != live.values[key] for key in live.held_by(manager)):
            yield reading
