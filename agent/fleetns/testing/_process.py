"""A server process that cannot outlive the process that started it."""

import os
import random
import socket
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path

from fleetns.testing._programs import ControlPlaneError

_START_TIMEOUT = 120


class Server:
    """A program, beside a shell that kills it as soon as our end of a pipe closes.

    The kernel closes the pipe however we die. `PR_SET_PDEATHSIG` would do that on Linux alone, and
    would also fire when the starting thread ends.
    """

    def __init__(self, program: Path, args: Sequence[str], directory: Path) -> None:
        self._name = program.name
        self._log = directory / f"{program.name}.log"
        self._tether = subprocess.Popen(
            ["/bin/sh", "-c", "read -r _; kill -s KILL 0"], stdin=subprocess.PIPE, process_group=0
        )
        try:
            with self._log.open("wb") as log:
                self._process = subprocess.Popen(
                    [program, *args],
                    stdin=subprocess.DEVNULL,
                    stdout=log,
                    stderr=log,
                    cwd=directory,
                    # A proxy would be asked for a webhook by its Service's name, which is not on loopback.
                    env={**os.environ, "NO_PROXY": "*"},
                    process_group=self._tether.pid,
                )
        except OSError as error:
            self._tether.communicate()
            raise ControlPlaneError(f"cannot run {program}: {error.strerror}.") from error

    def wait_until(self, ready: Callable[[], bool]) -> None:
        deadline = time.monotonic() + _START_TIMEOUT
        while not ready():
            if (code := self._process.poll()) is not None:
                raise self._failure(f"exited with code {code}")
            if time.monotonic() > deadline:
                raise self._failure(f"was not ready after {_START_TIMEOUT} s")
            time.sleep(0.1)

    def stop(self) -> None:
        """Kills it: the data is thrown away, and a graceful stop waits for every open watch."""
        self._process.kill()
        self._process.wait()
        self._tether.communicate()

    def _failure(self, what: str) -> ControlPlaneError:
        tail = self._log.read_text(errors="replace").strip().splitlines()[-10:]
        return ControlPlaneError("\n".join([f"{self._name} {what}. Its log ends:", *tail]))


def free_port() -> int:
    """A port below the range that the kernel hands out, so that it stays free across a restart."""
    for port in random.SystemRandom().sample(range(10_300, 30_000), 100):
        with socket.socket() as probe:
            try:
                probe.bind(("127.0.0.1", port))
            except OSError:
                continue
        return port
    raise ControlPlaneError("found no free port on 127.0.0.1.")
