"""Kubeconfig files, merged as kubectl does.

The client's own merger follows the last file's current context, refuses an empty file, and looks for a
user's certificate beside the cluster's file.
"""

import copy
import json
import os
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import yaml
from kubernetes.client import Configuration
from kubernetes.config import ConfigException
from kubernetes.config.kube_config import KubeConfigLoader

from fleetns._kube.client import Json

_FILE_FIELDS = ("certificate-authority", "client-certificate", "client-key", "tokenFile")


class Context(NamedTuple):
    """A copy of one context's entries, with absolute paths."""

    cluster: Json
    user: Json
    directory: Path
    """That of the user's file, where a credential plugin runs."""

    def load(self, into: Configuration) -> None:
        document = {
            "contexts": [{"name": "context", "context": {"cluster": "cluster", "user": "user"}}],
            "clusters": [{"name": "cluster", "cluster": self.cluster}],
            "users": [{"name": "user", "user": self.user}],
        }
        KubeConfigLoader(document, "context", config_base_path=str(self.directory)).load_and_set(into)
        if "proxy-url" in self.cluster:
            into.no_proxy = None  # For kubectl, NO_PROXY bears only on the environment's proxies.


class Kubeconfig:
    """Raises whatever a malformed file makes it trip on."""

    def __init__(self, files: str) -> None:
        self.current = ""
        self._entries: dict[tuple[str, str], tuple[Json, Path]] = {}
        for path in existing(files):
            document = _document(path)
            self.current = self.current or str(document.get("current-context") or "")
            for kind in ("context", "cluster", "user"):
                for entry in document.get(f"{kind}s") or ():
                    found = entry.get(kind) or {}, path.absolute().parent
                    self._entries.setdefault((kind, str(entry["name"])), found)
        self.names = sorted(name for kind, name in self._entries if kind == "context")

    def context(self, name: str) -> Context:
        if name not in self.names:
            raise ConfigException(f"it has no context {name!r}" if name else "it has no current context")
        context, _ = self._entry("context", name)
        cluster, _ = self._entry("cluster", context.get("cluster"))
        user, directory = self._entry("user", context.get("user"))
        if "server" not in cluster:
            raise ConfigException(f"it has no server for the cluster {context.get('cluster', '')!r}")
        if user.keys() & {"as", "as-groups", "as-uid"}:
            raise ConfigException("its user impersonates another (`as`), which fleetns cannot do on top")
        return Context(cluster, user, directory)

    def _entry(self, kind: str, name: object) -> tuple[Json, Path]:
        fields, directory = self._entries.get((kind, str(name)), ({}, Path()))
        given = {field: copy.deepcopy(value) for field, value in fields.items() if value}
        paths = {field: str(directory / given[field]) for field in _FILE_FIELDS if field in given}
        return given | paths, directory


def _document(path: Path) -> Json:
    content = path.read_bytes()
    with suppress(ValueError):  # Not all JSON is YAML, which has no surrogate pairs.
        return json.loads(content) or {}
    try:
        return yaml.load(content, yaml.CSafeLoader) or {}
    except yaml.MarkedYAMLError as error:  # Its text may quote a credential.
        line = f" at line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise ConfigException(f"{path.name} is malformed{line}") from None


def existing(files: str) -> list[Path]:
    """Of a list such as `$KUBECONFIG`."""
    paths = (os.path.expanduser(file) for file in files.split(os.pathsep))  # noqa: PTH111 - needs no home
    return [path for path in map(Path, paths) if path.is_file()]
