"""Pieces of Markdown that users' text cannot break out of."""

import re
from collections.abc import Sequence

from fleetns._model.text import printable

_LONGEST_TEXT = 1000


def row(cells: Sequence[str]) -> str:
    # A pipe ends a cell even inside a code span, and a backslash before it could cancel its escape.
    escaped = (re.sub(r"(\\*)\|", r"\1\1\\|", cell) for cell in cells)
    return f"| {' | '.join(escaped)} |"


def code(text: str) -> str:
    """In a code span, nothing is a link, a mention or HTML."""
    text = text if len(text) <= _LONGEST_TEXT else f"{text[:_LONGEST_TEXT]}..."
    fence = "`" * (1 + max(map(len, re.findall("`+", text)), default=0))
    padding = " " if len(fence) > 1 else ""
    return f"{fence}{padding}{printable(text)}{padding}{fence}" if text else ""
