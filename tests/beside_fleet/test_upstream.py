"""--from-fleet and --from-agent, with a second control plane as the management cluster."""

import pytest

from tests.support.chart import install_chart
from tests.support.cluster import Cluster, eventually
from tests.support.fleet import fleet_crds
from tests.support.gitservers import serve_http, serve_https, serve_ssh
from tests.support.scene import ENFORCE, FLEET_API, fleetns, impersonated
from tests.support.upstream import secret

EVERYWHERE = [{"clusterSelector": {}}]


class TestFromFleet:
    @pytest.fixture
    def served(self, scene):
        scene.repo.commit()
        with serve_http(scene.repo) as server:
            yield server

    def test_every_kind_takes_effect_at_once(self, scene, cluster, upstream):
        ns, repo = cluster.namespace(), scene.repo
        prod = {"clusterGroup": "prod", "namespaceLabels": {"tier": "prod"}}
        repo.bundle("app", ns, {"tier": "dev"}, targetCustomizations=[prod])
        repo.commit()
        kubeconfig = install_chart(cluster, {"rbac": {"impersonate": ["tenant"]}})
        cluster.account("tenant", [ns])
        upstream.put("Cluster", "here", spec={})
        upstream.put("Cluster", "elsewhere", spec={})
        scene.sidecar(*upstream.flags(), "--cluster-name", "here", kubeconfig=kubeconfig)

        with serve_http(repo, auth=("bot", "right")) as server:
            spec = {
                "repo": server.url,
                "targets": EVERYWHERE,
                "disablePolling": True,
                "clientSecretName": "git",
            }
            upstream.put("GitRepo", repo.name, spec=spec)
            eventually(lambda: scene.ready(repo.name, "namespacerepos").get("reason") == "SecretMissing")
            credentials = {"username": "bot", "password": "right"}
            upstream.apply(
                secret(upstream.agent_namespace, "git", credentials, type="kubernetes.io/basic-auth")
            )
            eventually(lambda: cluster.labels(ns) == {"tier": "dev"})

            upstream.put("Policy", "p", gitRepo={"defaultServiceAccount": "tenant"})
            eventually(
                lambda: (
                    scene.status(f"{repo.name}-app")["status"]["identity"].endswith(":tenant")
                    if scene.ready(f"{repo.name}-app")
                    else None
                )
            )
            mark = cluster.mark()
            upstream.put("ClusterGroup", "prod", spec={"selector": {"matchLabels": {"env": "prod"}}})
            upstream.patch(upstream.path("Cluster", "here"), {"metadata": {"labels": {"env": "prod"}}})
            eventually(lambda: cluster.labels(ns) == {"tier": "prod"})
            upstream.delete(upstream.path("ClusterGroup", "prod"))
            eventually(lambda: cluster.labels(ns) == {"tier": "dev"})
            assert {impersonated(event) for event in cluster.writes(mark)} == {"tenant"}

            for field in ("commit", "webhookCommit"):
                repo.bundle("app", ns, {"via": field})
                upstream.patch(
                    upstream.path("GitRepo", repo.name) + "/status", {"status": {field: repo.commit()}}
                )
                eventually(lambda field=field: cluster.labels(ns) == {"via": field})

            upstream.put("GitRepoRestriction", "r", allowedRepoPatterns=["^https://only.example.com/"])
            eventually(lambda: scene.ready(repo.name, "namespacerepos").get("reason") == "PolicyViolation")
            assert cluster.labels(ns) == {"via": "webhookCommit"}

    def test_a_deleted_gitrepo_is_pruned_but_a_deleted_cluster_prunes_nothing(
        self, scene, cluster, upstream, served
    ):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"a": "1"})
        scene.repo.commit()
        upstream.put("Cluster", "here", spec={})
        for name in (scene.repo.name, "other"):
            upstream.put("GitRepo", name, spec={"repo": served.url, "targets": [{"clusterName": "here"}]})
        sidecar = scene.sidecar(*upstream.flags(), "--allow-empty", "--prune-delay", "500ms")
        eventually(lambda: len(cluster.owners(ns, "a")) == 2)
        upstream.delete(upstream.path("GitRepo", "other"))
        eventually(lambda: cluster.owners(ns, "a") == {scene.repo.manager("app")})
        upstream.delete(upstream.path("Cluster", "here"))
        eventually(lambda: "lost its Cluster" in sidecar.log)
        cluster.edit(ns, {"a": "drift"})
        eventually(lambda: cluster.labels(ns) == {"a": "1"})

    def test_moving_a_gitrepo_from_files_changes_no_label_and_no_owner(
        self, scene, cluster, upstream, served
    ):
        scene.repo.bundle("app", cluster.namespace(), {"a": "1"})
        scene.repo.commit()
        assert scene.command("sync", *scene.configure(scene.repo.git_repo(repo=served.url))).changes
        upstream.put("GitRepo", scene.repo.name, spec={"repo": served.url})
        flags, mark = upstream.flags(), cluster.mark()
        assert len(fleetns("render", *flags, "-o", "json", code=0).json["bundles"]) == 1
        scene.command("diff", *flags)
        scene.command("sync", *flags)
        assert cluster.writes(mark, None) == []

    def test_a_policy_that_cannot_be_read_is_not_taken_as_absent(self, scene, cluster, upstream, served):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"a": "1"})
        scene.repo.commit()
        upstream.put("GitRepo", scene.repo.name, spec={"repo": served.url})
        flags = upstream.flags(without="Policy")
        assert "cannot read Fleet's Policy objects" in scene.command("sync", *flags, code=2).err
        sidecar = scene.sidecar(*flags, ready=False)
        eventually(lambda: b"Policy" in sidecar.get("/readyz").data)
        assert cluster.labels(ns) == {} and served.requests == []

    def test_a_misspelt_namespace_is_an_error(self, scene, upstream):
        flags = "--from-fleet", "fleet-defualt", "--upstream-kubeconfig", upstream.plane.kubeconfig
        assert "fleet-defualt" in scene.command("sync", *flags, code=2).err

    def test_an_older_fleet_without_the_policy_crd(self, scene, cluster, upstream, served):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"a": "1"})
        scene.repo.commit()
        upstream.put("GitRepo", scene.repo.name, spec={"repo": served.url})
        upstream.delete("/apis/apiextensions.k8s.io/v1/customresourcedefinitions/policies.fleet.cattle.io")
        try:
            eventually(lambda: "policies" not in str(upstream.get(f"/apis/{FLEET_API}")))
            scene.command("sync", *upstream.flags())
        finally:
            Cluster(upstream.plane).apply(fleet_crds()["Policy"])
        assert cluster.labels(ns) == {"a": "1"}

    def test_a_gitrepo_from_the_cluster_cannot_name_a_local_path(self, scene, cluster, upstream):
        scene.repo.bundle("app", cluster.namespace(), {"a": "1"})
        scene.repo.commit()
        upstream.put("GitRepo", "by-url", spec={"repo": scene.repo.url})
        upstream.put("GitRepo", "by-path", spec={"repo": str(scene.repo.path)})
        run = scene.command("sync", *upstream.flags(), code=2)
        assert (run.changes, run.reasons()) == ([], ["FetchFailed"] * 2)

    def test_ranchers_certificate_authority_is_trusted(self, scene, cluster, upstream):
        scene.repo.bundle("app", "somewhere", {"a": "1"})
        scene.repo.commit()
        flags = "--from-fleet", upstream.agent_namespace, "--kubeconfig", upstream.plane.kubeconfig
        with serve_https(scene.repo) as server:
            upstream.put("GitRepo", "private", spec={"repo": server.url})
            fleetns("render", *flags, code=2)
            home = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cattle-system"}}
            upstream.apply(home, secret("cattle-system", "tls-ca", {"cacerts.pem": server.ca_pem.decode()}))
            fleetns("render", *flags, code=0)


