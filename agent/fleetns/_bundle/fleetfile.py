"""Parses one fleet.yaml. Nothing here depends on the cluster."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from sys import intern
from typing import Annotated, Any, Generic, NamedTuple

from pydantic import Field

from fleetns._bundle.nearmisses import (
    CRITERIA,
    WRITTEN_TWICE,
    check_later_documents,
    check_sections,
    ignored_namespaces,
)
from fleetns._bundle.report import Report, Value
from fleetns._config.dialect import refusals
from fleetns._config.fleet import BundleDeploymentOptions, Criteria, selector_faults, texts_by_key
from fleetns._config.scalars import Unquoted
from fleetns._config.schema import Document, Flag, M, Model, Text, checked, field_name
from fleetns._config.syntax import Fault, name_fault, quoted
from fleetns._config.yaml import Documents, Map, fold
from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import LABELS

MAX_ENTRIES = 10_000
MODES = ("FirstMatch", "AllMatches")


class BundleOptions(NamedTuple):
    """What the top level and a customization can both set."""

    namespace: Value | None
    default_namespace: Value | None
    service_account: Value | None
    labels: Mapping[str, Value]
    annotations: Mapping[str, Value]
    keep_resources: bool
    is_rendered: bool
    """Whether it names a chart or a kustomization."""
    overlays: tuple[str, ...]

    @property
    def bears_on_pod_security(self) -> bool:
        """Whether it sets a level or a namespace, or changes which plain manifests are deployed."""
        places = self.namespace or self.default_namespace
        return bool(places or self.overlays or self.is_rendered or self.labels.keys() & LABELS)


class Customization(NamedTuple):
    name: str
    """Its `name`, or else where it stands, such as `targetCustomizations[0]`."""
    criteria: Criteria
    options: BundleOptions
    do_not_deploy: bool
    at: Value


class FleetFile(NamedTuple):
    options: BundleOptions
    paused: bool
    customizations: tuple[Customization, ...]
    all_matches: bool
    override_targets: tuple[Criteria, ...] | None
    overrides_at: Value
    restrictions: tuple[Criteria, ...]
    labels: Mapping[str, str]
    """The bundle's own, which BundleNamespaceMappings select by."""
    ignored_namespaces: tuple[Value, ...]
    """Named by a field that is misspelt or misplaced."""
    names_chart: bool
    values_files: frozenset[str]


def _length_fault(entries: tuple[Any, ...]) -> Fault | None:
    if len(entries) <= MAX_ENTRIES:
        return None
    return Fault(f"this has more than {MAX_ENTRIES:,} entries", "Use selectors that match more clusters.")


def _mode_fault(mode: str) -> Fault | None:
    if mode in ("", *MODES):
        return None
    return Fault(f"{quoted(mode)} is not a mode", "Use FirstMatch or AllMatches.")


# Each entry is validated by itself, so that an error in one does not hide those in the others.
_Entries = Annotated[tuple[Any, ...], checked(_length_fault)]


class BundleTarget(BundleDeploymentOptions, Criteria):
    do_not_deploy: Flag = False


class _BundleSpec(BundleDeploymentOptions):
    paused: Flag = False
    targets: _Entries = ()
    target_restrictions: _Entries = ()
    target_customization_mode: Annotated[Text, checked(_mode_fault)] = ""


class TopLevel(_BundleSpec):
    name: Annotated[Text, checked(lambda name: name_fault(name, "bundle") if name else None)] = ""
    target_customizations: _Entries = ()
    override_targets: _Entries | None = None


class _ObjectSpec(_BundleSpec):
    """With the fields that only a HelmOp has, so that they are not taken for slips."""

    helm_secret_name: Any = None
    insecure_skip_tls_verify: Any = Field(default=None, alias="insecureSkipTLSVerify")
    polling_interval: Any = None


def parse_fleet_file(documents: Documents, report: Report) -> FleetFile:
    """Reports what is wrong and carries on, so that all errors show at once. Sets the report's bundle."""
    top = _Section(Document(_first_document(documents, report), report.file, line=1), TopLevel, report)
    given = top.parsed
    if name := top.value("name", given.name):
        report.bundle = name.text
    customizations = top.entries("targetCustomizations", given.target_customizations, BundleTarget)
    overrides = given.override_targets and top.entries("overrideTargets", given.override_targets, Criteria)
    return _parse(top, customizations, overrides, report)


def parse_spec(spec: Document, report: Report) -> FleetFile:
    """That of a HelmOp or a Bundle, which is read like a fleet file with `overrideTargets: []`."""
    return _parse(_Section(spec, _ObjectSpec, report), (), (), report)


