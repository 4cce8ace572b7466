import pytest

from tests.support.scene import BundleRepo
from tests.support.upstream import management, upstream

__all__ = ["management", "upstream"]


@pytest.fixture
def repo(tmp_path, monkeypatch):
    """The working directory, as in CI."""
    repo = BundleRepo(tmp_path / "repo", "repo")
    monkeypatch.chdir(repo.path)
    return repo
