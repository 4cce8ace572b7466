"""The ledger: each repo's records, in as many ConfigMaps as they need."""

import itertools
import threading
from collections.abc import Container, Iterator, Mapping, Sequence
from dataclasses import dataclass

from fleetns._kube.client import ApiError, Kube
from fleetns._kube.watch import Mirror
from fleetns._ledger.format import LABEL, Shard, decode, encode, line_of, shard_name
from fleetns._model.problems import Problem
from fleetns._plan.records import Record

FALLBACK_NAMESPACE = "kube-system"

# Small shards keep one bundle's change cheap. They take new records up to the first size, and shed grown
# ones past the second.
_FULL = 64 * 1024
_OVERFULL = 256 * 1024

Slot = tuple[str, str]
"""A record's namespace and manager."""


@dataclass(frozen=True, slots=True)
class LedgerView:
    """The ledger at one moment."""

    shards: Sequence[Shard]
    """Oldest first: a crash can leave a record in two, and then the newer counts."""
    fallback: Sequence[Shard] | None

    def records_in(self, namespace: str) -> dict[str, Record]:
        """By manager."""
        found: dict[str, Record] = {}
        for shard in self.shards:
            if namespace in shard.records:
                found.update(shard.records[namespace])
        return found

    def records(self) -> Iterator[Record]:
        for shard in self.shards:
            for records in shard.records.values():
                yield from records.values()

    def slots(self) -> Iterator[tuple[str, str]]:
        """Each record's manager and namespace."""
        for shard in self.shards:
            for namespace, records in shard.records.items():
                yield from ((manager, namespace) for manager in records)

    def fallback_in(self, namespace: str) -> list[Record] | None:
        """The records in kube-system, also those that a newer one hides. None if they may not be read."""
        if self.fallback is None:
            return None
        return [record for shard in self.fallback for record in shard.records.get(namespace, {}).values()]

    def managed_by(self, besides: Container[str] = ()) -> dict[str, frozenset[str]]:
        """By repo: what its records say. A shard that cannot be read may say anything."""
        found: dict[str, frozenset[str]] = {}
        for shard in self.shards:
            if shard.repo not in besides:
                found[shard.repo] = found.get(shard.repo, frozenset()) | (shard.managed_by or {""})
        return found

    @property
    def faults(self) -> dict[str, Problem]:
        """By repo."""
        return {shard.repo: shard.fault for shard in self.shards if shard.fault}


class Ledger:
    def __init__(self, kube: Kube, agent_namespace: str) -> None:
        self._kube = kube
        self._lock = threading.Lock()
        self._mirrors = {
            namespace: Mirror(kube, _collection(namespace), decode, params={"labelSelector": LABEL})
            for namespace in (FALLBACK_NAMESPACE, agent_namespace)
        }
        self.mirror = self._mirrors[agent_namespace]

    def load_fallback(self) -> None:
        """What was recorded before the agent's namespace existed stays where it is, and still counts."""
        try:
            self._mirrors[FALLBACK_NAMESPACE].load()
        except ApiError as error:
            if error.status != 403:
                raise

    def view(self) -> LedgerView:
        shards = [shard for mirror in self._mirrors.values() for shard in mirror.snapshot().values()]
        fallback = self._mirrors[FALLBACK_NAMESPACE]
        in_fallback = list(fallback.snapshot().values()) if fallback.listed_at else None
        return LedgerView(sorted(shards, key=lambda shard: int(shard.version)), in_fallback)

    def commit(self, repo: str, updates: Mapping[Slot, Record | None], home: str) -> None:
        """Raises `ApiError`: 409 if another process has written, whose version is then the one in view."""
        with self._lock:
            shards = [shard for shard in self.view().shards if shard.repo == repo]
            for shard, lines in _repack(repo, shards, updates, home):
                try:
                    self._write(shard, lines)
                except ApiError as error:
                    if error.status in (404, 409):
                        self._mirrors[shard.namespace].refresh(shard.name)
                        raise ApiError(409, f"another process has changed {shard.name}") from error
                    raise

    def _write(self, shard: Shard, lines: Sequence[str]) -> None:
        mirror, collection = self._mirrors[shard.namespace], _collection(shard.namespace)
        if not shard.version:
            mirror.observe(self._kube.request("POST", collection, encode(shard, lines)).body)
        elif lines:
            mirror.observe(self._kube.request("PUT", f"{collection}/{shard.name}", encode(shard, lines)).body)
        else:
            unchanged = {"preconditions": {"resourceVersion": shard.version}}
            self._kube.request("DELETE", f"{collection}/{shard.name}", unchanged)
            mirror.forget(shard.name)


def _repack(
    repo: str, shards: Sequence[Shard], updates: Mapping[Slot, Record | None], home: str
) -> list[tuple[Shard, list[str]]]:
    """The shards to write, with their lines. A record reaches its new shard before it leaves the old."""
    homeless = {slot: line_of(record) for slot, record in updates.items() if record}
    rewritten: dict[tuple[str, str], tuple[Shard, list[str]]] = {}

    def lines_of(shard: Shard) -> list[str]:
        if (shard.namespace, shard.name) not in rewritten:
            untouched = [
                line_of(record)
                for namespace, records in shard.records.items()
                for manager, record in records.items()
                if (namespace, manager) not in updates
            ]
            rewritten[shard.namespace, shard.name] = shard, untouched
        return rewritten[shard.namespace, shard.name][1]

    # Of two copies of a record, the one in the agent's namespace stays: the other may not be readable to all.
    for shard in sorted(shards, key=lambda shard: shard.namespace != home):
        if touched := [slot for slot in updates if slot[1] in shard.records.get(slot[0], ())]:
            _fill(lines_of(shard), homeless, touched, _OVERFULL)
    # A record that outgrew its shard goes to a new one, and those are written first.
    newcomers = [slot for slot in homeless if not any(slot[1] in s.records.get(slot[0], ()) for s in shards)]
    for shard in shards:
        needed = min((len(homeless[slot]) for slot in newcomers if slot in homeless), default=_FULL)
        if shard.namespace == home and shard.size + needed < _FULL:
            _fill(lines_of(shard), homeless, newcomers, _FULL)

    taken = {shard.name for shard in shards if shard.namespace == home}
    names = (name for number in itertools.count() if (name := shard_name(repo, number)) not in taken)
    fresh = []
    while homeless:
        lines = [homeless.pop(next(iter(homeless)))]
        _fill(lines, homeless, list(homeless), _FULL)
        fresh.append((Shard(home, next(names), "", repo), lines))
    return [*fresh, *rewritten.values()]


def _fill(lines: list[str], homeless: dict[Slot, str], slots: Sequence[Slot], limit: int) -> None:
    size = sum(map(len, lines))
    for slot in slots:
        if slot in homeless and size + len(homeless[slot]) <= limit:
            size += len(homeless[slot])
            lines.append(homeless.pop(slot))


def _collection(namespace: str) -> str:
    return f"/api/v1/namespaces/{namespace}/configmaps"
