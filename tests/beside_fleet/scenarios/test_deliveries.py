"""`--from-agent`, while Fleet delivers a commit piece by piece."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from threading import Event

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.removals import recorded_removals
from tests.support.scene import ENFORCE

RESTRICTED = {ENFORCE: "restricted"}


def holders(cluster, ns):
    """The directories of the bundles for which fleetns holds the level."""
    return {owner.rpartition("-")[2] for owner in cluster.owners(ns, ENFORCE) if owner.startswith("fleetns/")}


@contextmanager
def privileged_pods_refused(cluster, ns):
    """Keeps offering one, from before the block until after it."""
    container = {"name": "main", "image": "none", "securityContext": {"privileged": True}}
    pod, done = {"metadata": {"name": "probe"}, "spec": {"containers": [container]}}, Event()

    def is_refused():
        answer = cluster.plane.request("POST", f"/api/v1/namespaces/{ns}/pods?dryRun=All", pod)
        return "violates PodSecurity" in answer.body.get("message", "")

    def offer():
        refusals = []
        while not done.wait(0.02):
            refusals.append(is_refused())
        return refusals

    eventually(is_refused)
    with ThreadPoolExecutor(1) as thread:
        offers = thread.submit(offer)
        try:
            yield
        finally:
            done.set()
    refusals = offers.result()
    assert refusals and all(refusals), f"{refusals.count(False)} of {len(refusals)} were admitted"


@pytest.fixture
def ns(scene, cluster, fleet):
    """Restricted by the bundle `app`. Another bundle keeps the repo from ever being empty."""
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, RESTRICTED)
    scene.repo.bundle("other", cluster.namespace(), {"a": "1"})
    fleet.deploy(scene.repo)
    return ns


def test_renaming_a_bundle_leaves_no_gap(scene, cluster, fleet, ns):
    scene.sidecar("--from-agent")
    eventually(lambda: holders(cluster, ns) == {"app"})
    with recorded_removals(cluster) as removals, privileged_pods_refused(cluster, ns):
        for old, new in ("app", "web"), ("web", "api"):
            scene.repo.git("mv", old, new)
            fleet.deploy(scene.repo)
            eventually(lambda new=new: holders(cluster, ns) == {new})
    assert [removal for removal in removals if removal.key == ENFORCE] == []


def test_a_bundle_that_is_deleted_and_made_again_leaves_no_gap(scene, cluster, fleet, ns):
    scene.sidecar("--from-agent")
    eventually(lambda: holders(cluster, ns) == {"app"})
    name = f"{scene.repo.name}-app"
    with recorded_removals(cluster) as removals:
        scene.repo.remove("app")
        fleet.deploy(scene.repo)
        eventually(lambda: scene.ready(name).get("reason") == "PruneHeld")
        scene.repo.git("revert", "--no-commit", "HEAD")
        fleet.deploy(scene.repo)
        eventually(lambda: scene.ready(name).get("status") == "True")
    assert [removal for removal in removals if removal.key == ENFORCE] == []


def test_a_key_that_moves_between_bundles_leaves_no_gap(scene, cluster, fleet, ns):
    scene.repo.bundle("web", ns)
    fleet.deploy(scene.repo)
    scene.sidecar("--from-agent")
    eventually(lambda: holders(cluster, ns) == {"app"})
    with recorded_removals(cluster) as removals:
        # Both ways, so that whichever bundle comes first, it is once the one that gives.
        for giver, taker in ("app", "web"), ("web", "app"):
            scene.repo.bundle(giver, ns)
            scene.repo.bundle(taker, ns, RESTRICTED)
            fleet.deploy(scene.repo)
            eventually(lambda taker=taker: holders(cluster, ns) == {taker})
    assert [removal for removal in removals if removal.key == ENFORCE] == []


def test_a_key_that_is_only_staged_outlasts_the_delay(scene, cluster, fleet, ns):
    scene.repo.bundle("app", ns, {**RESTRICTED, "dropped": "1"})
    scene.repo.bundle("web", ns, RESTRICTED, paused=True)
    fleet.deploy(scene.repo)
    scene.sidecar("--from-agent", "--prune-delay", "500ms")
    eventually(lambda: holders(cluster, ns) == {"app"})
    with recorded_removals(cluster) as removals:
        scene.repo.remove("app")
        fleet.deploy(scene.repo)
        eventually(lambda: "dropped" not in cluster.labels(ns))
        scene.repo.bundle("web", ns, RESTRICTED)
        fleet.deploy(scene.repo)
        eventually(lambda: holders(cluster, ns) == {"web"})
    assert [removal.key for removal in removals if removal.key != "name"] == ["dropped"]


def test_the_agents_own_bundle_does_not_keep_a_cluster_from_being_empty(scene, cluster, fleet):
    ns, source = cluster.namespace(), ("--from-agent", "--prune-delay", "200ms")
    scene.repo.bundle("app", ns, RESTRICTED)
    fleet.deploy(scene.repo)
    sidecar = scene.sidecar(*source)
    eventually(lambda: holders(cluster, ns) == {"app"})
    scene.repo.remove("app")
    fleet.deploy(scene.repo)
    eventually(
        lambda: scene.ready(f"{scene.repo.name}-app").get("reason") == "Empty" or not holders(cluster, ns)
    )
    assert scene.command("sync", *source, code=None).reasons() == ["Empty"]
    sidecar.terminate()
    assert cluster.labels(ns) == RESTRICTED
    assert scene.command("sync", *source, "--allow-empty").changes == [("prune", ENFORCE, "restricted", None)]


def test_what_a_namespace_manifest_sets_is_no_leftover(scene, cluster, fleet):
    templated, plain = cluster.unique("ns"), cluster.namespace()
    scene.repo.bundle("app", templated, annotations={"note": "x"})
    scene.repo.manifest("app", "Namespace", name=templated, labels=RESTRICTED)
    for labels in ({"left": "over"}, {}):
        scene.repo.bundle("other", plain, labels)
        fleet.deploy(scene.repo)
    from_helm = cluster.labels(templated)
    assert from_helm[ENFORCE] == "restricted" and cluster.labels(plain) == {"left": "over"}
    scene.command("sync", "--from-agent", "--prune-leftovers", "--prune-delay", "0")
    assert (cluster.labels(templated), cluster.labels(plain)) == (from_helm, {})
