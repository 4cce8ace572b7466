"""Durations as Go writes them, such as `1h30m`."""

import re

_SECONDS = {"ns": 1e-9, "us": 1e-6, "\u00b5s": 1e-6, "\u03bcs": 1e-6, "ms": 1e-3, "s": 1, "m": 60, "h": 3600}
_DURATION_PART = re.compile(rf"([0-9]{{1,18}}(?:\.[0-9]*)?|\.[0-9]+)({'|'.join(_SECONDS)})")
_DURATION = re.compile(rf"\+?(?:0|(?:{_DURATION_PART.pattern})++)")


def seconds_in(text: str) -> float | None:
    """None if it is no duration."""
    parts = _DURATION_PART.findall(text)
    return (
        sum(float(number) * _SECONDS[unit] for number, unit in parts) if _DURATION.fullmatch(text) else None
    )
