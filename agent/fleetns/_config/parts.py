"""Which parts of a YAML document are kept. As objects, the rest can take hundreds of times its bytes."""

from collections.abc import Callable
from typing import NamedTuple


class Part(NamedTuple):
    """That of a list is also that of its items. All is checked as YAML, whether or not it is kept."""

    below: Callable[[str], "Part"]
    """The part under a key."""
    is_sifted: bool = False
    """Whether a list or a mapping keeps only the entries that lead to a part which is not sifted.

    Items keep their index: None stands for those that are left out before them.
    """


WHOLE: Part = Part(lambda _: WHOLE)
UNUSED: Part = Part(lambda _: UNUSED, is_sifted=True)
