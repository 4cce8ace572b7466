"""What Fleet does with no fleetns. Passing beside the real one too is what makes the double credible."""

from tests.support.cluster import eventually
from tests.support.fleet.history import watched
from tests.support.fleet.interface import AGENT_BUNDLE
from tests.support.fleet.removals import recorded_removals
from tests.support.scene import ENFORCE, impersonated

HELM_LABELS = {"app.kubernetes.io/managed-by", "objectset.rio.cattle.io/hash"}


def held_by_fleet(cluster, ns, operation):
    return {
        key.removeprefix("f:")
        for entry in cluster.get(f"/api/v1/namespaces/{ns}")["metadata"]["managedFields"]
        if (entry["manager"], entry["operation"]) == ("fleetagent", operation)
        for keys in entry["fieldsV1"].get("f:metadata", {}).values()
        for key in keys.keys() - {"."}
    }


def test_the_agent_has_a_bundle_of_its_own_which_declares_no_key(cluster, fleet):
    options = {"defaultNamespace": cluster.agent_namespace, "helm": {"takeOwnership": True}}
    specs = {name: deployment["spec"] for name, deployment in fleet.deployments().items()}
    assert list(specs) == [AGENT_BUNDLE]
    assert specs[AGENT_BUNDLE]["options"] == specs[AGENT_BUNDLE]["stagedOptions"] == options


def test_helm_applies_the_namespace_and_each_commit_replaces_the_declared_maps(scene, cluster, fleet):
    ns = cluster.namespace(labels={ENFORCE: "baseline", "theirs": "1"}, annotations={"theirs": "1"})
    scene.repo.bundle("app", ns)
    fleet.deploy(scene.repo)
    assert cluster.labels(ns) == {ENFORCE: "baseline", "theirs": "1", "name": ns}
    assert held_by_fleet(cluster, ns, "Apply") == {"name"}

    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "a": "1"})
    fleet.deploy(scene.repo)
    declared = {ENFORCE: "baseline" if fleet.drops_pod_security else "restricted", "a": "1"}
    assert (cluster.labels(ns), cluster.annotations(ns)) == (declared, {"theirs": "1"})
    assert held_by_fleet(cluster, ns, "Apply") == set()
    assert held_by_fleet(cluster, ns, "Update") == ({"a"} if fleet.drops_pod_security else {"a", ENFORCE})

    cluster.edit(ns, {"theirs": "2"})
    with recorded_removals(cluster) as removals:
        fleet.deploy(scene.repo)
    assert [(removal.key, removal.by_fleetns) for removal in removals] == [("theirs", False)]

    scene.repo.bundle("app", ns, annotations={"note": "x"})
    fleet.deploy(scene.repo)
    assert (cluster.labels(ns), cluster.annotations(ns)) == (declared, {"note": "x"})
    scene.repo.remove("app")
    fleet.deploy(scene.repo)
    assert (cluster.labels(ns), cluster.annotations(ns)) == (declared, {"note": "x"})


def test_a_renamed_bundle_goes_before_it_comes(scene, cluster, fleet):
    repo = scene.repo
    repo.bundle("old", cluster.namespace(), {"a": "1"})
    fleet.deploy(repo)
    repo.git("mv", "old", "new")
    with watched(cluster, fleet.deployments_path) as events:
        fleet.deploy(repo)
    assert [(event.type, event.name) for event in events if event.type in ("ADDED", "DELETED")] == [
        ("DELETED", f"{repo.name}-old"),
        ("ADDED", f"{repo.name}-new"),
    ]


def test_a_paused_bundle_is_staged_and_not_deployed(scene, cluster, fleet):
    repo, ns = scene.repo, cluster.namespace()
    repo.bundle("app", ns, {"a": "1"})
    fleet.deploy(repo)
    repo.bundle("app", ns, {"a": "2"}, paused=True)
    repo.bundle("new", ns, {"b": "1"}, paused=True)
    fleet.deploy(repo)
    app, new = (fleet.deployments()[f"{repo.name}-{name}"]["spec"] for name in ("app", "new"))
    assert app["options"] == {"defaultNamespace": ns, "namespaceLabels": {"a": "1"}}
    assert app["stagedOptions"] == {"defaultNamespace": ns, "namespaceLabels": {"a": "2"}}
    assert app["paused"] and app["deploymentID"] != app["stagedDeploymentID"]
    assert new["stagedOptions"] == {"defaultNamespace": ns, "namespaceLabels": {"b": "1"}}
    assert not new.get("options") and "deploymentID" not in new
    assert cluster.labels(ns) == {"a": "1"}


def test_a_namespace_manifest_is_applied_and_goes_with_its_bundle(scene, cluster, fleet):
    ns = cluster.unique("ns")
    scene.repo.bundle("app", ns)
    scene.repo.manifest("app", "Namespace", name=ns, labels={ENFORCE: "restricted"})
    fleet.deploy(scene.repo)
    marks = {"meta.helm.sh/release-name", "meta.helm.sh/release-namespace", "objectset.rio.cattle.io/id"}
    assert held_by_fleet(cluster, ns, "Apply") == {ENFORCE, *HELM_LABELS, *marks}
    scene.repo.remove("app")
    fleet.deploy(scene.repo)
    path = f"/api/v1/namespaces/{ns}"
    eventually(lambda: not (left := cluster.get(path)) or "deletionTimestamp" in left["metadata"])


def test_declared_annotations_erase_helms_own(scene, cluster, fleet):
    ns = cluster.unique("ns")
    scene.repo.bundle("app", ns, annotations={"note": "x"})
    scene.repo.manifest("app", "Namespace", name=ns, labels={ENFORCE: "restricted"})
    fleet.deploy(scene.repo)
    assert cluster.annotations(ns) == {"note": "x"}
    assert held_by_fleet(cluster, ns, "Apply") == {ENFORCE, *HELM_LABELS}
    assert held_by_fleet(cluster, ns, "Update") == {"note"}


def test_helm_acts_as_the_bundles_account_and_in_later_releases_so_does_the_agent(scene, cluster, fleet):
    ns = cluster.unique("ns")
    rule = {"apiGroups": [""], "resources": ["namespaces", "configmaps", "secrets"], "verbs": ["*"]}
    cluster.grant(cluster.account("team"), rule)
    scene.repo.bundle("app", ns, {"a": "1"}, serviceAccount="overridden")
    fleet.deploy(scene.repo, service_account="team")
    assert cluster.labels(ns) == {"a": "1"}
    writes = {
        (event["verb"], impersonated(event) or event["user"]["username"].rpartition(":")[2])
        for event in cluster.plane.audit()
        if event["level"] == "RequestResponse" and event["objectRef"].get("name") == ns
    }
    assert writes == {("patch", "team"), ("update", "team" if fleet.syncs_as_account else "fleet-agent")}
