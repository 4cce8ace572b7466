"""The CRDs, and the pod with its configuration."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.remarks import (
    CannotCheckError,
    CheckResult,
    Severity,
    finding,
    note,
    passed,
    result_of,
    some,
)
from fleetns._kube.client import Json
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._status import summary
from fleetns._status.resources import GROUP_VERSION

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_APPLY = "Run: fleetns crds | kubectl apply --server-side --force-conflicts -f -"
_NO_SUMMARY = "Fleet cannot deploy a NamespaceSummary; all else works"


def check_crds(cluster: ExaminedCluster, directory: Path) -> Iterator[CheckResult]:
    served = []
    for path in sorted(directory.glob("*.yaml")):
        shipped = yaml.safe_load(path.read_bytes())
        plural = shipped["spec"]["names"]["plural"]
        if cluster.serves(GROUP_VERSION, plural):
            served.append(shipped)
        else:
            loss = _NO_SUMMARY if plural == summary.PLURAL else "no status is reported"
            yield finding(
                Reason.NO_CRDS, f"the CRD {shipped['metadata']['name']} is not installed, so {loss}", _APPLY
            )
    for shipped in served:
        name = shipped["metadata"]["name"]
        stored = cluster.kube.get(f"{_DEFINITIONS}/{name}")
        if stored and _schemas(stored) != _schemas(shipped):
            message = f"the CRD {name} is not that of this release, and Helm does not upgrade CRDs"
            if lacking := sorted(_fields(shipped) - _fields(stored)):
                message += f": the server drops {some(lacking)}"
            yield finding(DoctorReason.CRD_OUTDATED, message, _APPLY)
    yield passed("installed and current")


def check_installation(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    here = cluster.agent_namespace
    if cluster.home != here:
        message = f"the namespace {here} does not exist, so the ledger goes to {cluster.home}"
        yield note(
            Reason.NO_AGENT_NAMESPACE, message, "If the Fleet agent runs elsewhere, pass --agent-namespace."
        )
    if cluster.installed and cluster.container is None:
        yield finding(
            DoctorReason.NOT_INSTALLED,
            f"no container named fleetns is in the Deployment fleetns or the Fleet agent's pods in {here}",
            "Check --agent-namespace, or install the chart. An injected one comes with the agent's next pod.",
        )
    elif cluster.installed and cluster.container and cluster.container.has("--dry-run"):
        yield note(
            Reason.DRY_RUN, "the pod runs with --dry-run, and writes no namespace", "Set dryRun=false."
        )
    try:
        configuration = cluster.configuration
    except CannotCheckError as error:
        yield from (result_of(Severity.FINDING, problem) for problem in error.problems)
        return
    floor = configuration.pod_security.floor or "none"
    if configuration.has_settings:
        yield passed(f"Settings are valid (floor: {floor}, pins: {len(configuration.pins)})")
    else:
        message = "no Settings were given or installed, so there is no floor and no pin to check"
        yield note(DoctorReason.NO_SETTINGS, message, "If you have some, pass them with --config.")


def _fields(definition: Json) -> set[str]:
    """Those of spec and status."""
    return {
        f"{part}.{field}"
        for version in definition["spec"]["versions"]
        for part, schema in version["schema"]["openAPIV3Schema"].get("properties", {}).items()
        for field in schema.get("properties", ())
    }


def _schemas(definition: Json) -> list[object]:
    return [(v["name"], v.get("schema"), v.get("subresources")) for v in definition["spec"]["versions"]]
