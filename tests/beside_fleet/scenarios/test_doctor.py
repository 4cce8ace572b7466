"""What doctor foresees is what a real Fleet then does, and its advice helps."""

import pytest

from fleetns._admission.guard import Guard
from fleetns._podsecurity.policy import PodSecurity
from tests.support.cluster import eventually
from tests.support.fleet.real import RealFleet
from tests.support.policies import installed
from tests.support.scene import ENFORCE, settings
from tests.support.shield_webhook import shielding_sidecar


@pytest.fixture(autouse=True)
def _real_only(fleet):
    if not isinstance(fleet, RealFleet):
        pytest.skip("the double has no Deployment, and does not retry")


def doctor(scene, check, *args):
    said = scene.command("doctor", *args, code=None).json
    return [
        (kind, each["reason"], each["names"])
        for kind, remarks in said.items()
        for each in remarks
        if each["check"] == check
    ]


def test_a_second_bundle_erases_a_manifests_level_unless_it_is_declared(scene, cluster, fleet):
    exposed, declared, level = cluster.unique("ns"), cluster.unique("ns"), {ENFORCE: "baseline"}
    with shielding_sidecar(scene, "--from-agent"):
        for name, labels in ((exposed, {}), (declared, level)):
            scene.repo.bundle(name, name, labels)
            scene.repo.manifest(name, "Namespace", name=name, labels=level)
        fleet.deploy(scene.repo)
        assert doctor(scene, "shield", "--from-agent") == [("passed", "Passed", [])]
        assert doctor(scene, "deployments", "--from-agent") == [
            ("notes", "HelmErasesLevel", [exposed]),
            ("passed", "Passed", []),
        ]

        for name in (exposed, declared):
            scene.repo.bundle(f"second-{name}", name)
        fleet.deploy(scene.repo)
        assert [cluster.labels(name).get(ENFORCE) for name in (exposed, declared)] == [None, "baseline"]
        given = scene.repo.path, "--name", scene.repo.name
        assert doctor(scene, "deployments", *given) == [("findings", "HelmErasesLevel", [exposed])]


def test_the_guard_with_no_shield_stalls_a_fleet_that_deletes_levels(scene, cluster, fleet):
    if fleet.drops_pod_security:
        pytest.skip("this release leaves levels alone")
    name, bundle = cluster.namespace(labels={ENFORCE: "baseline"}), f"{scene.repo.name}-app"
    config = scene.configure(settings(podSecurity={"floor": "baseline"}))
    with installed(cluster, Guard(PodSecurity(floor="baseline"), [], cluster.agent_namespace).manifests()):
        scene.repo.bundle("app", name, {"team": "a"})
        fleet.apply(scene.repo, scene.repo.commit())
        eventually(lambda: "below the floor" in fleet.readiness(bundle).message, timeout=60)
        assert doctor(scene, "deployments", *config) == [("findings", "GuardStallsFleet", [bundle])]
        scene.repo.bundle("app", name, {"team": "a", ENFORCE: "baseline"})
        fleet.deploy(scene.repo)
        eventually(lambda: fleet.readiness(bundle).state == "Ready")
        assert doctor(scene, "deployments", *config) == [("passed", "Passed", [])]
