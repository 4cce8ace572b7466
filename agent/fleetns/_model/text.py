"""Users' text, made safe to show."""


def printable(text: str) -> str:
    """With control and invisible characters spelt out, so that it stays one inert line."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"
