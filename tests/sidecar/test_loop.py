"""`fleetns run` on the real server, with exactly the chart's rights."""

import json
import threading
import time
from datetime import UTC, datetime

import pytest

from tests.support.chart import install_chart
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.scene import ENFORCE, fleetns, impersonated, settings
from tests.support.webhooks import delivery

FAST = {"pollingInterval": "200ms"}


@pytest.fixture
def start(scene, cluster):
    """Starts a sidecar on the given documents, writing as fleet-default."""
    kubeconfig = install_chart(cluster)
    cluster.account("fleet-default", "*")

    def start(*documents, flags=()):
        return scene.sidecar(*scene.configure(*documents), *flags, "--prune-delay=1s", kubeconfig=kubeconfig)

    return start


def push(repo, *args, **more):
    repo.bundle(*args, **more)
    return repo.commit()


def lease_path(cluster):
    return f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns"


def test_a_push_reaches_the_label_and_ready_and_a_deletion_undoes_it(scene, cluster, start):
    ns, repo, name = cluster.namespace(), scene.repo, f"{scene.repo.name}-app"
    first = push(repo, "still", ns, {"still": "1"})
    with serve_http(repo) as server:
        mark = cluster.mark()
        sidecar = start(repo.git_repo(repo=server.url, disablePolling=True))
        eventually(lambda: scene.ready(f"{repo.name}-still").get("status") == "True")
        still = scene.status(f"{repo.name}-still")

        commit = push(repo, "app", ns, {ENFORCE: "baseline"})
        assert sidecar.deliver(*delivery("github", server.url, secret=None)) == 202
        eventually(lambda: scene.ready(name).get("status") == "True")
        assert cluster.labels(ns) == {"still": "1", ENFORCE: "baseline"}
        reported = scene.status(name)
        assert reported["spec"]["labels"] == {ENFORCE: "baseline"}
        assert reported["status"]["lastAppliedRevision"] == commit != first
        assert reported["status"]["heldLabels"] == [ENFORCE]
        assert reported["status"]["identity"].endswith(":fleet-default")
        eventually(lambda: scene.status(repo.name, "namespacerepos")["status"]["readyBundles"] == 2)
        assert scene.status(repo.name, "namespacerepos")["status"]["revision"] == commit
        eventually(
            lambda: any(
                e["involvedObject"]["name"] == name and ENFORCE in e["message"] for e in scene.events()
            )
        )
        assert name in fleetns("status", *scene.where(), code=0).out

        repo.remove("app")
        repo.commit()
        sidecar.deliver(*delivery("github", server.url, secret=None))
        eventually(lambda: cluster.labels(ns) == {"still": "1"} and scene.status(name) is None)
    assert scene.status(f"{repo.name}-still") == still
    assert {(e["user"]["username"].rpartition(":")[2], impersonated(e)) for e in cluster.writes(mark)} == {
        ("fleetns", "fleet-default")
    }
    lines = [json.loads(line) for line in sidecar.log.splitlines()]
    assert [line["action"] for line in lines if line.get("key") == ENFORCE] == ["add", "prune"]
    assert sidecar.metric('fleetns_changes_total{action="prune"}') == 1


def test_drift_is_repaired_and_a_late_namespace_labelled(scene, cluster, start):
    ns, late = cluster.namespace(), cluster.unique("late")
    scene.repo.bundle("late", late, {"a": "1"})
    push(scene.repo, "app", ns, {"a": "1", "b": "1"})
    start(scene.repo.git_repo(disablePolling=True))
    eventually(lambda: scene.ready(f"{scene.repo.name}-late").get("reason") == "NamespaceMissing")
    assert "NamespaceMissing" in fleetns("status", *scene.where(), code=1).out
    cluster.edit(ns, {"a": "2", "b": None, "theirs": "1"})
    eventually(lambda: cluster.labels(ns) == {"a": "1", "b": "1", "theirs": "1"})
    for _ in range(2):
        cluster.remove_namespace(late)
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": late}})
        eventually(lambda: cluster.labels(late) == {"a": "1"})
    eventually(lambda: fleetns("status", *scene.where()).code == 0)


