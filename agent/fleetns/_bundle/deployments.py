"""BundleDeployments as a source. Fleet has resolved them already; their labels can be forged."""

from collections.abc import Iterable, Mapping
from typing import Any

from pydantic import Field

from fleetns._bundle.checks import account_fault, checked_maps
from fleetns._bundle.report import Report, Value
from fleetns._config.fleet import LabelSelector, Resource
from fleetns._config.schema import Document, Flag, Model, Text
from fleetns._config.syntax import name_fault, namespace_fault
from fleetns._model.declarations import AGENT_REPO, Declaration, Reading
from fleetns._model.problems import FleetnsError, Problem


class _Options(Model):
    namespace: Text = ""
    default_namespace: Text = ""
    service_account: Text = ""
    namespace_labels: dict[str, Text] = Field(default_factory=dict)
    namespace_annotations: dict[str, Text] = Field(default_factory=dict)
    keep_resources: Flag = False
    create_namespace: Flag = True
    allowed_target_namespace_selector: LabelSelector | None = None


class _Spec(Model):
    options: _Options = Field(default_factory=_Options)
    deployment_id: Text = ""
    staged_deployment_id: Text = ""
    paused: Flag = False
    off_schedule: Flag = False
    waiting_for_values: Flag = False

    @property
    def is_held(self) -> bool:
        awaits_first_rollout = bool(self.staged_deployment_id) and not self.deployment_id
        return self.paused or self.off_schedule or self.waiting_for_values or awaits_first_rollout


class _BundleDeployment(Resource):
    spec: _Spec = Field(default_factory=_Spec)


def read_deployments(objects: Iterable[Mapping[str, Any]], *, reserved_accounts: frozenset[str]) -> Reading:
    bundles = []
    broken = {}
    selectors = {}
    uncreatable = set()
    warnings: list[Problem] = []
    errors: list[Problem] = []
    for live in sorted(objects, key=_name):
        name = _name(live)
        report = Report(AGENT_REPO, name, f"BundleDeployment {name}")
        try:
            spec = Document(live).parse(_BundleDeployment).spec
        except FleetnsError as error:
            report.add_errors(*error.problems)
            spec = _Spec()
        declaration = _declaration(name, spec, reserved_accounts, report)
        warnings += report.warnings
        errors += report.errors
        if report.failed:
            broken[name] = "."
            continue
        bundles.append(declaration)
        if selector := spec.options.allowed_target_namespace_selector:
            selectors[name] = selector.selector
        if not spec.options.create_namespace:
            uncreatable.add(name)
    return Reading(
        repo=AGENT_REPO,
        bundles=tuple(bundles),
        broken=broken,
        complete=not errors,
        selectors=selectors,
        uncreatable=frozenset(uncreatable),
        warnings=tuple(warnings),
        errors=tuple(errors),
    )


def _name(live: Mapping[str, Any]) -> str:
    return str((live.get("metadata") or {}).get("name") or "")


def _declaration(name: str, spec: _Spec, reserved_accounts: frozenset[str], report: Report) -> Declaration:
    options = spec.options
    report.error(Value(name, ("metadata", "name")), name_fault(name, "bundle"))
    namespace = options.namespace or options.default_namespace or "default"
    field = "namespace" if options.namespace else "defaultNamespace"
    report.error(_option(namespace, field), namespace_fault(namespace))
    if account := options.service_account:
        report.error(_option(account, "serviceAccount"), account_fault(account, reserved_accounts))
    labels, annotations = checked_maps(
        {key: _option(text, "namespaceLabels", key) for key, text in options.namespace_labels.items()},
        {
            key: _option(text, "namespaceAnnotations", key)
            for key, text in options.namespace_annotations.items()
        },
        None,
        report,
    )
    return Declaration(
        name=name,
        repo=AGENT_REPO,
        path=".",
        namespace=namespace,
        service_account=account or None,
        labels=labels,
        annotations=annotations,
        paused=spec.is_held,
        keep_resources=options.keep_resources,
    )


def _option(text: str, *path: str) -> Value:
    return Value(text, ("spec", "options", *path))
