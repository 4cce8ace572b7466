"""Each scenario runs beside the double, and beside each real Fleet in the folder FLEETNS_TEST_FLEET."""

from pathlib import Path

import pytest

from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster
from tests.support.fleet.crds import small_crds
from tests.support.fleet.double import FleetDouble
from tests.support.fleet.interface import AUDIT_POLICY
from tests.support.fleet.programs import real_releases, running
from tests.support.fleet.real import RealFleet
from tests.support.fleet.repo import FleetScene
from tests.support.scene import install_crds


def fleets():
    """`make test` has the double that also deletes levels."""
    return [
        pytest.param("v0.15.1", id="double-v0.15.1"),
        pytest.param("v0.16.1", id="double-v0.16.1", marks=pytest.mark.long),
        *real_releases(),
    ]


@pytest.fixture(scope="session")
def plane_of_the_doubles():
    """Not the shared one, where other tests leave keys of the repo `fleet-agent`."""
    with ControlPlane(apiserver_args=[AUDIT_POLICY]) as plane:
        Cluster(plane).apply(*small_crds().values())
        install_crds(Cluster(plane))
        yield plane


@pytest.fixture(scope="session", params=fleets())
def installed_fleet(request, tmp_path_factory):
    if isinstance(request.param, Path):
        with running(request.param, tmp_path_factory.mktemp(request.param.name)) as programs:
            install_crds(programs.cluster)
            yield RealFleet(programs)
    else:
        yield FleetDouble(request.param, Cluster(request.getfixturevalue("plane_of_the_doubles")))


@pytest.fixture
def fleet(installed_fleet):
    with installed_fleet.borrowed() as fleet:
        yield fleet


@pytest.fixture
def one_double(installed_fleet):
    if isinstance(installed_fleet, FleetDouble) and installed_fleet.drops_pod_security:
        pytest.skip("behind the webhook one double is enough: the one that also deletes levels")


@pytest.fixture
def cluster(fleet):
    return fleet.cluster


@pytest.fixture
def scene(cluster, tmp_path):
    scene = FleetScene(cluster, tmp_path)
    yield scene
    scene.close()
