"""Each test has a real Fleet of its own, on a cluster that has never seen fleetns."""

import shutil

import pytest

from tests.support.fleet.installation import Installation
from tests.support.fleet.interface import CLUSTER_NAME
from tests.support.fleet.programs import real_releases, running
from tests.support.fleet.repo import DeployableRepo
from tests.support.install_guide import Operator
from tests.support.node import CONTROLLERS, running_node


@pytest.fixture
def operator(tmp_path):
    return Operator(tmp_path, CLUSTER=CLUSTER_NAME)


@pytest.fixture(params=real_releases())
def installation(request, operator, tmp_path):
    with (
        running(request.param, tmp_path, controllers=CONTROLLERS) as programs,
        running_node(programs.cluster, tmp_path / "pods") as node,
    ):
        shutil.copy(programs.cluster.plane.kubeconfig, tmp_path / "kubeconfig")
        operator.variables["CONTEXT"] = operator.run("kubectl config current-context").strip()
        yield Installation(programs, operator, node)


@pytest.fixture
def cluster(installation):
    return installation.cluster


@pytest.fixture
def apps(tmp_path):
    """The tenants' repo, as the example in from-git.yaml describes it."""
    repo = DeployableRepo(tmp_path / "apps", "apps")
    repo.git("symbolic-ref", "HEAD", "refs/heads/main")
    return repo
