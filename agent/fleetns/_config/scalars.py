"""What unquoted YAML text means to Fleet and Kubernetes. PyYAML's own resolver differs from theirs."""

import math
import re
from typing import Self

_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_WORDS: dict[str, bool | float] = {
    prefix + spelling: value
    for prefixes, words, value in (
        ([""], "y yes on true", True),
        ([""], "n no off false", False),
        ([".", "+.", "-."], "inf", math.inf),
    )
    for prefix in prefixes
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
} | dict.fromkeys((".nan", ".NaN", ".NAN"), math.nan)
_PREFIXED_INTEGER = re.compile(r"[-+]?0([xX][0-9a-fA-F]{1,16}|[oO][0-7]{1,22}|[bB][01]{1,64})")
_DECIMAL = re.compile(r"[-+]?(\.[0-9]++|[0-9]++(\.[0-9]*+)?)([eE][-+]?[0-9]++)?")
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,19}")


class Unquoted(str):
    """The text, as typed, of a scalar that YAML reads as a boolean or a number."""

    __slots__ = ("value",)
    value: bool | int | float

    def __new__(cls, text: str, value: bool | int | float) -> Self:
        scalar = super().__new__(cls, text)
        scalar.value = value
        return scalar

    @property
    def is_exact(self) -> bool:
        """Whether the value, written out again, is sure to be the same text."""
        return self in ("true", "false") or type(self.value) is int

    @property
    def meaning(self) -> str:
        return f"the boolean {str(self.value).lower()}" if isinstance(self.value, bool) else "a number"


def resolve(text: str) -> str | None:
    """None, an `Unquoted`, or the text itself."""
    if text in _NULLS:
        return None
    if text in _WORDS:
        return Unquoted(text, _WORDS[text])
    if text[0] not in "0123456789+-.":
        return text
    if _PLAIN_INTEGER.fullmatch(text) and -(2**63) <= int(text) < 2**64:
        return Unquoted(text, int(text))
    # Any other spelling of a number becomes a float: nothing needs its value, only that it is inexact.
    digits = text.replace("_", "")
    if _PREFIXED_INTEGER.fullmatch(digits):
        return Unquoted(text, float(int(digits, 0)))
    if _DECIMAL.fullmatch(digits) and math.isfinite(float(digits)):
        return Unquoted(text, float(digits))
    return text
