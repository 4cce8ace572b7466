"""`fleetns suggest` on the real API server, with the real git."""

import json
import os
import pty
import socket
import subprocess
from base64 import b64encode

import pytest
import yaml

from tests.support.cluster import eventually
from tests.support.fleet_agent import FleetAgent, install_shield
from tests.support.pods import create_pod
from tests.support.scene import (
    COMMAND,
    ENFORCE,
    environment,
    fleet_object,
    fleet_yaml,
    install_crds,
    settings,
)
from tests.support.shield_webhook import shielding_sidecar
from tests.support.suggestions import AUDIT, WARN, cron_job, namespace_of, rendered, suggest
from tests.support.upstream import Upstream, management_plane
from tests.support.workloads import HARDENED, template, workload

P, B, R = "privileged", "baseline", "restricted"
LISTED = {
    "": ["namespaces", "pods", "replicationcontrollers"],
    "apps": ["daemonsets", "deployments", "replicasets", "statefulsets"],
    "batch": ["jobs", "cronjobs"],
}


def run(scene, *args, code, **options):
    return suggest(scene.repo.path, "--name", scene.repo.name, *scene.where(), *args, code=code, **options)


def applied(scene, result):
    scene.repo.git("apply", stdin=result.patch)
    return rendered(scene.repo.path)


def lister(cluster, without=None):
    """The flags of a user who may only list."""
    name = cluster.unique("lister")
    rules = [
        {"apiGroups": [group], "resources": [each for each in plurals if each != without], "verbs": ["list"]}
        for group, plurals in LISTED.items()
    ]
    cluster.grant(cluster.account(name), *rules)
    return "--kubeconfig", cluster.plane.kubeconfig_for(cluster.agent_namespace, name)


def test_from_no_labels_to_enforce(scene, cluster):
    namespaces = {level: namespace_of(cluster, level) for level in (P, B, R)} | {"empty": cluster.namespace()}
    for path, namespace in namespaces.items():
        scene.repo.bundle(path, namespace)
    since = cluster.mark()

    result = run(scene, *lister(cluster), code=1, installed=True)
    assert applied(scene, result) == {P: {}, "empty": {}, B: {WARN: B, AUDIT: B}, R: {WARN: R, AUDIT: R}}
    assert f"raise: {namespaces[B]}: baseline/fleet.yaml: warn=baseline, audit=baseline\n" in result.err
    assert "privileged/fleet.yaml: not raised: CronJob/privileged does not pass baseline" in result.err
    assert "empty/fleet.yaml: not raised: the namespace is empty" in result.err
    assert "2 files to raise, 2 skipped" in result.err
    assert not cluster.writes(since, None)
    run(scene, code=0)

    scene.sync()
    applied(scene, run(scene, "--enforce", code=1))
    scene.sync()
    run(scene, "--enforce", code=0)
    for level in (P, B, R):
        assert cluster.labels(namespaces[level]).get(ENFORCE, P) == level
        assert create_pod(cluster, workload("Pod", "p", template(level)), namespaces[level]).status == 201


def test_bytes_and_names_survive_and_a_subdirectory_is_patched_from_the_root(scene, cluster):
    path, namespace = 'apps/wéb "1"\x1b[2J/fleet.yaml', namespace_of(cluster, R)
    old = f"\ufeff# \u202e\r\nnamespace: {namespace}".encode()
    scene.repo.write(path, old)
    arguments = ".", "--enforce", *scene.where()
    result = suggest(*arguments, code=1, cwd=scene.repo.path / "apps")
    assert "\x1b" not in result.err

    ours, terminal = pty.openpty()
    command = [COMMAND, "suggest", *map(str, arguments)]
    subprocess.run(command, stdout=terminal, cwd=scene.repo.path, env=environment())
    assert b"# \\u202e" in os.read(ours, 4096)
    os.close(ours), os.close(terminal)

    scene.repo.git("apply", stdin=result.patch)
    added = f"\r\nnamespaceLabels:\r\n  {ENFORCE}: restricted".encode()
    assert (scene.repo.path / path).read_bytes() == old + added