def test_when_idle_it_only_renews_the_lease_and_asks_for_the_ref(scene, cluster, start):
    push(scene.repo, "app", cluster.namespace(), {"a": "1"})
    with serve_http(scene.repo) as server:
        start(scene.repo.git_repo(repo=server.url, **FAST))
        eventually(lambda: scene.ready(scene.repo.name, "namespacerepos") and scene.events())
        eventually(lambda: scene.status(scene.repo.name, "namespacerepos")["status"]["readyBundles"] == 1)
        mark, asked = cluster.mark(), len(server.requests)
        eventually(lambda: len(cluster.writes(mark, "leases")) >= 2)
        assert server.requests[asked:] and not any(request.is_fetch for request in server.requests[asked:])
    ours = [event for event in cluster.plane.audit()[mark:] if event["user"]["username"].endswith(":fleetns")]
    assert {event["objectRef"]["resource"] for event in ours if event["verb"] != "watch"} == {"leases"}


def test_a_dead_repo_keeps_its_last_good_state_and_holds_up_no_other(scene, cluster, start):
    ns, other = cluster.namespace(), scene.new_repo()
    push(scene.repo, "app", ns, {"a": "1"})
    push(other, "app", ns, {"b": "1"})
    with serve_http(scene.repo) as server:
        start(scene.repo.git_repo(repo=server.url, **FAST), other.git_repo(**FAST))
        eventually(lambda: cluster.labels(ns) == {"a": "1", "b": "1"})
        server.down = True
        eventually(lambda: scene.ready(scene.repo.name, "namespacerepos").get("reason") == "FetchFailed")
        server.down, server.hang = False, True
        cluster.edit(ns, {"a": None})
        push(other, "app", ns, {"b": "2"})
        eventually(lambda: cluster.labels(ns) == {"a": "1", "b": "2"})


def test_a_broken_bundle_shows_its_error_and_its_drift_is_still_repaired(scene, cluster, start):
    ns, name = cluster.namespace(), f"{scene.repo.name}-app"
    good = push(scene.repo, "app", ns, {ENFORCE: "restricted"})
    start(scene.repo.git_repo(**FAST))
    eventually(lambda: scene.ready(name).get("status") == "True")
    bad = push(scene.repo, "app", ns, {ENFORCE: "strict"})
    eventually(lambda: "app/fleet.yaml:3" in scene.ready(name).get("message", ""))
    status = scene.status(name)["status"]
    assert (status["lastAppliedRevision"], status["lastAttemptedRevision"]) == (good, bad)
    eventually(lambda: any(event["type"] == "Warning" for event in scene.events()))
    cluster.edit(ns, {ENFORCE: None})
    eventually(lambda: cluster.labels(ns) == {ENFORCE: "restricted"})


def test_a_refusal_is_retried_until_rbac_allows_it(scene, cluster):
    ns = cluster.namespace()
    kubeconfig = install_chart(cluster, {"rbac": {"impersonate": ["tenant"]}})
    cluster.account("tenant")
    cluster.account("unlisted", "*")
    scene.repo.bundle("unlisted", ns, {"b": "1"}, serviceAccount="unlisted")
    push(scene.repo, "app", ns, {"a": "1"}, serviceAccount="tenant")
    scene.sidecar(*scene.configure(scene.repo.git_repo()), kubeconfig=kubeconfig)
    eventually(lambda: "may not patch" in scene.ready(f"{scene.repo.name}-app").get("message", ""))
    assert [change["key"] for change in scene.status(f"{scene.repo.name}-app")["status"]["changes"]] == ["a"]
    eventually(lambda: "may not impersonate" in scene.ready(f"{scene.repo.name}-unlisted").get("message", ""))
    cluster.account("tenant", [ns])
    eventually(lambda: cluster.labels(ns) == {"a": "1"})


def test_what_is_released_under_it_is_adopted_and_recorded_again(scene, cluster, start):
    ns = cluster.namespace()
    push(scene.repo, "app", ns, {"a": "1"})
    start(scene.repo.git_repo())
    eventually(lambda: cluster.labels(ns))
    assert "SidecarRunning" in scene.command("release", scene.repo.name, code=None).out
    eventually(lambda: cluster.owners(ns, "a") and scene.ledger())


