"""A repo with a GitRepo for each cluster, in a directory for each site, and bundles shared by symlinks."""

import os

import pytest

from tests.preview.helpers import DISPLAY_NAME, cluster, expression, git_repo, write
from tests.support.scene import ENFORCE, fleetns, installed_fleetns, settings

SITES = {"dev": ["ash", "birch"], "prod": ["cedar"]}
ASH = "--config", "config/dev/ash.yaml"


def link(repo, path, bundle):
    (repo.path / path).mkdir(parents=True, exist_ok=True)
    (repo.path / path / bundle).symlink_to(os.path.relpath(f"lib/{bundle}", path))


def tree(name, site, *more):
    return git_repo(name, expression(DISPLAY_NAME, "In", name), paths=[f"sites/{site}/{name}/*", *more])


@pytest.fixture(autouse=True)
def _estate(repo):
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "a", "old": "1"})
    repo.bundle("lib/db", "db", {"team": "b"})
    repo.bundle("lib/spare", "spare", {"team": "c"})
    for site, names in SITES.items():
        for name in names:
            write(repo, f"config/{site}/{name}.yaml", tree(name, site))
            link(repo, f"sites/{site}/{name}", "web")
        paths = [f"sites/{site}/rancher/*"]
        own = git_repo("rancher", {"clusterName": "local"}, namespace="fleet-local", paths=paths)
        write(repo, f"config/{site}/rancher.yaml", own)
        link(repo, f"sites/{site}/rancher", "db")
    repo.commit()
    repo.git("switch", "--create", "topic")


def preview(*arguments, code=1):
    found = fleetns("diff", "--base", "master", "-o", "json", *arguments, code=code, cwd=os.curdir).json
    return [(each["key"], each["new"], each["clusters"]) for each in found["changes"]]


def test_a_gitrepo_with_no_cluster_is_previewed_for_the_one_that_its_targets_imply(repo):
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "new": "1"})
    assert preview(".", *ASH) == [("new", "1", ["ash"]), ("old", None, ["ash"]), ("team", "b", ["ash"])]


def test_source_is_the_working_tree_by_default_also_with_a_configuration(repo):
    write(repo, "../clusters.yaml", cluster("ash", display="ash"))
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "old": "1"})
    assert preview(*ASH, "--config", "../clusters.yaml") == [("team", "b", ["ash"])]


def test_a_path_that_is_added_to_a_gitrepo_is_a_change(repo):
    write(repo, "../clusters.yaml", cluster("ash", display="ash"))
    write(repo, ASH[1], tree("ash", "dev", "lib/spare"))
    assert preview(".", *ASH, "--config", "../clusters.yaml") == [("team", "c", ["ash"])]


def test_what_has_reached_the_base_branch_since_is_not_this_branchs_change(repo):
    repo.git("switch", "master")
    repo.bundle("lib/spare", "spare", {"team": "c", ENFORCE: "restricted"})
    repo.commit()
    repo.git("switch", "topic")
    repo.bundle("lib/db", "db", {"team": "mine"})
    repo.commit()
    for source in (["."], [".", "--revision", "topic"], [repo.url, "--branch", "topic"]):
        assert preview(*source, "--path", "lib") == [("team", "mine", [""])]


def test_one_command_gives_one_short_report_for_all_sites(repo):
    repo.bundle("lib/db", "db", {"team": "c"})
    repo.bundle("lib/web", "web", {ENFORCE: "baseline", "team": "a", "old": "1"})
    run = installed_fleetns("diff", "--base", "master", "--config", "config", code=1)
    assert run.text.splitlines() == [
        "Clusters ash, birch, cedar",
        "",
        "web",
        "  lib/web/fleet.yaml, in 3 bundles",
        f"    ~ label {ENFORCE}: restricted -> baseline  [weakening]",
        "",
        "Clusters dev/local, prod/local",
        "",
        "db",
        "  lib/db/fleet.yaml, in 2 bundles",
        "    ~ label team: b -> c",
        "",
        "2 to update in 2 namespaces, on 5 of 5 implied clusters; pod security: 1 weakening.",
    ]