def test_a_url_a_revision_and_a_link_from_outside_source(scene, cluster):
    repo = scene.repo
    repo.bundle("lib/web", namespace_of(cluster, R))
    repo.commit()
    expected = run(scene, code=1).patch
    repo.bundle("lib/web", "uncommitted")
    assert suggest(repo.url, *scene.where(), code=1).patch == expected
    assert suggest(repo.path / "lib", "--revision", "HEAD", *scene.where(), code=1).patch == expected
    repo.git("checkout", ".")
    (repo.path / "prod").symlink_to("lib/web")
    assert "not judged: prod/fleet.yaml" in suggest(repo.path / "lib", *scene.where(), code=0).err
    assert "shared with" in run(scene, "--path", "prod", code=0).err
    assert run(scene, "--path", "prod", "--path", "lib/", code=1).patch == expected


def test_a_kind_that_may_not_be_listed_is_not_clean(scene, cluster):
    scene.repo.bundle("web", namespace := namespace_of(cluster, P))
    cluster.apply(workload("Pod", "p", template(R), namespace))
    result = run(scene, *lister(cluster, without="cronjobs"), code=2)
    assert not result.patch
    assert 'cannot list resource "cronjobs"' in result.err


def test_the_version_in_git_and_on_the_namespace_both_count(scene, cluster):
    """From v1.23, restricted refuses user 0."""
    context = HARDENED | {"runAsUser": 0}
    old, new = ({f"{ENFORCE}-version": version} for version in ("v1.22", "v1.23"))
    for path, live, declared in (("old", old, old), ("rising", old, new), ("falling", new, old)):
        scene.repo.bundle(path, namespace_of(cluster, R, live, securityContext=context), declared)
    levels = {
        path: labels[ENFORCE] for path, labels in applied(scene, run(scene, "--enforce", code=1)).items()
    }
    assert levels == {"old": R, "rising": B, "falling": B}


