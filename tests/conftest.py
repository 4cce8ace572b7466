import gc

import pytest

from fleetns.testing import ControlPlane

pytest.register_assert_rewrite("tests.support")

from tests.support.cluster import Cluster  # noqa: E402  (after the line above, for readable failures)
from tests.support.forks import end_parents  # noqa: E402
from tests.support.scene import Scene  # noqa: E402
from tests.support.witness import Witnesses  # noqa: E402


def pytest_configure():
    gc.set_threshold(100_000)  # As the command does, and for the same reason.


def pytest_sessionfinish():
    end_parents()


@pytest.fixture(scope="session", autouse=True)
def witnesses():
    """Every control plane gets a witness, whoever starts it."""
    with Witnesses() as installed:
        yield installed


@pytest.fixture(autouse=True)
def _no_status_lies(witnesses):
    yield
    witnesses.check()


@pytest.fixture(scope="session")
def plane():
    """One real control plane for each worker. Tests share it, so they use unique names."""
    with ControlPlane() as running:
        yield running


@pytest.fixture
def cluster(plane):
    return Cluster(plane)


@pytest.fixture
def scene(cluster, tmp_path):
    scene = Scene(cluster, tmp_path)
    yield scene
    scene.close()
