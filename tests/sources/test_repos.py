"""What can only be said of a repo beside the clusters, or beside the other repos."""

from dataclasses import replace

import pytest
import yaml

import fleetns
from fleetns._model.readings import Reading
from fleetns._sources.namesakes import Namesakes
from tests.support.cluster import eventually
from tests.support.scene import BundleRepo, fleet_object, install_crds
from tests.support.scene import fleetns as command
from tests.support.world import bundle


@pytest.fixture
def repo(tmp_path):
    repo = BundleRepo(tmp_path / "repo", "repo")
    for name in ("web", "api"):
        repo.bundle(name, name, {"a": "1"})
    repo.commit()
    return repo


def configured(repo, *documents):
    (path := repo.path.with_name("config.yaml")).write_text(yaml.safe_dump_all(documents))
    return [path]


def test_targets_that_miss_the_cluster_are_one_warning(repo):
    config = configured(repo, repo.git_repo(targets=[{"clusterGroup": "prod"}]))
    run = command("render", repo.path, "--config", *config, code=0)
    assert run.err.splitlines() == [
        "warning: repo repo: spec.targets: no target matches: "
        "clusterGroup wants prod, and this cluster is in no known group",
        "  Describe this cluster with --cluster-name, --cluster-label, --cluster-group or a Cluster.",
    ]
    assert fleetns.render(repo.path, config=config, cluster_groups=["prod"]).warnings == ()
    repo.bundle("web", "web", {"a": "1"}, overrideTargets=[{"clusterSelector": {}}])
    assert fleetns.render(repo.path, config=config).warnings == ()


def test_with_both_a_branch_and_a_revision_the_branch_is_read_as_in_fleet(repo):
    first, branch = repo.git("rev-parse", "HEAD").strip(), repo.git("branch", "--show-current").strip()
    repo.bundle("web", "web", {"a": "2"})
    repo.commit()
    config = configured(repo, repo.git_repo(branch=branch, revision=first))
    rendered = fleetns.render(config=config)
    assert [each.labels["a"] for each in rendered.bundles] == ["1", "2"]
    assert [(each.repo, each.field) for each in rendered.warnings] == [("repo", "spec.revision")]
    rendered = fleetns.render(config=config, revision=first)
    assert ([each.labels["a"] for each in rendered.bundles], rendered.warnings) == (["1", "1"], ())


def test_a_gitrepo_of_another_workspace_is_named_as_the_reason(repo):
    config = configured(repo, repo.git_repo(), fleet_object("Cluster", "local", "fleet-local"))
    (warning,) = fleetns.render(repo.path, config=config).warnings
    assert warning.message == "no GitRepo is in fleet-local, the namespace of the Cluster local"


@pytest.mark.parametrize(("target", "warnings"), [("c7", 0), ("c77", 1)])
def test_a_comparison_warns_only_of_targets_that_miss_every_cluster(repo, target, warnings):
    clusters = [fleet_object("Cluster", f"c{number}") for number in range(20)]
    config = configured(repo, repo.git_repo(targets=[{"clusterName": target}]), *clusters)
    found = fleetns.compare(repo.path, base="HEAD", config=config).warnings
    assert [each.reason for each in found] == ["NoMatch"] * warnings
    assert all("any of the 20 Clusters" in each.message and target in each.message for each in found)


def test_a_comparison_finds_namesakes(repo):
    repo.bundle("web", "web", {"a": "1"}, name="same")
    repo.commit()
    other = fleet_object("GitRepo", "other", spec={"repo": repo.url})
    found = fleetns.compare(base="HEAD", config=configured(repo, repo.git_repo(), other), revision="HEAD")
    assert [(each.reason, each.bundle) for each in found.errors] == [("NameCollision", "same")]


def test_namesakes_are_marked_once_for_as_long_as_the_readings_stay():
    namesakes, (a, b) = Namesakes(), (Reading(repo=r, bundles=(bundle("x", repo=r),)) for r in "ab")
    first, second = namesakes.marked([a, b])
    assert first is a and (second.bundles, second.holds, second.broken) == (b.bundles, (), {})
    assert [each.reason for each in second.errors] == ["NameCollision"]
    index = second.by_namespace
    assert namesakes.marked([a, b])[1] is second
    again = namesakes.marked([a.confirmed_at(5), b.confirmed_at(5)])[1]
    assert again.read_at == 5 and again.errors is second.errors and again.by_namespace is index
    assert namesakes.marked([Reading(repo="a"), b])[1] is b


