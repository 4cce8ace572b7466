"""Users' text, made safe to show."""

import re


def printable(text: str) -> str:
    """With control and invisible characters spelt out, so that it stays one inert line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def network_fault(cause: object) -> str:
    """Without the line of Python's own source that a TLS error names."""
    return re.sub(r"_ssl\.c:\d+: | \(_ssl\.c:\d+\)", "", str(cause))
