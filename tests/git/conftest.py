import os

import pytest

from fleetns._git.clone import Clone
from tests.support.repos import Repo


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home, so that the developer's own git set-up and proxy play no part."""
    home = tmp_path / "home"
    home.mkdir()
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("GIT_CONFIG_NOSYSTEM", "1")
    for name in [name for name in os.environ if "proxy" in name.lower()]:
        monkeypatch.delenv(name)
    for name in ("XDG_CONFIG_HOME", "GIT_CONFIG_GLOBAL", "SSH_AUTH_SOCK", "GIT_SSH", "GIT_SSH_COMMAND"):
        monkeypatch.delenv(name, raising=False)
    return home


@pytest.fixture
def repo(tmp_path):
    repo = Repo(tmp_path / "repo")
    repo.write("app/fleet.yaml", "one")
    repo.commit()
    return repo


@pytest.fixture
def cache(tmp_path):
    return tmp_path / "scratch" / "clone"


@pytest.fixture
def clone(cache):
    return Clone(cache, timeout=60)
