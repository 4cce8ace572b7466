"""Path patterns as Go's `filepath.Match` reads them, which is how Fleet does."""

import posixpath
import re
from collections.abc import Sequence
from functools import lru_cache

_CHARACTER = r"(?:\\.|[^\\\]-])"
_RANGE = re.compile(rf"({_CHARACTER})(?:-({_CHARACTER}))?", re.DOTALL)
_TOKEN = re.compile(rf"\*+|\\.|\[\^?+(?:{_CHARACTER}(?:-{_CHARACTER})?)++\]|[^\\\[]", re.DOTALL)


def is_literal(pattern: str) -> bool:
    return not any(character in pattern for character in "*?[\\")


def is_well_formed(pattern: str) -> bool:
    return all(_compile(segment) for segment in pattern.split("/"))


def matches(pattern: str, name: str) -> bool:
    """Whether the whole of `name` matches. A malformed pattern matches nothing."""
    expression = _compile(pattern)
    return expression is not None and expression.fullmatch(name) is not None


def clean(pattern: str) -> str:
    """Without leading and trailing slashes or `./`. The root is `.`."""
    return posixpath.normpath(pattern.lstrip("/"))


def covers(patterns: Sequence[str], path: str) -> bool:
    """Whether some pattern matches `path` or one of its ancestors. No patterns cover everything."""
    names = _segments(path)
    return not patterns or any(
        len(segments) <= len(names) and all(map(matches, segments, names))
        for segments in map(_segments, patterns)
    )


def _segments(path: str) -> list[str]:
    cleaned = clean(path)
    return [] if cleaned == "." else cleaned.split("/")


@lru_cache(maxsize=256)
def _compile(pattern: str) -> re.Pattern[str] | None:
    chunks = [""]
    position = 0
    while position < len(pattern):
        token = _TOKEN.match(pattern, position)
        if token is None:
            return None
        position = token.end()
        if token[0].startswith("*"):
            chunks.append("")
        else:
            chunks[-1] += _translate(token[0])
    # A chunk between stars commits to its first match, so that matching never takes exponential time.
    middle = "".join(f"(?>[^/]*?{chunk})" for chunk in chunks[1:-1])
    last = f"[^/]*{chunks[-1]}" if len(chunks) > 1 else ""
    return re.compile(chunks[0] + middle + last, re.DOTALL)


def _translate(token: str) -> str:
    """The expression for a token that stands for one character."""
    if token == "?":
        return "[^/]"
    if not token.startswith("["):
        return re.escape(token[-1])
    negated = token.startswith("[^")
    bounds = [(low[-1], (high or low)[-1]) for low, high in _RANGE.findall(token[1 + negated : -1])]
    ranges = "".join(f"{re.escape(low)}-{re.escape(high)}" for low, high in bounds if low <= high)
    if not ranges:
        return "." if negated else "(?!)"
    return f"[^{ranges}]" if negated else f"[{ranges}]"
