from pathlib import Path

import pytest
import yaml

from fleetns._config.flags import Flags
from fleetns._kube.connections import Connections
from fleetns._sidecar.threads import Threads
from fleetns._sources.gitrepos import GitRepoSource
from fleetns._sources.source import Watcher


class Watched:
    """The sidecar's source of GitRepos, with no cluster."""

    def __init__(self, directory):
        self.scratch = directory / "scratch"
        self.scratch.mkdir()
        self.results = []
        self.source = None
        self._config = directory / "config.yaml"
        self._threads = Threads()

    def configure(self, *documents):
        Path(f"{self._config}.new").write_text(yaml.safe_dump_all(documents))
        Path(f"{self._config}.new").rename(self._config)
        if not self.source:
            flags, threads = Flags(config=(self._config,)), self._threads
            self.source = GitRepoSource(flags, Connections(flags, offline=True))
            self.source.watch(
                Watcher(threads.start, threads.stop, lambda: None, lambda name, _: self.results.append(name))
            )

    def reading(self, name):
        return {each.repo: each for each in self.source.state().readings}[name]

    def labels(self, name):
        return [dict(each.labels) for each in self.reading(name).bundles]

    def close(self):
        self._threads.stop.set()
        if self.source:
            self.source.close()
        self._threads.join(20)
        assert not self._threads.died


@pytest.fixture
def watched(tmp_path, monkeypatch):
    watched = Watched(tmp_path)
    monkeypatch.setattr("tempfile.tempdir", str(watched.scratch))
    yield watched
    watched.close()
