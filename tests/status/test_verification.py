"""`status` trusts no stored condition alone."""

import subprocess
import sys
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

import fleetns as library
from fleetns._kube import lease
from fleetns.testing import ControlPlane
from tests.compatibility.stored import documents
from tests.support.cluster import Cluster, eventually
from tests.support.scene import ENFORCE, Scene, fleetns, install_crds
from tests.support.upstream import rule

MERGE = "application/merge-patch+json"


def status(scene, namespace=None, **options):
    return library.status(namespace, **{**scene.options(), **options})


def reasons(rows):
    return [row.reason for row in rows]


def lease_path(cluster):
    return f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns"


def renew(cluster, seconds_ago, manager):
    time = (datetime.now(UTC) - timedelta(seconds=seconds_ago)).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
    body, params = {"spec": {"holderIdentity": "pod-1", "renewTime": time}}, {"fieldManager": manager}
    answer = cluster.plane.request("PATCH", lease_path(cluster), body, content_type=MERGE, params=params)
    assert answer.status == 200


def reader(cluster, *more):
    """The kubeconfig of somebody who may list namespaces and status objects, and do `more`."""
    name, objects = (
        cluster.unique("reader"),
        rule("fleetns.io", ["namespacebundles", "namespacerepos"], "list"),
    )
    cluster.grant(cluster.account(name), rule("", ["namespaces"], "list"), objects, *more)
    return cluster.plane.kubeconfig_for(cluster.agent_namespace, name)


class TomorrowsClock(datetime):
    @classmethod
    def now(cls, tz=None):
        return datetime.now(tz) + timedelta(days=1)


def test_a_sidecar_that_has_stopped_vouches_for_nothing(scene, cluster, monkeypatch):
    install_crds(cluster)
    by_sync, name = scene.new_repo(), scene.repo.name
    still, edited, gone, synced = (cluster.namespace() for _ in range(4))
    for directory, ns in (("a", still), ("b", edited), ("c", gone)):
        scene.repo.bundle(directory, ns, {ENFORCE: "restricted"}, {"owner": "web"})
    by_sync.bundle("app", synced, {ENFORCE: "baseline"})
    library.sync(by_sync.path, name=by_sync.name, **scene.options())
    sidecar = scene.sidecar(scene.repo.path, "--name", name)
    eventually(lambda: (found := status(scene)).ready and len(found.repos) == 2 and len(found.bundles) == 4)
    with monkeypatch.context() as workstation:
        workstation.setattr(lease, "datetime", TomorrowsClock)
        assert status(scene).leader == cluster.get(lease_path(cluster))["spec"]["holderIdentity"]

    sidecar.terminate()
    cluster.edit(edited, {ENFORCE: "privileged"}, {"owner": None})
    cluster.remove_namespace(gone)
    shown = scene.command("status", code=1).json
    assert (shown["ready"], shown["reason"], shown["leader"]) == (False, "NotRunning", None)
    assert {repo["name"]: (repo["reason"], repo["readyBundles"]) for repo in shown["repos"]} == {
        name: ("NotRunning", 0),
        by_sync.name: ("Fetched", 1),
    }
    rows = {row["name"]: row for row in shown["namespaces"]}
    assert [
        (rows[ns]["enforce"], rows[ns]["exists"], rows[ns]["reason"]) for ns in (still, edited, gone, synced)
    ] == [
        ("restricted", True, "NotRunning"),
        ("privileged", True, "Drifted"),
        (None, False, "Drifted"),
        ("baseline", True, "Applied"),
    ]
    assert (rows["default"]["ready"], rows["default"]["bundles"]) == (True, [])
    assert sum(shown["levels"].values()) == len(cluster.get("/api/v1/namespaces")["items"])
    stopped, drifted, vanished, *_ = fleetns("status", *scene.where(), code=1).out.splitlines()
    assert f"repo {name}: no sidecar is running" in stopped and "freed the Lease" in stopped
    assert f"{ENFORCE} is 'privileged' (set by kubectl-label), but git declares 'restricted'" in drifted
    assert "annotation owner is missing" in drifted and f"{gone} has gone" in vanished

    renew(cluster, 3600, manager="fleetns")
    assert status(scene).leader == "pod-1", "the server saw it renewed, whatever the holder's clock says"
    renew(cluster, 630, manager="restore")
    assert "pod-1 last renewed the Lease 10 minutes ago" in status(scene).message
    cluster.delete(lease_path(cluster))
    assert "there is no Lease" in status(scene).message

    limited = status(scene, kubeconfig=reader(cluster))
    assert sorted(reasons(limited.bundles)) == ["Applied", "Applied", "Drifted", "Drifted"]
    (warning,) = limited.warnings
    assert warning.reason == "Unverified" and f"running for repo {name}:" in warning.message
    assert "get on the Lease" in warning.message


