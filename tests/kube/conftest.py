import pytest

from fleetns._kube.connect import connect
from fleetns.testing import ControlPlane
from tests.support.proxy import serve_proxy


@pytest.fixture(scope="package")
def plane():
    """These tests restart theirs. After the first restart, it has a past that it has forgotten."""
    with ControlPlane() as running:
        running.restart_apiserver()
        yield running


@pytest.fixture
def proxy(plane):
    with serve_proxy(plane) as running:
        yield running


@pytest.fixture
def kube(plane, proxy, tmp_path):
    client = connect(proxy.kubeconfig(plane.kubeconfig, tmp_path / "kubeconfig"))
    yield client
    client.close()
