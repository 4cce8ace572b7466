"""A hold is shown, lasts, and leaves drift repair on."""

import json

import pytest

from tests.holds.helpers import (
    RESTRICTED,
    replace_with_submodule,
    sync,
    wait_for_labels,
    wait_for_reason,
    written,
)
from tests.support.cluster import eventually
from tests.support.scene import ENFORCE, fleet_yaml

TEAM = {"team": "web"}


def break_syntax(scene, ns, labels, **more):
    scene.repo.write("app/fleet.yaml", fleet_yaml(ns, labels, **more) + "helm: {\n")


def test_it_is_shown_everywhere_and_repaired_after_a_restart_and_a_change_of_leader(scene, cluster, start):
    ns, repo, bundle = cluster.namespace(), scene.repo, f"{scene.repo.name}-app"
    repo.bundle("app", ns, RESTRICTED)
    repo.bundle("keyless", ns)
    repo.commit()
    flags = scene.configure(repo.git_repo(pollingInterval="200ms"))
    first = start(*flags)
    wait_for_reason(scene, bundle, "Applied")
    replace_with_submodule(scene, "app")
    eventually(lambda: scene.ready(bundle).get("reason") != "Applied")
    assert cluster.labels(ns) == RESTRICTED

    (hold,) = (
        each for each in scene.command("diff", *flags).json["warnings"] if each["reason"] == "PruneHeld"
    )
    assert all(word in hold["message"] for word in (ENFORCE, "submodule"))
    assert (hold["bundle"], hold["namespace"]) == (bundle, ns)
    remedy = hold["remedy"].replace("\n", " ")
    assert "GitRepo of its own" in remedy
    (row,) = scene.command("status", code=1).json["bundles"]
    assert row["reason"] == "PruneHeld" and "submodule" in row["message"] and remedy in row["message"]
    assert "Stalled" in [condition["type"] for condition in scene.status(bundle)["status"]["conditions"]]
    eventually(lambda: scene.status(repo.name, "namespacerepos")["status"].get("heldPrunes") == [bundle])

    def holds_and_repairs(sidecar):
        eventually(lambda: "PruneHeld" in sidecar.log)
        lines = [line for line in sidecar.log.splitlines() if json.loads(line).get("reason") == "PruneHeld"]
        assert any("submodule" in line and remedy in line for line in lines)
        eventually(lambda: sidecar.metric("fleetns_leader") == 1)
        for drift in (None, "privileged"):
            cluster.edit(ns, {ENFORCE: drift})
            wait_for_labels(cluster, ns, RESTRICTED)
        wait_for_reason(scene, bundle, "PruneHeld")
        assert sidecar.metric('fleetns_changes_total{action="prune"}') == 0

    holds_and_repairs(first)
    first.process.kill()
    first.process.wait()
    # A killed leader's Lease would take 15 s to run out.
    cluster.delete(f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns")
    restarted = start(*flags)
    holds_and_repairs(restarted)
    standby = start(*flags)
    restarted.terminate()
    holds_and_repairs(standby)


def test_the_sidecar_repairs_a_named_bundle_whose_file_cannot_be_parsed(scene, cluster, start):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, TEAM | RESTRICTED, name="storefront")
    scene.repo.commit()
    start(*scene.configure(scene.repo.git_repo(pollingInterval="200ms")))
    wait_for_reason(scene, "storefront", "Applied")
    break_syntax(scene, ns, TEAM | RESTRICTED, name="storefront")
    scene.repo.commit()
    eventually(lambda: scene.ready("storefront").get("status") == "False")
    cluster.edit(ns, {"team": "other", ENFORCE: None})
    wait_for_labels(cluster, ns, TEAM | RESTRICTED)


@pytest.mark.parametrize("more", [{}, {"name": "storefront"}], ids=["named by its path", "with a name"])
def test_sync_repairs_a_broken_bundle_once_it_has_seen_the_hold(scene, cluster, more):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, TEAM | RESTRICTED, **more)
    sync(scene)
    break_syntax(scene, ns, TEAM | RESTRICTED, **more)
    assert sync(scene).errors
    cluster.edit(ns, {"team": "other", ENFORCE: None})
    sync(scene)
    assert cluster.labels(ns) == TEAM | RESTRICTED


def test_a_held_level_is_not_put_back_over_a_stricter_one(scene, cluster):
    ns, baseline = cluster.namespace(), {ENFORCE: "baseline"}
    scene.repo.bundle("app", ns, TEAM | baseline)
    sync(scene)
    scene.repo.bundle("app", ns, namespaceLables=TEAM | baseline)
    sync(scene)
    cluster.edit(ns, {"team": None, **RESTRICTED})
    sync(scene)
    assert cluster.labels(ns) == TEAM | RESTRICTED


def test_a_source_whose_name_is_a_guess_does_not_put_a_vanished_bundles_keys_back(scene, cluster):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, TEAM)
    scene.repo.bundle("keyless", ns)
    sync(scene, name=None)
    scene.repo.remove("app")
    sync(scene, name=None)
    assert cluster.labels(ns) == TEAM
    cluster.edit(ns, {"team": None})
    mark = cluster.mark()
    sync(scene, name=None)
    assert written(cluster, mark) == []
