"""What the webhook does to the creation of a namespace."""

from collections.abc import Mapping, Set

from fleetns._admission.reviews import Entry, Metadata, Patch
from fleetns._admission.updates import set_metadata, without
from fleetns._model.keys import Key, keyed
from fleetns._model.managers import AT_BIRTH


def shield_creation(new: Metadata, values: Mapping[Key, str], holdings: Mapping[str, Set[Key]]) -> Patch:
    """Leaves it as if each manager in `holdings` had applied its keys straight afterwards."""
    if not values:
        return []
    given = keyed(new.labels, new.annotations)
    taken = {key for key, value in values.items() if given.get(key, value) != value}
    theirs = (
        without(entry, taken) if "f:metadata" in entry.fields_v1 else entry
        for entry in new.managed_fields
        if entry.manager not in holdings
    )
    ours = (_applied(manager, keys) for manager, keys in holdings.items())
    return set_metadata({**given, **values}, [*theirs, *ours])


def _applied(manager: str, keys: Set[Key]) -> Entry:
    owned: dict[str, dict[str, object]] = {}
    for key in sorted(keys):
        owned.setdefault(f"f:{key.field.plural}", {})[f"f:{key.name}"] = {}
    return Entry.model_validate(
        {
            "manager": manager,
            "operation": "Apply",
            "apiVersion": "v1",
            "time": AT_BIRTH,
            "fieldsType": "FieldsV1",
            "fieldsV1": {"f:metadata": owned},
        }
    )
