"""A repository in memory, with digests like git's, and a short way to read one."""

from dataclasses import dataclass
from hashlib import sha1

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.policy import admit
from fleetns._bundle.reader import RepoReader
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import GitRepo
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.tree import Entry, Kind
from fleetns._model.unreadable import too_large


@dataclass(frozen=True)
class Link:
    target: str


@dataclass(frozen=True)
class Submodule:
    pass


class MemoryTree:
    """`files` maps paths to text, bytes, a `Link` or a `Submodule`. `calls` records each access."""

    def __init__(self, files, *, digests=True, unreadable=()):
        self.files = {path: text.encode() if isinstance(text, str) else text for path, text in files.items()}
        self.unreadable = set(unreadable)
        self.calls = []
        self._digests = digests
        self._listings = {}
        root = {}
        for path, content in self.files.items():
            *parents, name = path.split("/")
            directory = root
            for parent in parents:
                directory = directory.setdefault(parent, {})
            directory[name] = content
        self._index(".", root)

    def _index(self, path, node):
        if isinstance(node, dict):
            prefix = "" if path == "." else f"{path}/"
            node = self._listings[path] = {name: self._index(prefix + name, node[name]) for name in node}
        kind = {dict: Kind.DIRECTORY, bytes: Kind.FILE, Link: Kind.SYMLINK, Submodule: Kind.SUBMODULE}
        digest = sha1(repr(sorted(node.items()) if isinstance(node, dict) else node).encode()).hexdigest()
        return Entry(kind[type(node)], digest if self._digests else None)

    def _access(self, method, path):
        self.calls.append((method, path))
        if path in self.unreadable:
            raise FleetnsError(Problem(message="cannot be read", file=path))

    def entries(self, directory):
        self._access("entries", directory)
        return self._listings[directory]

    def read(self, path, limit):
        self._access("read", path)
        if len(self.files[path]) > limit:
            raise too_large(path, limit)
        return self.files[path]

    def link_target(self, path):
        self._access("link_target", path)
        return self.files[path].target


def git_repo(**spec):
    return GitRepo.model_validate(
        {"metadata": {"name": "repo"}, "spec": {"repo": "https://git.test/r", **spec}}
    )


def read(files, *, cluster=None, objects=(), reader=None, scope=(), **spec):
    """Reads a tree, or a dict of files, as the GitRepo `repo` with this camelCase spec."""
    tree = MemoryTree(files) if isinstance(files, dict) else files
    admitted = admit(git_repo(**spec), Configuration().with_objects(objects))
    return (reader or RepoReader()).read(tree, admitted, cluster or TargetCluster(), scope=scope)


def fleet_object(kind, name, *, labels=None, **fields):
    """`name` may be `namespace/name`."""
    namespace, _, name = name.rpartition("/")
    metadata = {"name": name, "namespace": namespace, "labels": labels}
    return {"apiVersion": "fleet.cattle.io/v1alpha1", "kind": kind, "metadata": metadata, **fields}
