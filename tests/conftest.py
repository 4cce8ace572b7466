import pytest

from fleetns.testing import ControlPlane

pytest.register_assert_rewrite("tests.support")

from tests.support.cluster import Cluster  # noqa: E402  (after the line above, for readable failures)


@pytest.fixture(scope="session")
def plane():
    """One real control plane for each worker. Tests share it, so they use unique names."""
    with ControlPlane() as running:
        yield running


@pytest.fixture
def cluster(plane):
    return Cluster(plane)
