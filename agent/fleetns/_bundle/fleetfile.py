"""Parses one fleet.yaml. Nothing here depends on the cluster."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from fleetns._bundle.report import Report, Value
from fleetns._config.fleet import Criteria
from fleetns._config.scalars import Unquoted
from fleetns._config.schema import Document, FieldPath, field_name
from fleetns._config.syntax import Fault, closest, name_fault, quoted, quoting_fault
from fleetns._config.yaml import Documents, Items, Map, fold
from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import PREFIX

MAX_ENTRIES = 10_000

_MAPS = ("namespaceLabels", "namespaceAnnotations")
_DESTINATIONS = ("namespace", "defaultNamespace", "serviceAccount")
_USED_FIELDS = (
    *_MAPS,
    *_DESTINATIONS,
    *("keepResources", "paused", "doNotDeploy"),
    *("targets", "overrideTargets", "targetCustomizations", "targetCustomizationMode"),
    *("clusterName", "clusterSelector", "clusterGroup", "clusterGroupSelector"),
)
_KNOWN_FIELDS = frozenset(
    {name.lower() for name in _USED_FIELDS}
    | {"name", "labels", "annotations", "helm", "kustomize", "yaml", "diff", "dependson", "ignore"}
    | {"createnamespace", "deletenamespace", "correctdrift", "rolloutstrategy"}
)


@dataclass(frozen=True, slots=True, kw_only=True)
class BundleOptions:
    """What the top level and a customization can both set."""

    namespace: Value | None
    default_namespace: Value | None
    service_account: Value | None
    labels: Mapping[str, Value]
    annotations: Mapping[str, Value]
    keep_resources: bool


@dataclass(frozen=True, slots=True)
class Customization:
    name: str
    """Its `name`, or else where it stands, such as `targetCustomizations[0]`."""
    criteria: Criteria
    options: BundleOptions
    do_not_deploy: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class FleetFile:
    options: BundleOptions
    paused: bool
    customizations: tuple[Customization, ...]
    all_matches: bool
    override_targets: tuple[Criteria, ...] | None
    names_chart: bool
    values_files: frozenset[str]


def parse_fleet_file(documents: Documents, report: Report) -> FleetFile:
    """Reports what is wrong and carries on, so that all errors show at once. Sets the report's bundle."""
    top = _Section(_first_document(documents, report), (), report)
    if name := top.text("name"):
        fault = name_fault(name.text, "bundle")
        report.error(name, fault)
        report.bundle = report.bundle if fault else name.text
    entries = [*top.sections("targets"), *top.sections("targetCustomizations", coerces=True)]
    helms = [helm for section in (top, *entries) if (helm := section.helm())]
    overrides = tuple(section.criteria() for section in top.sections("overrideTargets", coerces=True))
    mode = top.text("targetCustomizationMode")
    if mode and mode.text not in ("FirstMatch", "AllMatches"):
        report.error(mode, Fault(f"{quoted(mode.text)} is not a mode", "Use FirstMatch or AllMatches."))
    top.check_bundle_metadata()
    return FleetFile(
        options=top.options(),
        paused=top.flag("paused"),
        customizations=tuple(
            Customization(entry.name, entry.criteria(), entry.options(), entry.flag("doNotDeploy"))
            for entry in entries
        ),
        all_matches=mode is not None and mode.text == "AllMatches",
        override_targets=overrides if top.has("overrideTargets") else None,
        names_chart=any(helm.get("chart") or helm.get("repo") for helm in helms),
        values_files=frozenset(text for helm in helms for text in _texts(helm.get("valuesfiles"))),
    )


def _first_document(documents: Documents, report: Report) -> Any:
    try:
        first = next(documents, None)
    except FleetnsError as error:
        report.add_errors(*error.problems)
        return None
    with suppress(FleetnsError):
        if later := next((each for each in documents if each and isinstance(each, Map)), None):
            fault = Fault(
                "only the first document of a fleet file is read", "Remove the --- above this line."
            )
            report.warn(Value("", (), min(later.lines.values())), fault, Reason.IGNORED)
    return first


def _texts(node: Any) -> Iterator[str]:
    """Every scalar in a value."""
    if isinstance(node, str):
        yield node
    elif node:
        for child in node.values() if isinstance(node, Map) else node:
            yield from _texts(child)