def test_after_sync_drift_shows_and_the_requests_are_few(scene, cluster):
    install_crds(cluster)
    empty = fleetns("status", *scene.where(), code=1)
    assert "Nothing is reported" in empty.out and "--agent-namespace" in empty.err
    ns, late = cluster.namespace(), cluster.unique("late")
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.repo.bundle("late", late, {"a": "1"})
    library.sync(scene.repo.path, name=scene.repo.name, **scene.options())
    cluster.edit(ns, {"a": "2"})
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": late}})
    kubeconfig, mark = reader(cluster), cluster.mark()
    found = status(scene, kubeconfig=kubeconfig)
    assert (reasons(found.repos), reasons(found.bundles)) == (["BundlesNotReady"], ["Drifted", "Drifted"])
    assert "Run fleetns sync" in found.message and not found.warnings
    asked = [e for e in cluster.plane.audit()[mark:] if ":reader-" in e["user"].get("username", "")]
    lists = [event for event in asked if event["verb"] == "list" and "continue=" not in event["requestURI"]]
    assert len(lists) <= 6 and all("limit=" in event["requestURI"] for event in lists)
    assert [event["objectRef"]["resource"] for event in asked if event["verb"] != "list"] == ["leases"]

    (warning,) = status(scene, ns, kubeconfig=kubeconfig).warnings
    assert warning.reason == "Unverified" and "list on configmaps" in warning.message

    library.sync(scene.repo.path, name=scene.repo.name, **scene.options())
    assert status(scene).ready
    objects = f"/apis/fleetns.io/v1alpha1/namespaces/{cluster.agent_namespace}"
    cluster.delete(f"{objects}/namespacebundles/{scene.repo.name}-app")
    assert "1 with no NamespaceBundle" in status(scene).message
    cluster.delete(f"{objects}/namespacerepos/{scene.repo.name}")
    assert f"repo {scene.repo.name} are as git says" in status(scene).warnings[0].message


def test_a_dry_run_shows_the_pods_that_would_violate(scene, cluster):
    install_crds(cluster)
    ns = cluster.namespace()
    cluster.privileged_pod(ns, "legacy")
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"})
    scene.sidecar(scene.repo.path, "--name", scene.repo.name, "--dry-run")
    eventually(lambda: reasons((found := status(scene)).repos) == ["BundlesNotReady"] and found.dry_run)
    out = fleetns("status", *scene.where(), code=1).out
    assert out.count("legacy: privileged") == 1 and "This is a dry run" in out
    cause, in_detail = status(scene, ns).causes
    assert in_detail.reason == "WorkloadRefused" and "securityContext.privileged" in in_detail.message
    assert cause.reason == "DryRun" and "legacy: privileged" in cause.message and "--dry-run" in cause.remedy


@pytest.fixture
def bare(tmp_path):
    """A scene on a control plane that has no CRDs."""
    with ControlPlane() as plane, closing(Scene(Cluster(plane), tmp_path)) as scene:
        yield scene


def test_with_no_crds_and_with_the_released_ones_it_says_what_it_cannot_know(bare):
    scene, cluster = bare, bare.cluster
    ns, typo = cluster.namespace(), cluster.namespace()
    scene.repo.bundle("app", ns, {"a": "1", "b": "1"})
    scene.repo.bundle("typo", typo, namespaceLables={"a": "1"})
    library.sync(scene.repo.path, name=scene.repo.name, **scene.options())
    with pytest.raises(library.FleetnsError, match="CRD is not installed"):
        status(scene)
    assert status(scene, ns).ready
    cluster.edit(ns, {"b": None})
    found = status(scene, ns)
    assert not found.ready and [(key.key, key.reason) for key in found.missing_keys] == [("b", "Drifted")]
    assert "what git declares" in found.warnings[0].message and "fleetns crds" in found.warnings[0].remedy

    cluster.apply(*documents("crds.yaml"))
    library.sync(scene.repo.path, name=scene.repo.name, **scene.options())
    assert (found := status(scene)).ready and not found.warnings, "the ledger says that no sidecar is needed"
    found = status(scene, typo)
    assert "no typo or unmatched target" in found.warnings[0].message and "render" in found.causes[0].remedy
    assert status(scene, ns).keys[0].why.endswith("declared in the directory app")

    scene.repo.commit()
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo()))
    eventually(lambda: (found := status(scene)).ready and found.repos[0].revision)
    sidecar.terminate()
    assert reasons(status(scene).repos) == ["NotRunning"]
    limited = status(scene, kubeconfig=reader(cluster, rule("coordination.k8s.io", ["leases"], "get")))
    assert limited.ready and "list on configmaps" in limited.warnings[0].message

    # With --from-agent the ledger does not tell `run` from `sync`, so only a Lease can.
    (shard,) = scene.ledger()
    path = f"/api/v1/namespaces/{cluster.agent_namespace}/configmaps/{shard['metadata']['name']}"
    shard["data"]["records"] = shard["data"]["records"].replace('"origin":"run"', '"origin":"agent/c"')
    assert cluster.plane.request("PUT", path, shard).status == 200
    assert reasons(status(scene).repos) == ["NotRunning"]
    cluster.delete(lease_path(cluster))
    assert (found := status(scene)).ready and "whether run or sync" in found.warnings[0].message

    # As 0.1.0 reports them: the repo is Ready whatever its bundles are, and a dry run's warnings stand apart.
    bundle = scene.status(f"{scene.repo.name}-app")
    bundle["status"]["conditions"][0] |= {"status": "False", "reason": "DryRun", "message": "2 changes"}
    bundle["status"]["warnings"] = ["legacy: privileged"]
    path = f"/apis/fleetns.io/v1alpha1/namespaces/{cluster.agent_namespace}/namespacebundles"
    assert cluster.plane.request("PUT", f"{path}/{scene.repo.name}-app/status", bundle).status == 200
    found = status(scene, kubeconfig=reader(cluster))
    assert (reasons(found.repos), found.dry_run) == (["BundlesNotReady"], True)
    assert found.bundles[0].message == "2 changes; legacy: privileged"


def test_the_result_types_need_no_kubernetes_client():
    script = "import sys, fleetns; fleetns.Status; sys.exit('kubernetes' in sys.modules)"
    subprocess.run([sys.executable, "-c", script], check=True)
