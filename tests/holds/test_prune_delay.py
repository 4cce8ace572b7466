"""Fleet delivers a commit piece by piece, so what vanishes from the management cluster waits."""

import time
from datetime import datetime

import pytest

import fleetns
from tests.holds.helpers import (
    RESTRICTED,
    outlast,
    received_at,
    version,
    wait_for_labels,
    wait_for_reason,
    written,
)
from tests.support.cluster import Cluster, eventually
from tests.support.fleet import fleet_crds
from tests.support.gitservers import serve_http
from tests.support.proxy import Refusal
from tests.support.scene import ENFORCE, FLEET_API, install_crds

TEAM = {"team": "web"}


@pytest.fixture
def ns(scene, cluster, deployments):
    """Labelled by the BundleDeployment `app`. Another keeps the list from being empty."""
    ns = cluster.namespace()
    cluster.account("fleet-default", "*")
    deployments.put("app", ns, TEAM | RESTRICTED)
    deployments.put("other", cluster.namespace(), TEAM)
    fleetns.sync(from_agent=True, **scene.options())
    assert cluster.labels(ns) == TEAM | RESTRICTED
    return ns


class TestOnce:
    def test_diff_shows_the_prune_and_that_it_would_wait(self, scene, deployments, ns):
        deployments.put("app", ns, TEAM)
        run = scene.command("diff", "--from-agent", "--prune-delay", "60m", code=1)
        assert run.changes == [("prune", ENFORCE, "restricted", None)]
        (pending,) = run.json["pending"]
        assert (pending["reason"], pending["bundle"], pending["namespace"]) == ("PruneHeld", "app", ns)
        assert "--prune-delay" in pending["message"]

    def test_sync_waits_and_lists_again_before_it_prunes(self, scene, cluster, upstream, deployments, ns):
        deployments.put("app", ns, TEAM)
        mark, upstream_mark = cluster.mark(), upstream.mark()
        run = scene.command("sync", "--from-agent", "--prune-delay", "1s")
        assert (run.changes, run.json["pending"]) == ([("prune", ENFORCE, "restricted", None)], [])
        assert run.err == "Waiting for --prune-delay: 1 s.\n"
        asked = [e for e in upstream.plane.audit()[upstream_mark:] if ":request-" in e["user"]["username"]]
        first, *later = (received_at(event) for event in asked if event["verb"] == "list")
        (prune,) = cluster.writes(mark)
        assert any(first + 1 <= listed <= received_at(prune) for listed in later)

    def test_sync_keeps_a_key_that_returns_while_it_waits(self, scene, cluster, deployments, proxy, ns):
        deployments.delete("app")
        proxy.answered = lambda _: deployments.put("app", ns, TEAM | RESTRICTED)
        mark = cluster.mark()
        result = fleetns.sync(from_agent=True, prune_delay=0.5, **scene.options())
        assert (written(cluster, mark), result.errors) == ([], ())

    def test_sync_prunes_nothing_if_it_cannot_list_again(self, scene, cluster, deployments, proxy, ns):
        def refuse_from_now_on(_):
            proxy.meddle = lambda _: Refusal(403)

        deployments.delete("app")
        proxy.answered = refuse_from_now_on
        mark = cluster.mark()
        scene.command("sync", "--from-agent", "--prune-delay", "500ms", code=2)
        assert written(cluster, mark) == []

    def test_sync_reports_its_first_pass_before_it_waits(self, scene, cluster, deployments, ns):
        def interrupt(doing, *_):
            if "--prune-delay" in doing:
                raise KeyboardInterrupt

        install_crds(cluster)
        deployments.put("app", ns, {"team": "shop"})
        with pytest.raises(KeyboardInterrupt):
            fleetns.sync(from_agent=True, progress=interrupt, **scene.options())
        assert scene.ready("app")["reason"] == "PruneHeld"
        assert any("web -> shop" in event["message"] for event in scene.events())

    def test_a_delay_that_cannot_apply_is_a_warning(self, scene, cluster):
        scene.repo.bundle("app", cluster.namespace())
        assert scene.sync("--prune-delay", "10m").reasons("warnings") == ["Ignored"]

    def test_a_list_in_which_no_bundle_declares_a_key_is_empty(self, scene, cluster, deployments, ns):
        deployments.delete_all()
        deployments.put("fleet-agent-here", cluster.agent_namespace, {})
        options, mark = {"from_agent": True, "prune_delay": 0, **scene.options()}, cluster.mark()
        errors = fleetns.sync(**options).errors
        assert written(cluster, mark) == []
        assert {(error.reason, "--allow-empty" in error.remedy) for error in errors} == {("Empty", True)}
        assert fleetns.sync(allow_empty=True, **options).errors == ()
        assert cluster.labels(ns) == {}


