"""The workloads and Namespaces in a file of manifests, and what in it cannot be judged."""

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from fleetns._audit import shapes
from fleetns._config.kinds import objects_in
from fleetns._config.schema import Document, Model
from fleetns._config.syntax import Fault, closest, quoted
from fleetns._config.yaml import MAX_DEPTH, Documents, Map, line_of
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._podsecurity import levels
from fleetns._podsecurity.pods import FieldPath, Json
from fleetns._podsecurity.workloads import KINDS, WorkloadKind

MAX_VALUES = 10_000_000
_MOST_PROBLEMS = 100

_HELM_PULL = {"Pulled", "Digest"}
"""Helm prints these two lines ahead of a chart from a registry."""


class Manifest(NamedTuple):
    kind: WorkloadKind
    namespace: str
    """Empty if it names none."""
    resource: Json
    """Only the fields that bear on a verdict."""
    pod: Document

    def locate(self, path: FieldPath) -> tuple[str | None, int | None]:
        return self.pod.file, line_of(self.pod.value, path)


@dataclass(slots=True)
class Manifests:
    workloads: list[Manifest] = field(default_factory=list)
    labels: dict[str, Mapping[str, str]] = field(default_factory=dict)
    """The Pod Security labels of each Namespace."""
    unchecked: set[str] = field(default_factory=set)
    """The namespace of each custom resource that makes pods. Empty text where it names none."""
    has_objects: bool = False
    """Whether there is any Kubernetes object at all, be it an empty list."""
    warnings: list[Problem] = field(default_factory=list)
    errors: list[Problem] = field(default_factory=list)


def parse_manifests(content: bytes, file: str) -> Manifests:
    """Never raises. What comes before a syntax error is kept."""
    found = Manifests()
    try:
        for value in _values(content, file):
            if value is None or (isinstance(value, Mapping) and value.keys() == _HELM_PULL):
                continue
            found.has_objects |= isinstance(value, Mapping) and "kind" in value
            for document in objects_in(Document(value, file)):
                _take(document, found)
    except FleetnsError as error:
        found.errors += (_as_template(each, content) for each in error.problems)
    except RecursionError:
        message = f"values are nested more than {MAX_DEPTH} levels deep"
        found.errors.append(Problem(message=message, remedy="Flatten them.", file=file))
    del found.warnings[_MOST_PROBLEMS:], found.errors[_MOST_PROBLEMS:]
    return found


def _values(content: bytes, file: str) -> Iterable[Any]:
    try:
        return [json.loads(content)]  # A cluster's export is large, and this is twenty times as fast.
    except (ValueError, RecursionError):
        return Documents(content, file, MAX_VALUES)


def _as_template(problem: Problem, content: bytes) -> Problem:
    line = content.split(b"\n", problem.line)[problem.line - 1 : problem.line] if problem.line else ()
    if not any(b"{{" in each for each in line):
        return problem
    return replace(problem, message="this is a template", remedy="Give the output of `helm template`.")


def _take(document: Document, found: Manifests) -> None:
    fields = document.value
    kind, api_version = fields.get("kind"), str(fields.get("apiVersion"))
    is_built_in = "." not in api_version.partition("/")[0]
    found.has_objects |= kind is not None
    try:
        if isinstance(fields, Map) and "kind" in fields.repeated:
            fault = Fault("one document has two kinds", "Put a line with --- between the objects.")
            raise FleetnsError(document.problem(("kind",), fault))
        if is_built_in and kind == "Namespace":
            name, labels = _namespace(document)
            found.labels[name] = {**found.labels.get(name, {}), **labels}
        elif is_built_in and isinstance(kind, str) and kind in KINDS:
            found.workloads.append(_workload(KINDS[kind], document))
        elif is_built_in and (slip := _slip_in_kind(fields)):
            raise FleetnsError(document.problem(("kind",), slip))
        elif kind != "CustomResourceDefinition" and _has_containers(fields.get("spec")):
            message = f"this {kind} is not checked: only its controller knows which pods it makes"
            problem = document.problem(("kind",), Fault(message, "Audit a cluster on which it runs."))
            found.warnings.append(replace(problem, reason=Reason.NOT_CHECKED, field=None))
            found.unchecked.add(document.parse(shapes.Placement).metadata.namespace)
    except FleetnsError as error:
        found.errors += error.problems


def _namespace(document: Document) -> tuple[str, Mapping[str, str]]:
    metadata = document.parse(shapes.Namespace).metadata
    labels = {key: str(value or "") for key, value in metadata.labels.items() if key in levels.LABELS}
    faults = {key: fault for key, value in labels.items() if (fault := levels.fault(key, value))}
    if faults:
        raise FleetnsError(
            *(document.problem(("metadata", "labels", key), Fault(*each)) for key, each in faults.items())
        )
    return metadata.name, labels


def _workload(kind: WorkloadKind, document: Document) -> Manifest:
    resource, pod = _fields_of(document, shapes.Envelope), document
    for step in kind.template:
        if not isinstance(pod.value.get(step), Mapping):
            remedy = "Add it. If this is a patch, give the output of `kustomize build` instead."
            raise FleetnsError(pod.problem((step,), Fault("the pod's template is missing", remedy)))
        pod = Document(pod.value[step], pod.file, (*pod.path, step))
    inner = _fields_of(pod, shapes.PodTemplate)
    for step in reversed(kind.template):
        inner = {step: inner}
    for part, fields in inner.items():
        resource[part] |= fields
    return Manifest(kind, resource["metadata"].get("namespace", ""), resource, pod)


def _fields_of(document: Document, shape: type[Model]) -> dict[str, Any]:
    return document.parse(shape).model_dump(mode="json", by_alias=True, exclude_unset=True)


def _has_containers(value: Any) -> bool:
    if isinstance(value, Mapping):
        return isinstance(value.get("containers"), list) or any(map(_has_containers, value.values()))
    return isinstance(value, list) and any(map(_has_containers, value))


def _slip_in_kind(fields: Mapping[str, Any]) -> Fault | None:
    """For an object that was probably meant to be judged, or to hold others to a level."""
    kind = str(fields.get("kind") or "")
    meant = closest(kind, ("List", "Namespace", *KINDS))
    has_pods = _has_containers([fields.get("spec"), fields.get("items")])
    if not kind and (has_pods or fields.keys() >= {"apiVersion", "metadata"}):
        return Fault("this has no kind", "Add it.")
    if kind != meant and (meant or has_pods):
        remedy = f"Did you mean {meant}?" if meant else f"Use one of {', '.join(KINDS)}."
        return Fault(f"Kubernetes has no kind {quoted(kind)}", remedy)
    return None
