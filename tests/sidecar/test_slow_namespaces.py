"""A namespace whose writes hang, or take many requests, holds up no other."""

import threading
from urllib.parse import parse_qs, urlsplit

import pytest

from tests.support.admission_webhook import serve_admission_webhook
from tests.support.cluster import eventually
from tests.support.forks import Forked
from tests.support.scene import ENFORCE, environment, install_crds

FAST = {"pollingInterval": "200ms"}


class Hanging:
    """An admission webhook that answers nobody until `answer` is set."""

    def __init__(self, webhook, cluster, count):
        self.covered = [cluster.namespace(webhook.prefix) for _ in range(count)]
        self.answer = threading.Event()
        webhook.admit = self._admit

    def _admit(self, *_):
        self.answer.wait(60)


@pytest.fixture
def hanging(plane, cluster):
    with serve_admission_webhook(plane, timeoutSeconds=30) as webhook:
        hanging = Hanging(webhook, cluster, 40)
        yield hanging
        hanging.answer.set()


@pytest.fixture
def others(scene, cluster, hanging):
    """They come last in any order. Each has a level to give back, which takes a dry run and the ledger."""
    others = [cluster.namespace("other", {ENFORCE: "privileged"}) for _ in range(5)]
    for name in (*hanging.covered, *others):
        scene.repo.bundle(name, name, {"a": "1", ENFORCE: "baseline"})
    scene.repo.commit()
    return others


def labelled(cluster, names):
    return all(cluster.labels(name).get("a") == "1" for name in names)


def test_sync_labels_the_others_at_once_and_the_slow_ones_when_they_answer(scene, cluster, hanging, others):
    out = scene.directory / "out"
    command = ["sync", scene.repo.path, "--name", scene.repo.name, *scene.where()]
    process = Forked(command, stdout=out, stderr=out, env=environment())
    eventually(lambda: labelled(cluster, others), 12)
    hanging.answer.set()
    assert process.wait() == 0, out.read_text()
    assert labelled(cluster, hanging.covered)
    assert "in 45 namespaces" in out.read_text()


def test_the_sidecar_repairs_and_reports_the_others_meanwhile_and_stops_at_once(
    scene, cluster, hanging, others
):
    install_crds(cluster)
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo(**FAST)))
    eventually(lambda: labelled(cluster, others), 12)
    for name in others:
        cluster.edit(name, {"a": "drifted"})
        eventually(lambda name=name: labelled(cluster, [name]), 5)
    eventually(lambda: scene.ready(f"{scene.repo.name}-{others[0]}").get("status") == "True", 8)
    assert eventually(lambda: scene.repo_verdict(scene.repo.name))["reason"] == "BundlesNotReady"
    sidecar.process.terminate()
    assert sidecar.process.wait(5) == 0


def test_slow_namespaces_take_a_push_that_came_while_they_hung(scene, cluster, hanging, others):
    scene.sidecar(*scene.configure(scene.repo.git_repo(**FAST)))
    eventually(lambda: labelled(cluster, others), 12)
    names = [*hanging.covered, *others]
    for name in names:
        scene.repo.bundle(name, name, {"a": "2", ENFORCE: "baseline"})
    scene.repo.commit()
    eventually(lambda: all(cluster.labels(name)["a"] == "2" for name in others), 8)
    hanging.answer.set()
    eventually(lambda: all(cluster.labels(name).get("a") == "2" for name in names))


@pytest.mark.long
def test_a_write_that_times_out_is_blamed_on_admission_and_fails_no_other(scene, cluster, hanging, others):
    errors = scene.sync(code=2).json["errors"]
    assert labelled(cluster, others)
    assert sorted(error["namespace"] for error in errors) == sorted(hanging.covered)
    assert [error for error in errors if "webhook" not in error["message"] + error["remedy"]] == []


def test_drift_in_a_crowded_namespace_is_repaired_after_one_dry_run(scene, cluster):
    ns = cluster.namespace()
    for number in range(12):
        cluster.account(f"team-{number}", ns)
        scene.repo.bundle(f"b{number}", ns, {ENFORCE: "baseline"}, serviceAccount=f"team-{number}")
    scene.sync()
    cluster.edit(ns, {ENFORCE: "privileged"})
    mark = cluster.mark()
    scene.sync()
    patches = [each for each in cluster.plane.audit()[mark:] if each["requestURI"].startswith(_path(ns))]
    assert ["dryRun" in parse_qs(urlsplit(each["requestURI"]).query) for each in patches] == [True] + [
        False
    ] * 12
    assert len(cluster.owners(ns, ENFORCE)) == 12


def _path(namespace):
    return f"/api/v1/namespaces/{namespace}?"