def _parse(
    top: "_Section[Any]",
    customizations: Sequence["_Section[Any]"],
    overrides: Sequence["_Section[Any]"] | None,
    report: Report,
) -> FleetFile:
    given: _BundleSpec = top.parsed
    targets = top.entries("targets", given.targets, BundleTarget)
    restrictions = top.entries("targetRestrictions", given.target_restrictions, Criteria)
    sections = [top, *targets, *customizations]
    every = [*sections, *(overrides or ()), *restrictions]
    check_sections([(each.document, type(each.parsed)) for each in every], report)
    top.warn_if_unquoted("labels", "annotations")
    for target in targets:
        target.warn_if_unquoted(*CRITERIA)
    for entry in every[1:]:
        refused = (entry.document.problem(path, fault) for path, fault in selector_faults(entry.parsed))
        report.add_warnings(*(replace(each, reason=Reason.FLEET_DIFFERS) for each in refused))
    helms = [helm for each in sections if (helm := each.under("helm"))]
    suspect = sections if report.failed or report.has_near_miss else ()
    return FleetFile(
        options=_options(top, coerces=False),
        paused=given.paused,
        customizations=(
            *(_customization(each, coerces=False) for each in targets),
            *(_customization(each, coerces=True) for each in customizations),
        ),
        all_matches=given.target_customization_mode == "AllMatches",
        override_targets=None if overrides is None else tuple(each.parsed for each in overrides),
        overrides_at=Value("", ("overrideTargets",), top.fields.lines.get("overridetargets")),
        restrictions=tuple(each.parsed for each in restrictions),
        labels=texts_by_key(top.fields.get("labels")),
        ignored_namespaces=tuple(value for each in suspect for value in ignored_namespaces(each.document)),
        names_chart=any(helm.get("chart") or helm.get("repo") for helm in helms),
        values_files=frozenset(text for helm in helms for text in _texts(helm.get("valuesfiles"))),
    )


def _first_document(documents: Documents, report: Report) -> Any:
    try:
        first = next(documents, None)
    except FleetnsError as error:
        report.add_errors(*error.problems)
        return None
    for line, fault in refusals(documents.content):
        report.warn(Value("", (), line), _refusal(fault), Reason.FLEET_DIFFERS)
    check_later_documents(documents, report)
    return first


def _refusal(fault: Fault) -> Fault:
    return Fault(f"Fleet refuses this file, and with it the repo, over {fault.message}", fault.remedy)


def _customization(entry: "_Section[BundleTarget]", *, coerces: bool) -> Customization:
    name = entry.fields.get("name")
    name = str(name) if name and isinstance(name, str) else field_name(entry.document.path)
    options, at = _options(entry, coerces=coerces), Value("", entry.document.path, entry.document.line)
    return Customization(name, entry.parsed, options, entry.parsed.do_not_deploy, at)


def _options(section: "_Section[Any]", *, coerces: bool) -> BundleOptions:
    """`coerces` is whether Fleet turns an unquoted boolean or number in these maps into text."""
    given: BundleDeploymentOptions = section.parsed
    helm, kustomize, plain = section.under("helm"), section.under("kustomize"), section.under("yaml")
    return BundleOptions(
        namespace=section.value("namespace", given.namespace),
        default_namespace=section.value("defaultNamespace", given.default_namespace),
        service_account=section.value("serviceAccount", given.service_account),
        labels=section.values("namespaceLabels", given.namespace_labels, coerces=coerces),
        annotations=section.values("namespaceAnnotations", given.namespace_annotations, coerces=coerces),
        keep_resources=given.keep_resources,
        is_rendered=bool(helm.get("chart") or helm.get("repo") or kustomize.get("dir")),
        overlays=tuple(_texts(plain.get("overlays"))) if plain else (),
    )


def _texts(node: Any) -> Iterator[str]:
    """Every scalar in a value."""
    if isinstance(node, str):
        yield node
    elif node:
        for child in node.values() if isinstance(node, Map) else node:
            yield from _texts(child)


class _Section(Generic[M]):
    """The top level or one entry of a list: what is valid of it, and where and how that was written."""

    def __init__(self, document: Document, model: type[M], report: Report) -> None:
        self.document = document
        self.fields = fold(document.value) if isinstance(document.value, Map) else Map()
        self.parsed, errors = document.salvage(model)
        self._report = report
        report.add_errors(*errors)

    def under(self, name: str) -> Mapping[str, Any]:
        """By lower-case name, the fields of one that no model reads."""
        return fold(node) if isinstance(node := self.fields.get(name), Map) else {}

    def entries(self, name: str, items: tuple[Any, ...], model: type[Model]) -> list["_Section[Any]"]:
        if not items:
            return []
        lines, path = self.fields[name.lower()].lines, (*self.document.path, name)
        return [
            _Section(Document(item, self.document.file, (*path, index), lines[index]), model, self._report)
            for index, item in enumerate(items)
        ]

    def value(self, name: str, text: str) -> Value | None:
        if not text:
            return None
        self.warn_if_unquoted(name)
        return self._at(name, text)

    def values(self, name: str, texts: Mapping[str, str], *, coerces: bool) -> dict[str, Value]:
        if not texts:
            return {}
        node, path, values = self.fields[name.lower()], (*self.document.path, name), {}
        for key, text in texts.items():
            values[intern(key)] = value = Value(text, (*path, key), node.lines[key])
            if isinstance(node[key], Unquoted) and not coerces:
                self._warn_refused(value)
        for key in node.repeated:
            self._report.warn(Value("", (*path, key), node.lines[key]), WRITTEN_TWICE, Reason.IGNORED)
        return values

    def warn_if_unquoted(self, *names: str) -> None:
        for name in names:
            node = self.fields.get(name.lower())
            for text in () if node is None else _texts(node):
                if isinstance(text, Unquoted):
                    self._warn_refused(self._at(name, str(text)))

    def _warn_refused(self, value: Value) -> None:
        fault = Fault(f"the unquoted {value.text[:100]}", f'Quote it: "{value.text[:100]}".')
        self._report.warn(value, _refusal(fault), Reason.FLEET_DIFFERS)

    def _at(self, name: str, text: str) -> Value:
        return Value(text, (*self.document.path, name), self.fields.lines[name.lower()])
