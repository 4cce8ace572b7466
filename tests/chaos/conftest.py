import pytest

from tests.chaos.history import recording_plane


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    with recording_plane(tmp_path_factory.mktemp("plane")) as running:
        yield running
