import pytest

from tests.support.rancher import serve_rancher_webhook


@pytest.fixture(scope="module")
def rancher(plane):
    with serve_rancher_webhook(plane) as serving:
        yield serving
