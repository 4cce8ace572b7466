"""The sidecar's side of the webhook, which is served by a process of its own.

In this one, a review would wait for Python's interpreter lock behind every thread that applies a push.
"""

import logging
import os
import socket
import subprocess
import sys
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import NamedTuple

from prometheus_client import Metric

from fleetns._admission.reviews import Patch, Request
from fleetns._model.declarations import Declaration
from fleetns._model.pins import Pin
from fleetns._model.readings import Reading
from fleetns._reconcile.cluster import ClusterState
from fleetns._sidecar import shieldserver
from fleetns._sidecar.births import Births
from fleetns._sidecar.certificates import ServingCertificate
from fleetns._sidecar.link import Link
from fleetns._sidecar.listening import bind
from fleetns._sidecar.shield import Declared
from fleetns._sources.source import Source

_log = logging.getLogger("fleetns")

_SCRAPE_SECONDS = 3
# Otherwise glibc gives each thread a heap, which stays as large as the largest review that it has held.
_ONE_HEAP = {"MALLOC_ARENA_MAX": "1"}


class _Repo(NamedTuple):
    bundles: tuple[Declaration, ...]
    declared: Declared


class ShieldProcess:
    def __init__(
        self, listen: str, certificates: Path, source: Source, cluster: ClusterState, *, dry_run: bool
    ) -> None:
        """Reads the certificate and binds at once, so that a fault in either is an error for the caller."""
        ServingCertificate(certificates)
        with bind("--shield-listen", listen) as listener:
            self.address: tuple[str, int] = listener.getsockname()[:2]
            ours, theirs = socket.socketpair()
            with theirs:
                sockets = listener.fileno(), theirs.fileno()
                arguments = map(str, (*sockets, certificates, cluster.agent_namespace, int(dry_run)))
                # It imports what this process would, and nothing from a working directory that is a checkout.
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", shieldserver.__name__, *arguments],
                    env={**os.environ, **_ONE_HEAP, "PYTHONPATH": os.pathsep.join(sys.path)},
                    stdin=subprocess.DEVNULL,
                    pass_fds=sockets,
                    start_new_session=True,
                )
        self._link = Link(ours)
        self._source = source
        self._births = Births(source, cluster)
        self._workers = ThreadPoolExecutor(shieldserver.MOST_BIRTHS, "fleetns birth")
        self._updating = threading.Lock()
        self._repos: dict[str, _Repo] = {}
        self._pins: tuple[Pin, ...] = ()
        self._told = self._link.call("declare", [], {}, ())
        self._has_caught_up = self._closed = False

    def run(self) -> None:
        try:
            self._link.serve({"birth": lambda each: self._workers.submit(self._birth, each), "log": _pass_on})
        finally:
            self._workers.shutdown(wait=False, cancel_futures=True)
            self._end()
        if not self._closed:
            raise ChildProcessError(f"the shield's process ended with status {self._process.returncode}")

    def update(self) -> None:
        """Take in the source's state. A reading that has been withdrawn shields until there is another."""
        with self._updating:
            desired, before = self._source.state(), self._repos
            repos = {} if desired.read_at is not None else dict(before)
            repos.update((each.repo, _as_of(each, before.get(each.repo))) for each in desired.readings)
            changed = {
                name: repo.declared
                for name, repo in repos.items()
                if name not in before or (repo is not before[name] and repo.declared != before[name].declared)
            }
            pins = desired.pins or ()
            if changed or repos.keys() != before.keys() or pins != self._pins:
                self._told = self._link.call("declare", list(repos), changed, pins)
            self._repos, self._pins = repos, pins
            self._births.update(desired)

    def unready(self) -> str | None:
        """To be asked only once the source has been read."""
        if self._process.returncode is not None:
            return "the shield's process has ended"
        self._has_caught_up |= self._told.done()
        return None if self._has_caught_up else "starting the shield"

    def collect(self) -> Iterable[Metric]:
        """Its metrics, for a registry. There are none while it does not answer."""
        if self._process.returncode is None:
            with suppress(TimeoutError):
                yield from self._link.call("collect").result(_SCRAPE_SECONDS)

    def drain(self) -> None:
        self._link.call("drain")

    def close(self) -> None:
        self._closed = True
        self._births.close()
        self._end()

    def _end(self) -> None:
        self._process.kill()
        self._process.wait()

    def _birth(self, request: Request) -> Patch | None:
        try:
            return self._births.patch_for(request)
        except Exception:
            _log.exception(shieldserver.FAILED)
            return None


def _as_of(reading: Reading, last: _Repo | None) -> _Repo:
    if last and (reading.bundles is last.bundles or not reading.is_read):
        return last
    shared = cache(lambda names: names)  # Most namespaces have the same keys, here and in the other process.
    declared = {
        namespace: shared(tuple((tuple(b.labels), tuple(b.annotations)) for b in bundles if not b.paused))
        for namespace, bundles in reading.by_namespace.items()
    }
    return _Repo(reading.bundles, declared)


def _pass_on(record: logging.LogRecord) -> None:
    if _log.isEnabledFor(record.levelno):
        _log.handle(record)
