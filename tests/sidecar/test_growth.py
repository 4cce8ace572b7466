"""What a sidecar keeps does not grow with its age."""

import pytest

import fleetns
from fleetns._ledger.store import LedgerView
from fleetns._model.problems import Problem
from fleetns._plan import records
from fleetns._sidecar.callback import Callback
from tests.support.cluster import eventually
from tests.support.scene import install_crds


def result(number):
    return fleetns.Result(warnings=(Problem(message=str(number), reason="Kept"),) * 999)


def test_a_slow_callback_misses_the_oldest_results_and_is_told():
    seen = []
    callback = Callback(seen.append)
    for number in range(80):
        callback.add(result(number))
    callback.close()
    callback.run()
    assert "has missed 30 results" in seen[0].warnings[0].message
    assert seen[1:] == [result(number) for number in range(30, 80)]


def test_a_repair_in_a_broken_repo_does_not_go_through_the_whole_ledger(scene, cluster, monkeypatch):
    ns, walks = cluster.namespace(), []
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.repo.write("broken/fleet.yaml", "namespaceLabels: [")
    scene.repo.commit()
    scene.configure(scene.repo.git_repo(disablePolling=True))

    def repair():
        cluster.edit(ns, {"a": "drifted"})
        eventually(lambda: cluster.labels(ns) == {"a": "1"} and snapshot().settled)

    with fleetns.Agent(config=[scene.config], **scene.options()) as agent:
        snapshot = agent._runtime._controller.snapshot
        eventually(lambda: cluster.labels(ns) and snapshot().readings[0].broken)
        repair()
        for walk in (LedgerView.records, LedgerView.slots):
            monkeypatch.setattr(LedgerView, walk.__name__, lambda view, w=walk: walks.append(w) or w(view))
        repair()
        assert not walks


@pytest.mark.parametrize("keys", [{"a": "1"}, None])
def test_a_repo_that_has_left_is_forgotten_once_nothing_of_it_is_left(scene, cluster, monkeypatch, keys):
    monkeypatch.setattr(records, "DROPPED_FOR_SECONDS", 2)
    install_crds(cluster)
    stays, leaves, ns = scene.repo, scene.new_repo(), cluster.namespace()
    for repo, labels in ((stays, None), (leaves, keys)):
        repo.bundle("app", ns, labels)
        repo.commit()
    scene.configure(stays.git_repo(), leaves.git_repo())
    with fleetns.Agent(config=[scene.config], prune_delay=0, **scene.options()) as agent:
        eventually(lambda: scene.ready(leaves.name, "namespacerepos").get("status") == "True")
        eventually(lambda: cluster.labels(ns) == (keys or {}))
        scene.configure(stays.git_repo())
        snapshot = agent._runtime._controller.snapshot
        eventually(lambda: [reading.repo for reading in snapshot().readings] == [stays.name])
    assert (cluster.labels(ns), scene.ledger()) == ({}, [])
    assert scene.status(leaves.name, "namespacerepos") is None