def test_a_commit_that_keeps_the_names_is_passed_on_without_a_new_search_for_namesakes():
    namesakes, (a, b) = Namesakes(), (Reading(repo=r, bundles=(bundle("x", repo=r),)) for r in "ab")
    (error,) = namesakes.marked([a, b])[1].errors
    reread = replace(b, bundles=(replace(b.bundles[0]),))
    marked = namesakes.marked([a, reread])[1]
    assert marked.bundles is reread.bundles and marked.errors[0] is error
    assert not namesakes.marked([replace(a, bundles=(bundle("y", repo="a"),)), reread])[1].errors


def test_run_reports_namesakes_and_unmatched_targets_and_holds_nothing(scene, cluster):
    install_crds(cluster)
    ns, first, second, idle = (
        cluster.namespace(),
        *sorted((scene.new_repo() for _ in "abc"), key=lambda r: r.name),
    )
    for repo, keys in ((first, {"a": "1"}), (second, {"b": "1", "dropped": "1"}), (idle, {"c": "1"})):
        repo.bundle("app", ns, keys, name="same")
        repo.commit()
    repos = [each.git_repo(pollingInterval="200ms") for each in (first, second)]
    sidecar = scene.sidecar(*scene.configure(*repos, idle.git_repo(targets=[{"clusterName": "elsewhere"}])))
    eventually(lambda: scene.ready(second.name, "namespacerepos").get("reason") == "NameCollision")
    eventually(lambda: "NameCollision" in {event["reason"] for event in scene.events()})
    eventually(
        lambda: "wants elsewhere" in scene.status(idle.name, "namespacerepos")["status"]["warnings"][0]
    )
    assert cluster.labels(ns) == {"a": "1", "b": "1", "dropped": "1"}

    second.bundle("app", ns, {"b": "1"}, name="same")
    second.commit()
    eventually(lambda: cluster.labels(ns) == {"a": "1", "b": "1"})
    assert (sidecar.log.count("also has a bundle named same"), sidecar.log.count("wants elsewhere")) == (1, 1)

    first.bundle("app", ns, {"a": "1"}, name="renamed")
    first.commit()
    eventually(lambda: scene.ready(second.name, "namespacerepos").get("status") == "True")


def test_status_follows_a_key_that_only_moves_to_another_line(scene, cluster):
    install_crds(cluster)
    text = f"namespace: {cluster.namespace()}\nnamespaceLabels: {{a: b}}\n"
    scene.repo.write("app/fleet.yaml", text)

    def line():
        return (
            (scene.status(f"{scene.repo.name}-app") or {}).get("spec", {}).get("origins", [{}])[0].get("line")
        )

    with fleetns.Agent(scene.repo.path, name=scene.repo.name, **scene.options()):
        eventually(
            lambda: line() == 2 and scene.ready(scene.repo.name, "namespacerepos").get("status") == "True"
        )
        for comments in (1, 2):
            scene.repo.write("app/fleet.yaml", "# A comment.\n" * comments + text)
            eventually(lambda comments=comments: line() == 2 + comments)


def test_a_gitrepo_that_is_named_like_a_helmop_leaves_and_stays_as_a_gitrepo(scene, cluster):
    ns, repos = cluster.namespace(), [scene.new_repo() for _ in "abc"]
    for repo, key, prefix in zip(repos, "abc", ("helmop.", "bundle.", ""), strict=True):
        repo.name = prefix + repo.name
        repo.bundle("app", ns, {key: "1"})
        repo.commit()
    scene.sidecar(*scene.configure(*(each.git_repo() for each in repos)), "--prune-delay", "0")
    eventually(lambda: len(cluster.labels(ns)) == 3)
    scene.configure(repos[0].git_repo())
    eventually(lambda: cluster.labels(ns) == {"a": "1"})
