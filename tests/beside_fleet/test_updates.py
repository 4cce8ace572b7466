"""fleetns and a double of the Fleet agent, writing the same namespace."""

from itertools import pairwise

import pytest

from tests.support.cluster import eventually
from tests.support.fleet_agent import FleetAgent, install_shield
from tests.support.scene import ENFORCE, install_crds

PROJECT = "field.cattle.io/projectId"


@pytest.fixture(params=[True, False], ids=["filtering", "pruning"])
def fleet(request, cluster):
    return FleetAgent(cluster, filters_pod_security=request.param)


@pytest.mark.parametrize("order", ["fleet first", "fleetns first", "fleet lags"])
def test_with_the_shield_the_rules_hold_whoever_writes_first(scene, cluster, fleet, order):
    ns = cluster.namespace(labels={ENFORCE: "restricted", "admin": "1"}, annotations={PROJECT: "p"})
    commits = [
        ({"a": "1"}, {"a": "1", ENFORCE: "restricted"}),
        ({"a": "2", "b": "1", ENFORCE: "baseline"}, {"a": "2", "b": "1", ENFORCE: "baseline"}),
        ({"b": "1"}, {"b": "1", ENFORCE: "restricted"}),
        ({}, {ENFORCE: "restricted"}),
    ]
    with install_shield(cluster):
        scene.repo.bundle("app", ns, commits[0][0], {"note": "x"})
        scene.sync()
        for (previous, _), (declared, expected) in pairwise(commits):
            scene.repo.bundle("app", ns, declared)
            if order == "fleet first":
                fleet.sync(ns, declared, {"note": "x"})
            scene.sync()
            assert (
                fleet.sync(ns, previous if order == "fleet lags" else declared, {"note": "x"}).status == 200
            )
            assert cluster.labels(ns) == {**expected, "admin": "1"}
            assert cluster.annotations(ns) == {PROJECT: "p"}


def test_a_last_key_that_a_lagging_fleet_writes_back_is_pruned_again(scene, cluster, fleet):
    ns = cluster.namespace()
    with install_shield(cluster):
        fleet.sync(ns, {"a": "1"})
        scene.repo.bundle("app", ns, {"a": "1"})
        scene.sync()
        scene.repo.bundle("app", ns)
        scene.sync()
        fleet.sync(ns, {"a": "1"})
        assert cluster.labels(ns) == {"a": "1"}
        assert scene.sync().json["changes"][0]["note"] == "fleetagent wrote it back"
    assert cluster.labels(ns) == {}


def test_without_it_our_keys_come_back_and_nothing_is_forgotten(scene, cluster, fleet):
    install_crds(cluster)
    ns = cluster.namespace(labels={ENFORCE: "restricted"})
    scene.repo.bundle("ours", ns, {ENFORCE: "baseline", "ours": "1"}, {"ours": "1"})
    scene.repo.bundle("fleets", ns, {"app": "1"}, {"app": "1"})
    scene.repo.commit()
    scene.sidecar(*scene.configure(scene.repo.git_repo(pollingInterval="200ms")))
    for _ in range(3):
        eventually(lambda: cluster.labels(ns) == {ENFORCE: "baseline", "ours": "1", "app": "1"})
        assert cluster.annotations(ns) == {"ours": "1", "app": "1"}
        fleet.sync(ns, {"app": "1"}, {"app": "1"})
    scene.repo.remove("ours")
    scene.repo.commit()
    eventually(lambda: cluster.labels(ns) == {ENFORCE: "restricted", "app": "1"})
    assert not [event for event in scene.events() if event["reason"] == "ForeignKeyDeleted"]


def test_a_given_back_level_that_a_lagging_fleet_overwrites_is_given_back_again(scene, cluster):
    ns = cluster.namespace(labels={ENFORCE: "restricted"})
    for labels in ({ENFORCE: "privileged"}, {}):
        scene.repo.bundle("app", ns, labels)
        scene.sync()
    FleetAgent(cluster, filters_pod_security=False).sync(ns, {ENFORCE: "privileged"})
    scene.sync()
    assert cluster.labels(ns) == {ENFORCE: "restricted"}


def test_without_it_a_foreign_key_that_fleet_deletes_raises_a_warning(scene, cluster):
    ns = cluster.namespace(
        labels={ENFORCE: "restricted", f"{ENFORCE}-version": "v1.30", "x": "1"}, annotations={PROJECT: "p"}
    )
    scene.repo.bundle("app", ns, {"a": "1"}, {"b": "1"})
    scene.sidecar(scene.repo.path)
    eventually(lambda: "a" in cluster.labels(ns))
    cluster.edit(ns, {f"{ENFORCE}-version": None})
    FleetAgent(cluster, filters_pod_security=False).sync(ns, {"a": "1"}, {"b": "1"})

    def warnings():
        return sorted(event["message"] for event in scene.events() if event["type"] == "Warning")

    eventually(lambda: len(warnings()) >= 2)
    assert [message.split("=")[0] for message in warnings()] == [f"annotation {PROJECT}", f"label {ENFORCE}"]
    assert all("fleetns shield" in message for message in warnings())
