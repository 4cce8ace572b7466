"""BundleDeployments as a reading. Fleet has resolved them already; their labels can be forged."""

from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import replace
from typing import Any

from pydantic import Field

from fleetns._bundle.checks import account_fault, checked_maps
from fleetns._bundle.report import Report, Value
from fleetns._bundle.rollouts import STALLED, obstacle
from fleetns._config.fleet import BundleDeploymentOptions, LabelSelector, Resource
from fleetns._config.schema import Document, Flag, Model, Text
from fleetns._config.syntax import Fault, listed, name_fault, namespace_fault
from fleetns._model.declarations import Declaration, Origin
from fleetns._model.holds import Hold
from fleetns._model.keys import keyed
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import ManifestKey, Reading, RepoPolicy
from fleetns._model.reasons import Reason
from fleetns._podsecurity.levels import LABELS

AGENT_REPO = "fleet-agent"
"""The one repo that all BundleDeployments belong to. The label that names their real one can be forged."""

_CREATION_BAN = (
    "its BundleDeployment has createNamespace: false, which may be a Policy's ban. "
    "Create it by hand, or let Helm create it: the shield's webhook then gives it its keys"
)


class _ResolvedOptions(BundleDeploymentOptions):
    create_namespace: Flag = True
    allowed_target_namespace_selector: LabelSelector | None = None


class _DeploymentSpec(Model):
    options: _ResolvedOptions = Field(default_factory=_ResolvedOptions)
    staged_options: _ResolvedOptions = Field(default_factory=_ResolvedOptions)
    deployment_id: Text = ""
    staged_deployment_id: Text = ""
    paused: Flag = False
    off_schedule: Flag = False
    waiting_for_values: Flag = False

    @property
    def is_paused(self) -> bool:
        awaits_first_rollout = bool(self.staged_deployment_id) and not self.deployment_id
        return self.paused or self.off_schedule or self.waiting_for_values or awaits_first_rollout


class _BundleDeployment(Resource):
    spec: _DeploymentSpec = Field(default_factory=_DeploymentSpec)


def read_deployments(
    objects: Iterable[Mapping[str, Any]], *, reserved_accounts: frozenset[str], stalled: Container[str] = ()
) -> Reading:
    """`stalled` names those that have had an `awaited_version` for too long."""
    bundles, broken, policies, namespaces, undeployed = [], {}, {}, {}, []
    holds: list[Hold] = []
    warnings: list[Problem] = []
    errors: list[Problem] = []
    for live in sorted(objects, key=_name):
        name = _name(live)
        report = Report(AGENT_REPO, name, f"BundleDeployment {name}")
        try:
            spec = Document(live).parse(_BundleDeployment).spec
        except FleetnsError as error:
            report.add_errors(*error.problems)
            holds += _holds_for_errors(name, None)
        else:
            declaration = _declaration(name, spec, reserved_accounts, report)
            holds += _holds_for_rollout(name, spec)
            if fault := STALLED if name in stalled else obstacle(live):
                undeployed.append((report, spec, fault))
            if report.failed:
                holds += _holds_for_errors(name, spec.options)
                if not namespace_fault(declaration.namespace):
                    namespaces[name] = declaration.namespace
            else:
                bundles.append(declaration)
                policies[name] = _policy(spec.options)
        if report.failed:
            broken[name] = "."
        warnings += report.warnings
        errors += report.errors
    with_keys = {each.namespace for each in bundles if each.labels or each.annotations}
    return Reading(
        repo=AGENT_REPO,
        bundles=tuple(bundles),
        bundle_policies={name: policy for name, policy in policies.items() if policy != RepoPolicy()},
        broken=broken,
        namespaces=namespaces,
        manifests=_suspected_manifests(bundles, stalled),
        holds=tuple(holds),
        warnings=tuple(warnings),
        errors=tuple(errors),
        notes=tuple(note for each in undeployed for note in _notes(*each, with_keys)),
    )


def _name(live: Mapping[str, Any]) -> str:
    return str((live.get("metadata") or {}).get("name") or "")