class TestAWaitingKey:
    def test_is_shown_and_repaired_and_delays_no_other_change(self, scene, cluster, deployments, start, ns):
        start("--from-agent", delay="10m")
        deployments.put("app", ns, {"team": "shop"})
        eventually(lambda: cluster.labels(ns)["team"] == "shop")
        assert cluster.labels(ns) == {"team": "shop", **RESTRICTED}
        wait_for_reason(scene, "app", "PruneHeld")
        conditions = {each["type"]: each for each in scene.status("app")["status"]["conditions"]}
        assert {kind: each["status"] for kind, each in conditions.items()} == {
            "Ready": "False",
            "Reconciling": "True",
        }
        assert "--prune-delay" in conditions["Ready"]["message"]
        cluster.edit(ns, {ENFORCE: None})
        wait_for_labels(cluster, ns, {"team": "shop", **RESTRICTED})

    def test_yields_at_once_to_a_renamed_bundle(self, scene, cluster, deployments, start, ns):
        start("--from-agent", delay="10m")
        since = version(cluster, ns)
        deployments.delete("app")
        eventually(lambda: scene.ready("app").get("reason") != "Applied")
        deployments.put("renamed", ns, {**TEAM, ENFORCE: "baseline"})
        wait_for_labels(cluster, ns, {**TEAM, ENFORCE: "baseline"})
        wait_for_reason(scene, "renamed", "Applied")
        assert all({"team", ENFORCE} <= labels.keys() for labels in cluster.label_history(ns, since))

    def test_stays_while_staged_options_declare_it(self, cluster, deployments, start, ns):
        start("--from-agent", delay=1)
        staged = {"defaultNamespace": ns, "namespaceLabels": RESTRICTED}
        deployments.put("next", ns, {}, stagedOptions=staged, stagedDeploymentID="s-2:b")
        since = version(cluster, ns)
        deployments.put("app", ns, {})
        eventually(lambda: "team" not in cluster.labels(ns))
        assert all(ENFORCE in labels for labels in cluster.label_history(ns, since))
        deployments.delete("next")
        wait_for_labels(cluster, ns, {})

    def test_goes_only_after_a_fresh_list(self, cluster, deployments, proxy, start, ns):
        start("--from-agent", delay=1)
        eventually(lambda: proxy.watches)
        proxy.meddle = lambda exchange: None if exchange.is_watch else Refusal(503)
        mark = cluster.mark()
        deployments.put("app", ns, TEAM)
        outlast(1)
        assert written(cluster, mark) == []
        proxy.meddle = lambda _: None
        wait_for_labels(cluster, ns, TEAM)

    def test_goes_though_the_watch_keeps_being_cut(self, cluster, deployments, proxy, start, ns):
        start("--from-agent", delay=3)
        deployments.put("app", ns, TEAM)

        def is_pruned():
            proxy.end_watches(cleanly=False)
            time.sleep(1)
            return cluster.labels(ns) == TEAM

        eventually(is_pruned)

    def test_waits_afresh_under_a_new_leader(self, scene, cluster, deployments, start, ns):
        leader = start("--from-agent", delay="10m")
        eventually(lambda: leader.metric("fleetns_leader") == 1)
        start("--from-agent", delay=2)
        mark = cluster.mark()
        deployments.put("app", ns, TEAM)
        outlast(1)
        assert written(cluster, mark) == []
        leader.terminate()
        wait_for_labels(cluster, ns, TEAM)
        (prune,) = eventually(lambda: cluster.writes(mark))
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns"
        elected = datetime.fromisoformat(cluster.get(lease)["spec"]["acquireTime"]).timestamp()
        assert received_at(prune) >= elected + 2


