"""YAML that is valid, and that fleetns reads, but Fleet's parser does not."""

import math
import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import yaml

from fleetns._config.scalars import Unquoted, resolve
from fleetns._config.syntax import Fault, quoted

_SIGNS = ("?", r"\/", "%YAML", "!!")
_NOT_FINITE = re.compile(r"\.(?i:inf|nan)\b")
_ESCAPE = re.compile(r"\\.", re.DOTALL)
_TYPED = frozenset(f"tag:yaml.org,2002:{name}" for name in ("null", "bool", "int", "float"))


def refusals(content: bytes) -> Iterator[tuple[int, Fault]]:
    """What Fleet stops at in the first document, by line. The content must have been parsed without error."""
    is_wide = content.startswith((BOM_UTF16_LE, BOM_UTF16_BE))
    text = content.decode("utf-16" if is_wide else "utf-8", errors="replace").removeprefix("\ufeff")
    if not (any(sign in text for sign in _SIGNS) or _NOT_FINITE.search(text)):
        return
    events: Any = yaml.parse(text, yaml.CBaseLoader)
    flow_depth = 0
    with suppress(yaml.YAMLError):
        for event in events:
            if isinstance(event, yaml.DocumentEndEvent):
                return
            if isinstance(event, yaml.CollectionStartEvent):
                flow_depth += bool(event.flow_style)
            elif isinstance(event, yaml.CollectionEndEvent):
                flow_depth = max(flow_depth - 1, 0)
            elif fault := _fault(event, text, in_flow=flow_depth > 0):
                yield event.start_mark.line + 1, fault


def _fault(event: Any, text: str, *, in_flow: bool) -> Fault | None:
    if isinstance(event, yaml.DocumentStartEvent) and event.version not in (None, (1, 1)):
        return Fault("the %YAML line", "Remove it.")
    if not isinstance(event, yaml.ScalarEvent):
        return None
    scalar: Any = event
    if event.style == '"' and r"\/" in _ESCAPE.findall(text, scalar.start_mark.index, scalar.end_mark.index):
        return Fault(r"the escape \/", "Remove the backslash.")
    if in_flow and not event.style and "?" in event.value:
        return Fault(f"the ? in {quoted(event.value)}, between brackets", "Quote the value.")
    value = resolve(event.value) if event.tag in _TYPED or not (event.style or event.tag) else None
    if isinstance(value, Unquoted):
        return None if math.isfinite(value.value) else Fault(f"the unquoted {value}", "Quote it.")
    if value and event.tag:
        return Fault(f"the tag on {quoted(value)}", "Remove it.")
    return None
