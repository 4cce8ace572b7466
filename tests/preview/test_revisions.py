"""The two revisions, the configuration at each, and what they cannot show."""

import json
import os
import re
import shlex

import pytest

import fleetns
from tests.preview.helpers import by_cluster, cluster, git_repo, selector, write
from tests.support.repos import Repo
from tests.support.scene import ENFORCE, fleet_object, settings
from tests.support.scene import fleetns as command

PROD = selector(env="prod")
SHOP = git_repo("shop", PROD, paths=["apps"])
EAST = cluster("east", env="prod")
GONE = {("web", ENFORCE, "restricted", None)}
NEW = {("web", ENFORCE, None, "restricted")}


@pytest.fixture(autouse=True)
def _estate(repo):
    repo.bundle("apps/web", "web", {ENFORCE: "restricted"})
    write(repo, "config/shop.yaml", SHOP)
    write(repo, "config/east.yaml", EAST)
    repo.commit()


def preview(source=None, config=("config",), **options):
    return fleetns.compare(source, base="HEAD", config=config, **options)


def gaps(comparison):
    return " ".join(map(str, comparison.unchecked))


class TestShallowClones:
    @pytest.fixture
    def clone(self, repo, tmp_path):
        """As CI makes it: the newest commit of one branch."""
        repo.git("switch", "--create", "topic")
        repo.bundle("apps/db", "db", {"mine": "1"})
        repo.commit()
        repo.git("switch", "master")
        repo.bundle("apps/web", "web", {"theirs": "1"})
        repo.commit()
        repo.git("tag", "--message=release", "v1.0")
        repo.git("clone", "--depth=1", "--branch=topic", repo.url, tmp_path / "ci")
        return Repo(tmp_path / "ci")

    @pytest.mark.parametrize(
        "base", ["origin/master", "master", "HEAD~1", "topic^", "v1.0", "its id", "fetched"]
    )
    def test_the_command_that_is_given_mends_it(self, repo, clone, base):
        if base == "fetched":
            clone.git("fetch", "--depth=1", "origin", "master:refs/remotes/origin/master")
        base = {"its id": repo.git("rev-parse", "master"), "fetched": "origin/master"}.get(base, base)
        refusal = command("diff", "--base", base, cwd=clone.path, code=2)
        assert "shallow" in refusal.err and not refusal.out
        clone.git(*shlex.split(re.search("`git (.*)`", refusal.err)[1]))
        assert [each.key for each in fleetns.compare(clone.path, base=base).changes] == ["mine"]

    def test_one_that_has_the_merge_base_is_deep_enough(self, clone):
        clone.git("fetch", "--depth=2", "origin", "topic", "master:refs/remotes/origin/master")
        assert [each.key for each in fleetns.compare(clone.path, base="origin/master").changes] == ["mine"]

    def test_an_older_common_commit_is_not_taken_for_a_merge_base_that_is_cut_off(self, repo, tmp_path):
        first, tree = repo.git("rev-parse", "HEAD"), repo.git("write-tree")

        def after(*parents, message):
            return repo.git(
                "commit-tree", tree, "-m", message, *(x for each in parents for x in ("-p", each))
            )

        fork = after(first, message="fork")
        long_way = after(after(after(fork, message="1"), message="2"), message="3")
        repo.git("branch", "topic", after(long_way, first, message="merge"))
        repo.git("branch", "base", after(fork, first, message="later"))
        repo.git("clone", "--depth=2", "--no-single-branch", "--branch=topic", repo.url, tmp_path / "ci")
        with pytest.raises(fleetns.FleetnsError, match="--unshallow"):
            fleetns.compare(tmp_path / "ci", base="origin/base")


def test_histories_with_nothing_in_common(repo):
    repo.git("branch", "other", repo.git("commit-tree", repo.git("write-tree"), "-m", "root"))
    for source in (repo.path, repo.url):
        with pytest.raises(fleetns.FleetnsError, match="no commit in common"):
            fleetns.compare(source, base="other")


