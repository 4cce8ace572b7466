import pytest

from fleetns.testing import ControlPlane


@pytest.fixture(scope="package")
def plane():
    """Doctor looks at every namespace, and so would see what other tests leave."""
    with ControlPlane() as running:
        yield running
