"""What the webhook does to an update of a namespace. shield.yaml does the same in CEL."""

import re
from collections.abc import Collection, Mapping, Set

from fleetns._admission.reviews import Entry, Metadata, Patch
from fleetns._model.keys import Field, Key, keyed
from fleetns._model.managers import BUNDLE_PREFIX, PINS, RESTORED

# Released agents name no field manager. Later ones apply the two maps under this name.
_AGENT = ("", "fleet-agent-namespace-metadata")


def is_ours(manager: str) -> bool:
    return bool(re.match(r"fleetns($|[/-])", manager))


def shield_update(manager: str, old: Metadata, new: Metadata, declared: Set[Key]) -> Patch:
    """`declared` has the keys that fleetns is to keep in that namespace, whether or not it holds them yet."""
    if not (declared or any(map(_holds_for_fleetns, old.managed_fields))) or manager.startswith("kubectl"):
        return []
    if manager in _AGENT:
        return _undo(old, new)
    before, after = keyed(old.labels, old.annotations), keyed(new.labels, new.annotations)
    removed = before.keys() - after.keys()
    holdings = [(entry, held_in(entry)) for entry in old.managed_fields]
    helms = {key for entry, held in holdings if entry.manager == manager for key in held}
    others = {key for entry, held in holdings if entry.manager != manager for key in held}
    let_go = removed & (helms - others)
    kept = removed - (let_go - declared)
    if not kept:
        return []
    after |= {key: before[key] for key in kept}
    # An undo would leave Helm holding what it has let go of, and fleetns would go on yielding to it.
    if after == before and not let_go:
        return _undo(old, new)
    # The server has already struck the removed keys from their owners' entries.
    taken = {key for key, value in before.items() if after.get(key) != value}
    owners = [without(entry, taken) for entry, held in holdings if entry.manager != manager and held & kept]
    replaced = set(map(_identity, owners))
    entries = [*owners, *(entry for entry in new.managed_fields if _identity(entry) not in replaced)]
    return set_metadata(after, entries)


def is_unshielded_removal(manager: str, old: Metadata, new: Metadata) -> bool:
    """Whether the agent removes a key where fleetns holds none. It does so only for a bundle with keys."""
    if manager not in _AGENT or any(map(_holds_for_fleetns, old.managed_fields)):
        return False
    return not (old.labels.keys() <= new.labels.keys() and old.annotations.keys() <= new.annotations.keys())


def _holds_for_fleetns(entry: Entry) -> bool:
    return entry.manager.startswith(BUNDLE_PREFIX) or entry.manager in (PINS, RESTORED)


def _identity(entry: Entry) -> tuple[str, str, str]:
    return entry.manager, entry.operation, entry.subresource


def held_in(entry: Entry) -> set[Key]:
    owned = entry.fields_v1.get("f:metadata", {})
    return {Key(field, name[2:]) for field in Field for name in owned.get(f"f:{field.plural}", ())}


def without(entry: Entry, keys: Set[Key]) -> Entry:
    owned = dict(entry.fields_v1["f:metadata"])
    for field in Field:
        held = owned.pop(f"f:{field.plural}", {})
        if left := {name: value for name, value in held.items() if Key(field, name[2:]) not in keys}:
            owned[f"f:{field.plural}"] = left
    return entry.model_copy(update={"fields_v1": {**entry.fields_v1, "f:metadata": owned}})


def _undo(old: Metadata, new: Metadata) -> Patch:
    # Without managedFields the keys would survive, but lose their owners.
    return [] if old == new else set_metadata(keyed(old.labels, old.annotations), old.managed_fields)


def set_metadata(values: Mapping[Key, str], entries: Collection[Entry]) -> Patch:
    owners = [entry.model_dump(by_alias=True, exclude_unset=True) for entry in entries]
    maps = {field.plural: {k.name: v for k, v in values.items() if k.field is field} for field in Field}
    parts = {**maps, "managedFields": owners}
    return [{"op": "add", "path": f"/metadata/{name}", "value": part} for name, part in parts.items()]
