"""The ledger, and `release`."""

import json

import fleetns as library
from tests.support.scene import ENFORCE, fleetns, impersonated, install_crds


def test_format_1_is_still_read(scene, cluster):
    """Written out in full, because clusters hold this text and every release must read it."""
    ns, repo = cluster.namespace(), scene.repo.name
    manifest = {
        "apiVersion": "v1",
        "kind": "Namespace",
        "metadata": {"name": ns, "labels": {ENFORCE: "baseline"}},
    }
    (stored,) = cluster.apply(manifest, manager=f"fleetns/{repo}/gone")
    cluster.edit(ns, {"taken": "1", "back": "1"}, manager="fleetagent")
    cluster.account("tenant", [ns])
    record = (
        f'{{"bundle":"gone","namespace":"{ns}","path":"apps/gone","account":"tenant","origin":"run",'
        f'"keys":{{"labels":["{ENFORCE}","taken"]}},"dropped":{{"labels":{{"back":99999999999}}}},'
        f'"displaced":{{"labels":{{"{ENFORCE}":"restricted"}}}},"uid":"{stored["metadata"]["uid"]}",'
        f'"enforced":{{"labels":{{"{ENFORCE}":"baseline"}}}}}}\n'
    )
    metadata = {
        "name": "fleetns-ledger-x",
        "namespace": cluster.agent_namespace,
        "labels": {"fleetns.io/ledger": "true"},
    }
    data = {"version": "1", "repo": repo, "records": record}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    scene.repo.bundle("keyless", ns)
    mark = cluster.mark()
    scene.sync()
    assert cluster.labels(ns) == {ENFORCE: "restricted"}
    assert {impersonated(event) for event in cluster.writes(mark)} == {"tenant"}


def test_it_is_written_first_as_fleetns_and_a_newer_format_is_left_alone(scene, cluster):
    ns = cluster.namespace()
    cluster.account("fleet-default", "*")
    scene.repo.bundle("app", ns, {"a": "1"})
    mark = cluster.mark()
    scene.sync()
    writes = [(e["objectRef"]["resource"], impersonated(e)) for e in cluster.writes(mark, None)]
    assert writes[:2] == [("configmaps", None), ("namespaces", "fleet-default")]

    (shard,) = scene.ledger()
    del shard["metadata"]["managedFields"]
    cluster.apply(
        {**shard, "apiVersion": "v1", "kind": "ConfigMap", "data": {**shard["data"], "version": "2"}}
    )
    scene.repo.bundle("app", ns)
    assert "Upgrade fleetns" in scene.sync(code=2).err
    assert cluster.labels(ns) == {"a": "1"}


def reader(cluster):
    reads = {
        "apiGroups": [""],
        "resources": ["namespaces", "serviceaccounts", "configmaps"],
        "verbs": ["list"],
    }
    cluster.grant(cluster.account("limited", "*"), reads)
    return cluster.plane.kubeconfig_for(cluster.agent_namespace, "limited")


def test_without_the_right_to_write_it_no_namespace_is_written(scene, cluster):
    ns, kubeconfig = cluster.namespace(), reader(cluster)
    scene.repo.bundle("app", ns, {"a": "1"})
    assert "cannot write the ledger" in fleetns("sync", scene.repo.path, *scene.where(kubeconfig), code=2).err
    assert cluster.labels(ns) == {}


def test_a_record_that_cannot_be_written_is_its_bundles_error_though_no_key_changes(scene, cluster):
    ns, options = cluster.namespace(), {**scene.options(), "kubeconfig": reader(cluster)}
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.sync()
    scene.repo.bundle("app", ns, {"a": "1"}, keepResources=True)
    (error,) = library.sync(scene.repo.path, name=scene.repo.name, **options).errors
    assert "cannot write the ledger" in error.message
    assert (error.repo, error.bundle) == (scene.repo.name, f"{scene.repo.name}-app")


def test_it_is_split_and_a_growing_record_moves(scene, cluster):
    namespaces = [cluster.namespace() for _ in range(6)]

    def sync(keys):
        for ns in namespaces:
            scene.repo.bundle(ns, ns, {f"{'k' * 60}.example.com/{'n' * 55}{n}": "" for n in range(keys)})
        assert library.sync(scene.repo.path, name=scene.repo.name, **scene.options()).errors == ()
        shards = [shard["data"]["records"] for shard in scene.ledger()]
        assert sorted(json.loads(line)["namespace"] for s in shards for line in s.splitlines()) == sorted(
            namespaces
        )
        assert max(map(len, shards)) <= 256 * 1024
        return len(shards)

    assert sync(1) == 1
    assert sync(400) > 1


def test_on_a_cluster_without_the_agents_namespace_it_lives_in_kube_system(scene, cluster):
    ns, home = cluster.namespace(labels={ENFORCE: "restricted"}), cluster.unique("later")
    options = {**scene.options(), "agent_namespace": home, "name": scene.repo.name}
    scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
    library.sync(scene.repo.path, **options)
    assert scene.repo.name in str(cluster.get("/api/v1/namespaces/kube-system/configmaps"))
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}})
    scene.repo.bundle("app", ns)
    library.sync(scene.repo.path, **options)
    assert cluster.labels(ns) == {ENFORCE: "restricted"}
    library.release(scene.repo.name, kubeconfig=cluster.plane.kubeconfig, agent_namespace=home)
    assert scene.repo.name not in str(cluster.get("/api/v1/namespaces/kube-system/configmaps"))


def test_release_leaves_the_keys_and_forgets_the_repo(scene, cluster):
    install_crds(cluster)
    existing, created, repo = (
        cluster.namespace(labels={"theirs": "1"}),
        cluster.unique("new"),
        scene.repo.name,
    )
    cluster.account("fleet-default", "*", may_create=True)
    scene.repo.bundle("one", existing, {"a": "1"})
    scene.repo.bundle("two", created, {"a": "1"})
    scene.sync("--create-namespaces")
    mark = cluster.mark()
    assert scene.command("release", repo, "--dry-run").reasons("notes") == ["Released"] * 2
    assert cluster.writes(mark, None) == []

    scene.command("release", repo, "--bundle", f"{repo}-one")
    assert (cluster.owners(existing, "a"), cluster.owners(created, "a")) == (
        set(),
        {scene.repo.manager("two")},
    )
    scene.command("release", repo)
    assert (cluster.labels(existing), cluster.labels(created)) == ({"theirs": "1", "a": "1"}, {"a": "1"})
    assert (cluster.owners(existing, "theirs"), cluster.owners(created, "a")) == ({"kubectl-label"}, set())
    assert (scene.ledger(), scene.status(f"{repo}-two"), scene.status(repo, "namespacerepos")) == (
        [],
        None,
        None,
    )
    assert {impersonated(event) for event in cluster.writes(mark)} == {"fleet-default"}
    assert "holds nothing" in scene.command("release", repo, code=2).err

    scene.sync()
    scene.repo.bundle("two", created)
    scene.sync()
    assert cluster.labels(created) == {}
