"""--from-fleet and --from-agent, with a second control plane as the management cluster."""

import gzip
import json
from base64 import b64encode
from contextlib import closing

import pytest

import fleetns as library
from fleetns._api.assembly import read_once
from fleetns._config.flags import Flags
from fleetns._kube.connections import Connections
from tests.support.chart import DEPLOY, IMAGE, helm_release, install_chart, may
from tests.support.cluster import Cluster, eventually
from tests.support.fleet import fleet_crds
from tests.support.gitservers import serve_http, serve_https, serve_ssh
from tests.support.scene import (
    ENFORCE,
    FLEET_API,
    fleet_object,
    fleetns,
    impersonated,
    install_crds,
    settings,
)
from tests.support.upstream import rule, secret

EVERYWHERE = [{"clusterSelector": {}}]
MAPPED_KINDS = ["gitrepos", "policies", "gitreporestrictions", "helmops", "bundles"]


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
        flags = upstream.flags("Policy")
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


def declaring(ns, labels, **more):
    chart = {"repo": "oci://charts.test/app", "values": {"password": "hunter2"}}
    return {"defaultNamespace": ns, "namespaceLabels": labels, "targets": EVERYWHERE, "helm": chart, **more}


class TestBesidesGitRepos:
    """HelmOps, plain Bundles and BundleNamespaceMappings."""

    @pytest.fixture(autouse=True)
    def _here(self, upstream):
        upstream.put("Cluster", "here", spec={})

    @pytest.fixture
    def map_here(self, upstream):
        """Makes a namespace, with a mapping that is named like those of all the others."""
        made = []

        def map_here(**labels):
            made.append(upstream.namespace("team"))
            selector = {"matchLabels": labels or {"kubernetes.io/metadata.name": upstream.agent_namespace}}
            upstream.put(
                "BundleNamespaceMapping", "m", made[-1], bundleSelector={}, namespaceSelector=selector
            )
            return made[-1]

        yield map_here
        for team in made:
            upstream.plane.request("DELETE", upstream.path("BundleNamespaceMapping", "m", team))

    def test_they_are_followed_and_pruned_as_gitrepos_are(self, scene, cluster, upstream):
        install_crds(cluster)
        ns, (chart, plain, other) = cluster.namespace(), (cluster.unique(each) for each in "cpo")
        cluster.account("tenant", [ns])
        upstream.put("Policy", "p", helmOp={"defaultServiceAccount": "tenant"})
        upstream.put("HelmOp", chart, spec=declaring(ns, {"chart": "1"}))
        upstream.put("HelmOp", other, spec=declaring(ns, {"other": "1"}))
        upstream.put("Bundle", plain, spec=declaring(ns, {"plain": "1"}, serviceAccount="tenant"))
        upstream.put("Bundle", "ranchers", spec=declaring(ns, {}))
        for name, label in ((chart, "fleet-helm-name"), ("from-git", "repo-name")):
            made = fleet_object("Bundle", name, upstream.agent_namespace, spec=declaring(ns, {"twice": "1"}))
            made["metadata"]["labels"] = {f"fleet.cattle.io/{label}": name}
            upstream.apply(made)
        mark = cluster.mark()
        sidecar = scene.sidecar(*upstream.flags(), "--prune-delay", "300ms")
        eventually(lambda: cluster.labels(ns) == {"chart": "1", "other": "1", "plain": "1"})
        assert cluster.owners(ns, "chart") == {f"fleetns/helmop.{chart}/{chart}"}
        eventually(lambda: scene.ready(chart).get("reason") == "Applied")

        upstream.put("HelmOp", chart, spec=declaring(ns, {"chart": "2", "not a key": "1"}))
        eventually(
            lambda: f"HelmOp {upstream.agent_namespace}/{chart}: spec." in scene.ready(chart)["message"]
        )
        upstream.delete(upstream.path("Bundle", plain))
        eventually(lambda: "no plain Bundle left" in scene.ready(plain)["message"])
        assert cluster.labels(ns) == {"chart": "1", "other": "1", "plain": "1"}

        upstream.put("HelmOp", chart, spec=declaring(ns, {"next": "1"}))
        upstream.delete(upstream.path("HelmOp", other))
        eventually(lambda: cluster.labels(ns) == {"next": "1", "plain": "1"})
        upstream.put("Policy", "p", helmOp={"allowedHelmRepoPatterns": ["oci://other.test/.*"]})
        eventually(lambda: scene.ready(chart).get("reason") == "PolicyViolation")
        assert cluster.labels(ns) == {"next": "1", "plain": "1"}
        assert {impersonated(event) for event in cluster.writes(mark)} == {"tenant"}
        assert "hunter2" not in sidecar.log
        cluster.remove_namespace(ns)

    def test_a_mapping_brings_another_namespaces_repos_under_that_ones_policy(
        self, scene, cluster, upstream, map_here
    ):
        install_crds(cluster)
        ns, repo, opened = cluster.namespace(), scene.repo, {upstream.unique("open"): "yes"}
        cluster.account("tenant", [ns])
        repo.bundle("app", ns, {"git": "1"})
        repo.commit()
        sidecar = scene.sidecar(*upstream.flags(account="reader"), "--prune-delay", "300ms")
        team, second = map_here(**opened), map_here()
        for each in (team, second):
            upstream.grant("reader", [rule("fleet.cattle.io", MAPPED_KINDS, "list", "watch")], each)
        upstream.put("Bundle", "plain", second, spec=declaring(ns, {"second": "1"}))
        upstream.put("Policy", "p", team, gitRepo={"defaultServiceAccount": "tenant"})
        with serve_http(repo) as server:
            spec = {"repo": server.url, "targets": EVERYWHERE, "disablePolling": True}
            upstream.put("GitRepo", repo.name, team, spec=spec)
            eventually(lambda: cluster.labels(ns) == {"second": "1"})
            assert server.requests == []

            mark = cluster.mark()
            upstream.edit(upstream.agent_namespace, opened)
            eventually(lambda: cluster.labels(ns) == {"second": "1", "git": "1"})
            assert cluster.owners(ns, "git") == {f"fleetns/mapped.{team}.{repo.name}/{repo.name}-app"}
            repo.bundle("app", ns, {"git": "2"})
            status = {"status": {"commit": repo.commit()}}
            upstream.patch(upstream.path("GitRepo", repo.name, team) + "/status", status)
            eventually(lambda: cluster.labels(ns)["git"] == "2")

            path, slip = upstream.path("BundleNamespaceMapping", "m", team), [{"key": "a", "operator": "Is"}]
            upstream.patch(path, {"bundleSelector": {"matchExpressions": slip}})
            eventually(lambda: f"{team}/m is invalid" in scene.ready(f"{repo.name}-app")["message"])
            assert "bundleSelector.matchExpressions[0].operator" in sidecar.log
            assert cluster.labels(ns) == {"second": "1", "git": "2"}
            upstream.delete(path)
            eventually(lambda: cluster.labels(ns) == {"second": "1"})
        assert {impersonated(event) for event in cluster.writes(mark)} == {"tenant"}
        cluster.remove_namespace(ns)

    def test_the_chart_and_the_example_give_the_rights(self, cluster, upstream, map_here, tmp_path):
        home, team, ns = upstream.agent_namespace, map_here(), cluster.unique("ns")
        for name, kind, where in (
            ("chart", "HelmOp", home),
            ("plain", "Bundle", home),
            ("theirs", "Bundle", team),
        ):
            upstream.put(kind, name, where, spec=declaring(ns, {name: "1"}))

        def reads_all(account):
            kubeconfig = upstream.plane.kubeconfig_for(home, account)
            result = library.render(from_fleet=home, upstream_kubeconfig=kubeconfig)
            assert (result.errors, result.warnings) == ((), ())
            return {each.name for each in result.bundles} == {"chart", "plain", "theirs"}

        upstream.apply((DEPLOY / "examples/upstream-rbac.yaml").read_text().replace("fleet-default", home))
        upstream.grant("fleetns-reader", [rule("fleet.cattle.io", MAPPED_KINDS, "list", "watch")], team)
        eventually(lambda: reads_all("fleetns-reader"))

        upstream.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cattle-system"}})
        source = {"mode": "fromFleet", "fleetNamespace": home, "mappedNamespaces": [team]}
        with helm_release(upstream, tmp_path) as upgrade:
            upgrade({"image": IMAGE, "source": source})
            eventually(lambda: reads_all("fleetns"))
            user = f"system:serviceaccount:{home}:fleetns"
            eventually(
                lambda: may(upstream, user, "get", "secrets", namespace="cattle-system", name="tls-ca")
            )
            assert not may(upstream, user, "get", "secrets", namespace="cattle-system", name="tls-rancher")

    def test_each_lacking_right_is_told_and_costs_only_what_needs_it(
        self, scene, cluster, upstream, map_here
    ):
        ns, opened = cluster.namespace(), {upstream.unique("open"): "yes"}
        upstream.edit(upstream.agent_namespace, opened)
        team = map_here(**opened)
        for name, kind, where in (
            ("chart", "HelmOp", None),
            ("plain", "Bundle", None),
            ("theirs", "Bundle", team),
        ):
            upstream.put(kind, name, where, spec=declaring(ns, {name: "1"}))

        def rendered(*without, in_team=MAPPED_KINDS):
            account = upstream.unique("reader")
            _, workspace, _, kubeconfig = upstream.flags(*without, account=account)
            upstream.grant(account, [rule("fleet.cattle.io", in_team, "list", "watch")], team)
            result = library.render(from_fleet=workspace, upstream_kubeconfig=kubeconfig)
            assert result.errors == ()
            return {each.name for each in result.bundles}, " ".join(each.remedy for each in result.warnings)

        assert rendered() == ({"chart", "plain", "theirs"}, "")
        for (names, remedy), expected, advice in (
            (rendered("HelmOp"), {"plain", "theirs"}, f"helmops in {upstream.agent_namespace}"),
            (rendered("BundleNamespaceMapping"), {"chart", "plain"}, "bundlenamespacemappings in all"),
            (rendered("Namespace"), {"chart", "plain"}, "Namespace"),
            (rendered(in_team=["gitrepos", "helmops", "bundles"]), {"chart", "plain"}, "watch policies"),
        ):
            assert names == expected and advice in remedy

    def test_an_account_with_the_first_releases_rights_prunes_as_it_did_and_nothing_unseen(
        self, scene, cluster, upstream, map_here
    ):
        install_crds(cluster)
        ns, team, chart = cluster.namespace(), map_here(), cluster.unique("chart")
        scene.repo.bundle("app", ns, {"git": "1"})
        scene.repo.commit()
        upstream.put("HelmOp", chart, spec=declaring(ns, {"chart": "1"}))
        upstream.put("Bundle", "theirs", team, spec=declaring(ns, {"theirs": "1"}))
        eager = "--allow-empty", "--prune-delay", "0s"
        with serve_http(scene.repo) as server:
            upstream.put("GitRepo", scene.repo.name, spec={"repo": server.url, "targets": EVERYWHERE})
            flags = (
                "--from-fleet",
                upstream.agent_namespace,
                "--upstream-kubeconfig",
                upstream.plane.kubeconfig,
            )
            first = scene.sidecar(*flags, *eager)
            eventually(lambda: cluster.labels(ns) == {"git": "1", "chart": "1", "theirs": "1"})
            first.terminate()
            sidecar = scene.sidecar(*upstream.flags("HelmOp", "Bundle", "BundleNamespaceMapping"), *eager)
            upstream.delete(upstream.path("GitRepo", scene.repo.name))
            eventually(lambda: "git" not in cluster.labels(ns))
        eventually(lambda: "list and watch helmops, bundles" in scene.ready(chart)["message"])
        eventually(lambda: "list and watch bundlenamespacemappings" in scene.ready("theirs")["message"])
        assert cluster.labels(ns) == {"chart": "1", "theirs": "1"}
        assert sidecar.metric("fleetns_configuration_valid") == 1 and "are not applied" in sidecar.log
        cluster.remove_namespace(ns)


