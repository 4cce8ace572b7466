"""Sharing keys with Fleet's applies, on the real server."""

import pytest

from tests.support.scene import ENFORCE

NAME = "kubernetes.io/metadata.name"


def apply(cluster, ns, labels, manager="fleetagent", force=False):
    """Whether it went through."""
    manifest = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": ns, "labels": labels}}
    params = {"fieldManager": manager, "force": str(force).lower()}
    path, kind = f"/api/v1/namespaces/{ns}", "application/apply-patch+yaml"
    return cluster.plane.request("PATCH", path, manifest, content_type=kind, params=params).status == 200


@pytest.mark.parametrize("others", [{}, {"ours": "1"}])
def test_a_key_that_helm_holds_too_is_let_go_and_the_others_are_still_pruned(scene, cluster, others):
    ns, shared = cluster.namespace(), {ENFORCE: "baseline"}
    scene.repo.bundle("app", ns, shared | others, others)
    scene.sync()
    assert apply(cluster, ns, shared) and not apply(cluster, ns, {ENFORCE: "restricted"})
    run = scene.sync()
    assert (run.changes, run.reasons("notes")) == ([], ["Released"])
    assert (cluster.labels(ns), cluster.annotations(ns)) == (shared | others, others)

    assert apply(cluster, ns, {ENFORCE: "restricted"})
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"})
    scene.sync()
    assert (cluster.labels(ns), cluster.annotations(ns)) == ({ENFORCE: "restricted"}, {})
    assert cluster.owners(ns, ENFORCE) == {"fleetagent"}
    # The shield's policy goes by this.
    assert scene.repo.manager("app") in cluster.owners(ns, NAME)
    mark = cluster.mark()
    scene.sync()
    assert cluster.writes(mark) == []

    scene.repo.bundle("app", ns)
    scene.sync()
    assert "fleetns" not in str(cluster.get(f"/api/v1/namespaces/{ns}")["metadata"]["managedFields"])
    assert cluster.labels(ns) == {ENFORCE: "restricted"}


def test_a_key_that_the_agent_applies_under_its_other_name_is_pruned(scene, cluster):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {"a": "1"})
    scene.sync()
    assert apply(cluster, ns, {"a": "1"}, "fleet-agent-namespace-metadata", force=True)
    scene.repo.bundle("app", ns)
    assert (scene.sync().changes, cluster.labels(ns)) == ([("prune", "a", "1", None)], {})
