"""`${ }` look-ups in values. They fetch one fact about the cluster, and are not a template language."""

import re
from collections.abc import Mapping
from typing import Any

from fleetns._bundle.clusters import TargetCluster
from fleetns._config.syntax import MAX_ANNOTATION_BYTES, quoted, quoting_fault
from fleetns._model.problems import FleetnsError, Problem

_MAPS = "ClusterLabels|ClusterAnnotations|ClusterValues"
_LOOKUP = re.compile(
    rf"""\$\{{\s*+(?:
        \.ClusterName
        | \.(?P<dotted>{_MAPS}) (?P<fields>(?:\.\w++)++)
        | index\s++\.(?P<indexed>{_MAPS}) (?P<keys>(?:\s++"[^"\\]*+")++)
    )\s*+\}}""",
    re.VERBOSE,
)
_ATTEMPT = re.compile(r"\$\{[^${}]{0,40}?(?:(?<![\w./*-])\.[A-Z]|\bCluster[A-Z])")
"""A field of a Go template. Shell variables and other tools' placeholders are not."""
_REMEDIES = {
    "ClusterLabels": "Add it to the Cluster, or give --cluster-label.",
    "ClusterAnnotations": "Add it to the Cluster's annotations.",
    "ClusterValues": "Add it to the Cluster's spec.templateValues.",
}


def has_lookup(text: str) -> bool:
    return "${" in text and _LOOKUP.search(text) is not None


def has_failed_attempt(text: str) -> bool:
    """Whether text that stays literal looks as if it was meant to be a look-up."""
    return "${" in text and _ATTEMPT.search(_LOOKUP.sub("", text)) is not None


def expand(text: str, cluster: TargetCluster) -> str:
    """What a look-up finds is not expanded again. Raises `FleetnsError` when it finds nothing.

    On an implied cluster, such a look-up stays as it is written.
    """
    if "${" not in text:
        return text
    added = 0

    def replace(lookup: re.Match[str]) -> str:
        nonlocal added
        try:
            value = _look_up(lookup, cluster)
        except FleetnsError:
            if not cluster.is_implied:
                raise
            value = lookup[0]
        added += len(value)
        if added > MAX_ANNOTATION_BYTES:
            raise _error(f"look-ups make this value longer than {MAX_ANNOTATION_BYTES // 1024} KiB")
        return value

    return _LOOKUP.sub(replace, text)


def _look_up(lookup: re.Match[str], cluster: TargetCluster) -> str:
    source = lookup["dotted"] or lookup["indexed"]
    if not source:
        if not cluster.name:
            raise _error(".ClusterName is not known", "Give --cluster-name, or a Cluster with --config.")
        return cluster.name
    keys = lookup["fields"].split(".")[1:] if lookup["dotted"] else lookup["keys"].split('"')[1::2]
    value: Any = {
        "ClusterLabels": cluster.labels,
        "ClusterAnnotations": cluster.annotations,
        "ClusterValues": cluster.values,
    }[source]
    name = quoted(".".join(keys))
    for key in keys:
        value = value.get(key) if isinstance(value, Mapping) else None
    if value is None:
        raise _error(f".{source} has no key {name}", _REMEDIES[source])
    if isinstance(value, int):
        return str(value).lower()
    if not isinstance(value, str) or quoting_fault(value):
        message = f"{name} in .{source} is not text, true, false or a plain integer"
        raise _error(message, "Look up a single value, and quote it in the Cluster.")
    return str(value)


def _error(message: str, remedy: str = "") -> FleetnsError:
    return FleetnsError(Problem(message=message, remedy=remedy))
