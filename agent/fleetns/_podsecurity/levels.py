"""The six Pod Security labels and the order of their values."""

import math
import re
from collections.abc import Iterable
from difflib import get_close_matches

PREFIX = "pod-security.kubernetes.io/"
ENFORCE = f"{PREFIX}enforce"
ENFORCE_VERSION = f"{ENFORCE}-version"
WARN = f"{PREFIX}warn"
WARN_VERSION = f"{WARN}-version"
LEVEL_LABELS = (ENFORCE, f"{PREFIX}audit", WARN)
VERSION_LABELS = tuple(f"{label}-version" for label in LEVEL_LABELS)
LABELS = LEVEL_LABELS + VERSION_LABELS

LEVELS = ("privileged", "baseline", "restricted")
"""From the loosest to the strictest."""

VERSION_PATTERN = r"v1\.(0|[1-9][0-9]{0,17})"
"""Any version but `latest`. The server refuses a minor that overflows a 64-bit integer."""


def is_valid(label: str, value: str) -> bool:
    if label in LEVEL_LABELS:
        return value in LEVELS
    return value == "latest" or re.fullmatch(VERSION_PATTERN, value) is not None


def strictness(label: str, value: str) -> float:
    """Higher is stricter. An invalid value counts as the API server evaluates it."""
    if label in VERSION_LABELS:
        return int(value[3:]) if value != "latest" and is_valid(label, value) else math.inf
    if value in LEVELS:
        return LEVELS.index(value)
    return LEVELS.index("restricted" if label == ENFORCE else "privileged")


def fault(label: str, value: str) -> tuple[str, str] | None:
    """What is wrong with a label under the Pod Security prefix, and the remedy. None for any other."""
    if not label.startswith(PREFIX):
        return None
    if label not in LABELS:
        names = [known.removeprefix(PREFIX) for known in LABELS]
        return (
            f"{label} is not a Pod Security label, and the API server would silently ignore it",
            _suggest(label.removeprefix(PREFIX), names, PREFIX),
        )
    if is_valid(label, value):
        return None
    if label in LEVEL_LABELS:
        return f"{value!r} is not a Pod Security level", _suggest(value, LEVELS)
    return f"{value!r} is not a Pod Security version", "Use latest, or a version such as v1.30."


def _suggest(typed: str, choices: Iterable[str], prefix: str = "") -> str:
    close = get_close_matches(typed.lower(), choices, n=1)
    return f"Did you mean {prefix}{close[0]}?" if close else f"Use one of {', '.join(choices)}."
