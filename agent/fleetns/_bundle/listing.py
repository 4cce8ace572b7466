"""Which of a bundle's files Fleet deploys as they stand."""

import posixpath

from fleetns._bundle.files import FLEET_FILES, join
from fleetns._bundle.resources import ignore_patterns, is_ignored
from fleetns._model.tree import Entry, Kind, Tree

# Work and memory are counted as bytes read, whatever they are spent on.
ACCESS_COST, VALUE_COST = 1024, 32
_MAX_COST = 4 << 20
_MAX_IGNORE_BYTES = 300 << 10

_NOT_PLAIN = frozenset({"Chart.yaml", "kustomization.yaml"})
_NESTED = frozenset({"Chart.yaml", *FLEET_FILES})


class Listing:
    """Names are relative to the bundle's directory. Raises `FleetnsError` if that cannot be listed."""

    def __init__(self, tree: Tree, directory: str, overlays: tuple[str, ...]) -> None:
        self.cost = 0
        self.is_whole = False
        self.rendered_by: str | None = None
        """The Chart.yaml or kustomization.yaml that makes something else of all the files."""
        self.patched: list[str] = []
        """Left out of `manifests`, since an overlay changes them."""
        self.manifests = self._overlaid(self._walk(tree, directory), overlays)
        """Files and symlinks."""

    def _walk(self, tree: Tree, directory: str) -> dict[str, Entry]:
        found: dict[str, Entry] = {}
        pending: list[tuple[str, tuple[str, ...]]] = [(".", ())]
        while pending:
            relative, ignored = pending.pop()
            path = directory if relative == "." else join(directory, relative)
            entries = tree.entries(path)
            self.cost += ACCESS_COST + len(path) + VALUE_COST * len(entries)
            if (ignore_file := entries.get(".fleetignore")) and ignore_file.kind is Kind.FILE:
                content = tree.read(join(path, ".fleetignore"), _MAX_IGNORE_BYTES)
                ignored += ignore_patterns(content)
                self.cost += len(content)
            self.cost += len(entries) * sum(map(len, ignored))
            if self.cost > _MAX_COST:
                return found
            kept = {
                name: entry
                for name, entry in sorted(entries.items())
                if not (name.startswith(".") or is_ignored(ignored, name, entry.kind))
            }
            if relative == ".":
                self.rendered_by = min(kept.keys() & _NOT_PLAIN, default=None)
            if self.rendered_by or (relative != "." and kept.keys() & _NESTED):
                continue
            for name, entry in kept.items():
                if entry.kind is Kind.DIRECTORY:
                    pending.append((join(relative, name), ignored))
                elif entry.kind is not Kind.SUBMODULE and name.endswith((".yaml", ".yml", ".json")):
                    found[join(relative, name)] = entry
        self.is_whole = True
        return found

    def _overlaid(self, files: dict[str, Entry], overlays: tuple[str, ...]) -> dict[str, Entry]:
        """An overlay's file stands in for its namesake."""
        chosen = {name: name for name in files if not name.startswith("overlays/") and name not in _NESTED}
        for overlay in overlays:
            prefix = f"overlays/{overlay}/"
            for name in (each for each in files if each.startswith(prefix)):
                folder, base = posixpath.split(name.removeprefix(prefix))
                if "_patch." not in base:
                    chosen[posixpath.join(folder, base)] = name
                elif target := chosen.pop(posixpath.join(folder, base.replace("_patch.", ".", 1)), None):
                    self.patched.append(target)
        return {name: files[name] for name in chosen.values()}


def is_template(name: str, content: bytes) -> bool:
    """Fleet has Helm render what is under `templates`, even where there is no chart."""
    return name.startswith("templates/") and b"{{" in content
