"""What a bundle costs in time and memory, as a number of YAML values."""

from fleetns._bundle.fleetfile import FleetFile
from fleetns._model.declarations import Declaration

_TARGET = 30
_CRITERIA = (b"clusterName", b"clusterSelector", b"clusterGroup")


def estimated(content: bytes) -> int:
    """From a fleet file's punctuation, which is far faster than parsing it."""
    count = content.count
    items = count(b"- ") + count(b"-\n") + count(b"-\r") + count(b",") + count(b"[") - count(b"[]")
    targets = min(items, sum(map(count, _CRITERIA))) if items else 0
    return 2 * count(b":") + items + _TARGET * targets


def beyond_parsing(file: FleetFile, declaration: Declaration | None, problems: int, notes: int) -> int:
    targets = len(file.customizations) + len(file.override_targets or ()) + len(file.restrictions)
    weight = _TARGET * targets + 50 * problems + 20 * notes
    if declaration:
        weight += 4 * (len(declaration.labels) + len(declaration.annotations))
        weight += sum(map(len, declaration.annotations.values())) // 8
    return weight
