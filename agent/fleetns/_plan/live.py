"""A namespace as it stands: its keys, and who holds each."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field, replace
from hashlib import sha256
from sys import intern
from typing import Any

from fleetns._model.keys import Field, Key, labels_in, shared_key, shared_keys
from fleetns._model.managers import AT_BIRTH, BUNDLE_PREFIX, FLEET, PINS, RESTORED, is_bystander
from fleetns._podsecurity.levels import PREFIX
from fleetns._podsecurity.rancher import PROJECT

NAME_LABEL = Key(Field.LABEL, "kubernetes.io/metadata.name")
_HELM_RELEASE = Key(Field.ANNOTATION, "meta.helm.sh/release-name")
_MANAGED_BY = Key(Field.LABEL, "app.kubernetes.io/managed-by")
# Fleet's agent writes under this name where it applies, instead of updating.
_FLEET_APPLYING = "fleet-agent-namespace-metadata"
_NOTHING: frozenset[Key] = frozenset()
_SMALL_ANNOTATIONS = 1024
_DIGEST_LENGTH = 64


def is_pod_security(key: Key) -> bool:
    return key.field is Field.LABEL and key.name.startswith(PREFIX)


def digest_if_long(value: str) -> str:
    """No label's value is long."""
    return value if len(value) < _DIGEST_LENGTH else sha256(value.encode(errors="replace")).hexdigest()


@dataclass(frozen=True, slots=True)
class LiveNamespace:
    name: str
    uid: str = ""
    """Empty for one that does not exist yet."""
    version: str = ""
    values: Mapping[Key, str] = field(default_factory=dict)
    holdings: Mapping[str, frozenset[Key]] = field(default_factory=dict)
    """By field manager."""
    entries: tuple[str, ...] = field(default=(), compare=False)
    """The manager of each entry in `managedFields`, in order."""
    applied_by_fleet: frozenset[Key] = _NOTHING
    """Fleet's Helm applies, under the same name as the agent, which only ever updates."""
    born_with: tuple[str, ...] = field(default=(), compare=False)
    """The managers that have just what the webhook gave them, of which the ledger may know nothing yet."""
    is_abridged: bool = False
    """Whether annotations that are only other people's have been left out."""

    @classmethod
    def parse(cls, obj: Mapping[str, Any]) -> "LiveNamespace":
        metadata = obj["metadata"]
        values = {
            shared_key(kind, name): value
            for kind in Field
            for name, value in (metadata.get(kind.plural) or {}).items()
        }
        values.pop(NAME_LABEL, None)
        paths = [(key, f"f:{key.field.plural}", f"f:{key.name}") for key in values]
        holdings: dict[str, frozenset[Key]] = {}
        entries, born_with, applied = [], [], _NOTHING
        for entry in metadata.get("managedFields") or ():
            manager = _manager_of(entry)
            entries.append(manager)
            if entry.get("time") == AT_BIRTH:
                born_with.append(manager)
            owned = entry.get("fieldsV1", {}).get("f:metadata", {})
            held = [key for key, kind, name in paths if name in owned.get(kind, ())]
            if held:
                holdings[manager] = shared_keys(holdings.get(manager, _NOTHING).union(held))
            if entry.get("manager") == FLEET and entry.get("operation") == "Apply":
                applied = shared_keys(applied.union(held))
        name, uid, version = metadata["name"], metadata["uid"], metadata["resourceVersion"]
        return cls(name, uid, version, values, holdings, tuple(entries), applied, tuple(born_with))

    @classmethod
    def abridged(cls, obj: Mapping[str, Any], needed: Set[Key] = _NOTHING) -> "LiveNamespace":
        """Without other people's annotations, if those are large. A namespace may have 256 KiB of them."""
        live, annotations = cls.parse(obj), obj["metadata"].get("annotations") or {}
        if sum(map(len, annotations)) + sum(map(len, annotations.values())) <= _SMALL_ANNOTATIONS:
            return live
        ours = (held for manager, held in live.holdings.items() if not is_bystander(manager))
        kept = {_HELM_RELEASE, PROJECT}.union(needed, *ours)
        values = {key: value for key, value in live.values.items() if key.field is Field.LABEL or key in kept}
        if len(values) == len(live.values):
            return live
        held = {manager: keys.intersection(values) for manager, keys in live.holdings.items()}
        holdings = {manager: shared_keys(keys) for manager, keys in held.items() if keys}
        return replace(live, values=values, holdings=holdings, is_abridged=True)

    @classmethod
    def digested(cls, obj: Mapping[str, Any]) -> "LiveNamespace":
        """For a reader that needs every key, and only compares the values of annotations."""
        live = cls.parse(obj)
        return replace(live, values={key: digest_if_long(value) for key, value in live.values.items()})

    @property
    def labels(self) -> dict[str, str]:
        return {**labels_in(self.values), NAME_LABEL.name: self.name}

    def is_helms(self, key: Key) -> bool:
        """Whether Fleet may hold the key for a Namespace manifest, which is Helm's to prune."""
        # Helm 3 does not apply, and the agent deletes either of its marks when a bundle declares that map.
        marked = _HELM_RELEASE in self.values or self.values.get(_MANAGED_BY) == "Helm"
        return key in self.held_by(FLEET) and (marked or key in self.applied_by_fleet)

    def held_by(self, manager: str) -> frozenset[Key]:
        return self.holdings.get(manager, _NOTHING)

    def holders(self, key: Key) -> set[str]:
        return {manager for manager, held in self.holdings.items() if key in held}


def _manager_of(entry: Mapping[str, Any]) -> str:
    manager: str = entry.get("manager", "unknown")
    if manager == _FLEET_APPLYING:
        return FLEET
    # The server keeps updates apart from applies of the same name, so no apply of ours can drop their keys.
    ours_by_name = manager.startswith(BUNDLE_PREFIX) or manager in (PINS, RESTORED)
    if ours_by_name and (entry.get("operation") != "Apply" or entry.get("subresource")):
        return f"an update as {manager}"
    return intern(manager)