def test_a_name_picks_its_gitrepo_whichever_workspace_it_is_in(repo):
    write(repo, "../clusters.yaml", cluster("ash", display="ash"), cluster("local", "fleet-local"))
    given = ".", "--config", "config/dev", "--config", "../clusters.yaml"
    repo.bundle("lib/db", "db", {"team": "c"})
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "old": "1"})
    assert preview(*given, "--name", "ash") == [("team", "b", ["ash"])]
    assert preview(*given, "--name", "rancher") == [("team", "c", ["fleet-local/local"])]
    refusal = fleetns("diff", "--base", "master", *given, "--name", "oak", code=2).err
    assert "named oak" in refusal and "ash, birch, rancher" in refusal


def test_a_cluster_goes_by_its_display_name(repo):
    write(repo, "../clusters.yaml", cluster("c-94c62", display="ash"))
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "old": "1"})
    run = fleetns("diff", ".", "--base", "master", *ASH, "--config", "../clusters.yaml", code=1)
    assert run.out.startswith("Cluster ash\n") and "c-94c62" not in run.text


def test_clusters_that_share_a_display_name_are_told_apart(repo):
    write(repo, "../clusters.yaml", cluster("c-94c62", display="ash"), cluster("c-7hd2k", display="ash"))
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "old": "1"})
    assert preview(*ASH, "--config", "../clusters.yaml") == [("team", "b", ["c-7hd2k", "c-94c62"])]


def test_each_site_has_its_own_settings_and_shares_those_above(repo):
    write(repo, "config/prod/settings.yaml", settings(podSecurity={"floor": "restricted"}))
    repo.commit()
    repo.bundle("lib/web", "web", {ENFORCE: "baseline", "team": "a", "old": "1"})
    assert preview("--config", "config", code=2) == [(ENFORCE, "baseline", ["ash", "birch"])]
    repo.git("mv", "config/prod/settings.yaml", "config")
    assert preview("--config", "config", code=2) == []


def test_a_cluster_that_all_sites_share_is_named_for_each_only_where_they_differ(repo):
    write(repo, "../clusters.yaml", cluster("ash", display="ash"), cluster("local", "fleet-local"))
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "old": "1"})
    (repo.path / "sites/dev/rancher/db").unlink()
    given = "--config", "config", "--config", "../clusters.yaml"
    assert preview(*given) == [
        ("team", "b", ["ash", "birch", "cedar"]),
        ("team", None, ["dev/fleet-local/local"]),
    ]
    assert preview(*given, "--cluster-name", "ash") == [("team", "b", ["ash"])]


def test_a_copied_gitrepo_is_previewed_with_a_warning_but_two_in_one_file_are_an_error(repo):
    write(repo, "config/dev/copy.yaml", tree("ash", "dev", "lib/spare"))
    run = fleetns("diff", "--base", "master", "--config", "config/dev", code=1)
    assert "GitRepo 'ash' is also given at config/dev/ash.yaml" in run.err and "+ label team: c" in run.out
    write(repo, "config/dev/copy.yaml", tree("oak", "dev"), tree("oak", "prod"))
    assert "Keep one" in fleetns("diff", "--base", "master", "--config", "config/dev", code=2).err


def test_an_implied_cluster_can_be_picked_by_the_name_in_the_report(repo):
    repo.bundle("lib/web", "web", {ENFORCE: "restricted", "team": "b", "old": "1"})
    assert preview("--config", "config", "--cluster-name", "birch") == [("team", "b", ["birch"])]
    typo = fleetns(
        "diff", "--base", "master", "--config", "config", "--cluster-name", "brich", cwd=".", code=2
    )
    assert "birch" in typo.err
