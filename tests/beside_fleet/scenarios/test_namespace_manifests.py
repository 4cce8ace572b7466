"""A Namespace manifest and `namespaceLabels` that set one key. Helm fails on a key that fleetns holds."""

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.real import RealFleet
from tests.support.scene import ENFORCE


def declare(scene, ns, labels, in_manifest):
    scene.repo.bundle("app", ns, labels)
    scene.repo.manifest("app", "Namespace", name=ns, labels=in_manifest)


def is_ours(cluster, ns, key):
    return any(owner.startswith("fleetns/") for owner in cluster.owners(ns, key))


@pytest.mark.parametrize("source", ["git", "agent"])
def test_fleet_deploys_a_commit_that_changes_both_while_fleetns_is_down(scene, cluster, fleet, source):
    ns = cluster.unique("ns")
    for labels in ({ENFORCE: "baseline", "a": "1"}, {ENFORCE: "restricted", "a": "2"}):
        declare(scene, ns, labels, labels)
        fleet.deploy(scene.repo)
        assert labels.items() <= cluster.labels(ns).items()
        scene.sync() if source == "git" else scene.command("sync", "--from-agent")
        assert scene.ready(f"{scene.repo.name}-app")["reason"] == "Applied"


def test_fleets_retry_succeeds_once_its_error_has_shown_the_manifest(scene, cluster, fleet):
    if not isinstance(fleet, RealFleet):
        pytest.skip("the double does not retry")
    ns = cluster.unique("ns")
    declare(scene, ns, {"a": "1"}, {})
    fleet.deploy(scene.repo)
    sidecar = scene.sidecar("--from-agent")
    eventually(lambda: is_ours(cluster, ns, "a"))
    declare(scene, ns, {"a": "1"}, {"a": "2"})
    fleet.deploy(scene.repo)
    assert "leaves to the Helm release" in sidecar.log
