"""What a submodule, a slip of the pen or a broken file may hide is not pruned."""

import pytest
import yaml

from tests.holds.helpers import (
    RESTRICTED,
    assert_held,
    holds,
    replace_with_submodule,
    sync,
    sync_configuration,
)
from tests.support.scene import ENFORCE, fleet_object

PLAIN = f"""\
namespaceLabels:
  {ENFORCE}: restricted
"""
CUSTOMIZED = f"""\
targetCustomizations:
  - clusterSelector:
      matchLabels: {{env: dev}}
  - clusterSelector: {{matchLabels: {{env: prod}}}}
    namespaceLabels:
      {ENFORCE}: restricted
"""
NEAR_MISSES = {
    "namespaceLables": (PLAIN, PLAIN.replace("Labels", "Lables")),
    "namespaceLables in a customization": (
        CUSTOMIZED,
        CUSTOMIZED.replace("namespaceLabels", "namespaceLables"),
    ),
    "targetCustomisations": (CUSTOMIZED, CUSTOMIZED.replace("Customizations", "Customisations")),
    "clusterSelecter": (CUSTOMIZED, CUSTOMIZED.replace("clusterSelector: {", "clusterSelecter: {")),
    "matchLables": (CUSTOMIZED, CUSTOMIZED.replace("matchLabels", "matchLables", 1)),
    "the map under helm": (PLAIN, f"helm:\n  namespaceLabels:\n    {ENFORCE}: restricted\n"),
    "keys not indented": (PLAIN, PLAIN.replace("  ", "")),
    "a second document": (PLAIN, f"---\n{PLAIN}"),
    "the map written twice": (PLAIN, f"{PLAIN}namespaceLabels: {{}}\n"),
}


@pytest.mark.parametrize(
    ("submodule", "paths"),
    [
        pytest.param("vendor/charts/app", [], id="the bundle's directory"),
        pytest.param("vendor", [], id="a parent"),
        pytest.param("vendor", ["vendor/charts/app", "vendored/*"], id="on the way to a path"),
        pytest.param("vendor/charts", ["vendor/*/app", "vendored/*"], id="on the way to a glob"),
    ],
)
@pytest.mark.parametrize("source", ["remote", "directory"])
def test_a_submodule_holds_the_bundles_that_were_in_it_and_no_others(
    scene, cluster, source, submodule, paths
):
    hidden, deleted, repo = cluster.namespace(), cluster.namespace(), scene.repo
    repo.bundle("vendor/charts/app", hidden, RESTRICTED)
    repo.bundle("vendored/deleted", deleted, RESTRICTED)
    repo.bundle("vendored/staying", deleted, {"a": "1"})
    repo.commit()
    options = {"source": repo.path if source == "directory" else None}
    sync_configuration(scene, repo.git_repo(paths=paths), **options)
    repo.remove("vendored/deleted")
    replace_with_submodule(scene, submodule)
    result = sync_configuration(scene, repo.git_repo(paths=paths), **options)
    assert (cluster.labels(hidden), cluster.labels(deleted), result.errors) == (RESTRICTED, {"a": "1"}, ())
    assert_held(result, hidden, ENFORCE)

    repo.git("rm", "--quiet", "--force", submodule)
    repo.commit()
    sync_configuration(scene, repo.git_repo(paths=paths), **options)
    assert cluster.labels(hidden) == {}


@pytest.mark.parametrize(("sound", "slip"), NEAR_MISSES.values(), ids=NEAR_MISSES)
def test_a_near_miss_in_a_fleet_file_holds_that_bundles_keys(scene, cluster, sound, slip):
    ns, other = cluster.namespace(), cluster.namespace()

    def sync_with(text):
        scene.repo.write("app/fleet.yaml", f"defaultNamespace: {ns}\n{text}")
        return sync(scene, cluster_labels={"env": "prod"})

    scene.repo.bundle("other", other, {"a": "1"})
    sync_with(sound)
    scene.repo.bundle("other", other)
    result = sync_with(slip)
    assert (cluster.labels(ns), cluster.labels(other), result.errors) == (RESTRICTED, {}, ())
    assert any(warning.file == "app/fleet.yaml" and warning.line for warning in result.warnings)
    assert_held(result, ns, ENFORCE)
    assert (holds(sync_with(""), ns), cluster.labels(ns)) == ([], {})


@pytest.mark.parametrize(
    ("sound", "slip"),
    [
        ("targetNamespace", "targetNamespce"),
        ("branch", "brnach"),
        ("labels", "lables"),
        ("selector", "selecter"),
    ],
)
def test_a_near_miss_in_a_gitrepo_cluster_or_group_holds_prunes(scene, cluster, sound, slip):
    ns, repo = cluster.namespace(), scene.repo
    repo.bundle("app", cluster.namespace())
    repo.commit()
    repo.git("switch", "--quiet", "--create", "release")
    prod = {"clusterGroup": "prod", "namespaceLabels": RESTRICTED}
    repo.bundle("app", cluster.namespace(), targetCustomizations=[prod])
    repo.commit()
    here = fleet_object("Cluster", "here")
    here["metadata"]["labels"] = {"env": "prod"}
    text = yaml.safe_dump_all(
        [
            repo.git_repo(branch="release", targetNamespace=ns, targets=[{"clusterName": "here"}]),
            here,
            fleet_object("ClusterGroup", "prod", spec={"selector": {"matchLabels": {"env": "prod"}}}),
        ]
    )
    sync_configuration(scene, *yaml.safe_load_all(text))
    result = sync_configuration(scene, *yaml.safe_load_all(text.replace(f" {sound}:", f" {slip}:")))
    assert (cluster.labels(ns), result.errors) == (RESTRICTED, ())
    assert any(slip in str(warning) for warning in result.warnings), result
    assert_held(result, ns, ENFORCE)


def test_a_near_miss_in_one_gitrepo_holds_nothing_of_another(scene, cluster):
    ns, other = cluster.namespace(), scene.new_repo()
    for declares, field in ((True, "targetNamespace"), (False, "targetNamespce")):
        for repo, key in ((scene.repo, "held"), (other, "pruned")):
            repo.bundle("app", ns, {key: "1"} if declares else {})
            repo.commit()
        sync_configuration(scene, scene.repo.git_repo(**{field: ns}), other.git_repo())
    assert cluster.labels(ns) == {"held": "1"}


@pytest.mark.parametrize("is_new", [True, False], ids=["new", "read before"])
def test_an_unreadable_fleet_file_holds_what_may_have_moved_into_it(scene, cluster, is_new):
    ns, vanished, repo = cluster.namespace(), cluster.namespace(), scene.repo
    moved = {"example.com/moved": "1"}
    repo.bundle("healthy", ns, {"example.com/obsolete": "1", **moved, **RESTRICTED})
    repo.bundle("vanished", vanished, {"team": "web"})
    if not is_new:
        repo.bundle("broken", cluster.namespace(), {"a": "1"})
    sync(scene)

    repo.bundle("healthy", ns)
    repo.remove("vanished")
    repo.write("broken/fleet.yaml", 'namespaceLabels: {example.com/moved: "1"\n')
    result = sync(scene)
    assert (cluster.labels(ns), cluster.labels(vanished)) == (moved | RESTRICTED, {"team": "web"})
    assert_held(result, ns, ENFORCE, *moved)
    assert_held(result, vanished, "team")

    repo.bundle("broken", ns, moved)
    assert sync(scene).errors == ()
    assert (cluster.labels(ns), cluster.labels(vanished)) == (moved, {})
