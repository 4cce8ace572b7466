import os
import shutil
import time
from pathlib import Path

import pytest

from fleetns._git.access import Access
from fleetns._model.problems import FleetnsError

needs_proc = pytest.mark.skipif(not Path("/proc/self/fd").exists(), reason="needs Linux's /proc")


def local(repo):
    return Access(repo.url, trusted=True)


def push(repo, text):
    repo.write("app/fleet.yaml", text)
    return repo.commit()


def content(commit, path="app/fleet.yaml"):
    with commit.tree() as tree:
        return tree.read(path, 1 << 20).decode()


def failure(call, *args, **kwargs):
    """The text of the error that a call must raise."""
    with pytest.raises(FleetnsError) as caught:
        call(*args, **kwargs)
    (problem,) = caught.value.problems
    assert problem.reason == "FetchFailed"
    assert problem.remedy.endswith(".")
    return str(problem)


def wrap_git(tmp_path, monkeypatch, script):
    """Runs a piece of shell before each git that fleetns starts."""
    wrapper = tmp_path / "bin" / "git"
    wrapper.parent.mkdir()
    real = f'exec {shutil.which("git")} "$@"'
    # GitPython asks for the version on import, in whichever test comes first.
    wrapper.write_text(f'#!/bin/sh\n[ "$1" = version ] && {real}\n{script}\n{real}\n')
    wrapper.chmod(0o755)
    monkeypatch.setenv("PATH", f"{wrapper.parent}:{os.environ['PATH']}")


def command_lines(naming):
    """The command lines of the running processes that mention this text."""
    lines = []
    for file in Path("/proc").glob("[0-9]*/cmdline"):
        try:
            lines.append(file.read_bytes().replace(b"\0", b" ").decode(errors="replace"))
        except OSError:
            continue
    return [line for line in lines if naming in line]


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.01)
