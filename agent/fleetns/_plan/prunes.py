"""Whether a key may be pruned. `holds_on` is the only place where that is decided."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from fleetns._model.holds import Hold, PruneKind
from fleetns._model.keys import Key
from fleetns._plan.records import Record

_ANY_REPO_MAY_DECLARE = PruneKind.LEFTOVER | PruneKind.DEPARTED


class Prune(NamedTuple):
    """A key that no reading declares."""

    kind: PruneKind
    key: Key
    record: Record
    """Of the bundle that would prune it."""


def holds_on(prune: Prune, holds: Iterable[Hold]) -> list[Hold]:
    """Those that stand in its way, firmest first. With none it may go.

    A delay counts only once no other hold does, so that it starts afresh whenever a doubt ends.
    """
    covering = [hold for hold in holds if _covers(hold, prune)]
    doubts = [hold for hold in covering if hold.delay is None]
    return sorted(doubts, key=lambda hold: (not hold.blocks, hold.passes)) or covering


def _covers(hold: Hold, prune: Prune) -> bool:
    kind, key, record = prune
    if not kind & hold.kinds or hold.namespace not in (None, record.namespace):
        return False
    if hold.keys is not None and key.name not in hold.keys:
        return False
    if hold.repos is not None and not re.match(hold.repos, f"{record.repo}/{record.bundle}"):
        return False
    if kind in _ANY_REPO_MAY_DECLARE:
        return hold.bundle is None
    return (
        hold.repo in (None, record.repo)
        and hold.bundle in (None, record.bundle)
        and hold.unless_managed_by != record.managed_by
        # Without the ledger a bundle's path is unknown, and so may be any.
        and (hold.path is None or record.path is None or f"{record.path}/".startswith(f"{hold.path}/"))
    )


class HoldIndex:
    """Spares each prune a look at the holds on other namespaces and bundles."""

    def __init__(self, holds: Iterable[Hold]) -> None:
        self._holds: defaultdict[tuple[str | None, str | None], list[Hold]] = defaultdict(list)
        for hold in holds:
            self._holds[hold.bundle, None if hold.bundle else hold.namespace].append(hold)

    def near(self, record: Record) -> Iterator[Hold]:
        for place in ((record.bundle, None), (None, record.namespace), (None, None)):
            yield from self._holds.get(place, ())
