"""The rules of docs/reference/rules.md, through the installed command on the real server."""

import shlex

import pytest

from tests.support.scene import ENFORCE, fleet_object, fleetns, impersonated, install_crds, settings


def delete_account(cluster, name):
    cluster.delete(f"/api/v1/namespaces/{cluster.agent_namespace}/serviceaccounts/{name}")


def lose_ledger(scene):
    for shard in scene.ledger():
        scene.cluster.delete("/api/v1/namespaces/{namespace}/configmaps/{name}".format(**shard["metadata"]))


class TestDeclaredKeysHoldAndDroppedKeysGo:
    def test_through_edits_to_an_empty_map(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"team": "a", ENFORCE: "baseline"}, {"note": "hello"})
        scene.sync()
        assert cluster.labels(ns) == {"team": "a", ENFORCE: "baseline"}
        assert cluster.annotations(ns) == {"note": "hello"}
        assert cluster.owners(ns, "team") == {scene.repo.manager("app")}

        scene.repo.bundle("app", ns, {"team": "b"})
        assert scene.sync().changes == [
            ("prune", ENFORCE, "baseline", None),
            ("update", "team", "a", "b"),
            ("prune", "note", "hello", None),
        ]
        scene.repo.bundle("app", ns)
        scene.sync()
        assert cluster.labels(ns) == cluster.annotations(ns) == {}

    @pytest.mark.parametrize("how", ["deleted", "unmatched", "moved"])
    def test_when_the_bundle_leaves(self, scene, cluster, how):
        ns, other = cluster.namespace(), cluster.namespace()
        scene.repo.bundle("app", ns, {ENFORCE: "baseline"})
        scene.repo.bundle("keyless", other)
        scene.sync()
        if how == "deleted":
            scene.repo.remove("app")
        elif how == "unmatched":
            scene.repo.bundle("app", ns, {ENFORCE: "baseline"}, overrideTargets=[{"clusterName": "far"}])
        else:
            scene.repo.bundle("app", other, {ENFORCE: "baseline"})
        scene.sync()
        assert cluster.labels(ns) == {}
        assert cluster.labels(other) == ({ENFORCE: "baseline"} if how == "moved" else {})

    def test_paused_freezes_and_keep_resources_keeps(self, scene, cluster):
        frozen, kept = cluster.namespace(), cluster.namespace()
        scene.repo.bundle("frozen", frozen, {"a": "1"})
        scene.repo.bundle("kept", kept, {"a": "1"}, keepResources=True)
        scene.sync()
        scene.repo.bundle("frozen", frozen, {"b": "2"}, paused=True)
        scene.repo.remove("kept")
        assert sorted(scene.sync().reasons("warnings")) == ["Kept", "Paused"]
        lose_ledger(scene)
        scene.sync()
        assert cluster.labels(frozen) == cluster.labels(kept) == {"a": "1"}
        assert cluster.owners(kept, "a") == set()

    def test_any_text_arrives_unchanged(self, scene, cluster):
        ns = cluster.namespace()
        texts = {"a": '🙂 é\n\t"\\ \x85\u2028\x7f\x1b[31m\ufeff 漢 ＡＢ', "b": "", "c": "true", "d": " x  y "}  # noqa: RUF001
        scene.repo.bundle("app", ns, annotations=texts)
        scene.sync()
        assert cluster.annotations(ns) == texts
        scene.diff(code=0)


