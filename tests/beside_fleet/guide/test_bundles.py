"""With no Fleet: a copy of deploy/fleet, made as the guide says, fits the chart and the command."""

import json
import re
import subprocess

import pytest
import yaml

from fleetns.testing import find_program
from tests.support.install_guide import DEPENDENT_BUNDLE, STEPS
from tests.support.pods import find, pod_of
from tests.support.scene import ENFORCE, fleetns

# What Fleet's templates give for one cluster.
FILLED_IN = {
    "quote .ClusterName": "007",
    "quote .ClusterNamespace": "fleet-default",
    "toJson .ClusterLabels": {"env": "prod"},
    "toJson .ClusterAnnotations": {},
    "toJson .ClusterValues": {"tier": "gold"},
}


@pytest.fixture
def copy(operator):
    operator.run(STEPS.copy)
    return operator.repo.path / "fleetns"


def fleet_yaml(bundle):
    return yaml.safe_load((bundle / "fleet.yaml").read_text())


def render(bundle, **labels):
    def fill_in(text):
        text = re.sub(r'\$\{ get \.ClusterLabels "(.*?)" }', lambda found: labels.get(found[1], ""), text)
        return re.sub(r"\$\{ (.*?) }", lambda found: json.dumps(FILLED_IN[found[1]]), text)

    options = fleet_yaml(bundle)
    helm = options["helm"]
    texts = [(bundle / name).read_text() for name in helm["valuesFiles"]]
    texts += [f"{name}: {template}" for name, template in helm["templateValues"].items()]
    command = [find_program("helm"), "template", helm["releaseName"], bundle / helm["chart"]]
    for number, text in enumerate(texts):
        file = bundle.parent / f"{number}.values"
        file.write_text(fill_in(text))
        command += ["--values", file]
    output = subprocess.check_output([*command, "--namespace", options["defaultNamespace"]])
    return list(filter(None, yaml.load_all(output, yaml.CSafeLoader)))


def arguments(manifests):
    return pod_of(find(manifests, "Deployment"))["spec"]["containers"][0]["args"]


def test_the_copy_stands_alone_and_nothing_waits_for_the_summary(copy):
    assert [path for path in copy.rglob("*") if path.is_symlink()] == []
    bundles = {path.parent.name: fleet_yaml(path.parent) for path in copy.rglob("fleet.yaml")}
    names = {directory: options["name"] for directory, options in bundles.items()}
    needs = {directory: options.get("dependsOn") for directory, options in bundles.items()}
    assert needs == {"crds": None, "chart": [{"name": names["crds"]}], "summary": [{"name": names["crds"]}]}
    assert yaml.safe_load(DEPENDENT_BUNDLE)["dependsOn"] == [{"name": names["chart"]}]
    # Fleet leaves out each file of the chart that is named like a values file.
    in_the_chart = {path.name for path in (copy / "chart/fleetns").rglob("*")}
    assert "values.yaml" in in_the_chart
    assert not in_the_chart & {path.name for path in (copy / "chart").glob("*.yaml")}


def test_it_is_a_shielded_dry_run_until_the_guides_label_is_set(copy):
    manifests = render(copy / "chart")
    assert {"--dry-run", "--from-agent", "--shield-listen=:8443"} <= set(arguments(manifests))
    assert find(manifests, "Deployment")["spec"]["replicas"] == 2
    assert {"PodDisruptionBudget", "MutatingWebhookConfiguration"} <= {each["kind"] for each in manifests}
    settings = yaml.safe_load(find(manifests, "ConfigMap")["data"]["settings.yaml"])
    assert settings["spec"]["podSecurity"]["floor"] == "baseline"

    (label,) = {step.split()[-1] for step in (STEPS.label_one, STEPS.label_group, STEPS.label_all)}
    assert "--dry-run" not in arguments(render(copy / "chart", **dict([label.split("=")])))


def test_with_git_the_command_knows_which_cluster_this_is(copy, operator, apps, tmp_path):
    operator.run(STEPS.choose_git)
    manifests = render(copy / "chart")
    assert "--from-agent" not in arguments(manifests)
    (tmp_path / "config").mkdir()
    for name, text in find(manifests, "ConfigMap")["data"].items():
        (tmp_path / "config" / name).write_text(text)
    customizations = [
        {"clusterSelector": {"matchLabels": {"env": env}}, "namespaceLabels": {ENFORCE: level}}
        for env, level in (("prod", "restricted"), ("dev", "baseline"))
    ]
    labels = {"cluster": "${ .ClusterName }", "tier": "${ .ClusterValues.tier }"}
    apps.bundle("web", "web", labels, targetCustomizations=customizations)
    # The directory stands in for the example's remote.
    rendered = fleetns("render", apps.path, "--config", tmp_path / "config", "-o", "json", code=0).json
    assert rendered["bundles"][0]["labels"] == {"cluster": "007", "tier": "gold", ENFORCE: "restricted"}
