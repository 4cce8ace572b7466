"""A pod as the checks look at it."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

Json = Mapping[str, Any]
FieldPath = tuple[str | int, ...]

_CONTAINER_LISTS = ("initContainers", "containers", "ephemeralContainers")


class Part(NamedTuple):
    """A pod's spec, or one of its containers."""

    container: str | None
    path: FieldPath
    fields: Json
    context: Json
    """Its securityContext."""


class Pod:
    """Of a Pod or a pod template, as JSON with the right types. The server's defaults are not needed."""

    __slots__ = ("annotations", "containers", "parts", "spec")

    def __init__(self, pod: Json) -> None:
        spec = pod.get("spec") or {}
        self.annotations: Mapping[str, str] = (pod.get("metadata") or {}).get("annotations") or {}
        self.spec = Part(None, ("spec",), spec, spec.get("securityContext") or {})
        self.containers: Sequence[Part] = [
            Part(each.get("name", ""), ("spec", field, index), each, each.get("securityContext") or {})
            for field in _CONTAINER_LISTS
            for index, each in enumerate(spec.get(field) or ())
        ]
        self.parts: Sequence[Part] = [self.spec, *self.containers]

    @property
    def is_windows(self) -> bool:
        return bool(dig(self.spec.fields, "os", "name") == "windows")

    @property
    def has_user_namespace(self) -> bool:
        return self.spec.fields.get("hostUsers") is False


def dig(value: Any, *path: str) -> Any:
    """None where any step is unset."""
    for step in path:
        if value is None:
            break
        value = value.get(step)
    return value
