"""Fleet carries the NamespaceSummary's failures to the management cluster."""

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.double import FleetDouble
from tests.support.fleet.history import NAMESPACES, watched
from tests.support.scene import ENFORCE, ROOT, settings


def test_a_failing_bundle_is_named_on_the_summarys_bundle_and_clears(scene, cluster, fleet):
    if isinstance(fleet, FleetDouble) and fleet.drops_pod_security:
        pytest.skip("the doubles do not differ in this")
    repo, home = scene.repo, cluster.agent_namespace
    team, other = cluster.namespace(), cluster.namespace()
    repo.write("summary/summary.yaml", (ROOT / "deploy/fleet/summary/summary.yaml").read_text())
    repo.bundle("summary", home)
    repo.bundle("team", team, {ENFORCE: "baseline"})
    repo.bundle("other", other, {"a": "1"})
    fleet.deploy(repo)
    # Whenever Fleet's agent writes these namespaces, it deletes the key.
    for ns in (team, other):
        cluster.edit(ns, {"theirs": "1"})

    def summary():
        return scene.status("fleetns", "namespacesummaries")

    def on_the_bundle():
        states.append(fleet.readiness(f"{repo.name}-summary"))
        return states[-1]

    states = []
    eventually(lambda: fleet.readiness(f"{repo.name}-summary").state == "Ready")
    deployed = summary()
    scene.sidecar("--from-agent", *scene.configure(settings()))
    eventually(lambda: summary().get("status", {}).get("readyBundles") == 2)
    assert on_the_bundle() == ("Ready", "")

    # No commit causes this failure or ends it, so whatever Fleet does meanwhile is the summary's doing.
    with watched(cluster, NAMESPACES) as events:
        scene.configure(settings(pins=[{"namespaces": [team], "labels": {ENFORCE: "restricted"}}]))
        eventually(lambda: on_the_bundle().state == "NotReady", timeout=60)
        assert f"1 bundle failing: {repo.name}-team (Pinned)" in on_the_bundle().message
        assert fleet.readiness(f"{repo.name}-team").state == "Ready"

        scene.configure(settings())
        eventually(lambda: on_the_bundle() == ("Ready", ""), timeout=60)
        fleet.settle()
    assert {each.state for each in states} == {"Ready", "NotReady"}
    assert not {event.name for event in events if event.type != "LISTED"} & {other, home}
    assert cluster.labels(team) == {ENFORCE: "baseline", "theirs": "1"}
    assert summary()["metadata"]["uid"] == deployed["metadata"]["uid"]

    repo.remove("summary")
    fleet.deploy(repo)
    eventually(lambda: summary() is None)
