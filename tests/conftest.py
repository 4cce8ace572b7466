import gc

import pytest

from fleetns._model.managers import PINS
from fleetns.testing import ControlPlane

pytest.register_assert_rewrite("tests.support")

from tests.support.cluster import Cluster  # noqa: E402  (after the line above, for readable failures)
from tests.support.forks import end_parents  # noqa: E402
from tests.support.scene import Scene  # noqa: E402
from tests.support.witness import Witnesses  # noqa: E402

# The other folders follow. No worker should begin a long file when the rest are nearly done.
SLOWEST_FIRST = [
    "chaos",
    "conformance",
    "sidecar",
    "holds",
    "doctor",
    "deploy",
    "cli",
    "reconcile",
    "status",
    "compatibility",
]


def pytest_collection_modifyitems(items):
    ranks = {folder: rank for rank, folder in enumerate(SLOWEST_FIRST)}
    items.sort(key=lambda item: ranks.get(item.path.parent.name, len(ranks)))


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
def _workers_plane():
    """One real control plane for each worker. Tests share it, so they use unique names."""
    with ControlPlane() as running:
        yield running


@pytest.fixture(scope="module")
def plane(_workers_plane):
    yield _workers_plane
    # Pins belong to no repo, so the next file's first sidecar would release them.
    cluster = Cluster(_workers_plane)
    for metadata in (ns["metadata"] for ns in cluster.get("/api/v1/namespaces")["items"]):
        if any(entry["manager"] == PINS for entry in metadata.get("managedFields", ())):
            cluster.remove_namespace(metadata["name"])


@pytest.fixture
def cluster(plane):
    return Cluster(plane)


@pytest.fixture
def scene(cluster, tmp_path):
    scene = Scene(cluster, tmp_path)
    yield scene
    scene.close()
