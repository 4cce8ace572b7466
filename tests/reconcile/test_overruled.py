"""A write that the server accepts, while its admission stores something else."""

import time

import pytest

import fleetns
from fleetns._admission.shield import shield
from tests.support.cluster import eventually
from tests.support.policies import installed
from tests.support.scene import ENFORCE, changes_in, install_crds, settings


def only_error(result, *words):
    (error,) = result.errors
    assert error.reason == "Overruled" and error.remedy
    assert all(word in error.message for word in words), error.message
    return error


def test_a_forced_level_is_an_error_and_what_happened_is_reported(scene, cluster, webhook, sync):
    install_crds(cluster)
    ns, name = cluster.namespace(webhook.prefix), f"{scene.repo.name}-app"
    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "a": "1"})
    webhook.force({ENFORCE: "privileged", "theirs": "1"})
    for run in (scene.diff(code=2), scene.sync(code=2)):
        (error,) = run.json["errors"]
        assert (error["reason"], error["bundle"]) == ("Overruled", name)
        assert "'restricted'" in error["message"] and "'privileged'" in error["message"]
        assert run.changes == [("add", "a", None, "1"), ("add", ENFORCE, None, "privileged")]
        assert run.json["changes"][1]["podSecurity"] == "weakening"
    assert (scene.ready(name)["status"], scene.ready(name)["reason"]) == ("False", "Overruled")
    (outstanding,) = scene.status(name)["status"]["changes"]
    assert (outstanding["old"], outstanding["new"]) == ("privileged", "restricted")

    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "b": "1"})
    only_error(result := sync(), ENFORCE)
    assert changes_in(result) == [("a", "1", None), ("b", None, "1")]
    webhook.force({"theirs": "2"})
    result = sync()
    assert (changes_in(result), result.errors) == ([(ENFORCE, "privileged", "restricted")], ())
    assert scene.ready(name)["status"] == "True"


@pytest.mark.parametrize("exists", [True, False], ids=["update", "create"])
def test_a_stripped_key_is_not_reported_as_added(scene, cluster, webhook, sync, diff, exists):
    ns = (cluster.namespace if exists else cluster.unique)(webhook.prefix)
    scene.repo.bundle("app", ns, {"stripped": "1", "a": "1"})
    scene.repo.bundle("later", ns, {"b": "1", "stripped-too": "1"})
    webhook.force({"stripped": None, "stripped-too": None})
    for call in (diff, sync)[not exists :]:
        result = call(create_namespaces=True)
        assert [error.reason for error in result.errors] == ["Overruled"] * 2
        assert changes_in(result) == [("a", None, "1"), ("b", None, "1")]
    assert cluster.labels(ns) == {"a": "1", "b": "1"}
    assert result.created == (() if exists else (ns,))


@pytest.mark.parametrize("how", ["dropped", "bundle deleted", "shared with Fleet"])
def test_a_pruned_key_that_is_put_back_is_pruned_once_the_webhook_has_gone(
    scene, cluster, webhook, sync, how
):
    labels = {"a": "1"} if how == "shared with Fleet" else {}
    ns = cluster.namespace(webhook.prefix, labels, manager="fleetagent")
    scene.repo.bundle("app", ns, {"a": "1", "b": "1"})
    scene.repo.bundle("other", cluster.namespace())
    sync()
    scene.repo.remove("app") if how == "bundle deleted" else scene.repo.bundle("app", ns)
    webhook.force({"a": "1"})
    for expected in ([("b", "1", None)], []):
        only_error(result := sync(), "label a", "'1'")
        assert changes_in(result) == expected
    webhook.force({})
    result = sync()
    assert (changes_in(result), result.errors, cluster.labels(ns)) == ([("a", "1", None)], (), {})


def test_a_value_stays_owed_until_it_has_really_been_given_back(scene, cluster, webhook, sync):
    ns = cluster.namespace(webhook.prefix, {ENFORCE: "baseline"})
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"})
    sync()
    scene.repo.bundle("app", ns)
    webhook.force({ENFORCE: "restricted"})
    only_error(result := sync(), "'baseline'", "'restricted'")
    assert not result.changes
    webhook.force({})
    assert changes_in(sync()) == [(ENFORCE, "restricted", "baseline")]


