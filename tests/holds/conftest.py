import pytest

from tests.support.chart import install_chart
from tests.support.upstream import management, proxy, upstream

__all__ = ["management", "proxy", "upstream"]

pytest.register_assert_rewrite("tests.holds.helpers")

from tests.holds.helpers import Deployments  # noqa: E402  (after the line above, for readable failures)


@pytest.fixture
def start(scene, cluster):
    """Starts a sidecar with the chart's rights, which writes as fleet-default."""
    kubeconfig = install_chart(cluster, {"source": {"mode": "fromAgent"}})
    cluster.account("fleet-default", "*")
    return lambda *flags, delay=1: scene.sidecar(*flags, "--prune-delay", delay, kubeconfig=kubeconfig)


@pytest.fixture
def deployments(cluster, upstream, proxy):
    # All BundleDeployments belong to one repo, so what earlier tests left would be this one's to prune.
    for ns in cluster.get("/api/v1/namespaces")["items"]:
        if "fleetns/fleet-agent/" in str(ns["metadata"].get("managedFields")):
            cluster.remove_namespace(ns["metadata"]["name"])
    return Deployments(upstream, upstream.register(cluster, proxy))
