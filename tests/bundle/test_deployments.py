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


KEYED = {"defaultNamespace": "web", "namespaceLabels": {"a": "1"}}
ROLLED_OUT = {"deploymentID": "s-1:a", "stagedDeploymentID": "s-1:a"}
HELD_BACK = {"deploymentID": "s-1:a", "stagedDeploymentID": "s-2:a"}
APPLIED = {"appliedDeploymentID": "s-1:a"}


def failing(kind, message):
    return {"conditions": [{"type": kind, "status": "False", "message": message}]}


@pytest.mark.parametrize(
    ("spec", "status", "why"),
    [
        (ROLLED_OUT, failing("Deployed", "bundle(s) are not ready: [db]"), "bundle(s) are not ready: [db]"),
        (ROLLED_OUT, APPLIED | failing("Installed", "not installed: bad chart"), "not installed: bad chart"),
        (ROLLED_OUT, failing("Deployed", "a\n  b \x1b[2J" + "c" * 9999), r"a b \x1b[2Jccc"),
        (HELD_BACK, APPLIED, "its rollout has not reached this cluster"),
        (HELD_BACK | {"paused": True}, APPLIED, "it is paused"),
        (ROLLED_OUT | {"offSchedule": True}, {}, "outside its Schedule"),
        (ROLLED_OUT | {"waitingForValues": True}, {}, "its Helm values"),
        (ROLLED_OUT, {}, None),
        (ROLLED_OUT, {"appliedDeploymentID": "s-0:a"}, None),
        (ROLLED_OUT, APPLIED | failing("Ready", "a pod is starting"), None),
        (ROLLED_OUT | {"offSchedule": True, "paused": True}, APPLIED, None),
        (ROLLED_OUT, {"conditions": "nonsense"}, None),
    ],
)
def test_a_note_says_why_fleet_has_not_deployed_a_bundle(spec, status, why):
    reading = read(deployment(spec=spec, **KEYED) | {"status": status})
    assert [(each.reason, each.bundle, each.namespace) for each in reading.notes] == (
        [("FleetNotDeployed", "web", "web")] if why else []
    )
    assert all(why in each.message and each.remedy and len(str(each)) < 700 for each in reading.notes)
    assert (len(reading.bundles), reading.warnings, reading.errors) == (1, (), ())


def test_keys_that_are_only_staged_are_named_where_they_are_to_go():
    (note,) = read(deployment(spec={"stagedDeploymentID": "s-1:a", "stagedOptions": KEYED})).notes
    assert note.namespace == "web" and "label a" in note.message


def test_a_bundle_without_keys_has_a_note_only_where_another_has_keys():
    stuck = [
        deployment(name, spec=ROLLED_OUT, defaultNamespace=name) | {"status": failing("Deployed", "no")}
        for name in ("web", "elsewhere")
    ]
    assert [each.bundle for each in read(*stuck, deployment("keyed", **KEYED)).notes] == ["web"]


def test_a_broken_deployment_is_placed_in_its_namespace():
    reading = read(
        deployment(defaultNamespace="web", namespaceLabels={"a b": "1"}), deployment("x", namespace="A")
    )
    assert (reading.namespaces, len(reading.broken)) == ({"web": "web"}, 2)