def test_the_settings_of_the_chart_stand_in_for_those_not_given(scene, cluster):
    scene.repo.bundle("web", namespace := namespace_of(cluster, R))
    pinned = settings(pins=[{"namespaces": [namespace], "labels": {ENFORCE: P}}])
    assert "are pinned" in run(scene, *scene.configure(pinned), code=0).err
    metadata = {"name": "fleetns-config", "namespace": cluster.agent_namespace}
    data = {"settings.yaml": yaml.safe_dump(pinned)}
    cluster.apply({"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
    assert "are pinned" in run(scene, code=0).err


def test_another_repo_in_the_namespace(scene, cluster):
    namespace, other = namespace_of(cluster, R), scene.new_repo()
    scene.repo.bundle("web", namespace)
    other.bundle("db", namespace, {ENFORCE: B})
    other.commit()
    config = scene.configure(scene.repo.git_repo(), other.git_repo())
    assert f"{other.name}-db shares the namespace" in run(scene, "--enforce", *config, code=0).err
    assert "GitRepos name 2" in suggest(scene.repo.path, *config, *scene.where(), code=2).err
    scene.sync(repo=other)
    other.remove(".git")
    result = run(scene, "--enforce", *config, code=0)
    assert f"repo {other.name}: it was not read" in result.err
    assert f"{other.manager('db')} holds enforce=baseline" in result.err


def test_gitrepos_that_share_a_file(scene, cluster):
    def git_repo(name, level, **spec):
        spec |= {"repo": scene.repo.url, "targetNamespace": namespace_of(cluster, level)}
        return fleet_object("GitRepo", name, spec=spec)

    scene.repo.bundle("web", "unused")
    given = scene.repo.path, *scene.configure(git_repo("a", R), git_repo("b", B)), *scene.where()
    assert "the file is shared with b-web" in suggest(*given, "--name", "a", code=0).err
    assert b"warn: baseline" in suggest(*given, code=1).patch
    scene.configure(git_repo("a", R), git_repo("b", R, targets=[{"clusterName": "far"}]))
    assert "not read: those of GitRepo b" in suggest(*given, "--cluster-name", "near", code=0).err
    elsewhere = git_repo("a", P, targets=[{"clusterSelector": {}}])
    elsewhere["metadata"]["namespace"] = "fleet-local"
    own = git_repo("a", R, targets=[{"clusterSelector": {}}])
    scene.configure(own, elsewhere, fleet_object("Cluster", "near", spec={}))
    assert "not read: those of GitRepo a" in suggest(*given, code=0).err


def test_a_broken_bundle_is_an_error_and_stops_no_other(scene, cluster):
    scene.repo.bundle("web", namespace_of(cluster, R))
    scene.repo.bundle("bad", namespace_of(cluster, R), {ENFORCE: "restriced"})
    result = run(scene, code=2)
    assert "bad/fleet.yaml:3" in result.err
    assert result.patch == run(scene, "--path", "web", code=1).patch


@pytest.mark.parametrize(
    ("args", "message"),
    [
        ([], "needs a SOURCE"),
        (["--from-agent"], "needs a SOURCE"),
        ([".", "--timeout", "1"], "--timeout goes with --contexts"),
        ([".", "--contexts", "*", "--cluster-name", "a"], "describe one cluster"),
        ([".", "--path", "["], "not a valid pattern"),
        (["absent"], "cannot read the directory absent"),
        (["."], "kubeconfig"),
    ],
)
def test_bad_input(args, message, tmp_path):
    result = suggest(*args, code=2, cwd=tmp_path)
    assert message in result.err
    assert not result.patch


@pytest.fixture
def meshed(scene, cluster):
    """A bundle that Fleet deploys, with no labels, in a namespace with somebody else's."""
    scene.repo.bundle("web", namespace := namespace_of(cluster, R, {"istio-injection": "enabled"}))
    scene.repo.write("web/job.yaml", yaml.safe_dump(cron_job(R)))
    scene.repo.commit()
    return namespace


def test_a_first_label_and_the_shields_policy(scene, cluster, meshed):
    agent = FleetAgent(cluster, filters_pod_security=True)
    assert "Fleet would delete istio-injection, and no shield stops it" in run(scene, code=0).err
    with install_shield(cluster):
        run(scene, code=0)
        agent.sync(meshed, {WARN: R})
        assert "istio-injection" not in cluster.labels(meshed)

        cluster.edit(meshed, {"istio-injection": "enabled"})
        scene.repo.bundle("web", meshed, annotations={"owner": "web"})
        scene.sync()
        assert "no shield is known to stop it" in run(scene, *lister(cluster), code=0).err
        agent.sync(meshed, applied(scene, run(scene, code=1))["web"])
        assert "istio-injection" in cluster.labels(meshed)


def test_a_first_label_and_the_shields_webhook(scene, cluster, meshed):
    FleetAgent(cluster, filters_pod_security=True)
    install_crds(cluster)
    with shielding_sidecar(scene, scene.repo.url, "--name", scene.repo.name) as sidecar:
        eventually(lambda: scene.repo_verdict(scene.repo.name))
        run(scene, code=1)
        assert "Give the sidecar this repo" in run(scene, "--name", "another", code=0).err
        assert "may run `fleetns doctor`" in run(scene, *lister(cluster), code=0).err
        sidecar.process.kill()
        assert "the webhook did not act" in run(scene, code=0).err


class Contexts:
    """They lead to the one server, where the bundle has another namespace for each Cluster."""

    def __init__(self, scene):
        self.scene, self.path = scene, scene.directory / "contexts"
        self.admin = json.loads(scene.cluster.plane.kubeconfig.read_text())
        entry = {"name": "dev", "clusterName": "c-2", "namespace": namespace_of(scene.cluster, B)}
        scene.repo.write(
            "web/fleet.yaml", fleet_yaml(namespace_of(scene.cluster, R), targetCustomizations=[entry])
        )
        clusters = [fleet_object("Cluster", name, spec={}) for name in ("c-1", "c-2")]
        for each, name in zip(clusters, ("prod", "dev"), strict=True):
            each["metadata"]["labels"] = {"management.cattle.io/cluster-display-name": name}
        self.config = scene.configure(scene.repo.git_repo(targets=[{"clusterSelector": {}}]), *clusters)

    def run(self, servers, *args, code):
        up, user = self.admin["clusters"][0]["cluster"], self.admin["users"][0]
        clusters = [
            {"name": n, "cluster": up | ({"server": url} if url else {})} for n, url in servers.items()
        ]
        contexts = [{"name": name, "context": {"cluster": name, "user": user["name"]}} for name in servers]
        self.path.write_text(json.dumps({"clusters": clusters, "contexts": contexts, "users": [user]}))
        return run(self.scene, "--kubeconfig", self.path, *args, code=code)


def test_contexts_are_taken_for_the_clusters_of_their_names(scene):
    contexts = Contexts(scene)
    both, given = {"prod": None, "dev": None}, (*contexts.config, "--contexts", "*")
    result = contexts.run(both, *given, code=1)
    assert b"warn: baseline" in result.patch
    assert "judged on dev, prod." in result.err
    assert "not read: dev" in contexts.run({"prod": None}, *given, code=0).err
    assert "which Cluster other is" in contexts.run(both | {"other": None}, *given, code=0).err
    assert "which Cluster dev, prod is" in contexts.run(both, "--contexts", "*", code=0).err


def test_the_agents_registration_goes_before_a_name(scene, cluster):
    contexts = Contexts(scene)
    names = {"clusterName": "c-2", "clusterNamespace": "fleet-default", "kubeconfig": "the-credential"}
    data = {key: b64encode(value.encode()).decode() for key, value in names.items()}
    metadata = {"name": "fleet-agent", "namespace": cluster.agent_namespace}
    cluster.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})
    result = contexts.run({"prod": None, "dev": None}, *contexts.config, "--contexts", "*", code=0)
    assert "not read: prod" in result.err
    assert "judged on dev, prod (Cluster dev)." in result.err
    assert "the-credential" not in result.err
    assert "that of the Cluster c-2" in run(scene, *contexts.config, "--cluster-name", "prod", code=2).err


