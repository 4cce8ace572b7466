"""A Namespace manifest and `namespaceLabels` that set one key. Helm fails on a key that fleetns holds."""

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.neighbour import AGENT, GIT, beside_fleet
from tests.support.scene import ENFORCE

OLD, NEW = {ENFORCE: "baseline", "a": "1"}, {ENFORCE: "restricted", "a": "2"}
DELAY = "--prune-delay", "2s"


def declare(scene, ns, labels, in_manifest):
    """The bundle is named after its namespace."""
    scene.repo.bundle(ns, ns, labels)
    scene.repo.manifest(ns, "Namespace", name=ns, labels=in_manifest)


def is_ours(cluster, ns, key):
    return any(owner.startswith("fleetns/") for owner in cluster.owners(ns, key))


def reason(scene, ns):
    return scene.ready(f"{scene.repo.name}-{ns}").get("reason")


def has_refused_helm(cluster, ns):
    """Only the audit log shows it: the Fleet agent reports no conflict."""
    return any(
        (event["verb"], event["responseStatus"]["code"]) == ("patch", 409)
        and 'with "fleetns/' in event["responseStatus"]["message"]
        for event in cluster.plane.audit()
        if event.get("objectRef", {}).get("name") == ns
    )


@pytest.mark.parametrize("source", ["git", "agent"])
def test_fleet_deploys_a_commit_that_changes_both_between_two_syncs(scene, cluster, fleet, source):
    ns = cluster.unique("ns")
    for labels in (OLD, NEW):
        declare(scene, ns, labels, labels)
        fleet.deploy(scene.repo)
        assert labels.items() <= cluster.labels(ns).items()
        scene.sync() if source == "git" else scene.command("sync", "--from-agent")
        assert reason(scene, ns) == "Applied"


def test_fleets_retry_succeeds_once_it_has_stalled_for_the_prune_delay(scene, cluster, fleet):
    ns = cluster.unique("ns")
    declare(scene, ns, {"a": "1"}, {})
    fleet.deploy(scene.repo)
    sidecar = scene.sidecar("--from-agent", *DELAY)
    # Helm fails on a key that the Fleet agent has written too, with or without fleetns.
    cluster.edit(ns, {"a": None})
    eventually(lambda: is_ours(cluster, ns, "a") and len(cluster.owners(ns, "a")) == 1)
    declare(scene, ns, {"a": "1"}, {"a": "2"})
    fleet.deploy(scene.repo)
    assert "leaves to the Helm release" in sidecar.log


@pytest.mark.timeout(600)
@pytest.mark.parametrize("source", [AGENT, GIT])
def test_behind_the_webhook_fleets_retry_succeeds(one_double, scene, cluster, fleet, source):
    repo, (agreeing, joining, differing, born_differing) = (
        scene.repo,
        (cluster.unique("ns") for _ in range(4)),
    )
    with beside_fleet(scene, source, *DELAY):
        declare(scene, agreeing, OLD, OLD)
        declare(scene, joining, OLD, {})
        declare(scene, differing, OLD, {})
        declare(scene, born_differing, OLD, {"a": "2"})
        fleet.deploy(repo)
        eventually(lambda: reason(scene, born_differing) == "SetByHelm")
        eventually(lambda: reason(scene, agreeing) == "Applied" and not is_ours(cluster, agreeing, ENFORCE))
        assert is_ours(cluster, joining, ENFORCE) and is_ours(cluster, differing, "a")

    declare(scene, agreeing, NEW, NEW)
    declare(scene, joining, NEW, NEW)
    declare(scene, differing, OLD, {"a": "2"})
    fleet.apply(repo, repo.commit())
    eventually(lambda: has_refused_helm(cluster, joining) and has_refused_helm(cluster, differing), 60)
    eventually(lambda: NEW.items() <= cluster.labels(agreeing).items())

    # Fleet retries all the while, and would get through unshielded as soon as the keys were let go.
    with beside_fleet(scene, source, *DELAY, shield_first=True):
        fleet.settle()
        reasons = {agreeing: "Applied", joining: "Applied", differing: "SetByHelm"}
        # The others were deployed unshielded, and Fleet deleted the labels by which it knows its namespace.
        fleet.await_ready([f"{repo.name}-{ns}" for ns in (joining, differing)])
        eventually(lambda: {ns: reason(scene, ns) for ns in reasons} == reasons)
    assert NEW.items() <= cluster.labels(joining).items()
    assert (OLD | {"a": "2"}).items() <= cluster.labels(differing).items()
