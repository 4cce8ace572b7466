"""What status says while Fleet rewrites a namespace, with no shield."""

from tests.support.cluster import eventually
from tests.support.scene import ENFORCE, settings

RESTRICTED = {ENFORCE: "restricted"}


def warnings(scene):
    return {event["reason"] for event in scene.events() if event["type"] == "Warning"}


def all_ready(scene, directories):
    return all(scene.ready(f"{scene.repo.name}-{each}").get("status") == "True" for each in directories)


def test_its_rewrites_for_six_bundles_are_no_fight(scene, cluster, fleet):
    ns, directories = cluster.namespace(), "abcdef"
    declared = {each: {each: "1"} | (RESTRICTED if each == "a" else {}) for each in directories}
    for directory, labels in declared.items():
        scene.repo.bundle(directory, ns, labels)
    fleet.deploy(scene.repo)
    sidecar = scene.sidecar("--from-agent")
    union = {key: value for labels in declared.values() for key, value in labels.items()}
    for _ in range(4):
        # Shorter than any pause, had there been a fight.
        eventually(lambda: union.items() <= cluster.labels(ns).items(), timeout=6)
        fleet.deploy(scene.repo)
    eventually(lambda: union.items() <= cluster.labels(ns).items(), timeout=6)
    eventually(lambda: all_ready(scene, directories))
    assert sidecar.metric('fleetns_changes_total{action="add"}') > 20
    assert "Contended" not in sidecar.log and "Contended" not in warnings(scene)


def test_a_key_that_three_bundles_change_together_is_no_conflict(scene, cluster, fleet):
    ns, sidecar = cluster.namespace(), None
    for level in ("baseline", "restricted", "baseline"):
        for directory in "abc":
            scene.repo.bundle(directory, ns, {ENFORCE: level})
        fleet.deploy(scene.repo)
        sidecar = sidecar or scene.sidecar("--from-agent")
        eventually(lambda level=level: cluster.labels(ns).get(ENFORCE) == level and all_ready(scene, "abc"))
    assert '"Conflict"' not in sidecar.log and "Conflict" not in warnings(scene)


def test_a_level_below_the_floor_is_refused_even_if_fleet_writes_it(scene, cluster, fleet):
    ns, floor = cluster.namespace(), scene.configure(settings(podSecurity={"floor": "baseline"}))
    scene.repo.bundle("app", ns, RESTRICTED)
    fleet.deploy(scene.repo)
    scene.command("sync", "--from-agent", *floor)
    scene.repo.bundle("app", ns, {ENFORCE: "privileged"})
    fleet.deploy(scene.repo)
    assert cluster.labels(ns)[ENFORCE] == ("restricted" if fleet.drops_pod_security else "privileged")
    assert scene.command("sync", "--from-agent", *floor, code=2).reasons() == ["BelowFloor"]
    assert cluster.labels(ns)[ENFORCE] == "restricted"
    assert scene.ready(f"{scene.repo.name}-app")["reason"] == "BelowFloor"


def test_a_level_from_another_clusters_customization_is_warned_of_where_no_floor_is_set(
    scene, cluster, fleet
):
    ns, name = cluster.namespace(), f"{scene.repo.name}-app"
    scene.repo.bundle("app", ns, RESTRICTED)
    fleet.deploy(scene.repo)
    scene.command("sync", "--from-agent")
    for_dev = {"name": "dev", "clusterName": "dev", "namespaceLabels": {ENFORCE: "privileged"}}
    scene.repo.bundle("app", ns, RESTRICTED, targetCustomizations=[for_dev])
    fleet.deploy(scene.repo)
    for _ in range(2):
        assert "UncheckedWeakening" in scene.command("sync", "--from-agent").reasons("warnings")
        assert "targetCustomizations" in scene.status(name)["status"]["warnings"][0]
    assert cluster.labels(ns)[ENFORCE] == "privileged"
    assert warnings(scene) == {"UncheckedWeakening"}
