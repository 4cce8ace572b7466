import pytest

from fleetns._bundle.deployments import read_deployments
from fleetns._model.declarations import AGENT_REPO, Declaration
from tests.support.trees import fleet_object


def deployment(name="web", *, spec=None, **options):
    forged = {"fleet.cattle.io/repo-name": "platform", "fleet.cattle.io/bundle-name": "other"}
    return fleet_object("BundleDeployment", name, labels=forged, spec={"options": options, **(spec or {})})


def read(*objects):
    return read_deployments(objects, reserved_accounts=frozenset({"fleet-agent"}))


def test_a_declaration_comes_from_the_options_in_force_alone():
    maps = {"namespaceLabels": {"a": "b"}, "namespaceAnnotations": {"c": "${ .ClusterName }"}}
    staged = {"stagedOptions": {"namespace": "next"}}
    reading = read(
        deployment(spec=staged, defaultNamespace="d", serviceAccount="sa", keepResources=True, **maps)
    )
    assert reading.bundles == (
        Declaration(
            name="web",
            repo=AGENT_REPO,
            path=".",
            namespace="d",
            service_account="sa",
            labels={"a": "b"},
            annotations={"c": "${ .ClusterName }"},
            keep_resources=True,
        ),
    )
    assert reading.complete


@pytest.mark.parametrize(
    ("spec", "paused"),
    [
        ({"paused": True}, True),
        ({"offSchedule": True}, True),
        ({"waitingForValues": True}, True),
        ({"stagedDeploymentID": "b"}, True),
        ({"stagedDeploymentID": "b", "deploymentID": "a"}, False),
    ],
)
def test_paused(spec, paused):
    assert read(deployment(spec=spec)).bundles[0].paused is paused


def test_namespace_rules_are_per_bundle():
    selector = {"matchLabels": {"tenant": "a"}}
    reading = read(
        deployment("a", allowedTargetNamespaceSelector=selector), deployment("b", createNamespace=False)
    )
    assert {name: str(each) for name, each in reading.selectors.items()} == {"a": "tenant in (a)"}
    assert reading.uncreatable == {"b"}


@pytest.mark.parametrize(
    "options",
    [
        {"namespaceLabels": {"pod-security.kubernetes.io/enforce": "strict"}},
        {"namespace": "-"},
        {"serviceAccount": "fleet-agent"},
        {"keepResources": "yes"},
    ],
)
def test_a_bad_one_does_not_stop_the_others(options):
    reading = read(deployment("bad", **options), deployment("good"))
    assert ([each.name for each in reading.bundles], reading.broken) == (["good"], {"bad": "."})
    assert reading.errors[0].field.startswith(f"spec.options.{next(iter(options))}")
    assert not reading.complete
