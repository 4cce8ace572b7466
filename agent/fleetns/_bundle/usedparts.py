"""The parts of a fleet file that are read, or that are searched for near misses."""

from fleetns._bundle.nearmisses import FREE_FORM, USED, resembles_a_map
from fleetns._config.parts import UNUSED, WHOLE, Part
from fleetns._config.yaml import Documents
from fleetns._podsecurity.levels import PREFIX

MAX_USED_VALUES = 200_000

_IN_SECTIONS = frozenset({*USED, "name", "labels", "annotations"})
_DEEPER = frozenset({*USED, "chart", "repo", "version", "valuesfiles", "dir", "overlays"})
"""With those of helm, kustomize and yaml."""


def fleet_documents(content: bytes, file: str) -> Documents:
    return Documents(content, file, part=SECTION, max_kept=MAX_USED_VALUES)


def _in_section(key: str) -> Part:
    name = key.lower()
    if name in ("targets", "targetcustomizations"):
        return SECTION
    # The keys under a misspelt map are held, and a HelmOp or a Bundle has no text to find them in.
    return WHOLE if name in _IN_SECTIONS or resembles_a_map(key) else _SEARCHED


def _deeper(key: str) -> Part:
    name = key.lower()
    if name in FREE_FORM:
        return UNUSED
    return WHOLE if name in _DEEPER or key.startswith(PREFIX) else _SEARCHED


SECTION: Part = Part(_in_section)
"""The top level, a target, a customization, or the spec of a HelmOp or a Bundle."""
_SEARCHED: Part = Part(_deeper, is_sifted=True)
