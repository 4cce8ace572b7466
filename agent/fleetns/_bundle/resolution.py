"""From a parsed fleet file to what it declares for one cluster."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence

from fleetns._bundle.checks import account_fault, checked_maps
from fleetns._bundle.fleetfile import BundleOptions, Customization, FleetFile
from fleetns._bundle.lookups import has_lookup
from fleetns._bundle.policy import unlisted
from fleetns._bundle.report import Report, Value
from fleetns._bundle.targeting import Context, Match, deciding_group
from fleetns._config.schema import FieldPath
from fleetns._config.syntax import Fault, annotation_fault, label_fault, listed, namespace_fault, quoted
from fleetns._model.declarations import Declaration, Origin
from fleetns._model.keys import Field, Key
from fleetns._model.reasons import Reason


def resolve(
    file: FleetFile,
    matched: Match,
    path: str,
    context: Context,
    report: Report,
    *,
    fleet_deploys: Callable[[], bool],
) -> Declaration | None:
    """None if the bundle is not for this cluster. The result is sound only if the report has no errors."""
    is_targeted, applied = matched
    if group := deciding_group(file, context):
        message = f"what the bundle declares here depends on the ClusterGroup {group}, which is invalid"
        report.error(Value("", ()), Fault(message, "Correct that group."), Reason.CONFIGURATION_INVALID)
    if not is_targeted or any(each.do_not_deploy for each in applied):
        return None
    layers = [file.options, *(each.options for each in applied)]
    labels, annotations = overlaid(layers)
    may_differ = file.customizations or any(
        has_lookup(v.text) for v in (*labels.values(), *annotations.values())
    )
    if (
        may_differ
        and (differences := list(_fleet_differences(file, labels, annotations)))
        and fleet_deploys()
    ):
        for at, fault in differences:
            report.warn(at, fault, Reason.FLEET_DIFFERS)
    if file.customizations:
        _lint_unused(file, labels, annotations, report)
    label_texts, annotation_texts = checked_maps(labels, annotations, context.cluster, report)
    return Declaration(
        name=report.bundle,
        repo=context.repo,
        path=path,
        namespace=context.target_namespace or _namespace(layers, report),
        service_account=_account(file, applied, context, report),
        labels=label_texts,
        annotations=annotation_texts,
        paused=context.policy.paused or file.paused,
        keep_resources=context.policy.keep_resources or any(layer.keep_resources for layer in layers),
        origins=_origins(file, applied, report.file),
    )


def _origins(file: FleetFile, applied: Sequence[Customization], path: str | None) -> tuple[Origin, ...]:
    origins = {}
    for name, layer in ((None, file.options), *((each.name, each.options) for each in applied)):
        for field, values in ((Field.LABEL, layer.labels), (Field.ANNOTATION, layer.annotations)):
            for key, value in values.items():
                origins[field, key] = Origin(
                    field=field, key=key, file=path, line=value.line or None, customization=name
                )
    return tuple(origins.values())


def overlaid(layers: Sequence[BundleOptions]) -> tuple[dict[str, Value], dict[str, Value]]:
    labels: dict[str, Value] = {}
    annotations: dict[str, Value] = {}
    for layer in layers:
        labels.update(layer.labels)
        annotations.update(layer.annotations)
    return labels, annotations


def every_layer(file: FleetFile) -> list[BundleOptions]:
    return [file.options, *(each.options for each in file.customizations)]


def has_keys(layers: Iterable[BundleOptions]) -> bool:
    return any(each.labels or each.annotations for each in layers)


def named_namespace(layers: Sequence[BundleOptions]) -> Value | None:
    namespace = default = None
    for each in layers:
        namespace, default = each.namespace or namespace, each.default_namespace or default
    return namespace or default


def _namespace(layers: Sequence[BundleOptions], report: Report) -> str:
    chosen = named_namespace(layers)
    if chosen is None:
        return "default"
    report.error(chosen, namespace_fault(chosen.text))
    return chosen.text


def _account(
    file: FleetFile, applied: Sequence[Customization], context: Context, report: Report
) -> str | None:
    given = context.policy.service_account
    for layer in every_layer(file):
        if (named := layer.service_account) is None:
            continue
        if fault := account_fault(named.text, context.reserved_accounts):
            report.error(named, fault)
        elif not (given and layer is file.options):
            report.error(
                named,
                unlisted("service account", named.text, context.policy.allowed_accounts),
                Reason.POLICY_VIOLATION,
            )
    replacement = next(filter(None, (each.options.service_account for each in reversed(applied))), None)
    if replacement is None:
        return given or (file.options.service_account.text if file.options.service_account else None)
    if given and replacement.text != given and not context.policy.allowed_accounts:
        fault = Fault(
            f"a customization may not replace the repo's service account {given}",
            f"Remove it, or list {quoted(replacement.text)} in a Policy's allowedServiceAccounts.",
        )
        report.error(replacement, fault, Reason.POLICY_VIOLATION)
    return replacement.text


def _fleet_differences(
    file: FleetFile, labels: dict[str, Value], annotations: dict[str, Value]
) -> Iterator[tuple[Value, Fault]]:
    """Where a released Fleet agent would write something else."""
    ours, fleets = dict(zip(Field, (labels, annotations), strict=True)), overlaid(every_layer(file))
    leaked = defaultdict[FieldPath, list[Key]](list)
    for field, values in zip(Field, fleets, strict=True):
        for key, value in values.items():
            if key not in ours[field] or ours[field][key].text != value.text:
                leaked[value.path[:-2]].append(Key(field, key))
            elif has_lookup(value.text):
                message = "Fleet does not expand look-ups here, and would write this text as it stands"
                yield value, Fault(message, "Move the key to a bundle with only a fleet.yaml.")
    for each in file.customizations:
        if keys := leaked.get(each.at.path):
            message = (
                "this customization does not apply here, but released Fleet agents write its keys anyway"
            )
            remedy = "Move keys that differ by cluster to a bundle with only a fleet.yaml."
            yield each.at, Fault(f"{message}: {listed(map(str, keys))}", remedy)


def _lint_unused(
    file: FleetFile, labels: dict[str, Value], annotations: dict[str, Value], report: Report
) -> None:
    """A bad key that is not in force here is another cluster's error, and only a warning on this one."""
    for layer in every_layer(file):
        for key, value in layer.labels.items():
            if labels.get(key) is not value and not has_lookup(value.text):
                report.warn(value, label_fault(key, value.text), Reason.INVALID)
        for key, value in layer.annotations.items():
            if key not in annotations:
                report.warn(value, annotation_fault(key), Reason.INVALID)
