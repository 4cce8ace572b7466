import pytest

from tests.support.proxy import serve_proxy


@pytest.fixture
def proxy(scene, plane):
    """All the scene's commands go through it."""
    with serve_proxy(plane) as serving:
        scene.go_through(serving)
        yield serving