class TestDeletedBundleDeployments:
    def test_one_that_is_created_again_leaves_no_gap(self, scene, cluster, deployments, start, ns):
        start("--from-agent", delay="10m")
        mark = cluster.mark()
        deployments.delete("app")
        eventually(lambda: scene.ready("app").get("reason") != "Applied")
        deployments.put("app", ns, TEAM | RESTRICTED)
        wait_for_reason(scene, "app", "Applied")
        assert written(cluster, mark) == []

    def test_all_go_in_one_request_and_return_one_by_one_after_the_delay(
        self, scene, cluster, deployments, start
    ):
        namespaces = [cluster.namespace() for _ in range(10)]
        for ns in namespaces:
            deployments.put(ns, ns, RESTRICTED)
        start("--from-agent", delay=3)
        for ns in namespaces:
            wait_for_reason(scene, ns, "Applied")
        mark = cluster.mark()
        deployments.delete_all()
        outlast(3)
        assert written(cluster, mark) == []
        for ns in namespaces:
            wait_for_reason(scene, ns, "Empty")
        for ns in namespaces:
            deployments.put(ns, ns, RESTRICTED)
            time.sleep(0.05)
        for ns in namespaces:
            wait_for_reason(scene, ns, "Applied")
        assert written(cluster, mark) == []


class TestDeletedGitRepos:
    @pytest.fixture
    def namespaces(self, scene, cluster, upstream, start):
        """Each is labelled by a GitRepo of its own name, under a sidecar with a delay of 2 s."""
        namespaces = [cluster.namespace() for _ in range(3)]
        for ns in namespaces:
            scene.repo.bundle(ns, ns, RESTRICTED, name=ns)
        scene.repo.commit()
        with serve_http(scene.repo) as server:
            upstream.put("Cluster", "here", spec={})
            for ns in namespaces:
                spec = {"repo": server.url, "paths": [ns], "targets": [{"clusterName": "here"}]}
                upstream.put("GitRepo", ns, spec=spec)
            start(*upstream.flags(), delay=2)
            for ns in namespaces:
                wait_for_reason(scene, ns, "Applied")
            yield namespaces

    def test_one_is_pruned_after_the_delay(self, cluster, upstream, namespaces):
        mark, deleted = cluster.mark(), time.time()
        upstream.delete(upstream.path("GitRepo", namespaces[0]))
        wait_for_labels(cluster, namespaces[0], {})
        (prune,) = eventually(lambda: cluster.writes(mark))
        assert received_at(prune) >= deleted + 2

    def test_all_deleted_one_by_one_are_held(self, scene, cluster, upstream, namespaces):
        mark = cluster.mark()
        for ns in namespaces:
            upstream.delete(upstream.path("GitRepo", ns))
            time.sleep(0.2)
        outlast(2)
        assert written(cluster, mark) == []
        for ns in namespaces:
            wait_for_reason(scene, ns, "Empty")

    def test_all_deleted_with_their_crd_are_held_and_repaired(self, cluster, upstream, namespaces):
        # Fleet's finalizer makes them go one by one.
        for ns in namespaces:
            upstream.patch(upstream.path("GitRepo", ns), {"metadata": {"finalizers": ["example.com/fleet"]}})
        mark = cluster.mark()
        upstream.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/gitrepos.fleet.cattle.io")
        try:
            for path in (upstream.path("GitRepo", ns) for ns in namespaces):
                eventually(lambda path=path: "deletionTimestamp" in upstream.get(path)["metadata"])
                upstream.patch(path, {"metadata": {"finalizers": None}})
                time.sleep(0.2)
            eventually(lambda: upstream.get(f"/apis/{FLEET_API}/gitrepos") is None)
            outlast(2)
            assert written(cluster, mark) == []
            cluster.edit(namespaces[0], {ENFORCE: None})
            wait_for_labels(cluster, namespaces[0], RESTRICTED)
        finally:
            Cluster(upstream.plane).apply(fleet_crds()["GitRepo"])
