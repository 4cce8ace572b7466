"""A HelmOp or a plain Bundle, read as a repo with one bundle."""

import json
from dataclasses import replace

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.embedded import ResourceTree
from fleetns._bundle.fleetfile import FleetFile, parse_spec
from fleetns._bundle.membership import Member
from fleetns._bundle.policy import admit_object
from fleetns._bundle.reader import RepoReader
from fleetns._bundle.report import Report
from fleetns._bundle.resolution import every_layer, has_keys
from fleetns._bundle.targeting import Context, match
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import MADE_BY, BundleObject, ChartSource, HelmOp, HelmOptions
from fleetns._config.syntax import Fault
from fleetns._config.yaml import Map, fold
from fleetns._model.problems import FleetnsError
from fleetns._model.readings import Location, Reading
from fleetns._model.reasons import Reason

_AGENTS_OWN = "fleet-agent-"


def read_object(
    repo: str,
    member: Member,
    cluster: TargetCluster,
    configuration: Configuration,
    *,
    service_account: str,
    reserved_accounts: frozenset[str],
) -> Reading | None:
    """None for one without keys that is not deployed here, or is the Fleet agent: a workspace has many."""
    resource = member.resource
    assert isinstance(resource, BundleObject)
    spec, name, location = resource.spec, resource.metadata.name, Location(resource.title)
    if member.errors:
        return Reading.unread(repo, location).with_failure(member.errors)
    report = Report(repo, name, spec.file)
    file = parse_spec(spec, report)
    is_keyless = is_surely_keyless(file, report)
    try:
        chart = spec.parse(ChartSource) if isinstance(resource, HelmOp) else None
        named = file.options.service_account.text if file.options.service_account else ""
        policy = admit_object(resource, named, service_account, chart, configuration)
    except FleetnsError as error:
        return None if is_keyless else Reading.unread(repo, location).with_failure(error.problems)
    file = file._replace(
        labels={**file.labels, MADE_BY["HelmOp"]: name} if chart else resource.metadata.labels
    )
    context = Context(
        repo=repo,
        name=name,
        kind=resource.kind,
        policy=replace(
            policy, paused=file.paused or cluster.paused, keep_resources=file.options.keep_resources
        ),
        reserved_accounts=reserved_accounts,
        cluster=cluster,
        mappings=member.mappings,
    )
    if is_keyless and (name == f"{_AGENTS_OWN}{cluster.name}" or not match(file, context).is_targeted):
        return None
    if chart and (fault := _chart_fault(chart.helm)):
        report.add_warnings(replace(spec.problem(("helm",), fault), reason=Reason.FLEET_DIFFERS))
    fields = fold(spec.value) if isinstance(spec.value, Map) else Map()
    tree = ResourceTree(None if chart else fields.pop("resources", None))
    reading = RepoReader().read_parsed(file, json.dumps(fields).encode(), tree, context, report)
    return replace(reading, location=location, delivery=hash(str(resource.metadata.generation or "")))


def is_surely_keyless(file: FleetFile, report: Report) -> bool:
    return not (report.failed or report.has_near_miss or has_keys(every_layer(file)))


def _chart_fault(helm: HelmOptions) -> Fault | None:
    if helm.chart.lower().endswith(".tgz"):
        is_whole = not (helm.repo or helm.version)
    else:
        is_whole = bool(helm.repo) and helm.repo.lower().startswith("oci://") != bool(helm.chart)
    remedy = "Give a repo and a chart, or only an oci:// repo, or only a chart that is the URL of a .tgz."
    return None if is_whole else Fault("Fleet refuses this HelmOp, since this names no one chart", remedy)
