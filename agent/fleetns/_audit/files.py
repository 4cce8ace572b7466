"""Reads the files, directories and streams that an audit is given."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from fleetns._audit.manifests import Manifests, parse_manifests
from fleetns._config.flags import StrPath
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.unreadable import unreadable

MAX_FILE_BYTES = 256 << 20

_SUFFIXES = (".yaml", ".yml", ".json")
_RENDERERS = {
    "Chart.yaml": ("chart", "helm template"),
    **dict.fromkeys(
        ("kustomization.yaml", "kustomization.yml", "Kustomization"), ("kustomization", "kustomize build")
    ),
}


def read_manifests(given: StrPath | BinaryIO) -> list[Manifests]:
    """Never raises. Input with no object in it is an error, since a failed command prints just that."""
    if isinstance(given, str | os.PathLike):
        name = os.fspath(given)
        found = list(_in_directory(Path(name))) if name and Path(name).is_dir() else [_in_file(name)]
    else:
        name = str(getattr(given, "name", "<stream>"))
        found = [_in_stream(given, name)]
    if not any(each.has_objects or each.errors for each in found):
        message = "there is no Kubernetes object here that can be judged"
        remedy = "Give rendered manifests. If a command was to print them, check that it worked."
        found.append(Manifests(errors=[Problem(message=message, remedy=remedy, file=name)]))
    return found


def _in_directory(top: Path) -> Iterator[Manifests]:
    failures: list[OSError] = []
    seen: set[Path] = set()
    for parent, children, names in os.walk(top, onerror=failures.append, followlinks=True):
        directory = Path(parent)
        children[:] = sorted(name for name in children if not name.startswith("."))
        if directory.resolve() in seen:
            children.clear()
        elif marker := next((name for name in _RENDERERS if name in names), None):
            children.clear()
            what, command = _RENDERERS[marker]
            warning = Problem(
                message=f"this {what} is not checked",
                remedy=f"To check it, pipe `{command}` into `fleetns audit -f -`.",
                reason=Reason.NOT_CHECKED,
                file=parent,
            )
            yield Manifests(warnings=[warning])
        else:
            shown = (name for name in sorted(names) if not name.startswith("."))
            yield from (_in_file(str(directory / n)) for n in shown if n.lower().endswith(_SUFFIXES))
        seen.add(directory.resolve())
    yield from (_failed(each.filename, each) for each in failures)


def _in_file(name: str) -> Manifests:
    try:
        with open(name, "rb") as stream:  # noqa: PTH123 (a Path would make `.` of an empty name)
            return _in_stream(stream, name)
    except (OSError, ValueError) as error:
        return _failed(name, error)


def _in_stream(stream: BinaryIO, name: str) -> Manifests:
    content = stream.read(MAX_FILE_BYTES + 1)
    if len(content) <= MAX_FILE_BYTES:
        return parse_manifests(content, name)
    message = f"the file is larger than {MAX_FILE_BYTES >> 20} MiB"
    remedy = "Split it by namespace, or audit the cluster itself."
    return Manifests(errors=[Problem(message=message, remedy=remedy, reason=Reason.TOO_LARGE, file=name)])


def _failed(name: str, error: Exception) -> Manifests:
    cause = (getattr(error, "strerror", None) or str(error)).lower()
    return Manifests(errors=[*unreadable(name, cause, "Check the path and its permissions.").problems])
