"""A sidecar with `--from-agent`, to which Fleet's double gives each commit piece by piece."""

import time

from tests.chaos.authors import AGENT_REPO, Authors, declarations, maps_of
from tests.chaos.processes import Replica
from tests.support.cluster import Cluster
from tests.support.fleet import double
from tests.support.fleet.crds import small_crds
from tests.support.fleet.interface import REPO_LABEL

PRUNE_DELAY = 3


class Courier(double.FleetDouble):
    """It only delivers. The agent's writes to namespaces are the shield's part of the soak."""

    def __init__(self, cluster):
        super().__init__("v0.16.1", cluster)
        self.after_piece = lambda: None

    def deliver(self, bundles):
        self._roll_out(AGENT_REPO, {f"{AGENT_REPO}-{each.directory}": _staged(each) for each in bundles})

    def slots(self):
        """The namespaces and keys that some BundleDeployment has at the moment."""
        return {
            (bundle.namespace, (field, key))
            for bundle in self._staged.values()
            for field in ("labels", "annotations")
            for key in bundle.options.get(f"namespace{field.title()}", ())
        }

    def _deploy(self, name, bundle, previous):
        if name != double.AGENT_BUNDLE:
            self.after_piece()

    def _delete(self, name):
        super()._delete(name)
        self.after_piece()


class Deliveries:
    """It has an agent's namespace of its own, for its Lease and its accounts."""

    def __init__(self, stage):
        self._stage = stage
        self.cluster = Cluster(stage.plane)
        self.namespaces = [f"{stage.prefix}-delivered-{number}" for number in range(4)]
        beacons = {AGENT_REPO: f"{stage.prefix}-delivered-beacon"}
        self.authors = Authors(stage.rng, beacons, self.namespaces, bundles_per_repo=6)

    def open(self):
        stage, home = self._stage, self.cluster.agent_namespace
        stage.diary.homes[AGENT_REPO] = home
        kubeconfig = stage.install(self.cluster, source={"mode": "fromAgent"})
        self.cluster.apply(small_crds()["BundleDeployment"])
        self._courier = Courier(self.cluster)
        # The next stage's sidecar has a repo of the same name, and would take their keys for its own.
        for name in {*self.namespaces, *(bundle.namespace for bundle in self.authors.everything)}:
            stage.callback(self.cluster.remove_namespace, name)
        flags = "--from-agent", "--prune-delay", f"{PRUNE_DELAY}s"
        self.sidecar = Replica(stage, "from-agent", kubeconfig, home, *flags)
        self.sidecar.launch()
        self.deliver()
        self.authors.checkpoint()

    def deliver(self, *changes, midway=lambda: None):
        """Returns how many keys, of those declared before and after, no BundleDeployment had for a time.

        `midway` is called after the first piece.
        """
        stage, authors, courier = self._stage, self.authors, self._courier
        before = courier.slots()
        stage.tally.update(filter(None, [authors.make(AGENT_REPO, change) for change in changes]))
        # To a sidecar that sees little of what lies between them, two short gaps in a key are one long one.
        authors.freeze()
        authors.stamp(AGENT_REPO)
        throughout, gaps, calls = before & declarations(authors.everything).keys(), set(), [midway]

        def after_piece():
            gaps.update(throughout - courier.slots())
            if calls:
                calls.pop()()

        courier.after_piece = after_piece
        stage.declare()
        began = time.monotonic()
        courier.deliver(authors.everything)
        stage.tally["delivery"] += 1
        if gaps and time.monotonic() - began >= PRUNE_DELAY:
            stage.diary.overdue |= gaps
            stage.tally["delivery slower than the prune delay"] += 1
            return 0
        return len(gaps)


def _staged(bundle):
    maps = {f"namespace{field.title()}": keys for field, keys in maps_of(bundle.values).items()}
    options = {"defaultNamespace": bundle.namespace, "serviceAccount": bundle.account, **maps}
    return double.Bundle({REPO_LABEL: AGENT_REPO}, options)