def test_a_pin_that_is_overruled_leaves_the_others_in_force(scene, cluster, webhook, sync):
    ns = cluster.namespace(webhook.prefix)
    scene.repo.bundle("app", ns, {"a": "pinned", "c": "1"})
    pins = [{"namespaces": [ns], "labels": {"a": "pinned", "b": "pinned"}}]
    scene.configure(settings(pins=pins))
    webhook.force({"a": "forced"})
    for _ in range(2):
        only_error(sync(config=[scene.config]), "'pinned'", "'forced'")
        assert cluster.labels(ns) == {"a": "forced", "b": "pinned", "c": "1"}
    webhook.force({})
    assert changes_in(sync(config=[scene.config])) == [("a", "forced", "pinned")]
    cluster.remove_namespace(ns)  # Or the next test with Settings would release these pins.


def test_a_bundle_whose_key_is_changed_in_anothers_write_is_not_ready(scene, cluster, webhook, sync):
    install_crds(cluster)
    ns = cluster.namespace(webhook.prefix)
    scene.repo.bundle("level", ns, {ENFORCE: "restricted"})
    sync()
    scene.repo.bundle("team", ns, {"team": "a"})
    webhook.force({ENFORCE: "privileged"})
    assert only_error(result := sync()).bundle == f"{scene.repo.name}-level"
    assert changes_in(result) == [(ENFORCE, "restricted", "privileged"), ("team", None, "a")]
    assert [scene.ready(f"{scene.repo.name}-{each}")["status"] for each in ("level", "team")] == [
        "False",
        "True",
    ]


def test_a_release_that_is_undone_is_not_reported_as_made(scene, cluster, webhook, sync):
    ns = cluster.namespace(webhook.prefix)
    scene.repo.bundle("app", ns, {"a": "1"})
    sync()
    webhook.admit = lambda metadata, request: metadata.update(request["oldObject"]["metadata"])
    only_error(result := fleetns.release(scene.repo.name, **scene.options()))
    assert not result.notes and scene.ledger()


def test_the_shield_overrules_nothing_of_ours(scene, cluster, sync):
    ns = cluster.namespace(labels={"shared": "1", ENFORCE: "baseline"}, manager="fleetagent")
    cluster.edit(ns, {ENFORCE: "privileged"})
    cluster.account("fleet-default", "*")
    with installed(cluster, shield(cluster.agent_namespace, api_version="v1beta1")):
        for labels in ({"shared": "1", ENFORCE: "restricted"}, {}):
            scene.repo.bundle("app", ns, {"kept": "1", **labels})
            scene.repo.bundle("later", ns, {"step": str(len(labels))})
            assert not sync().errors
        assert not fleetns.release(scene.repo.name, **scene.options()).errors
    assert cluster.labels(ns) == {ENFORCE: "privileged", "kept": "1", "step": "0"}


def test_a_sidecar_writes_once_and_heals_when_the_webhook_goes(scene, cluster, webhook):
    install_crds(cluster)
    ns, name = cluster.namespace(webhook.prefix), f"{scene.repo.name}-app"
    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "a": "1"})
    scene.repo.commit()
    webhook.force({ENFORCE: "privileged"})
    mark = cluster.mark()
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo()))
    eventually(lambda: scene.ready(name).get("reason") == "Overruled")
    time.sleep(2)

    def requests():
        audit = cluster.plane.audit()[mark:]
        uris = [event["requestURI"] for event in audit if event["user"]["username"] == "admin"]
        return [uri for uri in uris if uri.startswith(f"/api/v1/namespaces/{ns}?")]

    assert sum("dryRun" not in uri for uri in requests()) == len(cluster.writes(mark, "configmaps")) == 1
    assert len(requests()) < 10
    assert sidecar.log.count('"Overruled"') == 1

    cluster.edit(ns, {"a": "drifted"})
    eventually(lambda: cluster.labels(ns)["a"] == "1")
    assert sum("dryRun" not in uri for uri in requests()) == 2
    webhook.force({})
    eventually(lambda: scene.ready(name).get("status") == "True", 40)
    assert cluster.labels(ns)[ENFORCE] == "restricted"
