"""Tells the documents that fleetns reads from unrelated ones, and from slips that would lose one."""

from collections.abc import Iterator, Mapping
from dataclasses import replace

from fleetns._config import fleet, settings
from fleetns._config.fleet import (
    BundleNamespaceMapping,
    BundleObject,
    GitRepo,
    GitRepoRestriction,
    Policy,
    Resource,
)
from fleetns._config.schema import Document, Stray
from fleetns._config.syntax import Fault, closest, namespace_fault, quoted
from fleetns._config.yaml import Map, as_parsed, fold, line_of
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

RESOURCES: Mapping[str, type[Resource]] = {
    model.__name__: model
    for model in (
        *(GitRepo, fleet.HelmOp, fleet.Bundle, BundleNamespaceMapping, Policy, GitRepoRestriction),
        *(fleet.Cluster, fleet.ClusterGroup, fleet.Secret, fleet.Namespace),
    )
}
API_VERSIONS = dict.fromkeys(RESOURCES, fleet.API_VERSION) | {
    "Secret": "v1",
    "Namespace": "v1",
    "Settings": settings.API_VERSION,
}
_GROUPS = ("fleet.cattle.io", "fleetns.io")
_UNUSED_KINDS = frozenset(
    {"BundleDeployment", "ClusterRegistration", "ClusterRegistrationToken", "Content", "ImageScan"}
    | {"Schedule", "NamespaceBundle", "NamespaceRepo", "NamespaceSummary"}
)
_ENVELOPE = frozenset({"apiversion", "kind", "metadata", "status"})
_UNUSED_POLICY_FIELDS = frozenset({"apiversion", "kind", "status", "alloweddownstreamresources"})


def objects_in(document: Document) -> Iterator[Document]:
    """The document itself, or the items of a list."""
    if isinstance(document.value, list):
        for index, item in enumerate(document.value):
            yield from objects_in(Document(item, document.file, (*document.path, index)))
    elif isinstance(document.value, Mapping):
        fields = fold(document.value)
        if str(fields.get("kind")).endswith("List") and isinstance(fields.get("items"), list):
            yield from objects_in(Document(fields["items"], document.file, (*document.path, "items")))
        else:
            yield document


def kind_of(document: Document, warnings: list[Problem]) -> str | None:
    """The kind, if fleetns reads it."""
    if isinstance(document.value, Map) and "kind" in document.value.repeated:
        fault = Fault("one document has two kinds", "Put a line with --- between the objects.")
        raise FleetnsError(document.problem(("kind",), fault))
    fields = fold(document.value)
    kind, version = (str(fields.get(name) or "") for name in ("kind", "apiversion"))
    if API_VERSIONS.get(kind) == version:
        return kind
    if kind in _UNUSED_KINDS:
        return None
    group = version.partition("/")[0]
    is_ours = closest(group, _GROUPS) is not None
    meant = closest(kind, API_VERSIONS, cutoff=0.8)
    if meant and (is_ours or "." not in group):
        fault = Fault(
            f"fleetns does not read kind {quoted(kind)} with apiVersion {quoted(version)}",
            f"Did you mean kind: {meant} with apiVersion: {API_VERSIONS[meant]}?",
        )
        raise FleetnsError(document.problem(("apiVersion" if kind == meant else "kind",), fault))
    if is_ours:
        fault = Fault(
            f"{quoted(kind)} is not a kind that fleetns knows" if kind else "the document has no kind",
            f"Use one of {', '.join(API_VERSIONS)}, or leave the document out.",
        )
        raise FleetnsError(document.problem(("kind",), fault))
    if kind in API_VERSIONS:
        fault = Fault(f"this {kind} is skipped, because its apiVersion is not {API_VERSIONS[kind]}")
        warnings.append(document.problem(("apiVersion",), fault))
    return None


def parse_resource(kind: str, document: Document, warnings: list[Problem]) -> Resource:
    model = RESOURCES[kind]
    errors: list[Problem] = []
    if model in (Policy, GitRepoRestriction):
        errors += document.repeats(model)
        for stray in document.strays(model):
            if remedy := _lost_rule(kind, stray):
                fault = Fault("unknown field, which would restrict nothing", remedy)
                errors.append(document.problem(stray.path, fault))
            elif stray.path[0] != "metadata" and stray.name.lower() not in _UNUSED_POLICY_FIELDS:
                warnings.append(document.problem(stray.path, Fault("unknown field, ignored")))
    else:
        warnings += document.slips(model)
    if issubclass(model, BundleObject | BundleNamespaceMapping):
        errors += document.repeats(model)
        strays = (each for each in document.strays(model) if str(each.path[0]).lower() not in _ENVELOPE)
        errors += (document.problem(each.path, _misplaced(kind, each)) for each in strays)
    try:
        resource = document.parse(model)
    except FleetnsError as error:
        raise FleetnsError(*errors, *error.problems) from None
    refused = (document.problem(path, fault) for path, fault in fleet.selector_faults(resource))
    warnings += (replace(each, reason=Reason.FLEET_DIFFERS) for each in refused)
    if isinstance(resource, GitRepo):
        errors += (document.problem(path, fault) for path, fault in resource.name_faults())
        if not resource.spec.repo:
            errors.append(document.problem(("spec", "repo"), Fault("this field is required", "Add it.")))
    namespace = (
        resource.metadata.namespace if isinstance(resource, BundleObject | BundleNamespaceMapping) else ""
    )
    if wrong := namespace and namespace_fault(namespace):
        errors.append(document.problem(("metadata", "namespace"), wrong))
    if errors:
        raise FleetnsError(*errors)
    if isinstance(resource, BundleNamespaceMapping):
        fault = Fault("this is missing, so the mapping maps nothing", "Add it; {} selects everything.")
        lacking = (
            field.alias or "" for name, field in model.model_fields.items() if not dict(resource)[name]
        )
        warnings += (replace(document.problem((n,), fault), reason=Reason.NO_MATCH) for n in lacking)
    if isinstance(resource, BundleObject):
        line = line_of(document.value, ("spec",))
        spec = Document(as_parsed(resource.spec), document.file, (*document.path, "spec"), line)
        return resource.model_copy(update={"spec": spec})
    return resource


def _misplaced(kind: str, stray: Stray) -> Fault:
    if meant := stray.meant():
        return Fault("unknown field", f"Did you mean {meant}?")
    if "spec" in stray.known:
        return Fault("unknown field", "Indent it under spec.")
    if stray.path == ("spec",):
        return Fault("unknown field", f"A {kind} has no spec: move its fields to the top level.")
    return Fault("unknown field", f"The fields here are {', '.join(stray.known)}.")


def _lost_rule(kind: str, stray: Stray) -> str | None:
    """The remedy, if an unknown field of a Policy or GitRepoRestriction was meant as a rule."""
    if stray.name.lower() in _UNUSED_POLICY_FIELDS:
        return None
    if stray.path == ("spec",):
        return f"A {kind} has no spec: move its fields to the top level."
    if meant := stray.meant():
        return f"Did you mean {meant}?"
    for place, model in (
        ("under gitRepo in a Policy", fleet.GitRepoRules),
        ("under helmOp in a Policy", fleet.HelmOpRules),
        ("at the top level of a Policy", Policy),
        ("at the top level of a GitRepoRestriction", GitRepoRestriction),
    ):
        if meant := closest(stray.name, (field.alias or "" for field in model.model_fields.values())):
            return f"The field {meant} belongs {place}."
    return None
