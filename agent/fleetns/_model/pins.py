"""The operator's own labels, which no bundle overrides."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from fnmatch import fnmatchcase


def matches_any(namespace: str, globs: Iterable[str]) -> bool:
    """Globs hold only the characters of a namespace's name, `*` and `?`; configuration checks that."""
    return any(fnmatchcase(namespace, glob) for glob in globs)


@dataclass(frozen=True, slots=True)
class Pin:
    namespaces: tuple[str, ...]
    labels: Mapping[str, str]


def pinned_labels(namespace: str, pins: Iterable[Pin]) -> dict[str, str]:
    """Where pins overlap, the later one wins."""
    labels: dict[str, str] = {}
    for pin in pins:
        if matches_any(namespace, pin.namespaces):
            labels.update(pin.labels)
    return labels
