"""Commits that leave in doubt whether a bundle still declares its keys. Each kind has a repo of its own.

A hold begins in a round, and lasts until a checkpoint has seen it in the status and has seen drift repaired.
It is then lifted, in time for the next round's faults, and the next checkpoint has to find the keys pruned.
"""

import shutil
from dataclasses import replace
from enum import Enum, auto

from tests.chaos.authors import STAMP, Bundle, maps_of
from tests.support.scene import ENFORCE, BundleRepo, fleet_yaml

_NEIGHBOURS_KEY = ("labels", "example.com/neighbour")


def file_is_unreadable(repo, bundle):
    """The bundle moves, and its file breaks on the way."""
    repo.remove(bundle.directory)
    repo.write("broken/fleet.yaml", _text(bundle) + "helm: [\n")


def field_is_misspelt(repo, bundle):
    repo.write(f"{bundle.directory}/fleet.yaml", _text(bundle).replace("namespaceLabels", "namespaceLables"))


def file_is_misnamed(repo, bundle):
    (repo.path / bundle.directory / "fleet.yaml").rename(repo.path / bundle.directory / "fleet.yaml.txt")


def repo_is_emptied(repo, bundle):
    for directory in repo.path.glob("b*"):
        shutil.rmtree(directory)


def bundle_is_paused(repo, bundle):
    repo.write(f"{bundle.directory}/fleet.yaml", _text(replace(bundle, values={}), paused=True))


MISHAPS = [file_is_unreadable, field_is_misspelt, file_is_misnamed, repo_is_emptied, bundle_is_paused]


class Phase(Enum):
    LIFTED = auto()
    READY = auto()
    BEGUN = auto()
    DRIFTED = auto()


class Hold:
    def __init__(self, stage, mishap):
        self._stage, self._mishap = stage, mishap
        self.namespace = f"{stage.prefix}-hold-{MISHAPS.index(mishap)}"
        self.repo = BundleRepo(stage.directory / self.namespace, self.namespace)
        self._serial = 0
        self.bundles, self.phase = [], Phase.LIFTED

    def lift(self):
        """The bundle in doubt is plainly gone, and another brings the keys for the next time."""
        self._serial += 1
        name, serial = self.namespace, self._serial
        self._key = ("labels", f"example.com/held-{serial}")
        values = {self._key: "kept"} | ({("labels", ENFORCE): "restricted"} if serial % 2 else {})
        self.bundles = [
            Bundle(name, "beacon", "beacon", name, {STAMP: str(serial), _NEIGHBOURS_KEY: "kept"}),
            Bundle(name, f"b{serial}", f"tenant-{serial % 2}", name, values),
        ]
        self._stage.write(self.repo, self.bundles)
        self._commit(Phase.LIFTED)

    def begin(self):
        assert self.phase is Phase.READY
        self._mishap(self.repo, self.bundles[-1])
        self.bundles[-1] = replace(self.bundles[-1], held=True)
        self._commit(Phase.BEGUN)

    def drift_once_seen(self):
        """Any sooner, fleetns could not know the value to put back. A paused bundle is not repaired."""
        if self.phase is not Phase.BEGUN:
            return
        stage, is_paused = self._stage, self._mishap is bundle_is_paused
        reason = stage.scene.ready(f"{self.repo.name}-{self.bundles[-1].directory}").get("reason")
        if reason in ("PruneHeld", "Empty", "Paused"):
            stage.hits[self._mishap.__name__] += 1
            drift = "mine" if self._serial % 3 else None
            stage.edit(self.namespace, _NEIGHBOURS_KEY if is_paused else self._key, drift)
            self.phase = Phase.DRIFTED

    def pass_checkpoint(self):
        if self.phase is Phase.DRIFTED:
            self.lift()
        else:
            self.phase = Phase.READY

    def announce(self):
        """These repos are polled slowly, to spare the machine."""
        if self.phase in (Phase.LIFTED, Phase.BEGUN):
            for replica in self._stage.awake:
                self._stage.hook(self.repo.name, replica)

    def _commit(self, phase):
        self._stage.declare()
        self.repo.commit()
        self.phase = phase
        self.announce()


def _text(bundle, **more):
    maps = maps_of(bundle.values).values()
    return fleet_yaml(bundle.namespace, *maps, serviceAccount=bundle.account, **more)
