"""The running sidecar, and the bare work that it is held against. A watch on the label ends each timing."""

import os
import re
import subprocess
import time
from collections import Counter
from contextlib import contextmanager
from datetime import datetime
from pathlib import Path
from urllib.parse import urlsplit

from benchmarks.commands import status_has_followed
from benchmarks.estate import CHANGING, HOME, manifest
from benchmarks.reviews import review_of, reviewing
from benchmarks.wire import NAMESPACES, PATIENCE
from tests.support.cluster import eventually
from tests.support.repos import git_environment
from tests.support.scene import COMMAND, Sidecar
from tests.support.shield_webhook import shield_pid, shield_url
from tests.support.webhooks import delivery

_QUIET_SECONDS = 0.3
_FLEET_AGENT = f"system:serviceaccount:{HOME}:fleet-agent"


@contextmanager
def running(estate, *, polling=False, certificates=None):
    """A sidecar that leads and has nothing left to do. Polling could find a commit before its webhook."""
    flags = [*estate.config_flags(disablePolling=not polling), *estate.cluster_flags()]
    flags += certificates.flags if certificates else ()
    sidecar = Sidecar(flags, estate.directory / "sidecar.log", installed)
    try:
        eventually(lambda: sidecar.get("/readyz").status == 200, PATIENCE)
        eventually(lambda: sidecar.metric("fleetns_leader"), PATIENCE)
        eventually(lambda: sidecar.metric("fleetns_bundles") == len(estate.bundles), PATIENCE)
        agent = Agent(estate, sidecar)
        agent.settle()
        yield agent
        assert "Traceback" not in sidecar.log, sidecar.log[-4000:]
    finally:
        sidecar.terminate()


def installed(arguments, *, stdout, stderr, env):
    """The tests' fork has imported every module, so its memory is not the command's."""
    with stdout.open("a") as out, stderr.open("a") as err:
        return subprocess.Popen([COMMAND, *map(str, arguments)], stdout=out, stderr=err, env=env)


class Agent:
    def __init__(self, estate, sidecar):
        self.pid = sidecar.process.pid
        self.metric = sidecar.metric
        self._estate = estate
        self._side = estate.ours
        self._sidecar = sidecar
        self._pushed_at = self._push_began = None
        self.cpu_of_push = None
        """The seconds that it and its gits used for the last push, until the last label."""

    def push(self, change, *, settle=True):
        """Seconds from the first webhook to the last label."""
        urls = map(self._estate.git.url_of, change.repos)
        deliveries = [delivery("github", url, secret=None) for url in urls]

        def deliver():
            self._pushed_at, self._push_began = time.time(), time.monotonic()
            for headers, body in deliveries:
                assert self._sidecar.deliver(headers, body) == 202

        with self._side.making(change):
            before = self._ticks()
            seconds = self._side.time_until(deliver, change)
            self.cpu_of_push = (self._ticks() - before) / os.sysconf("SC_CLK_TCK")
            if settle:
                self.settle()
        return seconds

    def reviews_during_push(self, change, certificates):
        """The seconds of each review that fell due before the last label, and the same of the peer's."""
        live = {each["metadata"]["name"]: each for each in self._side.cluster.get(NAMESPACES)["items"]}
        reviews = [review_of(live[name], _FLEET_AGENT) for name in change.namespaces]
        with reviewing(urlsplit(shield_url(self._sidecar)).port, certificates, reviews) as sides:
            seconds = self.push(change, settle=False)
        self.settle()
        return [[took for due, took in calls if 0 <= due - self._push_began <= seconds] for calls in sides]

    def status_delay(self, change):
        """Seconds from the last push's webhook to the last write of status, by the audit log."""
        eventually(lambda: status_has_followed(self._estate, change), PATIENCE)
        self.settle()
        last = max(
            event["stageTimestamp"]
            for event in self._side.cluster.writes(resource=None)
            if event["objectRef"].get("apiGroup") == "fleetns.io"
        )
        return datetime.fromisoformat(last).timestamp() - self._pushed_at

    def repair(self, change):
        """Seconds from sending a foreign edit, whose own time thus counts, until the label is back."""
        edit = manifest(*change.namespaces, labels={CHANGING: "drifted"})
        wire = self._side.wire
        with self._side.making(change), wire.sender([wire.request(edit, "somebody")]) as send:
            seconds = self._side.time_until(send, change)
            self.settle()
        return seconds

    def idle(self, seconds):
        """What it asks meanwhile: API requests by (verb, resource), ref checks, and fetches."""
        mark, git = self._side.cluster.mark(), self._estate.git.requests
        git.clear()
        time.sleep(seconds)
        requests = Counter(
            (event["verb"], event.get("objectRef", {}).get("resource", event["requestURI"]))
            for event in self._side.plane.audit()[mark:]
            if event["user"].get("username") == "admin"
        )
        ref_checks = sum(request.method == "GET" for request in git)
        assert requests and ref_checks and self._sidecar.metric("fleetns_leader"), "it was not at work"
        return requests, ref_checks, sum(request.is_fetch for request in git)

    def peak_mebibytes(self):
        """Of its own process, without the gits that it starts."""
        return _mebibytes(self.pid, "VmHWM")

    def shield_mebibytes(self):
        """What the shield's process adds. The files that it maps are those of the sidecar too."""
        return _mebibytes(shield_pid(self._sidecar), "RssAnon")

    def settle(self):
        """Waits until it has stopped using the CPU, so that status and Events spill into no other sample."""

        def quiet():
            before = self._ticks()
            time.sleep(_QUIET_SECONDS)
            return self._ticks() - before <= 1 and not self._sidecar.metric("fleetns_queue_depth")

        eventually(quiet, PATIENCE)

    def _ticks(self):
        return sum(map(int, self._proc("stat").rpartition(")")[2].split()[11:15]))

    def _proc(self, name):
        return Path(f"/proc/{self.pid}/{name}").read_text()


def _mebibytes(pid, measure):
    return int(re.search(rf"{measure}:\s*(\d+) kB", Path(f"/proc/{pid}/status").read_text())[1]) / 1024


def bare_applies(estate, change, first=lambda: None):
    twin = estate.twin
    with twin.making(change), twin.wire.sender(twin.applies(change)) as send:
        return twin.time_until(lambda: (first(), send()), change)


class BareClone:
    """A shallow clone that is up to date when it is made."""

    def __init__(self, estate, repo):
        self._estate = estate
        self._repo = repo
        self._path = estate.directory / f"{repo.name}.git"
        repo.git("init", "--quiet", "--bare", "--template=", self._path)
        self._fetch()

    def fetch_and_apply(self, change):
        seconds = bare_applies(self._estate, change, first=self._fetch)
        head = self._repo.git("rev-parse", "HEAD")
        assert self._repo.git("--git-dir", self._path, "rev-parse", "fetched") == head
        return seconds

    def _fetch(self):
        lean = "--quiet", "--depth=1", "--no-tags", "--no-write-fetch-head", "--no-auto-maintenance"
        source = self._estate.git.url_of(self._repo), "+refs/heads/master:refs/heads/fetched"
        subprocess.run(["git", "fetch", *lean, *source], cwd=self._path, env=git_environment(), check=True)