class TestConfiguration:
    def test_a_cluster_that_stops_matching_loses_its_keys(self, repo):
        write(repo, "config/east.yaml", cluster("east", env="dev"))
        assert by_cluster(preview()) == {"east": GONE}

    def test_a_new_cluster_gets_all_and_one_that_has_left_is_named(self, repo):
        write(repo, "config/east.yaml", cluster("west", env="prod"))
        found = preview()
        assert by_cluster(found) == {"west": NEW} and "not previewed: east" in gaps(found)

    def test_the_first_clusters_only_describe_what_was_implied(self, repo):
        repo.remove("config/east.yaml")
        repo.commit()
        write(repo, "config/east.yaml", EAST)
        found = preview()
        assert by_cluster(found) == {"east": set()} and "no Clusters" in gaps(found)

    def test_part_of_it_may_come_through_a_pipe(self):
        reading, writing = os.pipe()
        with os.fdopen(writing, "w") as pipe:
            json.dump(cluster("west", env="prod"), pipe)
        with os.fdopen(reading):
            assert preview(config=["config", f"/dev/fd/{reading}"]).unchanged_clusters == ("east", "west")

    def test_the_last_gitrepo_goes(self, repo):
        repo.remove("config/shop.yaml")
        found = preview()
        assert by_cluster(found) == {"east": GONE} and "`run` prunes" in found.warnings[0].message

    def test_a_renamed_gitrepo_changes_nothing(self, repo):
        write(repo, "config/shop.yaml", git_repo("store", PROD, paths=["apps"]))
        assert by_cluster(preview()) == {"east": set()}

    def test_a_helmop_in_it_is_compared_too(self, repo):
        def helm_op(value):
            spec = {"helm": {"repo": "oci://x/y"}, "namespace": "db", "namespaceLabels": {"a": value}}
            return fleet_object("HelmOp", "db", spec={**spec, "targets": [selector(env="dev")]})

        write(repo, "config/db.yaml", helm_op("1"))
        repo.commit()
        write(repo, "config/db.yaml", helm_op("2"))
        assert by_cluster(preview(".")) == {"east": set(), "env=dev": {("db", "a", "1", "2")}}

    def test_pins_change_also_where_no_bundle_is(self, repo):
        write(
            repo,
            "config/s.yaml",
            settings(pins=[{"namespaces": ["default", "cattle-*"], "labels": {"a": "1"}}]),
        )
        found = preview()
        assert by_cluster(found) == {"east": {("default", "a", None, "1")}} and "cattle-*" in gaps(found)

    def test_a_lower_floor_lets_a_level_in(self, repo):
        repo.bundle("apps/web", "web", {ENFORCE: "privileged"})
        write(repo, "config/s.yaml", settings(podSecurity={"floor": "baseline"}))
        repo.commit()
        write(repo, "config/s.yaml", settings())
        assert [(each.new, each.pod_security) for each in preview().changes] == [("privileged", "weakening")]

    def test_it_may_lie_beside_source_or_be_reached_by_symlinks(self, repo, tmp_path):
        write(repo, "config/shop.yaml", git_repo("shop", PROD, paths=["web"]))
        (repo.path / "linked").symlink_to("config")
        (tmp_path / "shortcut").symlink_to(repo.path)
        repo.commit()
        write(repo, "config/east.yaml", cluster("east", env="dev"))
        for config in ("config", "apps/../linked", tmp_path / "shortcut/config"):
            assert by_cluster(preview("apps", [config])) == {"east": GONE}

    def test_with_a_revision_it_is_not_read_from_the_working_tree(self, repo):
        write(repo, "config/east.yaml", "not: [valid")
        repo.write("config/shop.yaml", "{")
        assert by_cluster(preview(".", revision="HEAD")) == {"east": set()}

    def test_a_symlink_in_it_may_not_lead_out_of_the_checkout(self, repo, tmp_path):
        (tmp_path / "private.yaml").write_text("kind: Secrt\n")
        (repo.path / "config/more.yaml").symlink_to(tmp_path / "private.yaml")
        with pytest.raises(fleetns.FleetnsError, match="leads outside") as raised:
            preview()
        assert "Secrt" not in str(raised.value)

    def test_an_export_that_is_not_committed_counts_for_both_and_a_committed_one_is_new(self, repo):
        write(repo, "west.yaml", cluster("west", env="prod"))
        found = preview(config=["config", "west.yaml"])
        assert by_cluster(found) == {"east": set(), "west": set()} and "not committed" in gaps(found)
        repo.commit()
        found = fleetns.compare(base="HEAD^", config=["config", "west.yaml"])
        assert by_cluster(found) == {"east": set(), "west": NEW} and "shows as new" in gaps(found)

    def test_one_that_was_broken_can_be_mended(self, repo):
        repo.write("config/east.yaml", "{")
        repo.commit()
        write(repo, "config/east.yaml", EAST)
        repo.bundle("apps/web", "web")
        found = preview()
        assert by_cluster(found) == {"east": GONE} and "config/east.yaml:" in gaps(found)


