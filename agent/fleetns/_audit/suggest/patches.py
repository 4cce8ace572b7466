"""Edited files as a patch that `git apply` takes."""

import os
from collections.abc import Iterator
from difflib import diff_bytes, unified_diff
from io import BytesIO
from itertools import islice

_ESCAPES = dict(zip(b'\a\b\t\n\v\f\r"\\', 'abtnvfr"\\', strict=True))


def patch(path: str, old: bytes, new: bytes) -> bytes:
    """`path` is from the repository's root."""
    a, b = _quoted(f"a/{path}"), _quoted(f"b/{path}")
    tab = "\t" if " " in path else ""  # It tells where a name with spaces ends.
    return f"diff --git {a} {b}\n--- {a}{tab}\n+++ {b}{tab}\n".encode() + b"".join(_hunks(old, new))


def _hunks(old: bytes, new: bytes) -> Iterator[bytes]:
    # For git only a line feed ends a line, which `splitlines` does not go by.
    lines = diff_bytes(unified_diff, BytesIO(old).readlines(), BytesIO(new).readlines())
    for line in islice(lines, 2, None):
        yield line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n"


def _quoted(path: str) -> str:
    escaped = "".join(map(_escaped, os.fsencode(path)))
    return path if escaped == path else f'"{escaped}"'


def _escaped(byte: int) -> str:
    if byte in _ESCAPES:
        return f"\\{_ESCAPES[byte]}"
    return chr(byte) if 0x20 <= byte < 0x7F else f"\\{byte:03o}"
