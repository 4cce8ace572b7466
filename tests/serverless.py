"""A pytest plug-in that fails any test which starts a process or uses a socket, as a control plane must."""

import sys

import pytest

_EVENTS = {"subprocess.Popen", "os.posix_spawn", "os.system", "socket.bind", "socket.connect"}


def _refuse(event, _):
    if event in _EVENTS:
        pytest.fail(f"{event} has no place in `make test-fast`")


def pytest_collection_finish():
    # Not before, since GitPython runs `git version` when it is imported.
    sys.addaudithook(_refuse)
