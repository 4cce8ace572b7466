"""A ledger ConfigMap, format 1: `version`, `repo`, and `records` with one JSON object a line.

Every later release must go on reading this format. A field may be added, since readers skip unknown ones.
"""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from hashlib import sha256
from sys import intern
from typing import Any, Literal, NotRequired, TypeVar

from pydantic import TypeAdapter, ValidationError
from typing_extensions import TypedDict

from fleetns._model.keys import Field, Key, shared_key, shared_keys
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.records import Record

T = TypeVar("T")

VERSION = "1"
LABEL = "fleetns.io/ledger"

_Fields = Literal["labels", "annotations"]


class _Line(TypedDict):
    bundle: str
    namespace: str
    path: NotRequired[str]
    account: NotRequired[str]
    keepResources: NotRequired[bool]
    origin: NotRequired[str]
    keys: NotRequired[dict[_Fields, list[str]]]
    dropped: NotRequired[dict[_Fields, dict[str, int]]]
    displaced: NotRequired[dict[_Fields, dict[str, str]]]
    uid: NotRequired[str]
    enforced: NotRequired[dict[_Fields, dict[str, str]]]
    lastValues: NotRequired[dict[_Fields, dict[str, str]]]
    fromBackup: NotRequired[dict[_Fields, dict[str, str]]]
    leftToHelm: NotRequired[dict[_Fields, list[str]]]
    weakenedFrom: NotRequired[str]


_LINE = TypeAdapter(_Line)
_NOTHING: Mapping[Key, Any] = {}
"""Shared, since most maps of most records are empty."""
_KINDS = {kind.plural: kind for kind in Field}


@dataclass(frozen=True, slots=True)
class Shard:
    """One ConfigMap of a repo's ledger."""

    namespace: str
    name: str
    version: str
    repo: str
    records: Mapping[str, Mapping[str, Record]] = field(default_factory=dict)
    """By namespace, then by manager."""
    size: int = 0
    managed_by: frozenset[str] = frozenset()
    """That of each record."""
    fault: Problem | None = None


def shard_name(repo: str, number: int) -> str:
    return f"fleetns-ledger-{repo[:40].rstrip('.-')}-{sha256(repo.encode()).hexdigest()[:8]}-{number}"


def decode(configmap: Mapping[str, Any]) -> Shard:
    metadata, data = configmap["metadata"], configmap.get("data") or {}
    namespace, name, repo = metadata["namespace"], metadata["name"], intern(data.get("repo", ""))
    text, records, fault = data.get("records", ""), dict[str, dict[str, Record]](), None
    if data.get("version") != VERSION:
        fault = f"has format {data.get('version')}, and this release reads {VERSION}", "Upgrade fleetns."
    else:
        try:
            for line in text.splitlines():
                record = _record(repo, _LINE.validate_json(line))
                records.setdefault(record.namespace, {})[intern(record.manager)] = record
        except ValidationError:
            fault = "is damaged", "Restore it, or delete it: pruning then goes by the field managers alone."
    if fault:
        message = f"the ledger ConfigMap {namespace}/{name} {fault[0]}, so the repo is left as it is"
        problem = Problem(message=message, remedy=fault[1], reason=Reason.LEDGER_UNREADABLE, repo=repo)
        return Shard(namespace, name, metadata["resourceVersion"], repo, fault=problem)
    managed_by = frozenset(record.managed_by for each in records.values() for record in each.values())
    return Shard(namespace, name, metadata["resourceVersion"], repo, records, len(text), managed_by)


def encode(shard: Shard, lines: Iterable[str]) -> dict[str, Any]:
    labels = {LABEL: "true", "app.kubernetes.io/name": "fleetns"}
    return {
        "apiVersion": "v1",
        "kind": "ConfigMap",
        "metadata": {"name": shard.name, "resourceVersion": shard.version, "labels": labels},
        "data": {"version": VERSION, "repo": shard.repo, "records": "".join(sorted(lines))},
    }


def line_of(record: Record) -> str:
    line = {
        "bundle": record.bundle,
        "namespace": record.namespace,
        "path": record.path,
        "account": record.account,
        "keepResources": record.keep_resources,
        "origin": record.managed_by,
        "keys": _names(record.keys),
        "dropped": _by_field(record.dropped),
        "displaced": _by_field(record.displaced),
        "uid": record.uid,
        "enforced": _by_field(record.enforced),
        "lastValues": _by_field(record.last_values),
        "fromBackup": _by_field(record.from_backup),
        "leftToHelm": _names(record.left_to_helm),
        "weakenedFrom": record.weakened_from,
    }
    return json.dumps({name: value for name, value in line.items() if value}, separators=(",", ":")) + "\n"


def _record(repo: str, line: _Line) -> Record:
    return Record(
        repo=repo,
        bundle=line["bundle"],
        namespace=line["namespace"],
        path=line.get("path"),
        account=intern(line["account"]) if "account" in line else None,
        keep_resources=line.get("keepResources", False),
        managed_by=intern(line.get("origin", "")),
        keys=_keys(line.get("keys", {})),
        dropped=_by_key(line.get("dropped", {})),
        displaced=_by_key(line.get("displaced", {})),
        uid=line.get("uid", ""),
        enforced=_by_key(line.get("enforced", {})),
        last_values=_by_key(line.get("lastValues", {})),
        from_backup=_by_key(line.get("fromBackup", {})),
        left_to_helm=_keys(line.get("leftToHelm", {})),
        weakened_from=line.get("weakenedFrom", ""),
    )


def _names(keys: Iterable[Key]) -> dict[str, list[str]]:
    return {kind: list(names) for kind, names in _by_field(dict.fromkeys(keys)).items()}


def _keys(names: Mapping[_Fields, list[str]]) -> frozenset[Key]:
    return shared_keys(frozenset(shared_key(_KINDS[kind], n) for kind, each in names.items() for n in each))


def _by_field(values: Mapping[Key, T]) -> dict[str, dict[str, T]]:
    maps: dict[str, dict[str, T]] = {}
    for key in sorted(values):
        maps.setdefault(key.field.plural, {})[key.name] = values[key]
    return maps


def _by_key(maps: Mapping[_Fields, Mapping[str, T]]) -> Mapping[Key, T]:
    if not maps:
        return _NOTHING
    return {Key(_KINDS[kind], name): value for kind, values in maps.items() for name, value in values.items()}