def _suspected_manifests(
    bundles: list[Declaration], stalled: Container[str]
) -> dict[str, tuple[ManifestKey, ...]]:
    """Any key of a stalled bundle's namespace may be in Helm's way. A level never yields to a suspicion."""
    suspects = {each.namespace: each.name for each in bundles if each.name in stalled}
    found: dict[str, tuple[ManifestKey, ...]] = dict.fromkeys(suspects, ())
    for each in bundles:
        if suspect := suspects.get(each.namespace):
            keys = (key for key in keyed(each.labels, each.annotations) if key.name not in LABELS)
            found[each.namespace] += tuple(ManifestKey(key, None, suspect) for key in keys)
    return found


def _notes(report: Report, spec: _DeploymentSpec, fault: Fault, with_keys: set[str]) -> Iterator[Problem]:
    """A bundle without keys matters only where another's wait for the namespace that it would create."""
    now, staged = spec.options, spec.staged_options
    waiting: dict[str, str] = {now.release_namespace: ""} if spec.deployment_id else {}
    if staged.keys:
        same_place = staged.release_namespace == now.release_namespace
        in_force = keyed(now.namespace_labels, now.namespace_annotations) if same_place else {}
        keys = keyed(staged.namespace_labels, staged.namespace_annotations).items()
        waiting[staged.release_namespace] = listed(
            str(key) for key, text in keys if in_force.get(key) != text
        )
    for namespace, names in waiting.items():
        if (names or namespace in with_keys) and not namespace_fault(namespace):
            what = f"the newest version of the bundle ({names})" if names else "the bundle"
            yield Problem(
                message=f"Fleet has not deployed {what}: {fault.message}",
                remedy=fault.remedy,
                reason=Reason.FLEET_NOT_DEPLOYED,
                repo=AGENT_REPO,
                bundle=report.bundle,
                namespace=namespace,
                file=report.file,
            )


def _policy(options: _ResolvedOptions) -> RepoPolicy:
    selector = options.allowed_target_namespace_selector
    policy = RepoPolicy(namespace_selector=selector.selector if selector else None)
    if options.create_namespace:
        return policy
    return replace(policy, may_create_namespaces=False, creation_ban=_CREATION_BAN)


def _holds_for_rollout(name: str, spec: _DeploymentSpec) -> Iterator[Hold]:
    staged, namespace = spec.staged_options, spec.staged_options.release_namespace
    if (
        keys := staged.keys - spec.options.keys
        if namespace == spec.options.release_namespace
        else staged.keys
    ):
        cause = f"BundleDeployment {name} declares it in stagedOptions, which Fleet has yet to roll out"
        remedy = "Let the rollout finish, or drop the key there."
        yield Hold(cause=cause, remedy=remedy, repo=AGENT_REPO, namespace=namespace, keys=keys, passes=True)


def _holds_for_errors(name: str, options: _ResolvedOptions | None) -> Iterator[Hold]:
    """As narrow as can be, since the other BundleDeployments may be other tenants'."""
    cause, remedy = f"BundleDeployment {name} has errors, and may declare it", "Fix those first."
    yield Hold(cause=cause, remedy=remedy, repo=AGENT_REPO, bundle=name, blocks=True)
    namespace = (
        options.release_namespace if options and not namespace_fault(options.release_namespace) else None
    )
    keys = options.keys.union(LABELS) if options else None
    yield Hold(cause=cause, remedy=remedy, repo=AGENT_REPO, namespace=namespace, keys=keys)


def _declaration(
    name: str, spec: _DeploymentSpec, reserved_accounts: frozenset[str], report: Report
) -> Declaration:
    options, namespace = spec.options, spec.options.release_namespace
    report.error(Value(name, ("metadata", "name")), name_fault(name, "bundle"))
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
        paused=spec.is_paused,
        keep_resources=options.keep_resources,
        origins=tuple(
            Origin(field=k.field, key=k.name, file=report.file) for k in keyed(labels, annotations)
        ),
    )


def _option(text: str, *path: str) -> Value:
    return Value(text, ("spec", "options", *path))
