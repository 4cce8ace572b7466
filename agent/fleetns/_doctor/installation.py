"""The CRDs, and the pod with its configuration."""

from collections.abc import Iterator
from pathlib import Path

import yaml

from fleetns._doctor.remarks import CannotCheckError, Said, Verdict, finding, note, passed, said
from fleetns._doctor.site import Site
from fleetns._engine.resources import GROUP_VERSION
from fleetns._kube.client import Json

_DEFINITIONS = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions"
_APPLY = "Run: fleetns crds | kubectl apply --server-side --force-conflicts -f -"


def check_crds(site: Site, directory: Path) -> Iterator[Said]:
    served = []
    for path in sorted(directory.glob("*.yaml")):
        shipped = yaml.safe_load(path.read_bytes())
        if site.serves(GROUP_VERSION, shipped["spec"]["names"]["plural"]):
            served.append(shipped)
        else:
            name = shipped["metadata"]["name"]
            yield finding("NoCRDs", f"the CRD {name} is not installed, so no status is reported", _APPLY)
    for shipped in served:
        name = shipped["metadata"]["name"]
        stored = site.kube.get(f"{_DEFINITIONS}/{name}")
        if stored and _schemas(stored) != _schemas(shipped):
            message = f"the CRD {name} is not that of this release, and Helm does not upgrade CRDs"
            yield finding("CRDOutdated", message, _APPLY)
    yield passed("installed and current")


def check_installation(site: Site) -> Iterator[Said]:
    here = site.agent_namespace
    if site.home != here:
        message = f"the namespace {here} does not exist, so the ledger goes to {site.home}"
        yield note("NoAgentNamespace", message, "If the Fleet agent runs elsewhere, pass --agent-namespace.")
    if site.installed and site.container is None:
        yield finding(
            "NotInstalled",
            f"no container named fleetns is in the Deployment fleetns or the Fleet agent's pods in {here}",
            "Check --agent-namespace, or install the chart. An injected one comes with the agent's next pod.",
        )
    elif site.installed and site.container and site.container.has("--dry-run"):
        yield note("DryRun", "the pod runs with --dry-run, and writes no namespace", "Set dryRun=false.")
    try:
        configuration = site.configuration
    except CannotCheckError as error:
        yield from (said(Verdict.FINDING, problem) for problem in error.problems)
        return
    floor = configuration.pod_security.floor or "none"
    if configuration.has_settings:
        yield passed(f"Settings are valid (floor: {floor}, pins: {len(configuration.pins)})")
    else:
        message = "no Settings were given or installed, so there is no floor and no pin to check"
        yield note("NoSettings", message, "If you have some, pass them with --config.")


def _schemas(definition: Json) -> list[object]:
    return [(v["name"], v.get("schema"), v.get("subresources")) for v in definition["spec"]["versions"]]