def test_an_invalid_cluster_group_stops_only_the_bundles_that_depend_on_it(scene, cluster, upstream):
    free, dependent, pinned = (cluster.namespace() for _ in range(3))
    in_group = {"clusterGroup": "prod", "namespaceLabels": {"tier": "prod"}}
    scene.repo.bundle("free", free, {"a": "1"})
    scene.repo.bundle("dependent", dependent, {}, targetCustomizations=[in_group])
    scene.repo.commit()
    upstream.put("Cluster", "here", spec={})
    upstream.put("ClusterGroup", "prod", spec={"selector": {}})
    flags = upstream.flags()
    with serve_http(scene.repo) as server:
        upstream.put("GitRepo", scene.repo.name, spec={"repo": server.url, "targets": EVERYWHERE})
        scene.command("sync", *flags)
        slip = {"matchExpressions": [{"key": "env", "operator": "In"}]}
        upstream.put("ClusterGroup", "prod", spec={"selector": slip})
        scene.repo.bundle("free", free, {"a": "2"})
        scene.repo.commit()
        pins = scene.configure(settings(pins=[{"namespaces": [pinned], "labels": {"pinned": "1"}}]))
        run = scene.command("sync", *flags, *pins, code=2)
    assert list(map(cluster.labels, (free, dependent, pinned))) == [
        {"a": "2"},
        {"tier": "prod"},
        {"pinned": "1"},
    ]
    assert {each["bundle"] for each in run.json["errors"]} == {f"{scene.repo.name}-dependent"}
    assert "the operator In needs values" in run.out
    cluster.remove_namespace(pinned)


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

    def test_a_level_does_not_wait_for_fleet_and_status_says_what_fleet_waits_for(
        self, scene, cluster, upstream
    ):
        install_crds(cluster)
        ns, deployments = cluster.namespace(), upstream.register(cluster)
        upstream.deploy(deployments, "waiting", ns, {ENFORCE: "restricted"})
        fail(upstream, deployments, "waiting", "dependent bundle(s) are not ready: [db]")
        library.sync(from_agent=True, prune_delay=0, **scene.options())
        assert cluster.labels(ns) == {ENFORCE: "restricted"}
        status = library.status(**scene.options())
        assert ["not ready: [db]" in each.message for each in status.warnings] == [True]
        cluster.remove_namespace(ns)

    def test_only_a_git_source_creates_a_namespace_that_helm_may_not(self, scene, cluster, upstream):
        """In a BundleDeployment, a Policy's ban looks the same as the author's `createNamespace: false`."""
        ns, deployments = cluster.unique("new"), upstream.register(cluster)
        options = {"defaultNamespace": ns, "namespaceLabels": {"a": "1"}, "createNamespace": False}
        upstream.put(
            "BundleDeployment", "new", deployments, spec={"deploymentID": "s-1:a", "options": options}
        )
        result = library.sync(from_agent=True, create_namespaces=True, prune_delay=0, **scene.options())
        assert cluster.get(f"/api/v1/namespaces/{ns}") is None
        assert ["webhook" in each.message for each in result.pending if each.namespace == ns] == [True]
        scene.repo.bundle("new", ns, {"a": "1"}, createNamespace=False)
        scene.sync("--create-namespaces")
        assert cluster.labels(ns) == {"a": "1"}


