"""Whether a directory holds anything for Fleet to deploy. If not, Fleet makes no bundle of it."""

from collections.abc import Set

from fleetns._bundle.files import Files, Limit, join
from fleetns._model import globs
from fleetns._model.tree import Kind


def has_resources(files: Files, directory: str, besides: Set[str]) -> bool:
    """`besides` holds paths, relative to the directory, that do not count."""
    pending: list[tuple[str, tuple[str, ...]]] = [(".", ())]
    while pending:
        relative, ignored = pending.pop()
        path = directory if relative == "." else join(directory, relative)
        entries = files.entries(path)
        if (ignore_file := entries.get(".fleetignore")) and ignore_file.kind is Kind.FILE:
            ignored += ignore_patterns(files.read(join(path, ".fleetignore")))
        for name, entry in entries.items():
            if name.startswith(".") or join(relative, name) in besides:
                continue
            files.spend(Limit.ENTRIES, sum(map(len, ignored)))
            if is_ignored(ignored, name, entry.kind):
                continue
            if entry.kind is not Kind.DIRECTORY:
                return True
            pending.append((join(relative, name), ignored))
    return False


def ignore_patterns(content: bytes) -> tuple[str, ...]:
    patterns = []
    for line in content.decode("utf-8-sig", errors="surrogateescape").splitlines():
        trimmed = line.rstrip(" \t")
        pattern = line[: len(trimmed) + 1] if trimmed.endswith("\\") else trimmed
        if pattern and not pattern.startswith("#"):
            patterns.append(pattern)
    return tuple(patterns)


def is_ignored(patterns: tuple[str, ...], name: str, kind: Kind) -> bool:
    if kind is Kind.DIRECTORY and f"{name}/*" in patterns:
        return True
    return any(globs.matches(pattern, name) for pattern in patterns)
