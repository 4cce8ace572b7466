"""What the ledger remembers."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from fleetns._model.keys import Key
from fleetns._model.managers import bundle_manager, split_manager
from fleetns._plan.live import LiveNamespace, is_pod_security

RUN = "run"
UNKNOWN = "?"
"""In place of a displaced value, if a ledger that could not be read may have one."""

DROPPED_FOR_SECONDS = 24 * 3600
"""How long a pruned key is watched, in case a Fleet agent that lags behind writes it back."""

# The server gives this manager all that an object had before anything tracked who set what.
_NOBODY = {"before-first-apply"}
_ENOUGH_TO_RECOGNIZE = 100


@dataclass(frozen=True, slots=True, kw_only=True)
class Record:
    """One bundle's part in one namespace."""

    repo: str
    bundle: str
    namespace: str
    uid: str = ""
    """The namespace's. One re-created under the same name is owed nothing."""
    path: str | None = None
    account: str | None = None
    keep_resources: bool = False
    managed_by: str = ""
    """`RUN`, or `agent/` and the namespace of the BundleDeployments, or empty after `sync`."""
    keys: frozenset[Key] = frozenset()
    dropped: Mapping[Key, int] = field(default_factory=dict)
    """When each was pruned, in Unix seconds."""
    displaced: Mapping[Key, str] = field(default_factory=dict)
    """Pod-security values to give back."""
    enforced: Mapping[Key, str] = field(default_factory=dict)
    """The level and version last applied. Restoring them never waits for clean pods."""
    last_values: Mapping[Key, str] = field(default_factory=dict)
    """The values of keys whose prune is held, since no reading has them."""
    from_backup: Mapping[Key, str] = field(default_factory=dict)
    """How the values start that were ours, and came back with the namespace as nobody's or another's."""
    left_to_helm: frozenset[Key] = frozenset()
    """Those of `keys` that it has set, but does not hold, since a Namespace manifest sets them too."""
    weakened_from: str = ""
    """The level in force before a value that may have leaked from another cluster's customization."""

    @property
    def manager(self) -> str:
        return bundle_manager(self.repo, self.bundle)

    def declared_as(self, path: str, keep_resources: bool, managed_by: str) -> "Record":
        if (self.path, self.keep_resources, self.managed_by) == (path, keep_resources, managed_by):
            return self  # Nearly always, and a copy is the dearest step of a plan.
        return replace(self, path=path, keep_resources=keep_resources, managed_by=managed_by)

    def lost_in(self, live: LiveNamespace) -> frozenset[Key]:
        """The keys that somebody has taken or removed."""
        return self.keys.difference(live.held_by(self.manager), self.left_to_helm & live.values.keys())

    def is_from_backup(self, key: Key, value: str | None) -> bool:
        return value is not None and self.from_backup.get(key) == value[:_ENOUGH_TO_RECOGNIZE]


def expiries(record: Record) -> list[int]:
    return [at + DROPPED_FOR_SECONDS for at in record.dropped.values()]


def without_expired(record: Record, now: int) -> Record:
    if not record.dropped:
        return record
    dropped = {key: at for key, at in record.dropped.items() if now - at < DROPPED_FOR_SECONDS}
    return record if len(dropped) == len(record.dropped) else replace(record, dropped=dropped)


def without_settled_doubts(record: Record, stored: Iterable[Record], live: LiveNamespace) -> Record:
    """A record can seem to be missing because a watch lags. Any bundle that has kept the key knows the debt.

    Had anybody displaced a value since, that bundle would have lost the key, or recorded the doubt itself.
    """
    if UNKNOWN not in record.displaced.values():
        return record
    known = {
        key: each.displaced.get(key)
        for each in stored
        if each.uid == live.uid
        for key in each.keys & live.held_by(each.manager)
        if each.displaced.get(key) != UNKNOWN
    }
    owed = {key: known.get(key, old) if old == UNKNOWN else old for key, old in record.displaced.items()}
    return replace(record, displaced={key: value for key, value in owed.items() if value is not None})


def brought_up_to_date(
    record: Record, live: LiveNamespace, wanted: Mapping[Key, str], fallback: Sequence[Record] | None
) -> Record:
    """With what the namespace shows of its past. `fallback` is None if that ledger may not be read."""
    held = live.held_by(record.manager)
    # Keys that a namespace was born with displaced nothing.
    if fallback is None and held and not record.keys and record.manager not in live.born_with:
        unknown = dict.fromkeys(filter(is_pod_security, held), UNKNOWN)
        return replace(record, displaced=unknown, uid=live.uid)
    if fallback is not None and UNKNOWN in record.displaced.values():
        owed = [each.displaced for each in (*fallback, record) if each.uid == live.uid]
        known = {key: value for each in owed for key, value in each.items() if value != UNKNOWN}
        record = replace(record, displaced={key: known[key] for key in record.displaced if key in known})
    re_created = record.uid not in ("", live.uid)
    from_backup = {
        key: value[:_ENOUGH_TO_RECOGNIZE]
        for key in record.keys - held - record.left_to_helm
        if (value := live.values.get(key)) is not None and wanted.get(key, value) == value
        if (re_created and not all(map(split_manager, live.holders(key)))) or live.holders(key) <= _NOBODY
    }
    return replace(record, from_backup={**record.from_backup, **from_backup}) if from_backup else record
