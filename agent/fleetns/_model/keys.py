"""A label or an annotation, named the same way everywhere."""

from collections.abc import Mapping
from enum import StrEnum
from functools import cached_property, lru_cache
from typing import NamedTuple


class Field(StrEnum):
    LABEL = "label"
    ANNOTATION = "annotation"

    @cached_property
    def plural(self) -> str:
        """The map's name in an object's metadata."""
        return "labels" if self is Field.LABEL else "annotations"


class Key(NamedTuple):
    field: Field
    name: str

    def order(self) -> tuple[bool, str]:
        """For sorting: labels first."""
        return self.field is not Field.LABEL, self.name

    def __str__(self) -> str:
        return f"{self.field} {self.name}"


@lru_cache(maxsize=1024)
def shared_key(field: Field, name: str) -> Key:
    """For what is kept of every namespace: ten thousand of them have the same few keys."""
    return Key(field, name)


@lru_cache(maxsize=256)
def shared_keys(keys: frozenset[Key]) -> frozenset[Key]:
    """An equal set that is already kept, if there is one."""
    return keys


def keyed(labels: Mapping[str, str], annotations: Mapping[str, str]) -> dict[Key, str]:
    """Both maps as one."""
    values = {Key(Field.LABEL, name): value for name, value in labels.items()}
    values.update((Key(Field.ANNOTATION, name), value) for name, value in annotations.items())
    return values


def labels_in(values: Mapping[Key, str]) -> dict[str, str]:
    return {key.name: value for key, value in values.items() if key.field is Field.LABEL}
