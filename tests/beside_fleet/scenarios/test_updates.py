"""fleetns, reading git, and the Fleet agent, writing the same namespace."""

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.removals import recorded_removals
from tests.support.fleet_agent import FleetAgent, install_shield
from tests.support.scene import ENFORCE, fleet_yaml

PROJECT = "field.cattle.io/projectId"


@pytest.mark.parametrize("order", ["fleet first", "fleetns first", "fleet lags"])
def test_with_the_shield_the_rules_hold_whoever_writes_first(scene, cluster, fleet, order):
    ns = cluster.namespace(labels={ENFORCE: "restricted", "admin": "1"}, annotations={PROJECT: "p"})
    declarations = [{"a": "2", "b": "1", ENFORCE: "baseline"}, {"b": "1"}, {}]
    with install_shield(cluster):
        scene.repo.bundle("app", ns, {"a": "1"}, {"note": "x"})
        commit = scene.repo.commit()
        scene.sync()
        for declared in declarations:
            scene.repo.bundle("app", ns, declared)
            previous, commit = commit, scene.repo.commit()
            if order == "fleet first":
                fleet.deploy(scene.repo, commit)
            scene.sync()
            if order != "fleet first":
                fleet.deploy(scene.repo, previous if order == "fleet lags" else commit)
            assert cluster.labels(ns) == {ENFORCE: "restricted", "admin": "1", "name": ns, **declared}
            assert cluster.annotations(ns) == {PROJECT: "p"}


def test_a_last_key_that_a_lagging_fleet_writes_back_is_pruned_again(scene, cluster, fleet):
    ns = cluster.namespace()
    with install_shield(cluster), recorded_removals(cluster) as removals:
        scene.repo.bundle("app", ns, {"a": "1"})
        fleet.deploy(scene.repo)
        scene.sync()
        late = scene.repo.commit()
        scene.repo.bundle("app", ns)
        scene.sync()
        fleet.deploy(scene.repo, late)
        assert cluster.labels(ns) == {"a": "1"}
        assert scene.sync().json["changes"][0]["note"] == "fleetagent wrote it back"
    assert cluster.labels(ns) == {}
    assert [(each.key, each.by_fleetns) for each in removals] == [("name", False), ("a", True), ("a", True)]


def test_without_it_our_keys_come_back_and_nothing_is_forgotten(scene, cluster, fleet):
    ns = cluster.namespace(labels={ENFORCE: "restricted"})
    # With no resources, it is a bundle to fleetns alone.
    scene.repo.write("ours/fleet.yaml", fleet_yaml(ns, {ENFORCE: "baseline", "ours": "1"}, {"ours": "1"}))
    scene.repo.bundle("fleets", ns, {"app": "1"}, {"app": "1"})
    scene.repo.commit()
    scene.sidecar(*scene.configure(scene.repo.git_repo(pollingInterval="200ms")))
    for _ in range(3):
        eventually(lambda: cluster.labels(ns) == {ENFORCE: "baseline", "ours": "1", "app": "1"})
        assert cluster.annotations(ns) == {"ours": "1", "app": "1"}
        fleet.deploy(scene.repo)
    scene.repo.remove("ours")
    scene.repo.commit()
    eventually(lambda: cluster.labels(ns) == {ENFORCE: "restricted", "app": "1"})
    assert not [event for event in scene.events() if event["reason"] == "ForeignKeyDeleted"]


def test_a_given_back_level_that_a_lagging_fleet_overwrites_is_given_back_again(scene, cluster, fleet):
    ns = cluster.namespace(labels={ENFORCE: "restricted"})
    scene.repo.bundle("app", ns, {ENFORCE: "privileged"})
    late = scene.repo.commit()
    scene.sync()
    scene.repo.bundle("app", ns)
    scene.sync()
    fleet.deploy(scene.repo, late)
    assert cluster.labels(ns) == {ENFORCE: "restricted" if fleet.drops_pod_security else "privileged"}
    scene.sync()
    assert cluster.labels(ns) == {ENFORCE: "restricted"}


def test_without_it_a_foreign_key_that_fleet_deletes_raises_a_warning(scene, cluster, fleet):
    ns = cluster.namespace(
        labels={ENFORCE: "restricted", f"{ENFORCE}-version": "v1.30", "x": "1"}, annotations={PROJECT: "p"}
    )
    scene.repo.bundle("app", ns, {"a": "1"}, {"b": "1"})
    scene.sidecar(scene.repo.path)
    eventually(lambda: "a" in cluster.labels(ns))
    cluster.edit(ns, {f"{ENFORCE}-version": None})
    fleet.deploy(scene.repo)
    deleted = [f"annotation {PROJECT}"] + ([] if fleet.drops_pod_security else [f"label {ENFORCE}"])

    def warnings():
        return sorted(event["message"] for event in scene.events() if event["type"] == "Warning")

    eventually(lambda: len(warnings()) >= len(deleted))
    assert [message.split("=")[0] for message in warnings()] == deleted
    assert all("fleetns shield" in message for message in warnings())


def test_a_removed_shield_does_not_reach_into_the_next_scenario(scene, cluster):
    ns, agent = cluster.namespace(labels={"foreign": "1"}), FleetAgent(cluster, filters_pod_security=False)
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.sync()
    with install_shield(cluster):
        pass
    agent.sync(ns, {"a": "1"})
    assert cluster.labels(ns) == {"a": "1"}