def test_a_dry_run_reports_and_writes_no_namespace(scene, cluster, start):
    ns, name = cluster.namespace(), f"{scene.repo.name}-app"
    push(scene.repo, "app", ns, {ENFORCE: "baseline"})
    mark = cluster.mark()
    start(scene.repo.git_repo(), flags=["--dry-run"])
    eventually(lambda: scene.ready(name).get("reason") == "DryRun")
    assert scene.status(name)["status"]["changes"][0]["podSecurity"] == "tightening"
    assert cluster.writes(mark) == scene.ledger() == []


class TestConfiguration:
    def test_a_broken_one_leaves_the_old_in_force(self, scene, cluster, start):
        ns = cluster.namespace()
        push(scene.repo, "app", ns, {"a": "1"})
        sidecar = start(scene.repo.git_repo(**FAST))
        scene.configure(settings(creatNamespaces=True))
        eventually(
            lambda: scene.ready(scene.repo.name, "namespacerepos").get("reason") == "ConfigurationInvalid"
        )
        assert "stays in force" in sidecar.log and sidecar.metric("fleetns_configuration_valid") == 0
        push(scene.repo, "app", ns, {"a": "2"})
        eventually(lambda: cluster.labels(ns) == {"a": "2"})
        scene.configure(scene.repo.git_repo())
        eventually(lambda: scene.ready(scene.repo.name, "namespacerepos").get("status") == "True")

    def test_a_repo_that_leaves_is_pruned_unless_it_is_the_last_or_was_never_managed(
        self, scene, cluster, start
    ):
        ns, second, manual = cluster.namespace(), scene.new_repo(), scene.new_repo()
        for repo, key in ((scene.repo, "first"), (second, "second"), (manual, "manual")):
            push(repo, "app", ns, {key: "1"})
        scene.sync(repo=manual)
        sidecar = start(scene.repo.git_repo(), second.git_repo())
        eventually(lambda: len(cluster.labels(ns)) == 3 and scene.repo_verdict(second.name))
        assert sidecar.terminate() == 0

        sidecar = start(scene.repo.git_repo())
        eventually(lambda: cluster.labels(ns) == {"first": "1", "manual": "1"})
        eventually(lambda: scene.status(second.name, "namespacerepos") is None)
        scene.configure(settings())
        held = eventually(lambda: scene.status(scene.repo.name, "namespacerepos")["status"].get("heldPrunes"))
        assert held == [f"{scene.repo.name}-app"]
        metadata = {
            "name": "newer",
            "namespace": cluster.agent_namespace,
            "labels": {"fleetns.io/ledger": "true"},
        }
        done = sidecar.metric('fleetns_reconciles_total{result="error"}')
        cluster.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": {"version": "2"}}
        )
        eventually(lambda: sidecar.metric('fleetns_reconciles_total{result="error"}') > done)
        assert cluster.labels(ns) == {"first": "1", "manual": "1"}

    def test_renaming_a_gitrepo_leaves_no_moment_without_the_key(self, scene, cluster, start):
        ns = cluster.namespace()
        push(scene.repo, "app", ns, {ENFORCE: "restricted"})
        start(scene.repo.git_repo())
        eventually(lambda: cluster.labels(ns))
        since = cluster.get(f"/api/v1/namespaces/{ns}")["metadata"]["resourceVersion"]
        old, scene.repo.name = scene.repo.name, f"{scene.repo.name}-renamed"
        push(scene.repo, "app", ns, {ENFORCE: "restrcted"})
        scene.configure(scene.repo.git_repo(**FAST))
        eventually(
            lambda: (
                scene.ready(f"{scene.repo.name}-app")
                and scene.ready(f"{old}-app").get("reason") == "PruneHeld"
            )
        )
        push(scene.repo, "app", ns, {ENFORCE: "restricted"})
        eventually(lambda: cluster.owners(ns, ENFORCE) == {scene.repo.manager("app")})
        assert all(ENFORCE in labels for labels in cluster.label_history(ns, since))

    def test_pins_need_no_repo_and_are_restored(self, scene, cluster):
        ns = cluster.namespace()
        scene.sidecar(*scene.configure(settings(pins=[{"namespaces": [f"{ns}*"], "labels": {"a": "1"}}])))
        eventually(lambda: cluster.labels(ns) == {"a": "1"})
        cluster.edit(ns, {"a": "2"})
        late = cluster.namespace(ns)
        eventually(lambda: cluster.labels(ns) == cluster.labels(late) == {"a": "1"})