class _Section:
    """The top level or one entry of a list: a mapping whose field names may be in any letter case."""

    def __init__(
        self, node: Any, path: FieldPath, report: Report, *, line: int = 1, coerces: bool = False
    ) -> None:
        if not isinstance(node, Map | None):
            report.error(Value("", path, line), Fault("this must be a mapping of fields"))
        self._node = node if isinstance(node, Map) else Map()
        self._fields = fold(self._node)
        self._path = path
        self._report = report
        self._coerces = coerces
        """Whether Fleet turns an unquoted boolean or number into text here, in maps and criteria."""
        self._check_field_names()
        name = self._fields.get("name")
        self.name = str(name) if name and isinstance(name, str) else field_name(path)

    def has(self, name: str) -> bool:
        return self._fields.get(name.lower()) is not None

    def text(self, name: str) -> Value | None:
        node = self._fields.get(name.lower())
        return None if node is None or node == "" else self._scalar(node, self._at(name), coerces=False)

    def flag(self, name: str) -> bool:
        node = self._fields.get(name.lower())
        if isinstance(node, Unquoted) and isinstance(node.value, bool):
            return node.value
        if node is not None:
            self._report.error(self._at(name), Fault("this must be true or false, without quotes"))
        return False

    def sections(self, name: str, *, coerces: bool = False) -> list["_Section"]:
        node = self._fields.get(name.lower())
        if not isinstance(node, Items):
            if node is not None:
                self._report.error(
                    self._at(name), Fault("this must be a list", "Start each entry with '- '.")
                )
            return []
        if len(node) > MAX_ENTRIES:
            fault = Fault(
                f"this has more than {MAX_ENTRIES:,} entries", "Use selectors that match more clusters."
            )
            self._report.error(self._at(name), fault)
            return []
        return [
            _Section(item, (name, index), self._report, line=node.lines[index], coerces=coerces)
            for index, item in enumerate(node)
        ]

    def options(self) -> BundleOptions:
        return BundleOptions(
            namespace=self.text("namespace"),
            default_namespace=self.text("defaultNamespace"),
            service_account=self.text("serviceAccount"),
            labels=self._values("namespaceLabels"),
            annotations=self._values("namespaceAnnotations"),
            keep_resources=self.flag("keepResources"),
        )

    def criteria(self) -> Criteria:
        document = Document(self._node, self._report.file, self._path)
        for stray in document.strays(Criteria):
            if len(stray.path) > 1:
                fault = Fault("unknown field, ignored", f"The fields here are {', '.join(stray.known)}.")
                self._report.add_warnings(replace(document.problem(stray.path, fault), reason=Reason.IGNORED))
        if not self._coerces:
            for name in ("clusterName", "clusterSelector", "clusterGroup", "clusterGroupSelector"):
                self._warn_if_unquoted(name)
        try:
            return document.parse(Criteria)
        except FleetnsError as error:
            self._report.add_errors(*error.problems)
            return Criteria()

    def helm(self) -> Map | None:
        node = self._fields.get("helm")
        if not isinstance(node, Map):
            return None
        helm = fold(node)
        for name in _MAPS:
            if name.lower() in helm:
                at = Value("", (*self._path, "helm", name), helm.lines[name.lower()])
                self._report.warn(at, Fault("this is ignored under helm", "Indent it less."), Reason.IGNORED)
        return helm

    def check_bundle_metadata(self) -> None:
        for name in ("labels", "annotations"):
            node = self._fields.get(name)
            if not isinstance(node, Map):
                continue
            self._warn_if_unquoted(name)
            for key in node:
                if key.startswith(PREFIX):
                    message = f"{name} go on Fleet's Bundle, not on the namespace"
                    fault = Fault(message, "Move this to namespaceLabels.")
                    self._report.warn(Value("", (name, key), node.lines[key]), fault, Reason.IGNORED)

    def _values(self, name: str) -> dict[str, Value]:
        node = self._fields.get(name.lower())
        if not isinstance(node, Map):
            if node is not None:
                fault = Fault("this must be a mapping", "Write one 'key: value' on each line below it.")
                self._report.error(self._at(name), fault)
            return {}
        values = {}
        for key, item in node.items():
            at = Value("", (*self._path, name, key), node.lines[key])
            self._report.error(at, quoting_fault(key))
            if value := self._scalar("" if item is None else item, at, coerces=self._coerces):
                values[str(key)] = value
        for key in node.repeated:
            self._warn_repeated(Value("", (*self._path, name, key), node.lines[key]))
        return values

    def _scalar(self, node: Any, at: Value, *, coerces: bool) -> Value | None:
        if not isinstance(node, str):
            self._report.error(at, Fault("this must be text, not a list or a mapping", "Quote it."))
            return None
        if isinstance(node, Unquoted):
            if fault := quoting_fault(node):
                self._report.error(at, fault)
                return None
            if not coerces:
                self._warn_refused(at, node)
        return Value(str(node), at.path, at.line)

    def _warn_if_unquoted(self, name: str) -> None:
        for text in _texts(self._fields.get(name.lower())):
            if isinstance(text, Unquoted):
                self._warn_refused(self._at(name), text)

    def _warn_refused(self, at: Value, text: str) -> None:
        message = f"Fleet refuses this file, and with it the repo, over the unquoted {text[:100]}"
        self._report.warn(at, Fault(message, f'Quote it: "{text[:100]}".'), Reason.FLEET_DIFFERS)

    def _warn_repeated(self, at: Value) -> None:
        self._report.warn(
            at, Fault("this is written twice, and only the last counts", "Keep one."), Reason.IGNORED
        )

    def _check_field_names(self) -> None:
        for key in self._node.repeated:
            if key in _USED_FIELDS:
                self._warn_repeated(self._at(key))
        open_map = None
        for key in self._node:
            if key.lower() in _KNOWN_FIELDS:
                open_map = next((name for name in _MAPS if name.lower() == key.lower()), None)
            else:
                self._check_unknown_field(key, open_map)

    def _check_unknown_field(self, key: str, after_map: str | None) -> None:
        meant = closest(key, _USED_FIELDS)
        if meant in _DESTINATIONS and not self.has(meant) and any(map(self.has, _MAPS)):
            message = "unknown field; ignoring it would write the keys elsewhere, or as somebody else"
            self._report.error(self._at(key), Fault(message, f"Did you mean {meant}?"))
            return
        if key.startswith(PREFIX):
            remedy = "Indent it under namespaceLabels."
        elif meant or key.lower() == "targetnamespace":
            remedy = f"Did you mean {'namespace' if key.lower() == 'targetnamespace' else meant}?"
        elif after_map and isinstance(self._node[key], str) and (not self.has(after_map) or "/" in key):
            remedy = f"Indent it under {after_map}."
        else:
            return
        self._report.warn(self._at(key), Fault("unknown field, ignored", remedy), Reason.IGNORED)

    def _at(self, name: str) -> Value:
        return Value("", (*self._path, name), self._fields.lines.get(name.lower()))