class TestOtherPeoplesKeys:
    def test_are_never_touched_and_a_shared_one_stays(self, scene, cluster):
        ns = cluster.namespace(labels={"theirs": "1", "shared": "1"})
        scene.repo.bundle("app", ns, {"shared": "1", "ours": "1"})
        scene.sync()
        scene.repo.bundle("app", ns)
        (kept,) = (w for w in scene.sync().json["warnings"] if w["reason"] == "Kept")
        assert "label shared" in kept["message"] and "kubectl-label" in kept["message"]
        assert cluster.labels(ns) == {"theirs": "1", "shared": "1"}

    def test_a_dropped_key_goes_though_fleet_shares_it_or_took_it(self, scene, cluster):
        ns = cluster.namespace(labels={"shared": "1", "name": "helm"}, manager="fleetagent")
        scene.repo.bundle("app", ns, {"shared": "1", "taken": "1"})
        scene.sync()
        cluster.edit(ns, {"taken": "2"}, manager="fleetagent")
        scene.repo.bundle("app", ns)
        scene.sync()
        assert cluster.labels(ns) == {"name": "helm"}

    def test_unless_the_namespace_is_in_a_helm_release(self, scene, cluster):
        ns = cluster.namespace(
            labels={"a": "1"}, annotations={"meta.helm.sh/release-name": "app"}, manager="fleetagent"
        )
        scene.repo.bundle("app", ns, {"a": "1"})
        scene.sync()
        scene.repo.bundle("app", ns)
        assert "Helm release" in scene.sync("--prune-leftovers").out
        assert cluster.labels(ns) == {"a": "1"}

    def test_leftovers_are_reported_and_removed_on_request(self, scene, cluster):
        ns = cluster.namespace(labels={"old": "1", "name": "helm"}, manager="fleetagent")
        scene.repo.bundle("app", ns)
        assert scene.sync().reasons("warnings") == ["Leftover"]
        scene.repo.write("broken/fleet.yaml", "{")
        scene.sync("--prune-leftovers", code=2)
        assert "old" in cluster.labels(ns)
        scene.repo.remove("broken")
        scene.sync("--prune-leftovers")
        assert cluster.labels(ns) == {"name": "helm"}

    def test_long_names_make_a_manager_that_fits_and_still_prunes(self, scene, cluster):
        ns, scene.repo.name = cluster.namespace(), scene.repo.name + "r" * 60
        scene.repo.bundle("app", ns, {"a": "1"}, name="b" * 100)
        scene.repo.bundle("keyless", ns)
        scene.sync()
        (manager,) = cluster.owners(ns, "a")
        assert [(len(part), part[-9]) for part in manager.split("/")[1:]] == [(56, "~"), (63, "~")]
        lose_ledger(scene)
        scene.repo.remove("app")
        cluster.account("repo-account", [ns])
        scene.sync("--service-account", "repo-account")
        assert cluster.labels(ns) == {}


class TestGivingBack:
    def test_a_displaced_level_returns_but_an_ordinary_label_does_not(self, scene, cluster):
        ns = cluster.namespace(labels={ENFORCE: "restricted", "team": "theirs"})
        for level in ("privileged", "baseline"):
            scene.repo.bundle("app", ns, {ENFORCE: level, "team": "ours"})
            scene.sync()
        scene.repo.bundle("app", ns)
        scene.sync()
        assert cluster.labels(ns) == {ENFORCE: "restricted"}
        assert cluster.owners(ns, ENFORCE) == {"fleetns-restored"}
        scene.diff(code=0)

    def test_the_debt_follows_the_key_to_another_repo(self, scene, cluster):
        ns, other = cluster.namespace(labels={ENFORCE: "restricted"}), scene.new_repo()
        for repo, labels in [
            (scene.repo, {ENFORCE: "baseline"}),
            (other, {ENFORCE: "baseline"}),
            (scene.repo, {}),
        ]:
            repo.bundle("app", ns, labels)
            scene.sync(repo=repo)
        assert cluster.labels(ns) == {ENFORCE: "baseline"}
        other.bundle("app", ns)
        scene.sync(repo=other)
        assert cluster.labels(ns) == {ENFORCE: "restricted"}

    @pytest.mark.parametrize("level", ["baseline", "privileged"])
    def test_a_tenant_without_rights_neither_takes_nor_blocks_the_debt(self, scene, cluster, level):
        ns, tenant = cluster.namespace(labels={ENFORCE: "restricted"}), scene.new_repo()
        cluster.account("outsider")
        floor = settings(podSecurity={"floor": "baseline"})
        config = scene.configure(scene.repo.git_repo(), tenant.git_repo(serviceAccount="outsider"), floor)
        tenant.bundle("app", ns, {ENFORCE: level})
        tenant.commit()
        for labels in ({ENFORCE: "baseline"}, {}):
            scene.repo.bundle("app", ns, labels)
            scene.repo.commit()
            cluster.edit(ns, {} if labels else {ENFORCE: None}, manager="fleetagent")
            scene.command("sync", *config, code=2)
        assert cluster.labels(ns) == {ENFORCE: "restricted"}
        assert [shard["data"]["repo"] for shard in scene.ledger()] == [scene.repo.name]

    def test_nothing_is_owed_to_fleet_or_to_a_re_created_namespace(self, scene, cluster):
        fleets = cluster.namespace(labels={ENFORCE: "privileged"}, manager="fleetagent")
        reborn = cluster.namespace(labels={ENFORCE: "privileged"})
        scene.repo.bundle("a", fleets, {ENFORCE: "baseline"})
        scene.repo.bundle("b", reborn, {ENFORCE: "baseline"})
        scene.sync()
        cluster.remove_namespace(reborn)
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": reborn}})
        scene.sync()
        scene.repo.bundle("a", fleets)
        scene.repo.bundle("b", reborn)
        scene.sync()
        assert cluster.labels(fleets) == cluster.labels(reborn) == {}


