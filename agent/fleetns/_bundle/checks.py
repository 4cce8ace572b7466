"""What a bundle may declare, whether it comes from git or from a BundleDeployment."""

from collections.abc import Iterator, Mapping
from functools import lru_cache

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.lookups import expand, has_failed_attempt, has_lookup
from fleetns._bundle.report import Report, Value
from fleetns._config.syntax import (
    MAX_ANNOTATION_BYTES,
    Fault,
    annotation_fault,
    closest,
    label_fault,
    name_fault,
)
from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import LABELS, LEVELS, PREFIX, VERSION_LABELS
from fleetns._podsecurity.rancher import PROJECT, is_project_id

MAX_KEYS = 1_000
_NO_PROJECT_ID = Fault(
    "Rancher's webhook fails on a project id with no colon",
    "Write it as CLUSTER:PROJECT, such as c-m-4x7kq2lp:p-9zt5w. To leave a project, remove the key.",
)


def account_fault(name: str, reserved: frozenset[str]) -> Fault | None:
    if name in reserved:
        return Fault(f"a bundle may not act as {name}, an agent's own account", "Name an account of its own.")
    return name_fault(name, "service account")


def checked_maps(
    labels: Mapping[str, Value],
    annotations: Mapping[str, Value],
    cluster: TargetCluster | None,
    report: Report,
) -> tuple[dict[str, str], dict[str, str]]:
    """Both maps as plain text, with look-ups expanded if there is a cluster to ask."""
    if len(labels) + len(annotations) > MAX_KEYS:
        fault = Fault(f"the bundle declares more than {MAX_KEYS:,} keys", "Declare fewer.")
        report.error([*labels.values(), *annotations.values()][MAX_KEYS], fault)
        return {}, {}
    for meant, value, fault in _pod_security_slips(labels, annotations):
        if meant in labels:
            report.warn(value, fault, Reason.IGNORED)
        else:
            report.near_miss(value, fault)
    return _labels(labels, cluster, report), _annotations(annotations, cluster, report)


def _pod_security_slips(
    labels: Mapping[str, Value], annotations: Mapping[str, Value]
) -> Iterator[tuple[str, Value, Fault]]:
    """Keys that Pod Security does not read, each with the label that was meant."""
    for key, value in labels.items():
        if meant := _label_meant(key):
            yield meant, value, Fault("this is not a Pod Security label", f"Did you mean {meant}?")
    for key, value in annotations.items():
        if key.startswith(PREFIX):
            yield key, value, Fault("Pod Security reads only labels", "Move this to namespaceLabels.")


@lru_cache(maxsize=256)  # Every bundle has the same few keys.
def _label_meant(key: str) -> str | None:
    prefix, _, name = key.rpartition("/")
    meant = PREFIX + name
    return meant if meant in LABELS and key != meant and closest(f"{prefix}/", [PREFIX]) else None


def _labels(values: Mapping[str, Value], cluster: TargetCluster | None, report: Report) -> dict[str, str]:
    labels = {}
    for key, value in values.items():
        if (text := _expanded(value, cluster, report)) is None:
            continue
        example = ("latest" if key in VERSION_LABELS else LEVELS[0]) if _is_open(text, cluster) else text
        if fault := label_fault(key, example):
            report.error(value, fault)
        else:
            labels[key] = _shared(text)
    return labels


@lru_cache(maxsize=256)
def _shared(text: str) -> str:
    """One object for a value that many bundles have."""
    return text


def _annotations(
    values: Mapping[str, Value], cluster: TargetCluster | None, report: Report
) -> dict[str, str]:
    annotations = {}
    size = 0
    for key, value in values.items():
        report.error(value, annotation_fault(key))
        expanded = _expanded(value, cluster, report)
        annotations[key] = text = expanded or ""
        if (
            key == PROJECT.name
            and expanded is not None
            and not (is_project_id(text) or _is_open(text, cluster))
        ):
            report.error(value, _NO_PROJECT_ID)
        size += len(key) + len(text.encode(errors="replace"))
        if size > MAX_ANNOTATION_BYTES:
            message = f"the annotations exceed Kubernetes' limit of {MAX_ANNOTATION_BYTES // 1024} KiB"
            report.error(value, Fault(message, "Shorten them."))
            break
    return annotations


def _is_open(text: str, cluster: TargetCluster | None) -> bool:
    """Whether it still holds a look-up that only the real cluster can answer."""
    return cluster is not None and cluster.is_implied and has_lookup(text)


def _expanded(value: Value, cluster: TargetCluster | None, report: Report) -> str | None:
    if cluster is None or "${" not in value.text:
        return value.text
    if has_failed_attempt(value.text):
        remedy = (
            'Look-ups are ${ .ClusterName }, ${ .ClusterLabels.key } and ${ index .ClusterLabels "key" }.'
        )
        report.warn(
            value, Fault("this ${ } is not a look-up, so it stays as written", remedy), Reason.IGNORED
        )
    try:
        return expand(value.text, cluster)
    except FleetnsError as error:
        report.error(value, Fault(error.problems[0].message, error.problems[0].remedy))
        return None
