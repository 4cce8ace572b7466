"""What Kubernetes accepts as a name, a label or an annotation, and what fleetns lets users declare."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from functools import lru_cache
from typing import NamedTuple

from fleetns._config.scalars import Unquoted
from fleetns._model.selector import Selector
from fleetns._model.text import printable
from fleetns._podsecurity import levels

MAX_ANNOTATION_BYTES = 256 * 1024
"""The API server's limit on all the annotations of one object."""

DNS_LABEL = re.compile(r"[a-z0-9]([-a-z0-9]*[a-z0-9])?")
SUBDOMAIN = re.compile(rf"{DNS_LABEL.pattern}(\.{DNS_LABEL.pattern})*")
LABEL_TEXT = re.compile(r"[A-Za-z0-9]([-A-Za-z0-9_.]{0,61}[A-Za-z0-9])?")
_LABEL_RULE = "at most 63 letters, digits, '-', '_' and '.', with a letter or digit at each end"


class Fault(NamedTuple):
    """A problem that does not know its place yet."""

    message: str
    remedy: str = ""


def quoted(text: str) -> str:
    """Users' text for a message: short, and with no control characters."""
    return repr(text if len(text) <= 100 else f"{text[:97]}...")


def shortened(text: str, room: int = 100) -> str:
    """Like `quoted`, for text that reads better without quotes."""
    text = printable(text[: room + 1])
    return text if len(text) <= room else f"{text[: room - 3]}..."


def listed(texts: Iterable[str], room: int = 350) -> str:
    """Each once, for as long as there is room. The rest are not even looked at."""
    shown: dict[str, None] = {}
    for text in map(shortened, texts):
        if text not in shown and (room := room - len(text) - 2) < 0:
            return f"{', '.join(shown)} and others"
        shown[text] = None
    return ", ".join(shown)


def closest(typed: str, choices: Iterable[str], cutoff: float = 0.85) -> str | None:
    """The choice that `typed` is probably a slip for."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    close = get_close_matches(typed[:100].lower(), by_lower_case, n=1, cutoff=cutoff)
    # Two swapped letters are a large part of a short word.
    close = close or [choice for choice in by_lower_case if sorted(choice) == sorted(typed[:100].lower())]
    return by_lower_case[close[0]] if close else None


def quoting_fault(text: str) -> Fault | None:
    if not isinstance(text, Unquoted) or text.is_exact:
        return None
    return Fault(f"YAML reads the unquoted {text[:100]} as {text.meaning}", f'Quote it: "{text[:100]}".')


def namespace_fault(name: str) -> Fault | None:
    if len(name) <= 63 and DNS_LABEL.fullmatch(name):
        return None
    return Fault(
        f"{quoted(name)} is not a valid namespace name",
        "Use at most 63 lower-case letters, digits and '-', with a letter or digit at each end.",
    )


def name_fault(name: str, of: str) -> Fault | None:
    if _is_subdomain(name):
        return None
    return Fault(
        f"{quoted(name)} is not a valid {of} name",
        "Use at most 253 lower-case letters, digits, '-' and '.', with a letter or digit at each end.",
    )


def label_fault(key: str, value: str) -> Fault | None:
    if key == "kubernetes.io/metadata.name":
        return Fault("the API server sets this label itself", "Remove it.")
    if fault := _key_fault(key, key, "label"):
        return fault
    if len(value) <= 63 and (pod_security := levels.fault(key, value)):
        return Fault(*pod_security)
    if value and not LABEL_TEXT.fullmatch(value):
        return Fault(f"{quoted(value)} is not a valid label value", f"Use {_LABEL_RULE}, or an annotation.")
    return None


def selector_fault(selector: Selector) -> Fault | None:
    for key, _, values in selector.requirements:
        wrong = [f"{quoted(key)} is not a valid label key"] if not _is_key(key) else []
        wrong += (
            f"{quoted(v)} is not a valid label value" for v in values if v and not LABEL_TEXT.fullmatch(v)
        )
        if wrong:
            return Fault(f"Fleet refuses this selector: {wrong[0]}", f"Use {_LABEL_RULE}.")
    return None


def annotation_fault(key: str) -> Fault | None:
    # The API server checks an annotation's key in lower case.
    return _key_fault(key, key.lower() if key.isascii() else key, "annotation")


@lru_cache(maxsize=256)  # Every bundle has the same few keys.
def _key_fault(typed: str, key: str, of: str) -> Fault | None:
    if key.rpartition("/")[0] == "fleetns.io":
        return Fault("the prefix fleetns.io/ is reserved", "Use a prefix of your own.")
    if _is_key(key):
        return None
    return Fault(
        f"{quoted(typed)} is not a valid {of} key",
        f"Use {_LABEL_RULE}, after an optional lower-case prefix such as example.com/.",
    )


def _is_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(LABEL_TEXT.fullmatch(name)) and (not slash or _is_subdomain(prefix))


def _is_subdomain(name: str) -> bool:
    return len(name) <= 253 and bool(SUBDOMAIN.fullmatch(name))
