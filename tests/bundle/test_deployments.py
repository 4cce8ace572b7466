import pytest

from fleetns._bundle.deployments import AGENT_REPO, read_deployments
from fleetns._model.declarations import Declaration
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
    assert not reading.errors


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
    a, b = reading.policy_of("a"), reading.policy_of("b")
    assert (str(a.namespace_selector), a.may_create_namespaces) == ("tenant in (a)", True)
    assert (b.namespace_selector, b.may_create_namespaces) == (None, False)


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
