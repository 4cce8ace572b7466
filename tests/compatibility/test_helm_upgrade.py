"""`helm upgrade`, from the chart of version 0.1.0 to this one."""

import pytest

from tests.support.chart import IMAGE, RELEASED_CHART, helm_release, render_chart, wait_for_roles
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.kubelet import Container
from tests.support.pods import pod_of
from tests.support.policies import wait_for_policies
from tests.support.scene import ENFORCE, install_crds

PARTS = {part: {"enabled": True} for part in ("service", "guard", "podContract")}


def deployed(cluster):
    return cluster.get(f"/apis/apps/v1/namespaces/{cluster.agent_namespace}/deployments/fleetns")


def args(cluster):
    return pod_of(deployed(cluster))["spec"]["containers"][0]["args"]


@pytest.mark.parametrize("flags", [(), ("--reuse-values",)], ids=["plain", "reuse-values"])
def test_a_live_installation_goes_on_writing(scene, cluster, flags):
    ns = cluster.namespace()
    scene.repo.bundle("app", ns, {ENFORCE: "restricted"})
    scene.repo.commit()
    install_crds(cluster)
    with serve_http(scene.repo) as remote, helm_release(cluster, scene.directory) as upgrade:
        values = {"image": IMAGE, "settings": {"podSecurity": {"floor": "baseline"}}, **PARTS}
        values["config"] = [scene.repo.git_repo(repo=remote.url)]
        upgrade(values, chart=RELEASED_CHART)
        old = deployed(cluster)

        assert "dry run" not in upgrade(None, *flags)
        new = deployed(cluster)
        assert new["metadata"]["uid"] == old["metadata"]["uid"]
        assert new["spec"]["template"] != old["spec"]["template"]
        manifests = render_chart(cluster.agent_namespace, values)
        wait_for_roles(cluster, manifests)
        wait_for_policies(cluster, manifests)
        Container(scene, pod_of(new))
        eventually(lambda: cluster.labels(ns) == {ENFORCE: "restricted"})

        # Under --reuse-values, the rest of each new group of values is still missing.
        added = {"shield": {"webhook": {"enabled": True}}, "startAsDryRun": True}
        upgrade(added if flags else values | added, *flags)
        assert "--shield-listen=:8443" in args(cluster)
        assert "--dry-run" not in args(cluster)


def test_a_dry_run_stays_one_though_the_value_is_left_out(cluster, tmp_path):
    with helm_release(cluster, tmp_path) as upgrade:
        upgrade({"image": IMAGE, "dryRun": True}, chart=RELEASED_CHART)
        upgrade({"image": IMAGE})
        assert "--dry-run" in args(cluster)
