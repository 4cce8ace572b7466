"""One commit, given to the sidecar and to the real Fleet, each on a control plane of its own.

fleetns's clock starts with the git host's webhook, and covers its fetch over HTTP. Fleet's starts with
`fleet apply` in a tree that is already checked out: with no kubelet there is no git job, so its wait for the
job's pod and its clone are left out. It covers that command, the controller and the agent, which runs a Helm
upgrade of each changed bundle before it writes the label. Both stop when a watch shows the last label.
"""

import os
import re
from functools import partial
from itertools import cycle, islice
from pathlib import Path
from typing import NamedTuple

import yaml

from benchmarks import sidecar
from benchmarks.estate import CHANGING, Estate
from benchmarks.table import Timing
from benchmarks.wire import Wire
from tests.support.fleet import programs
from tests.support.fleet.interface import core_object
from tests.support.fleet.real import RealFleet

MOST_BUNDLES = 100
# The tests' settings would give Fleet more memory than it takes as installed, and its server more to log.
_AS_INSTALLED = {"environment": {"GOGC": "100"}, "apiserver_args": ["--audit-policy-file=audit-policy.json"]}


class Skipped(NamedTuple):
    work: str
    reason: str

    def cells(self):
        return self.work, "", "", "", "", "", f"skipped: {self.reason}"


class Peaks(NamedTuple):
    """In MiB."""

    work: str
    ours: float
    peer: str
    theirs: float

    def cells(self):
        figures = f"{self.ours:.1f} MiB", self.peer, f"{self.theirs:.1f} MiB"
        return self.work, *figures, f"{self.ours / self.theirs:.2f}", "none", ""


class Peer:
    def __init__(self, estate, running):
        self._repo, self._programs = estate.repos[0], running
        self._fleet, self._wire = RealFleet(running), Wire(running.cluster.plane)

    def deploy(self, change):
        """Seconds until the last label. It returns once Fleet is idle, so that no work spills over."""
        job = partial(self._fleet.run_job, self._repo, self._repo.git("rev-parse", "HEAD"), self._repo.path)
        seconds = self._wire.time_until(job, change.namespaces, CHANGING, change.value)
        self._fleet.settle()
        return seconds

    def peak_mebibytes(self, *names):
        statuses = (Path(f"/proc/{self._programs.pid_of(name)}/status").read_text() for name in names)
        return sum(int(re.search(r"VmHWM:\s*(\d+)", status)[1]) for status in statuses) / 1024


def rows(count, repeats):
    """Beside the newest release in the folder FLEETNS_TEST_FLEET."""
    root = os.environ.get("FLEETNS_TEST_FLEET")
    if not (releases := list(Path(root).absolute().glob("v*/")) if root else []):
        yield Skipped("Beside the real Fleet", "FLEETNS_TEST_FLEET names no folder with releases of Fleet")
        return
    release = max(releases, key=lambda folder: [int(part) for part in re.findall(r"\d+", folder.name)])
    with Estate(min(count, MOST_BUNDLES)) as estate:
        for bundle in estate.bundles:  # To Fleet, a directory with only `fleet.yaml` is no bundle.
            workload = core_object("ConfigMap", "workload", bundle.namespace)
            bundle.repo.write(f"{bundle.directory}/workload.yaml", yaml.safe_dump(workload))
        (home := estate.directory / "fleet").mkdir()
        peer = Peer(estate, estate.enter_context(programs.running(release, home, **_AS_INSTALLED)))
        peer.deploy(estate.commit())
        with sidecar.running(estate) as agent:
            yield from _compare(estate, agent, peer, f"Fleet {release.name}", repeats)


def _compare(estate, agent, peer, fleet, repeats):
    size, path = f"{len(estate.bundles)} bundles, with the CRDs", f"{fleet} from `fleet apply` on, with Helm"
    # Fleet goes through the bundles in order, so it matters where the changed one is.
    places = islice(cycle((len(estate.bundles) // 2, 0, -1)), repeats)
    commits = {
        "label, one changed of": [[estate.bundles[place]] for place in places],
        "the last label, all changed,": [estate.bundles],  # Once, since Fleet takes a minute over it.
    }
    for work, changes in commits.items():
        row = Timing(f"Commit to {work} {size}", path)
        turns = [(agent.push, row.ours), (peer.deploy, row.theirs)]
        for bundles in changes:
            change = estate.commit(bundles)
            for run, samples in turns:
                samples.append(run(change))
            turns.reverse()
        yield row
    work, ours = f"Peak memory of the sidecar, {size}", agent.peak_mebibytes()
    yield Peaks(work, ours, f"the agent of {fleet}, with Helm", peer.peak_mebibytes("agent"))
    everything = peer.peak_mebibytes("agent", "controller", "agentmanagement")
    yield Peaks(work, ours, "the same and its two controllers", everything)
