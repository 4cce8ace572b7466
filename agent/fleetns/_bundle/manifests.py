"""The Namespace objects among a bundle's plain manifests. What cannot be read is Fleet's to report."""

import posixpath
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any, NamedTuple

from fleetns._bundle.files import Place, join
from fleetns._bundle.resources import ignore_patterns, is_ignored
from fleetns._config.kinds import objects_in
from fleetns._config.schema import Document
from fleetns._config.syntax import namespace_fault
from fleetns._config.yaml import Documents, Map
from fleetns._model.keys import Field, Key
from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import Reason
from fleetns._model.tree import Entry, Kind, Tree

# Work and memory are counted as bytes read, whatever they are spent on.
MAX_FILE_BYTES = 4 << 20
MAX_BUNDLE_COST = 8 << 20
MAX_REPO_COST = 64 << 20
_MAX_DOCUMENT_BYTES = 300 << 10
_ACCESS_COST, _KEY_COST, _VALUE_COST = 1024, 512, 32

KIND = re.compile(rb"""kind["']?[ \t]*+:\s*+["']?Namespace\b""")
_SEPARATOR = b"\n---"
_NOT_PLAIN = frozenset({"Chart.yaml", "kustomization.yaml"})
_NESTED = frozenset({"Chart.yaml", "fleet.yaml", "fleet.yml"})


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
    return _Scanner(tree, directory, earlier.files if earlier else {}).scan(overlays)


class _Scanner:
    def __init__(self, tree: Tree, directory: Place, known: Mapping[str, _File]) -> None:
        self._tree, self._directory, self._known = tree, directory, known
        self._cost = 0
        self._is_reusable = directory.entry.digest is not None

    def scan(self, overlays: tuple[str, ...]) -> Scan:
        manifests: list[Manifest] = []
        files = {}
        try:
            resources = dict(self._resources())
            # Those whose names promise most go first, in case there is too much to read.
            for name in sorted(_deployed(resources, overlays), key=lambda n: "namespace" not in n.lower()):
                if self._cost > MAX_BUNDLE_COST:
                    break
                path, digest = join(self._directory.path, name), resources[name].digest or ""
                file = self._known.get(digest) or self._read(path)
                if digest:
                    files[digest] = file
                self._cost += file.cost
                manifests += (each._replace(file=path) for each in file.manifests)
        except FleetnsError:
            self._is_reusable = False
        return Scan(self._directory, overlays, tuple(manifests), self._cost, files, self._is_reusable)

    def _resources(self) -> Iterator[tuple[str, Entry]]:
        pending: list[tuple[str, tuple[str, ...]]] = [(".", ())]
        while pending and self._cost < MAX_BUNDLE_COST // 2:
            relative, ignored = pending.pop()
            path = self._directory.path if relative == "." else join(self._directory.path, relative)
            entries = self._tree.entries(path)
            self._cost += _ACCESS_COST + len(path) + _VALUE_COST * len(entries)
            if (ignore_file := entries.get(".fleetignore")) and ignore_file.kind is Kind.FILE:
                content = self._tree.read(join(path, ".fleetignore"), _MAX_DOCUMENT_BYTES)
                ignored += ignore_patterns(content)
                self._cost += len(content)
            self._cost += len(entries) * sum(map(len, ignored))
            if self._cost > MAX_BUNDLE_COST:
                return
            kept = {
                name: entry
                for name, entry in sorted(entries.items())
                if not (name.startswith(".") or is_ignored(ignored, name, entry.kind))
            }
            if not kept.keys().isdisjoint(_NOT_PLAIN if relative == "." else _NESTED):
                continue
            for name, entry in kept.items():
                if entry.kind is Kind.DIRECTORY:
                    pending.append((join(relative, name), ignored))
                elif entry.kind is Kind.FILE and name.endswith((".yaml", ".yml", ".json")):
                    yield join(relative, name), entry

    def _read(self, path: str) -> _File:
        try:
            content = self._tree.read(path, MAX_FILE_BYTES)
        except FleetnsError as error:
            if error.problems[0].reason != Reason.TOO_LARGE:
                raise
            return _File((), MAX_FILE_BYTES // 4)
        is_template = path.startswith(join(self._directory.path, "templates/")) and b"{{" in content
        return _File((), _ACCESS_COST + len(content)) if is_template else _parse(content)


def _deployed(resources: Mapping[str, Entry], overlays: tuple[str, ...]) -> list[str]:
    """An overlay's file stands in for its namesake. One that is patched is left out, like a chart."""
    chosen = {name: name for name in resources if not name.startswith("overlays/") and name not in _NESTED}
    for overlay in overlays:
        prefix = f"overlays/{overlay}/"
        for name in (each for each in resources if each.startswith(prefix)):
            folder, base = posixpath.split(name.removeprefix(prefix))
            if "_patch." in base:
                chosen.pop(posixpath.join(folder, base.replace("_patch.", ".", 1)), None)
            else:
                chosen[posixpath.join(folder, base)] = name
    return list(chosen.values())


def _parse(content: bytes) -> _File:
    """Only the documents that mention the kind are parsed."""
    manifests: list[Manifest] = []
    cost, end, counted, lines = _ACCESS_COST + len(content), 0, 0, 0
    while cost < MAX_BUNDLE_COST and (mention := KIND.search(content, end)):
        start = content.rfind(_SEPARATOR, 0, mention.start()) + 1
        end = content.find(_SEPARATOR, mention.end()) + 1 or len(content)
        lines, counted = lines + content.count(b"\n", counted, start), start
        if end - start > _MAX_DOCUMENT_BYTES:
            continue
        documents = Documents(content[start:end], "")
        with suppress(FleetnsError):
            for document in objects_in(Document(next(documents, None))):
                if cost < MAX_BUNDLE_COST and (manifest := _manifest(document.value, lines)):
                    manifests.append(manifest)
                    sizes = (len(key.name) + len(text) for key, (text, _) in manifest.values.items())
                    cost += _KEY_COST + sum(_KEY_COST + 4 * size for size in sizes)
        cost += _ACCESS_COST + _VALUE_COST * documents.weight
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