def fail(upstream, deployments, name, message):
    status = {"conditions": [{"type": "Deployed", "status": "False", "message": message}]}
    upstream.patch(upstream.path("BundleDeployment", name, deployments) + "/status", {"status": status})


def test_every_source_with_files_tells_of_the_keys_that_namespace_manifests_set(scene, upstream):
    manifest = json.dumps(
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "web", "labels": {"a": "2"}}}
    )
    scene.repo.bundle("app", "web", {"b": "1"})
    scene.repo.write("app/namespace.json", manifest)
    scene.repo.commit()
    packed = {"encoding": "base64+gz", "content": b64encode(gzip.compress(manifest.encode())).decode()}
    upstream.put("Cluster", "c", spec={})
    upstream.put("Bundle", "plain", spec={"targets": EVERYWHERE, "resources": [packed]})

    def manifests(**options):
        flags = Flags(**scene.options(), **options)
        with closing(Connections(flags)) as connections:
            return {
                (m.bundle, m.key.name, m.value) for _, m in read_once(flags, connections).manifests_of("web")
            }

    in_git = {(f"{scene.repo.name}-app", "a", "2")}
    for source in (
        {"source": scene.repo.path},
        {"source": scene.repo.path, "revision": "HEAD"},
        {"source": scene.repo.url},
    ):
        assert manifests(name=scene.repo.name, **source) == in_git
    with serve_http(scene.repo) as server:
        upstream.put("GitRepo", scene.repo.name, spec={"repo": server.url, "targets": EVERYWHERE})
        from_fleet = {
            "from_fleet": upstream.agent_namespace,
            "upstream_kubeconfig": upstream.plane.kubeconfig,
        }
        assert manifests(**from_fleet) == {*in_git, ("plain", "a", "2")}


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