def test_a_cluster_that_does_not_answer_stops_only_its_own_bundles(scene, cluster):
    contexts = Contexts(scene)
    scene.repo.bundle("db", namespace_of(cluster, R), overrideTargets=[{"clusterName": "prod"}])
    with socket.create_server(("127.0.0.1", 0)) as silent:
        down = f"https://127.0.0.1:{silent.getsockname()[1]}"
        assert (
            "within 0.2 s" in contexts.run({"dev": down}, "--contexts", "*", "--timeout", "0.2", code=2).err
        )
    result = contexts.run({"prod": None, "dev": down}, *contexts.config, "--contexts", "*", code=2)
    assert "error: on dev, " in result.err
    assert applied_paths(result) == ["db/fleet.yaml"]
    assert not contexts.run({"prod": None, "other": down}, "--contexts", "*", code=2).patch


@pytest.mark.long
def test_fleets_own_objects_name_the_clusters_and_other_claims(scene, cluster):
    contexts, shared = Contexts(scene), namespace_of(cluster, R)
    scene.repo.bundle("db", shared)
    with management_plane() as management:
        upstream = Upstream(management)
        everywhere = [{"clusterSelector": {}}]
        upstream.put("GitRepo", scene.repo.name, spec={"repo": scene.repo.url, "targets": everywhere})
        rival = {"namespace": shared, "namespaceLabels": {WARN: B}, "targets": everywhere}
        upstream.put("HelmOp", "rival", spec={"helm": {"chart": "oci://charts.test/c"}, **rival})
        for name in ("c-1", "c-2"):
            upstream.put("Cluster", name, spec={})
        given = "--from-fleet", upstream.agent_namespace, "--upstream-kubeconfig", management.kubeconfig
        assert "not read: c-2" in contexts.run({"c-1": None}, *given, "--contexts", "*", code=0).err
        result = contexts.run({"c-1": None, "c-2": None}, *given, "--contexts", "*", code=1)
    assert "rival shares the namespace, and keeps warn=baseline" in result.err
    assert applied(scene, result) == {"db": {AUDIT: R}, "web": {WARN: B, AUDIT: B}}


def applied_paths(result):
    return [line[6:] for line in result.patch.decode().splitlines() if line.startswith("+++ b/")]
