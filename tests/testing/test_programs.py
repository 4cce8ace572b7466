import os
import subprocess
import sys

import pytest

from fleetns.testing import ControlPlaneError, _programs, find_program


@pytest.fixture
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    monkeypatch.delenv("KUBEBUILDER_ASSETS", raising=False)
    return tmp_path / "cache"


def test_kubebuilder_assets_win(tmp_path, empty_cache, monkeypatch):
    (tmp_path / "etcd").touch(mode=0o755)
    monkeypatch.setenv("KUBEBUILDER_ASSETS", str(tmp_path))
    assert find_program("etcd") == tmp_path / "etcd"
    assert not empty_cache.exists()


def test_an_unknown_program_lists_the_known_ones():
    with pytest.raises(ControlPlaneError, match=r"'kubelet' is not a known program.*kube-apiserver"):
        find_program("kubelet")


def test_a_missing_extra_is_named(empty_cache, monkeypatch):
    monkeypatch.setitem(sys.modules, "rattler", None)
    with pytest.raises(ControlPlaneError, match=r"needs py-rattler.*extra `sandbox`"):
        find_program("etcd")


def test_a_cache_that_cannot_be_written_is_named(empty_cache):
    empty_cache.touch()
    with pytest.raises(ControlPlaneError, match="Set XDG_CACHE_HOME"):
        find_program("etcd")


@pytest.mark.skipif("KUBEBUILDER_ASSETS" in os.environ, reason="needs conda-forge")
class TestFromCondaForge:
    def test_processes_that_start_together_all_get_a_working_program(self, empty_cache):
        script = (
            "import os, fleetns.testing as t; os.execl(t.find_program('kustomize'), 'kustomize', 'version')"
        )
        racers = [subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE) for _ in range(3)]
        assert [b"5.8.1" in racer.communicate()[0] for racer in racers] == [True] * 3

    def test_a_missing_build_is_said_plainly(self, empty_cache, monkeypatch):
        monkeypatch.setitem(_programs._PACKAGES, "etcd", ("etcd", "0.0.1"))
        with pytest.raises(ControlPlaneError, match=r"no build of etcd 0\.0\.1 for .*KUBEBUILDER_ASSETS"):
            find_program("etcd")