class TestItNeverSaysNoChangesOf:
    def said(self, repo, code=0):
        run = command("diff", "--base", "HEAD", "--config", "config", cwd=repo.path, code=code)
        assert "No changes" not in run.text
        return run.text

    def test_a_gitrepo_that_follows_another_branch(self, repo):
        write(repo, "config/shop.yaml", git_repo("shop", PROD, paths=["apps"], branch="next"))
        assert "follows another repo, branch or revision" in self.said(repo)

    def test_another_repository(self, repo):
        write(
            repo, "config/x.yaml", git_repo("x", PROD, paths=["x"], repo="https://bot:hunter2@git.test/x.git")
        )
        said = self.said(repo)
        assert "2 remotes" in said and "hunter2" not in said

    @pytest.mark.parametrize("path", ["apps/vendored", "config/shared"])
    def test_a_submodule(self, repo, path):
        Repo(repo.path / path).commit()
        repo.commit()
        assert path in self.said(repo)

    def test_a_bundle_whose_pause_ends(self, repo):
        repo.bundle("apps/web", "web", {ENFORCE: "restricted"}, paused=True)
        repo.commit()
        repo.bundle("apps/web", "web", {ENFORCE: "restricted"})
        assert "pause of shop-apps-web" in self.said(repo)

    def test_a_broken_file(self, repo):
        repo.write("apps/web/fleet.yaml", "{")
        assert "apps/web/fleet.yaml:" in self.said(repo, code=2)


def test_an_old_conflict_is_still_an_error(repo):
    repo.bundle("apps/other", "web", {ENFORCE: "baseline"})
    repo.commit()
    assert {each.reason for each in preview().errors} == {"Conflict"}


class TestWarnings:
    SLIP = "defaultNamespace: db\nnamespaceLabels: {a: true}\ntargetCustomizations:\n- clusterNam: x\n"

    @pytest.fixture(autouse=True)
    def _old_ones(self, repo):
        repo.write("apps/db/fleet.yaml", self.SLIP)
        write(repo, "config/shop.yaml", git_repo("shop", PROD, paths=["apps"], pased=True))
        repo.commit()

    def test_old_ones_are_left_out_also_when_they_have_moved(self, repo):
        assert len(fleetns.render(".", config=["config"]).warnings) == 3 and preview().warnings == ()
        repo.git("mv", "apps/db", "apps/store")
        moved = self.SLIP.replace("- clusterNam", "- clusterName: z\n- clusterNam")
        repo.write("apps/store/fleet.yaml", f"# A comment\n{moved}")
        assert preview().warnings == ()

    def test_a_new_one_is_shown_though_it_is_like_an_old_one(self, repo):
        repo.write("apps/cache/fleet.yaml", "defaultNamespace: cache\nnamespaceLabels: {a: true}\n")
        assert [each.place for each in preview().warnings] == ["apps/cache/fleet.yaml:2"]

    def test_one_in_a_file_that_many_repos_share_is_shown_once(self, repo):
        write(repo, "config/lab.yaml", git_repo("lab", selector(env="dev"), paths=["apps"]))
        repo.commit()
        repo.write("apps/web/fleet.yaml", "defaultNamespace: web\nnamespaceLabels: {b: 1}\n")
        assert len(preview().warnings) == 1

    def test_a_pause_is_mentioned_only_if_it_holds_this_change_back(self, repo):
        repo.bundle("apps/web", "web", {"a": "1"}, paused=True)
        repo.commit()
        assert preview().warnings == ()
        repo.bundle("apps/web", "web", {"a": "2"}, paused=True)
        assert [each.reason for each in preview().warnings] == ["Paused"]


