"""A configuration that has lost its content, and a GitRepo that leaves one."""

import json

import pytest

from tests.holds.helpers import RESTRICTED, outlast, sync, wait_for_labels, wait_for_reason, written
from tests.support.cluster import eventually
from tests.support.scene import impersonated, settings

UNRELATED = "apiVersion: v1\nkind: ConfigMap\nmetadata: {name: unrelated}\n"


@pytest.fixture
def ns(scene, cluster):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, RESTRICTED)
    scene.repo.commit()
    return ns


class TestAFailedExport:
    @pytest.mark.parametrize("text", ["", "# The export failed.\n"], ids=["empty", "comments only"])
    def test_in_a_named_file_is_an_error(self, scene, cluster, ns, text):
        (file := scene.directory / "gitrepo.yaml").write_text(text)
        run = scene.sync(*scene.configure(settings()), "--config", file, code=None)
        assert (run.code, cluster.labels(ns)) == (2, {})
        assert "gitrepo.yaml" in run.err

    def test_in_a_directory_is_an_error_unless_the_file_has_a_comment(self, scene, cluster, ns):
        flags = scene.configure(scene.repo.git_repo())
        (scene.config / "policy.yaml").write_text("")
        run = scene.command("sync", *flags, code=None)
        assert (run.code, cluster.labels(ns)) == (2, {})
        assert "policy.yaml" in run.err
        (scene.config / "policy.yaml").write_text("# No policy yet.\n")
        scene.command("sync", *flags)
        assert cluster.labels(ns) == RESTRICTED

    @pytest.mark.parametrize("config", ["an empty directory", "a directory", "a file"])
    def test_that_leaves_nothing_to_read_does_not_free_a_source(self, scene, cluster, ns, config):
        file = scene.config / "other.yaml"
        if config != "an empty directory":
            file.write_text(UNRELATED)
        run = scene.sync("--config", file if config == "a file" else scene.config, code=None)
        assert (run.code, cluster.labels(ns)) == (2, {})

    def test_of_no_items_does_not_free_a_source_though_settings_are_given(self, scene, cluster, ns):
        export = scene.directory / "gitrepos.yaml"
        export.write_text("apiVersion: v1\nkind: List\nitems: []\n")
        run = scene.sync("--config", export, *scene.configure(settings()), code=None)
        assert (run.code, cluster.labels(ns)) == (2, {})

    @pytest.mark.parametrize("left", ["", json.dumps(settings())], ids=["nothing", "only Settings"])
    def test_leaves_the_sidecars_configuration_in_force(self, scene, cluster, ns, left):
        cluster.account("tenant", [ns])
        sidecar = scene.sidecar(
            scene.repo.path, *scene.configure(scene.repo.git_repo(serviceAccount="tenant"))
        )
        wait_for_labels(cluster, ns, RESTRICTED)
        mark = cluster.mark()
        (scene.config / "config.yaml").write_text(left)
        eventually(lambda: "stays in force" in sidecar.log)
        scene.repo.bundle("app", ns, {"a": "1", **RESTRICTED})
        wait_for_labels(cluster, ns, {"a": "1", **RESTRICTED})
        assert {impersonated(event) for event in eventually(lambda: cluster.writes(mark))} == {"tenant"}
        assert sidecar.metric("fleetns_configuration_valid") == 0


@pytest.mark.parametrize("prune", ["done", "waiting", "held"])
def test_the_sidecar_leaves_a_repo_that_sync_has_taken_over(scene, cluster, start, ns, prune):
    other, bundle, delay = scene.new_repo(), f"{scene.repo.name}-app", 2 if prune == "waiting" else 0
    other.bundle("app", ns, {"other": "1"})
    other.commit()
    start(*scene.configure(scene.repo.git_repo(), other.git_repo()), delay=delay)
    wait_for_labels(cluster, ns, {"other": "1", **RESTRICTED})
    wait_for_reason(scene, bundle, "Applied")

    scene.configure(settings() if prune == "held" else other.git_repo())
    if prune == "done":
        wait_for_labels(cluster, ns, {"other": "1"})
        eventually(lambda: scene.status(scene.repo.name, "namespacerepos") is None)
    elif prune == "held":
        wait_for_reason(scene, bundle, "Empty")
    else:
        eventually(lambda: scene.ready(bundle).get("reason") != "Applied")
    assert sync(scene).errors == ()

    mark = cluster.mark()
    scene.configure(other.git_repo())
    cluster.edit(ns, {"theirs": "1"})
    outlast(delay)
    assert (written(cluster, mark), cluster.labels(ns)) == ([], {"other": "1", "theirs": "1", **RESTRICTED})
    assert scene.ready(bundle).get("reason") == "Applied"
    assert scene.ready(scene.repo.name, "namespacerepos").get("status") == "True"
