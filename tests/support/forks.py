"""Runs the `fleetns` command in a fork of a process that has already imported it.

The imports are most of what a short run costs. Each run is still a process of its own, with its own
environment, signals and exit code.
"""

import gc
import os
import pkgutil
import signal
import subprocess
import sys
import tempfile
from importlib import import_module
from multiprocessing.connection import Connection, Pipe
from pathlib import Path

_idle = []
"""Each parent has one child at a time, so there are as many as commands have run at once."""


class Forked:
    """Like a `subprocess.Popen` of the command. Its output is appended to the files `stdout` and `stderr`."""

    def __init__(self, args, *, stdout, stderr, env, cwd=None):
        self.args, self.returncode = [*map(str, args)], None
        for path in (stdout, stderr):
            path.touch()
        try:
            self._parent = _idle.pop()
        except IndexError:
            self._parent = _Parent(env)
        self._parent.pipe.send((self.args, Path(cwd or ".").absolute(), env, stdout, stderr))
        self.pid = self._parent.pipe.recv()

    def poll(self, timeout=0):
        if self.returncode is None and self._parent.pipe.poll(timeout):
            self.returncode = self._parent.pipe.recv()
            _idle.append(self._parent)
        return self.returncode

    def wait(self, timeout=None):
        if self.poll(timeout) is None:
            raise subprocess.TimeoutExpired(self.args, timeout)
        return self.returncode

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def terminate(self):
        self.send_signal(signal.SIGTERM)

    def kill(self):
        self.send_signal(signal.SIGKILL)


def end_parents():
    while _idle:
        parent = _idle.pop()
        parent.pipe.close()
        parent.process.wait()


class _Parent:
    def __init__(self, env):
        self.pipe, theirs = Pipe()
        with theirs:
            self.process = subprocess.Popen(
                [sys.executable, "-P", __file__, str(theirs.fileno())],
                stdin=subprocess.DEVNULL,
                stdout=subprocess.DEVNULL,
                pass_fds=[theirs.fileno()],
                env=env,
            )


def _serve(pipe):
    """Returns only in a child, with what it is to run."""
    with pipe:
        while True:
            try:
                request = pipe.recv()
            except EOFError:
                sys.exit()
            if not (pid := os.fork()):
                return request
            pipe.send(pid)
            pipe.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))


def _become(args, cwd, env, stdout, stderr):
    sys.argv = ["fleetns", *args]
    os.chdir(cwd)
    os.environ.clear()
    os.environ.update(env)
    tempfile.tempdir = None
    for descriptor, path in enumerate([stdout, stderr], 1):
        with path.open("a") as file:
            os.dup2(file.fileno(), descriptor)


if __name__ == "__main__":
    import fleetns._cli

    for module in pkgutil.walk_packages(fleetns.__path__, "fleetns."):
        if module.name.startswith("fleetns._") and module.name != "fleetns.__main__":
            import_module(module.name)
    import_module("git")
    gc.freeze()
    _become(*_serve(Connection(int(sys.argv[1]))))
    fleetns._cli.main()
