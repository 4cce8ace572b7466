"""The keys of a Namespace manifest that Helm failed to set because fleetns holds them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from fleetns._bundle.checks import MAX_KEYS
from fleetns._bundle.rollouts import failure
from fleetns._model.keys import Field, Key

_MOST_SEARCHED = 64 * 1024
_PART = re.compile(
    r"""applying\ object\ (?P<object>[^:\n]{0,600}+):
      | conflicts?\ with\ "(?P<manager>[^"\n]{0,128}+)"
      | \ \.metadata\.(?P<map>labels|annotations)\.(?P<key>[\w./-]{1,317}+)""",
    re.VERBOSE | re.ASCII,
)


def helm_conflicts(deployment: Mapping[str, Any]) -> tuple[Key, ...]:
    """A bundle's author can shape the error's text, so it counts for the bundle's own namespace alone."""
    options = (deployment.get("spec") or {}).get("options") or {}
    namespace = options.get("namespace") or options.get("defaultNamespace") or "default"
    message = str((failure(deployment) or {}).get("message") or "")
    return tuple(sorted(set(_keys(message[:_MOST_SEARCHED], namespace)), key=Key.order)[:MAX_KEYS])


def _keys(message: str, namespace: str) -> Iterator[Key]:
    is_here = is_ours = False
    for part in _PART.finditer(message):
        if part["object"] is not None:
            is_here, is_ours = part["object"].endswith(f"/{namespace} /v1, Kind=Namespace"), False
        elif part["manager"] is not None:
            is_ours = part["manager"].startswith(("fleetns/", "fleetns-"))
        elif is_here and is_ours:
            yield Key(Field(part["map"].removesuffix("s")), part["key"])