class TestIdentity:
    def test_the_named_account_then_fleet_default_then_itself(self, scene, cluster):
        named, unnamed = cluster.namespace(), cluster.namespace()
        cluster.account("tenant", [named])
        scene.repo.bundle("named", named, {"a": "1"}, serviceAccount="tenant")
        scene.repo.bundle("unnamed", unnamed, {"a": "1"})
        mark = cluster.mark()
        assert scene.sync("--never-as-self", code=2).reasons() == ["AccountRequired"]
        assert scene.sync().reasons("warnings") == ["WritesAsItself"]
        cluster.account("fleet-default", "*")
        scene.repo.bundle("unnamed", unnamed, {"a": "2"})
        scene.repo.remove("named")
        assert scene.sync().reasons("warnings") == []
        writes = [
            (e["objectRef"]["name"], e["user"]["username"], impersonated(e)) for e in cluster.writes(mark)
        ]
        assert [(user, who) for ns, user, who in writes if ns == named] == [("admin", "tenant")] * 2
        assert [who for ns, _, who in writes if ns == unnamed] == [None, "fleet-default"]

    @pytest.mark.parametrize("verb", ["diff", "sync"])
    def test_a_refusal_is_never_retried_with_more_rights(self, scene, cluster, verb):
        ns, other = cluster.namespace(), cluster.namespace()
        cluster.account("tenant", [other])
        scene.repo.bundle("greedy", ns, {"a": "1"}, serviceAccount="tenant")
        scene.repo.bundle("modest", other, {"a": "1"}, serviceAccount="tenant")
        mark = cluster.mark()
        run = getattr(scene, verb)(code=2)
        assert f"{cluster.agent_namespace}/tenant may not patch namespace {ns}" in run.err
        assert f"resourceNames: [{ns}], verbs: [patch]" in run.err
        assert [change["namespace"] for change in run.json["changes"]] == [other]
        patches = [
            e for e in cluster.plane.audit()[mark:] if e["verb"] == "patch" and e["objectRef"]["name"] == ns
        ]
        assert [impersonated(event) for event in patches] == ["tenant"]
        assert cluster.labels(ns) == {}

    def test_a_deleted_account_is_not_used_though_its_bindings_remain(self, scene, cluster):
        ns = cluster.namespace()
        cluster.account("fleet-default", "*")
        cluster.account("tenant", [ns])
        scene.repo.bundle("app", ns, {"a": "1"}, {"b": "2"}, serviceAccount="tenant")
        scene.repo.bundle("keyless", ns)
        scene.sync()
        delete_account(cluster, "tenant")
        mark = cluster.mark()
        scene.repo.bundle("app", ns, {"a": "changed"}, serviceAccount="tenant")
        assert scene.sync(code=2).reasons() == ["AccountMissing"]
        scene.repo.remove("app")
        error = scene.sync(code=2).err
        assert f"kubectl label namespace {ns} a- && kubectl annotate namespace {ns} b-" in error
        assert cluster.writes(mark) == []

        fleetns(*shlex.split(error.partition("in place: fleetns")[2]), *scene.where(), code=0)
        scene.sync()
        assert (cluster.labels(ns), cluster.owners(ns, "a")) == ({"a": "1"}, set())

    def test_a_prune_does_not_fall_back_to_itself_when_fleet_default_goes(self, scene, cluster):
        ns = cluster.namespace()
        cluster.account("fleet-default", "*")
        scene.repo.bundle("app", ns, {"a": "1"})
        scene.sync()
        delete_account(cluster, "fleet-default")
        scene.repo.remove("app")
        assert scene.sync("--allow-empty", code=2).reasons() == ["AccountMissing"]
        assert cluster.labels(ns) == {"a": "1"}

    def test_a_slip_in_the_agents_namespace_does_not_make_it_write_as_itself(self, scene, cluster):
        ns = cluster.namespace()
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "cattle-fleet-system"}})
        scene.repo.bundle("app", ns, {"a": "1"})
        where = "--kubeconfig", cluster.plane.kubeconfig, "--agent-namespace", "cattle-fleet-sytem"
        assert "but cattle-fleet-system does" in fleetns("sync", scene.repo.path, *where, code=2).err
        assert cluster.labels(ns) == {}

    def test_policy_can_require_an_account(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"a": "1"})
        policy = fleet_object("Policy", "p", requireServiceAccount=True)
        assert scene.sync(*scene.configure(scene.repo.git_repo(), policy), code=2).reasons() == [
            "PolicyViolation"
        ]
        assert cluster.labels(ns) == {}

    def test_a_bundle_cannot_open_the_namespace_selector_for_itself(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("app", ns, {"tenant": "a", "x": "1"})
        gate = fleet_object(
            "GitRepoRestriction", "r", allowedTargetNamespaceSelector={"matchLabels": {"tenant": "a"}}
        )
        config = scene.configure(scene.repo.git_repo(targetNamespace=ns), gate)
        assert scene.sync(*config, code=2).reasons() == ["PolicyViolation"]
        assert cluster.labels(ns) == {}
        cluster.edit(ns, {"tenant": "a"})
        scene.sync(*config)
        assert cluster.labels(ns) == {"tenant": "a", "x": "1"}


class TestSharedNamespaces:
    def test_get_the_union_and_the_holder_keeps_a_contested_key(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("z", ns, {"held": "z", "z": "1"})
        scene.sync()
        scene.repo.bundle("z", ns, {"held": "z", "new": "z", "z": "1"})
        scene.repo.bundle("a", ns, {"held": "a", "new": "a", "a": "1"})
        run = scene.sync(code=2)
        assert all(f"{scene.repo.name}-{b}" in e["message"] for e in run.json["errors"] for b in "az")
        assert cluster.labels(ns) == {"held": "z", "a": "1", "z": "1"}
        cluster.edit(ns, {"held": None})
        scene.sync(code=2)
        assert cluster.labels(ns)["held"] == "z"

    def test_a_bundle_that_may_not_write_blocks_nobody(self, scene, cluster):
        ns = cluster.namespace()
        cluster.account("outsider")
        scene.repo.bundle("a", ns, {ENFORCE: "privileged"}, serviceAccount="outsider")
        scene.repo.bundle("b", ns, {ENFORCE: "restricted"})
        assert scene.sync(code=2).reasons() == ["Forbidden"]
        assert cluster.labels(ns) == {ENFORCE: "restricted"}

    def test_a_rename_adopts_before_it_lets_go(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("a", ns, {ENFORCE: "restricted"})
        scene.sync()
        since = cluster.get(f"/api/v1/namespaces/{ns}")["metadata"]["resourceVersion"]
        scene.repo.remove("a")
        cluster.account("outsider")
        scene.repo.bundle("z", ns, {ENFORCE: "restricted"}, serviceAccount="outsider")
        scene.sync(code=2)
        scene.repo.bundle("z", ns, {ENFORCE: "restricted"})
        assert scene.diff().changes == scene.sync().changes == []
        assert cluster.owners(ns, ENFORCE) == {scene.repo.manager("z")}
        assert [labels.get(ENFORCE) for labels in cluster.label_history(ns, since)] == ["restricted"] * 2


class TestNotKnowing:
    @pytest.fixture
    def ns(self, scene, cluster):
        ns = cluster.namespace()
        scene.repo.bundle("apps/a", ns, {"a": "1"})
        scene.repo.bundle("apps/b", ns, {"b": "1"})
        scene.sync()
        return ns

    def test_an_unreadable_file_holds_prunes_but_not_other_bundles(self, scene, cluster, ns):
        other = cluster.namespace()
        scene.repo.write("apps/a/fleet.yaml", "namespaceLabels:\n  a: [\n")
        scene.repo.remove("apps/b")
        scene.repo.bundle("apps/c", other, {"c": "1"})
        assert "apps/a/fleet.yaml:" in scene.sync("--allow-empty", code=2).err
        assert (cluster.labels(ns), cluster.labels(other)) == ({"a": "1", "b": "1"}, {"c": "1"})

    def test_a_key_that_may_have_moved_to_a_broken_bundle_stays(self, scene, cluster, ns):
        scene.repo.bundle("apps/a", ns)
        scene.repo.bundle("apps/b", ns, {"a": "1", "b": "not a label value"})
        scene.sync(code=2)
        assert cluster.labels(ns) == {"a": "1", "b": "1"}

    def test_a_level_that_may_have_moved_to_a_new_broken_bundle_stays(self, scene, cluster, ns):
        scene.repo.bundle("apps/a", ns, {"a": "1", ENFORCE: "restricted"})
        scene.sync()
        scene.repo.bundle("apps/a", ns)
        scene.repo.bundle("apps/new", ns, {ENFORCE: "restrcted"})
        scene.sync(code=2)
        assert cluster.labels(ns) == {"b": "1", ENFORCE: "restricted"}

    def test_a_key_that_fleet_took_from_another_repo_stays(self, scene, cluster, ns):
        scene.repo.bundle("apps/a", ns)
        scene.sync()
        other = scene.new_repo()
        other.bundle("app", ns, {"a": "2"})
        scene.sync(repo=other)
        cluster.edit(ns, {"a": "3"}, manager="fleetagent")
        assert scene.sync().changes == []

    def test_a_failed_fetch_prunes_nothing(self, scene, cluster, ns):
        run = scene.command(
            "sync", "http://127.0.0.1:1/x.git", "--name", scene.repo.name, "--allow-empty", code=2
        )
        assert run.reasons() == ["FetchFailed"]
        assert cluster.labels(ns) == {"a": "1", "b": "1"}

    def test_an_empty_repo_prunes_only_when_allowed(self, scene, cluster, ns):
        scene.repo.remove("apps")
        assert "--allow-empty" in scene.sync(code=2).err
        assert cluster.labels(ns) == {"a": "1", "b": "1"}
        scene.sync("--allow-empty")
        assert cluster.labels(ns) == {}

    def test_other_paths_repos_and_unnamed_sources_are_left_alone(self, scene, cluster, ns):
        scene.repo.remove("apps/b")
        scene.sync("--path", "apps/a")
        other = scene.new_repo()
        other.bundle("x", ns)
        scene.sync("--allow-empty", repo=other)
        assert "--name" in scene.command("sync", scene.repo.path).out
        assert cluster.labels(ns) == {"a": "1", "b": "1"}
        scene.sync("--path", "apps/*")
        assert cluster.labels(ns) == {"a": "1"}

    def test_without_the_ledger_the_field_managers_drive_pruning(self, scene, cluster, ns):
        lose_ledger(scene)
        scene.repo.remove("apps/b")
        cluster.account("repo-account", [ns])
        mark = cluster.mark()
        scene.sync("--service-account", "repo-account")
        assert cluster.labels(ns) == {"a": "1"}
        assert [impersonated(event) for event in cluster.writes(mark)] == ["repo-account"]


class TestMissingNamespaces:
    def test_are_pending_and_not_a_difference(self, scene, cluster):
        ns = cluster.unique("late")
        scene.repo.bundle("app", ns, {"a": "1"})
        assert [each["namespace"] for each in scene.diff().json["pending"]] == [ns]
        scene.sync()
        assert cluster.get(f"/api/v1/namespaces/{ns}") is None

    def test_are_created_in_one_write_as_the_account_and_never_deleted(self, scene, cluster):
        ns = cluster.unique("new")
        cluster.account("tenant", [ns])
        scene.repo.bundle("app", ns, {ENFORCE: "restricted"}, serviceAccount="tenant")
        assert "verbs: [create]" in scene.sync("--create-namespaces", code=2).err
        cluster.account("tenant", may_create=True)
        mark = cluster.mark()
        assert scene.diff("--create-namespaces", code=1).json["created"] == [ns]
        scene.sync("--create-namespaces")
        assert [impersonated(event) for event in cluster.writes(mark)] == ["tenant"]
        assert cluster.labels(ns) == {ENFORCE: "restricted"}
        scene.repo.remove("app")
        scene.sync("--allow-empty")
        assert cluster.get(f"/api/v1/namespaces/{ns}")["status"]["phase"] == "Active"

    def test_are_not_created_where_policy_forbids(self, scene, cluster):
        ns = cluster.unique("new")
        cluster.account("tenant", "*", may_create=True)
        scene.repo.bundle("app", ns, {"a": "1"})
        policy = fleet_object("Policy", "p", requireServiceAccount=True)
        config = scene.configure(scene.repo.git_repo(serviceAccount="tenant"), policy)
        assert "policy" in scene.sync("--create-namespaces", *config).json["pending"][0]["message"]
        assert cluster.get(f"/api/v1/namespaces/{ns}") is None


def test_no_difference_no_write(scene, cluster):
    install_crds(cluster)
    ns = cluster.namespace(labels={ENFORCE: "baseline", "same": "1"})
    scene.repo.bundle("app", ns, {ENFORCE: "restricted", "same": "1"})
    scene.repo.bundle("pending", cluster.unique("late"), {"a": "1"})
    for _ in range(2):
        mark = cluster.mark()
        preview = scene.diff(code=1)
        assert cluster.writes(mark, None) == []
        assert scene.sync().json["changes"] == preview.json["changes"]
        mark = cluster.mark()
        assert scene.sync().changes == scene.diff(code=0).changes == []
        assert {e["verb"] for e in cluster.plane.audit()[mark:] if e["user"]["username"] == "admin"} == {
            "list"
        }
        scene.repo.bundle("app", ns)


def test_nothing_is_silent(scene, cluster):
    strict, lax = cluster.namespace(labels={"same": "1"}), cluster.namespace(labels={ENFORCE: "restricted"})
    cluster.privileged_pod(strict, "root-shell")
    scene.repo.bundle("strict", strict, {ENFORCE: "baseline", "same": "1"})
    scene.repo.bundle("lax", lax, {ENFORCE: "baseline"})
    result = scene.diff(code=1).json
    changes = {change["namespace"]: change for change in result["changes"]}
    assert (changes[strict]["podSecurity"], changes[lax]["podSecurity"]) == ("tightening", "weakening")
    assert "taken from kubectl-label" in changes[lax]["note"]
    assert any("root-shell" in warning["message"] for warning in result["warnings"])
    assert ["label same" in note["message"] for note in result["notes"]] == [True]
