"""The chart's own rights are enough under a mock of Rancher's webhook."""

from tests.doctor.test_cluster import Visit
from tests.support.chart import install_chart
from tests.support.cluster import eventually
from tests.support.rancher import PROJECT
from tests.support.scene import ENFORCE


def test_the_default_install_sets_a_level_and_a_project(cluster, scene, rancher):
    namespace = cluster.namespace()
    scene.repo.bundle("web", namespace, {ENFORCE: "restricted", "team": "a"}, {PROJECT: "c-1:p-1"})
    sidecar = scene.sidecar(scene.repo.path, "--name", scene.repo.name, kubeconfig=install_chart(cluster))
    eventually(lambda: cluster.labels(namespace) == {ENFORCE: "restricted", "team": "a"})
    assert cluster.annotations(namespace) == {PROJECT: "c-1:p-1"}
    pod = f"system:serviceaccount:{cluster.agent_namespace}:fleetns"
    assert {asked["verb"] for user, asked in rancher.asked if user == pod} == {
        "updatepsa",
        "manage-namespaces",
    }

    scene.repo.bundle("web", namespace, {ENFORCE: "restricted"})
    eventually(
        lambda: (cluster.labels(namespace), cluster.annotations(namespace)) == ({ENFORCE: "restricted"}, {})
    )
    sidecar.terminate()
    assert list(Visit(cluster, "--installed").rules("rights", "accounts")) == []