class TestFromAgent:
    def test_follows_the_rollout_pausing_and_re_registration(self, scene, cluster, upstream):
        ns, other = cluster.namespace(), cluster.namespace()
        kubeconfig = install_chart(cluster, {"source": {"mode": "fromAgent"}})
        cluster.account("fleet-default", "*")
        scene.sidecar("--from-agent", "--prune-delay", "500ms", kubeconfig=kubeconfig)
        eventually(lambda: scene.ready("fleet-agent", "namespacerepos").get("reason") == "Unregistered")
        first, mark = upstream.register(cluster), len(upstream.plane.audit())
        staged = {
            "stagedOptions": {"namespaceLabels": {ENFORCE: "privileged"}},
            "stagedDeploymentID": "s-2:b",
        }
        upstream.deploy(first, "app", ns, {ENFORCE: "restricted"}, **staged)
        upstream.deploy(first, "other", other, {"a": "1"})
        eventually(lambda: cluster.labels(ns) == {ENFORCE: "restricted"} and cluster.labels(other))

        upstream.deploy(first, "app", ns, {ENFORCE: "baseline"}, paused=True)
        eventually(lambda: scene.ready("app").get("reason") == "Paused")
        assert cluster.labels(ns) == {ENFORCE: "restricted"}

        second = upstream.register(cluster)
        upstream.deploy(second, "app", ns, {ENFORCE: "baseline"})
        eventually(lambda: cluster.labels(ns) == {ENFORCE: "baseline"})
        eventually(lambda: "registered anew" in scene.ready("other").get("message", ""))
        assert cluster.labels(other) == {"a": "1"}
        upstream.delete(upstream.path("BundleDeployment", "app", second))
        upstream.deploy(second, "other", other, {"a": "2"})
        eventually(lambda: (cluster.labels(ns), cluster.labels(other)) == ({}, {"a": "2"}))
        asked = [e for e in upstream.plane.audit()[mark:] if ":request-" in e["user"]["username"]]
        assert {(e["objectRef"]["resource"], e["responseStatus"]["code"]) for e in asked} == {
            ("bundledeployments", 200)
        }

    def test_forged_labels_and_accounts_authorize_nothing(self, scene, cluster, upstream):
        victim, own = cluster.namespace(), cluster.namespace()
        scene.repo.bundle("app", victim, {ENFORCE: "restricted"})
        scene.sync()
        deployments, name = upstream.register(cluster), f"{scene.repo.name}-app"
        cluster.account("fleet-agent", "*")
        upstream.deploy(deployments, name, own, {"a": "1"})
        upstream.deploy(deployments, "admin", victim, {"b": "1"}, account="fleet-agent")
        forged = {"metadata": {"labels": {"fleet.cattle.io/repo-name": scene.repo.name}}}
        upstream.patch(upstream.path("BundleDeployment", name, deployments), forged)
        assert "fleet-agent" in scene.command("sync", "--from-agent", code=2).err
        assert (cluster.labels(victim), cluster.labels(own)) == ({ENFORCE: "restricted"}, {"a": "1"})


def test_the_chart_may_read_fleets_host_keys(scene, upstream):
    here = upstream.agent_namespace
    pod = install_chart(upstream, {"source": {"mode": "fromFleet", "fleetNamespace": here}})
    scene.repo.bundle("app", "app", {"a": "1"})
    scene.repo.commit()
    with serve_ssh(scene.repo) as server:
        key = {"ssh-privatekey": server.private_key.decode()}
        metadata = {"name": "known-hosts", "namespace": "cattle-fleet-system"}
        hosts = {"known_hosts": server.known_hosts.decode()}
        upstream.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cattle-fleet-system"}},
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": hosts},
            secret(here, "git", key, type="kubernetes.io/ssh-auth"),
        )
        upstream.put("Cluster", "here", spec={})
        upstream.put(
            "GitRepo", "r", spec={"repo": server.url, "targets": EVERYWHERE, "clientSecretName": "git"}
        )
        where = "--from-fleet", here, "--agent-namespace", here, "--kubeconfig", pod
        rendered = fleetns("render", *where, "-o", "json", code=0)
    assert [bundle["labels"] for bundle in rendered.json["bundles"]] == [{"a": "1"}]
