"""`fleetns schema`, held to what the readers take."""

import re
from functools import cache

import pytest
import yaml
from jsonschema import Draft7Validator

from fleetns import FleetnsError
from fleetns._bundle.clusters import TargetCluster
from fleetns._sources.configuration import load_configuration
from tests.support.scene import ENFORCE, ROOT, fleetns, settings
from tests.support.trees import read


@cache
def validator(*kind):
    schema = fleetns("schema", *kind, code=0).json
    Draft7Validator.check_schema(schema)
    return Draft7Validator(schema)


def labels(**given):
    return {"namespaceLabels": given}


@pytest.mark.parametrize(
    ("is_valid", "fields"),
    [
        (True, {"helm": {"values": {"any": ["thing"]}}, "labels": {"bundle": "x"}, "namespace": "web"}),
        (True, labels(**{ENFORCE: "restricted", f"{ENFORCE}-version": "v1.30", "example.com/a": "B_1.x"})),
        (True, labels(**{ENFORCE: "${ .ClusterLabels.level }", "a": "x-${ .ClusterName }"})),
        (True, labels(a=True, b=3, c=None, d="")),
        (True, {"namespaceLabels": None, "namespace": None, "keepResources": None}),
        (True, {"namespaceAnnotations": {"Example.COM/note": "any text, at all"}}),
        (False, labels(**{ENFORCE: "restriced"})),
        (False, labels(**{ENFORCE: None})),
        (False, labels(**{f"{ENFORCE}-version": "1.30"})),
        (False, labels(**{"pod-security.kubernetes.io/enforced": "baseline"})),
        (False, labels(**{"fleetns.io/a": "1"})),
        (False, labels(**{"kubernetes.io/metadata.name": "web"})),
        (False, labels(**{"a b": "1"})),
        (False, labels(a="two words")),
        (False, labels(a="x" * 64)),
        (False, labels(a=1.5)),
        (False, {"namespaceLabels": ["a"]}),
        (False, {"namespaceAnnotations": {"a": {"b": "c"}}}),
        (False, {"namespaceAnnotations": {"fleetns.io/a": "1"}}),
        (False, {"defaultNamespace": "Web"}),
        (False, {"keepResources": "true"}),
    ],
    ids=str,
)
def test_that_of_fleet_yaml_agrees_with_the_reader(is_valid, fields):
    cluster, every = TargetCluster(name="east", labels={"level": "baseline"}), {"clusterSelector": {}}
    for file in (fields, {"targetCustomizations": [every | fields]}, {"targets": [every | fields]}):
        reading = read({"fleet.yaml": yaml.safe_dump(file)}, cluster=cluster)
        assert validator().is_valid(file) == (not reading.errors) == is_valid


@pytest.mark.parametrize(
    ("is_valid", "spec"),
    [
        (True, {}),
        (True, {"createNamespaces": True, "podSecurity": {"floor": "baseline", "floorVersion": "v1.30"}}),
        (True, {"podSecurity": {"floor": None, "exemptNamespaces": ["cattle-*"]}}),
        (True, {"pins": [{"namespaces": ["default"], "labels": {ENFORCE: "privileged"}}]}),
        (False, {"podSecurity": {"floor": "restriced"}}),
        (False, {"podSecurity": {"flor": "baseline"}}),
        (False, {"podSecurity": {"exemptNamespaces": ["[a]"]}}),
        (False, {"pins": [{"namespaces": ["default"]}]}),
        (False, {"pins": [{"namespaces": ["default"], "labels": {ENFORCE: "${ .ClusterName }"}}]}),
    ],
    ids=str,
)
def test_that_of_settings_agrees_with_the_reader(tmp_path, is_valid, spec):
    (tmp_path / "s.yaml").write_text(yaml.safe_dump(settings(**spec)))
    try:
        is_read = load_configuration([tmp_path]).has_settings
    except FleetnsError:
        is_read = False
    assert validator("settings").is_valid(settings(**spec)) == is_read == is_valid


def test_the_shipped_bundles_and_the_manuals_settings_are_valid():
    files = list((ROOT / "bundles").rglob("fleet.yaml"))
    assert files and all(validator("fleet").is_valid(yaml.safe_load(each.read_text())) for each in files)
    blocks = re.findall(
        r"```yaml\n(.*?)```", (ROOT / "docs/reference/configuration.md").read_text(), re.DOTALL
    )
    (example,) = (yaml.safe_load(each) for each in blocks if "kind: Settings" in each)
    validator("settings").validate(example)
