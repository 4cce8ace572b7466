"""The files in a Bundle's `spec.resources`, as far as they may be Namespace manifests."""

import zlib
from base64 import b64decode
from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from fleetns._bundle import manifests
from fleetns._bundle.files import join
from fleetns._model import globs
from fleetns._model.tree import Entry, Kind

_LONGEST_NAME = 512
_GZIP = 16 + zlib.MAX_WBITS


def telling_resources(resources: Any) -> list[dict[str, str]]:
    """The same list, decoded, with only the documents that name the kind. Empty if none does."""
    found, left = [], manifests.MAX_BUNDLE_COST
    for index, each in enumerate(resources if isinstance(resources, list) else ()):
        name = isinstance(each, dict) and (each.get("name") or f"manifests/file{index:03}.yaml")
        if isinstance(name, str) and len(name) <= _LONGEST_NAME:
            content = _decoded(each) if left > 0 and name.endswith((".yaml", ".yml", ".json")) else b""
            left -= len(content)
            part = manifests.telling_part(globs.clean(name), content)
            found.append({"name": name, "content": part.decode(errors="replace")})
    return found if any(each["content"] for each in found) else []


def _decoded(resource: Mapping[str, Any]) -> bytes:
    """What cannot be decoded is Fleet's to report."""
    content, encoding = str(resource.get("content") or "").encode(errors="replace"), resource.get("encoding")
    try:
        content = b64decode(content) if encoding in ("base64", "base64+gz") else content
        if encoding == "base64+gz":
            return zlib.decompressobj(_GZIP).decompress(content, manifests.MAX_FILE_BYTES + 1)
    except (ValueError, zlib.error):
        return b""
    return content


class ResourceTree:
    """Those files as a `Tree`."""

    def __init__(self, resources: Any) -> None:
        self._contents = {globs.clean(each["name"]): each["content"] for each in telling_resources(resources)}
        self._listings = defaultdict[str, dict[str, Entry]](dict)
        for path in self._contents:
            directory, (*parents, name) = ".", path.split("/")
            for parent in parents:
                self._listings[directory][parent] = Entry(Kind.DIRECTORY)
                directory = join(directory, parent)
            self._listings[directory][name] = Entry(Kind.FILE)

    def entries(self, directory: str) -> Mapping[str, Entry]:
        return self._listings[directory]

    def read(self, path: str, limit: int) -> bytes:
        return self._contents.get(path, "").encode()[:limit]

    def link_target(self, path: str) -> str:
        raise AssertionError("resources hold no symlinks")
