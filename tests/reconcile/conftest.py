import pytest

import fleetns
from tests.support.admission_webhook import serve_admission_webhook
from tests.support.proxy import serve_proxy


@pytest.fixture
def proxy(scene, plane):
    """All the scene's commands go through it."""
    with serve_proxy(plane) as serving:
        scene.go_through(serving)
        yield serving


@pytest.fixture(scope="module")
def _webhook(plane):
    with serve_admission_webhook(plane) as serving:
        yield serving


@pytest.fixture
def webhook(_webhook):
    _webhook.force({})
    return _webhook


@pytest.fixture
def sync(scene):
    """The library's, which spares each call the start of a process."""
    return lambda **more: fleetns.sync(scene.repo.path, name=scene.repo.name, **scene.options(), **more)


@pytest.fixture
def diff(scene):
    return lambda **more: fleetns.diff(scene.repo.path, name=scene.repo.name, **scene.options(), **more)