def test_a_directory_is_followed_across_a_symlink_swap(scene, cluster):
    ns, other, link = cluster.namespace(), scene.new_repo(), scene.directory / "current"
    scene.repo.bundle("app", ns, {"a": "1"})
    link.symlink_to(scene.repo.path)
    scene.sidecar(link, "--name", scene.repo.name)
    scene.repo.bundle("app", ns, {"a": "2"})
    eventually(lambda: cluster.labels(ns) == {"a": "2"})
    other.bundle("app", ns, {"a": "3"})
    (scene.directory / "next").symlink_to(other.path)
    (scene.directory / "next").rename(link)
    eventually(lambda: cluster.labels(ns) == {"a": "3"})


class TestLeadership:
    def test_a_standby_passes_on_webhooks_and_takes_over_on_sigterm(self, scene, cluster, start):
        ns, repo = cluster.namespace(), scene.repo.git_repo(disablePolling=True)
        push(scene.repo, "app", ns, {"a": "1"})
        leader = start(repo)
        eventually(lambda: cluster.labels(ns) == {"a": "1"})
        standby = start(repo)
        push(scene.repo, "app", ns, {"a": "2"})
        assert standby.deliver(*delivery("gitlab", scene.repo.url, secret=None)) == 202
        eventually(lambda: cluster.labels(ns) == {"a": "2"})
        assert (leader.metric("fleetns_leader"), standby.metric("fleetns_leader")) == (1, 0)

        # The standby never hears of this one, and must not roll it back.
        push(scene.repo, "app", ns, {"a": "3"})
        leader.deliver(*delivery("gitlab", scene.repo.url, secret=None))
        eventually(lambda: cluster.labels(ns) == {"a": "3"})
        holder = cluster.get(lease_path(cluster))["spec"]["holderIdentity"]
        since = cluster.get(f"/api/v1/namespaces/{ns}")["metadata"]["resourceVersion"]
        assert leader.terminate() == 0
        assert cluster.get(lease_path(cluster))["spec"]["holderIdentity"] != holder
        cluster.edit(ns, {"a": None})
        eventually(lambda: cluster.labels(ns) == {"a": "3"})
        assert [labels.get("a") for labels in cluster.label_history(ns, since)] == [None, "3"]

    def test_a_leader_that_lost_the_lease_stops_writing(self, scene, cluster, start):
        ns = cluster.namespace()
        push(scene.repo, "app", ns, {"a": "1"})
        sidecar = start(scene.repo.git_repo())
        eventually(lambda: cluster.labels(ns))
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")

        def give_lease(**spec):
            patch = {"spec": {"renewTime": now, "leaseDurationSeconds": 600, **spec}}
            cluster.plane.request(
                "PATCH", lease_path(cluster), patch, content_type="application/merge-patch+json"
            )

        give_lease(holderIdentity="another")
        eventually(lambda: sidecar.metric("fleetns_leader") == 0)
        mark = cluster.mark()
        cluster.edit(ns, {"a": None})
        eventually(
            lambda: (
                sum(
                    e["objectRef"]["resource"] == "leases"
                    for e in cluster.plane.audit()[mark:]
                    if "objectRef" in e and e["user"]["username"].endswith(":fleetns")
                )
                > 1
            )
        )
        assert cluster.writes(mark, None) == []
        give_lease(leaseDurationSeconds=1)
        eventually(lambda: cluster.labels(ns) == {"a": "1"})


def test_in_a_fight_it_backs_off_and_names_the_rival(scene, cluster, start):
    ns, stop = cluster.namespace(), threading.Event()
    push(scene.repo, "app", ns, {"a": "ours"})
    start(scene.repo.git_repo())
    eventually(lambda: cluster.labels(ns))

    def revert():
        while not stop.wait(0.02):
            cluster.edit(ns, {"a": "theirs"}, manager="fleetagent")

    mark, rival = cluster.mark(), threading.Thread(target=revert)
    rival.start()
    try:
        time.sleep(8)
        assert 5 <= len(cluster.writes(mark)) <= 30
        eventually(lambda: "fleetagent keeps reverting" in scene.ready(f"{scene.repo.name}-app")["message"])
    finally:
        stop.set()
        rival.join()
    eventually(lambda: cluster.labels(ns) == {"a": "ours"}, timeout=40)
