"""`release --all`, on a control plane of its own: it looks at every ledger in the cluster."""

import pytest

import fleetns
from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster
from tests.support.scene import Scene, install_crds, settings


@pytest.fixture(scope="module")
def plane():
    with ControlPlane() as running:
        install_crds(Cluster(running))
        yield running


@pytest.fixture(autouse=True)
def nothing_left_over(cluster):
    for ledger in cluster.get("/api/v1/configmaps?labelSelector=fleetns.io/ledger")["items"]:
        cluster.delete("/api/v1/namespaces/{namespace}/configmaps/{name}".format(**ledger["metadata"]))
    for each in cluster.get("/api/v1/namespaces")["items"]:
        if each["metadata"]["name"].startswith("ns-"):
            cluster.remove_namespace(each["metadata"]["name"])


def sync(scene, repo, pinned=None):
    pins = [{"namespaces": [pinned], "labels": {"pin": "1"}}]
    config = scene.configure(settings(pins=pins))[1:] if pinned else ()
    assert not fleetns.sync(repo.path, name=repo.name, config=config, **scene.options()).errors


def ledger_of(scene, repo):
    (name,) = (each["metadata"]["name"] for each in scene.ledger() if each["data"]["repo"] == repo.name)
    return f"/api/v1/namespaces/{scene.cluster.agent_namespace}/configmaps/{name}"


def test_every_known_repo_and_the_pins_go_whatever_becomes_of_one(scene, cluster):
    ns, repos = cluster.namespace(), {}
    for key in ("sound", "refused", "damaged", "unrecorded", "unknown"):
        repo = repos[key] = scene.new_repo()
        cluster.account(key, [] if key == "refused" else [ns])
        repo.bundle("b", ns, {key: "1"}, serviceAccount=key)
    role = cluster.grant(
        cluster.account("refused"), {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["patch"]}
    )
    for repo in repos.values():
        sync(scene, repo, pinned=ns)
    cluster.delete(f"/apis/rbac.authorization.k8s.io/v1/clusterrolebindings/{role}")
    damage = {"data": {"records": "{"}}
    cluster.plane.request(
        "PATCH", ledger_of(scene, repos["damaged"]), damage, content_type="application/merge-patch+json"
    )
    cluster.delete(ledger_of(scene, repos["unrecorded"]))
    cluster.delete(ledger_of(scene, unknown := repos["unknown"]))
    home = f"/apis/fleetns.io/v1alpha1/namespaces/{cluster.agent_namespace}"
    cluster.delete(f"{home}/namespacerepos/{unknown.name}")
    cluster.delete(f"{home}/namespacebundles/{unknown.name}-b")
    labels, mark = cluster.labels(ns), cluster.mark()

    preview = fleetns.release(all=True, dry_run=True, **scene.options())
    assert cluster.writes(mark, None) == []
    run = scene.command("release", "--all", code=2)
    assert (run.reasons(), run.reasons("notes")) == (["LedgerUnreadable", "Forbidden"], ["Released"] * 3)
    assert [each.reason for each in (*preview.errors, *preview.notes)] == run.reasons() + run.reasons("notes")
    assert {key for key in labels if cluster.owners(ns, key)} == {"refused", "damaged", "unknown"}
    assert cluster.labels(ns) == labels
    (warning,) = run.json["warnings"]
    assert f"fleetns release {unknown.name} --agent-namespace {cluster.agent_namespace}" in warning["remedy"]
    left = {repos["refused"].name, repos["damaged"].name}
    assert {each["data"]["repo"] for each in scene.ledger()} == left
    for plural in ("namespacerepos", "namespacebundles"):
        assert {each["spec"]["repo"] for each in cluster.get(f"{home}/{plural}")["items"]} == left

    assert scene.command("release", "--all", "--as-self", code=2).reasons() == ["LedgerUnreadable"]
    assert cluster.owners(ns, "refused") == set()


@pytest.mark.parametrize("may_see_it", [True, False])
def test_another_installation_keeps_its_keys_also_under_the_same_names(scene, cluster, tmp_path, may_see_it):
    (tmp_path / "other").mkdir()
    other = Scene(Cluster(cluster.plane), tmp_path / "other")
    other.repo.name = scene.repo.name
    mine, mixed, both = (cluster.namespace() for _ in range(3))
    scene.repo.bundle("a", mine, {"mine": "1"})
    scene.repo.bundle("b", mixed, {"mine": "1"})
    other.repo.bundle("a", mixed, {"theirs": "1"})
    options = scene.options()
    if may_see_it:
        for each in (scene, other):
            each.repo.bundle("c", both, {"both": "1"})
    else:
        user = cluster.account("uninstaller", "*")
        rules = [
            {"apiGroups": [""], "resources": ["namespaces", "serviceaccounts"], "verbs": ["list"]},
            {"apiGroups": ["fleetns.io"], "resources": ["*"], "verbs": ["*"]},
        ]
        metadata = {"name": "uninstaller", "namespace": cluster.agent_namespace}
        role = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "cluster-admin"}
        binding = {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "RoleBinding", "metadata": metadata}
        cluster.apply({**binding, "roleRef": role, "subjects": [{"kind": "ServiceAccount", **metadata}]})
        cluster.grant(user, *rules)
        options["kubeconfig"] = cluster.plane.kubeconfig_for(cluster.agent_namespace, "uninstaller")
    sync(scene, scene.repo)
    sync(other, other.repo, pinned=mixed)
    # The second sync took the first one's namesake for a bundle that had moved.
    cluster.apply(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": mine, "labels": {"mine": "1"}}},
        manager=scene.repo.manager("a"),
    )
    theirs = other.ledger()
    assert cluster.owners(mixed, "mine") == {scene.repo.manager("b")}

    result = fleetns.release(all=True, **options)
    assert not result.errors
    assert cluster.owners(mine, "mine") == cluster.owners(mixed, "mine") == set()
    assert cluster.owners(mixed, "theirs") == {scene.repo.manager("a")}
    assert (cluster.owners(mixed, "pin"), other.ledger()) == ({"fleetns-pins"}, theirs)
    pins, keys = (warning.message for warning in result.warnings)
    if may_see_it:
        assert other.cluster.agent_namespace in pins
        assert f"({both}) are left, since another installation's ledger has them too" in keys
        assert cluster.owners(both, "both") == {scene.repo.manager("c")}
    else:
        assert "you may not list" in pins and f"({mixed}) are left" in keys

    fleetns.release(all=True, pins=True, **options)
    assert (cluster.owners(mixed, "pin"), cluster.labels(mixed)["pin"]) == (set(), "1")


def test_the_ledger_in_kube_system_is_only_for_an_agent_with_no_namespace(scene, cluster):
    ns, homeless = cluster.namespace(), {**scene.options(), "agent_namespace": cluster.unique("absent")}
    scene.repo.bundle("b", ns, {"a": "1"})
    fleetns.sync(scene.repo.path, name=scene.repo.name, **homeless)
    elsewhere, left = fleetns.release(all=True, **scene.options()).warnings
    assert "no repo is recorded" in elsewhere.message and f"({ns}) are left" in left.message
    assert cluster.owners(ns, "a") == {scene.repo.manager("b")}
    fleetns.release(all=True, **homeless)
    assert (cluster.owners(ns, "a"), cluster.labels(ns)) == (set(), {"a": "1"})


@pytest.mark.parametrize("more", [{"repo": "one"}, {"bundle": "one"}])
def test_it_takes_no_name(more):
    with pytest.raises(fleetns.FleetnsError, match="--all goes with neither"):
        fleetns.release(all=True, **more)
