"""The Namespace objects among a bundle's plain manifests. What cannot be read is Fleet's to report."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from fleetns._bundle.files import Place, join
from fleetns._bundle.listing import ACCESS_COST, VALUE_COST, Listing, is_template
from fleetns._config.kinds import objects_in
from fleetns._config.parts import UNUSED, WHOLE, Part
from fleetns._config.schema import Document
from fleetns._config.syntax import namespace_fault
from fleetns._config.yaml import Documents, Map
from fleetns._model.keys import Field, Key
from fleetns._model.problems import FleetnsError
from fleetns._model.tree import Kind, Tree
from fleetns._model.unreadable import TooLargeError

# Work and memory are counted as bytes read, whatever they are spent on.
MAX_FILE_BYTES = 4 << 20
MAX_BUNDLE_COST = 8 << 20
MAX_REPO_COST = 64 << 20
_MAX_DOCUMENT_BYTES = 300 << 10
_KEY_COST = 512

_KIND = re.compile(rb"""kind["']?[ \t]*+:\s*+["']?Namespace\b""")
_SEPARATOR = b"\n---"
_METADATA = Part(lambda key: WHOLE if key in ("labels", "annotations") else UNUSED)
_OBJECT: Part = Part(lambda key: {"items": _OBJECT, "metadata": _METADATA}.get(key.lower(), UNUSED))


class Manifest(NamedTuple):
    namespace: str
    line: int
    values: Mapping[Key, tuple[str, int]]
    """Each with its line."""
    file: str = ""


class _File(NamedTuple):
    manifests: tuple[Manifest, ...]
    cost: int


class Scan(NamedTuple):
    directory: Place
    overlays: tuple[str, ...]
    manifests: tuple[Manifest, ...]
    cost: int
    files: Mapping[str, _File]
    """By digest, for the next scan."""
    is_reusable: bool


def scan(tree: Tree, directory: Place, overlays: tuple[str, ...], earlier: Scan | None) -> Scan:
    if earlier and earlier.is_reusable and (earlier.directory, earlier.overlays) == (directory, overlays):
        return earlier
    known, files = earlier.files if earlier else {}, {}
    manifests: list[Manifest] = []
    cost, is_reusable = 0, directory.entry.digest is not None
    try:
        listing = Listing(tree, directory.path, overlays)
        cost = listing.cost
        # Those whose names promise most go first, in case there is too much to read.
        for name in sorted(listing.manifests, key=lambda each: "namespace" not in each.lower()):
            kind, digest = listing.manifests[name]
            if kind is Kind.FILE and cost <= MAX_BUNDLE_COST:
                file = known.get(digest or "") or _read(tree, directory.path, name)
                if digest:
                    files[digest] = file
                cost += file.cost
                manifests += (each._replace(file=join(directory.path, name)) for each in file.manifests)
    except FleetnsError:
        is_reusable = False
    return Scan(directory, overlays, tuple(manifests), cost, files, is_reusable)


def _read(tree: Tree, directory: str, name: str) -> _File:
    try:
        content = tree.read(join(directory, name), MAX_FILE_BYTES)
    except TooLargeError:
        return _File((), MAX_FILE_BYTES // 4)
    return _File((), ACCESS_COST + len(content)) if is_template(name, content) else _parse(content)


def telling_part(name: str, content: bytes) -> bytes:
    """The documents that `scan` would parse, on their own lines, and nothing of the others."""
    if len(content) > MAX_FILE_BYTES or is_template(name, content):
        return b""
    kept, last = bytearray(), 0
    for start, end in _mentions(content):
        if start > last:
            kept += b"---" + b"\n" * content.count(b"\n", last, start)
        kept += content[start:end]
        last = end
    return bytes(kept)


def _mentions(content: bytes) -> Iterator[tuple[int, int]]:
    """Where each document that mentions the kind starts and ends, unless it is too large for a Namespace."""
    end = 0
    while mention := _KIND.search(content, end):
        start = content.rfind(_SEPARATOR, 0, mention.start()) + 1
        end = content.find(_SEPARATOR, mention.end()) + 1 or len(content)
        if end - start <= _MAX_DOCUMENT_BYTES:
            yield start, end


def _parse(content: bytes) -> _File:
    manifests: list[Manifest] = []
    cost, counted, lines = ACCESS_COST + len(content), 0, 0
    for start, end in _mentions(content):
        if cost >= MAX_BUNDLE_COST:
            break
        lines, counted = lines + content.count(b"\n", counted, start), start
        documents = Documents(content[start:end], "", part=_OBJECT)
        with suppress(FleetnsError):
            for document in objects_in(Document(next(documents, None))):
                if cost < MAX_BUNDLE_COST and (manifest := _manifest(document.value, lines)):
                    manifests.append(manifest)
                    sizes = (len(key.name) + len(text) for key, (text, _) in manifest.values.items())
                    cost += _KEY_COST + sum(_KEY_COST + 4 * size for size in sizes)
        cost += ACCESS_COST + VALUE_COST * documents.weight
    return _File(tuple(manifests), cost)


def _manifest(fields: Any, lines_before: int) -> Manifest | None:
    metadata = fields.get("metadata")
    if (fields.get("apiVersion"), fields.get("kind")) != ("v1", "Namespace") or not isinstance(metadata, Map):
        return None
    if not isinstance(name := metadata.get("name"), str) or namespace_fault(name):
        return None
    values = {
        Key(field, str(key)): (str(text or ""), lines_before + given.lines[key])
        for field in Field
        if isinstance(given := metadata.get(field.plural), Map)
        for key, text in given.items()
        if text is None or isinstance(text, str)
    }
    return Manifest(str(name), lines_before + metadata.lines["name"], values)