class TestAWeakeningIsNotMissed:
    def gate(self, repo, *more, code, cwd="."):
        arguments = "--base", "HEAD", "--config", repo.path / "config", "--fail-on", "weakening", *more
        run = command("diff", *arguments, cwd=repo.path / cwd, code=code)
        assert "No changes" not in run.text
        return run.text

    def test_from_the_wrong_directory_or_with_a_path_that_covers_nothing(self, repo):
        repo.bundle("apps/web", "web", {ENFORCE: "privileged"})
        repo.bundle("apps/db", "db")
        assert "repo's root" in self.gate(repo, cwd="apps", code=2)
        assert "--path" in self.gate(repo, "--path", "apps/wbe", code=2)
        assert "apps/wbe" in self.gate(repo, "--path", "apps/wbe", "--path", "apps/db", code=0)

    def test_behind_a_pause(self, repo):
        repo.bundle("apps/web", "web", {ENFORCE: "privileged"}, paused=True)
        assert "restricted -> privileged" in self.gate(repo, code=1)

    def test_behind_a_hold_and_when_that_is_lifted(self, repo):
        repo.bundle("apps/web", "web", namespaceLables={ENFORCE: "restricted"})
        assert f"prune label {ENFORCE}" in self.gate(repo, code=1)
        repo.commit()
        repo.bundle("apps/web", "web")
        assert "held back" in self.gate(repo, code=0)

    def test_in_a_namespace_manifest(self, repo):
        def manifest(level):
            metadata = {"name": "own", "labels": {ENFORCE: level}}
            write(repo, "apps/web/ns.yaml", {"apiVersion": "v1", "kind": "Namespace", "metadata": metadata})

        manifest("baseline")
        repo.commit()
        manifest("privileged")
        assert "apps/web/ns.yaml" in self.gate(repo, code=1)
        manifest("restricted")
        assert "from baseline to restricted" in self.gate(repo, code=0)

    @pytest.mark.parametrize("lower", [{}, {"floor": "baseline", "exemptNamespaces": ["a"]}])
    def test_of_the_floor(self, repo, lower):
        write(repo, "config/s.yaml", settings(podSecurity={"floor": "baseline"}))
        repo.commit()
        write(repo, "config/s.yaml", settings(podSecurity=lower))
        assert "floor" in self.gate(repo, code=1)


def test_a_sparse_checkout_invents_no_deletion(repo):
    repo.bundle("apps/db", "db", {"a": "1"})
    repo.commit()
    repo.git("sparse-checkout", "set", "config", "apps/db")
    assert [each.key for each in fleetns.compare(base="HEAD^", config=["config"]).changes] == ["a"]
    repo.bundle("apps/db", "db", {"a": "2"})
    with pytest.raises(fleetns.FleetnsError, match="sparse"):
        preview()


def test_an_error_names_its_clusters_and_a_warning_of_many_bundles_is_given_once(repo):
    repo.bundle("apps/kept", "kept", {"a": "1"}, keepResources=True)
    write(
        repo,
        "config/lab.yaml",
        git_repo("lab", selector(env="dev"), paths=["apps"]),
        cluster("lab", env="dev"),
    )
    write(repo, "config/east.yaml", cluster("east", env="prod", region="eu"))
    repo.commit()
    repo.remove("apps/kept")
    assert [each.message for each in preview().warnings] == [
        "it is gone, and keepResources leaves its keys (and 1 more bundle)"
    ]
    repo.bundle("apps/web", "web", {"region": "${ .ClusterLabels.region }"})
    found = preview()
    assert [each.message.rpartition(" (")[2] for each in found.errors] == ["on lab)"]
    repo.write("apps/web/fleet.yaml", "{")
    assert [each.namespace for each in preview().warnings if each.reason == "PruneHeld"] == ["kept", "web"]


def test_markdown_has_the_errors_though_nothing_could_be_compared(repo):
    repo.write("config/east.yaml", "{")
    out = command("diff", "--base", "HEAD", "--config", "config", "-o", "markdown", cwd=repo.path, code=2).out
    assert out.startswith("**Nothing could be compared; 1 error.**") and "config/east.yaml" in out
