"""A write whose reply never comes."""

import itertools
import json
import time

import pytest

import fleetns
from tests.support.cluster import eventually
from tests.support.proxy import Drop, Refusal
from tests.support.scene import changes_in, install_crds


def lose(proxy, *faults, meanwhile=lambda: None):
    """One fault for each of the next writes to a namespace. `meanwhile` comes just before the first."""
    remaining = list(faults)

    def meddle(exchange):
        if exchange.writes_namespace and remaining:
            if len(remaining) == len(faults):
                meanwhile()
            return remaining.pop(0)
        return None

    proxy.meddle = meddle


@pytest.mark.parametrize(
    "faults",
    [[Drop.ANSWER], [Drop.ANSWER, Drop.REQUEST], [Drop.AT_GATEWAY]],
    ids=["the retry gets 409", "no answer at all", "gateway timeout"],
)
def test_each_sort_of_write_is_still_reported(scene, cluster, proxy, sync, faults):
    ns = cluster.unique("new")
    history = [{}, {"a": "1", "b": "1"}, {"a": "2", "b": "1"}, {"a": "2"}, {}, {"c": "1"}]
    for old, new in itertools.pairwise(history):
        scene.repo.bundle("app", ns, new)
        lose(proxy, *faults)
        result = sync(create_namespaces=True)
        expected = [(key, old.get(key), new.get(key)) for key in "abc" if old.get(key) != new.get(key)]
        assert (changes_in(result), result.errors, cluster.labels(ns)) == (expected, (), new)
        assert result.created == ((ns,) if old is history[0] else ())
    lose(proxy, *faults)
    result = fleetns.release(scene.repo.name, **scene.options())
    assert ([note.reason for note in result.notes], result.errors) == (["Released"], ())


@pytest.mark.parametrize("theirs", [{"a": "2"}, {"b": None}], ids=["set", "removed"])
def test_the_same_change_by_somebody_else_is_not_reported_as_ours(scene, cluster, proxy, sync, theirs):
    ns, before = cluster.namespace(), {"a": "1", "b": "1"}
    scene.repo.bundle("app", ns, before)
    sync()
    time.sleep(1)  # The server dates each manager's last write to the second.
    scene.repo.bundle("app", ns, {key: value for key, value in {**before, **theirs}.items() if value})
    lose(proxy, Drop.REQUEST, meanwhile=lambda: cluster.edit(ns, theirs))
    result = sync()
    assert (result.changes, result.errors) == ((), ())


def test_a_sidecar_reports_it_once_when_the_server_answers_again(scene, cluster, proxy):
    install_crds(cluster)
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.repo.commit()

    def outage(exchange):
        if exchange.path.endswith(ns):
            return Drop.AT_GATEWAY if exchange.writes_namespace else Refusal(502)
        return None

    proxy.meddle = outage
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo()))
    eventually(lambda: "may have been made" in sidecar.log)
    assert cluster.labels(ns) == {"a": "1"}
    eventually(lambda: sum(exchange.path.endswith(ns) for exchange in proxy.exchanges) > 3)
    errors = [line for line in map(json.loads, sidecar.log.splitlines()) if line["level"] == "error"]
    assert {error.get("bundle") for error in errors} == {f"{scene.repo.name}-app"}
    proxy.meddle = lambda _: None
    eventually(lambda: any("add label a: 1" in event["message"] for event in scene.events()))
    eventually(lambda: scene.ready(f"{scene.repo.name}-app").get("status") == "True")
    assert sidecar.log.count("add label a: 1") == sidecar.metric('fleetns_changes_total{action="add"}') == 1
