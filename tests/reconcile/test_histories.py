"""Seeded random histories of edits in git, foreign edits and syncs, on the real server.

Each write is also put through the planner's model of the server, which must agree with the real one.
"""

import random

import pytest

import fleetns
from fleetns._plan.live import LiveNamespace
from fleetns._reconcile.writer import Writer
from tests.support.scene import ENFORCE, install_crds

LEVELS = ("privileged", "baseline", "restricted")
KEYS = ("a", "b", "c", ENFORCE)


@pytest.fixture(autouse=True)
def model_is_checked(monkeypatch):
    send = Writer.send

    def checked(self, step, live, *, dry_run=False):
        reply = send(self, step, live, dry_run=dry_run)
        real, expected = LiveNamespace.parse(reply.body), step.write.applied_to(live)
        assert (real.values, real.holdings) == (expected.values, expected.holdings)
        return reply

    monkeypatch.setattr(Writer, "send", checked)


@pytest.mark.parametrize("seed", range(8))
def test_random_history(scene, cluster, seed):
    install_crds(cluster)
    rng = random.Random(seed)
    namespaces = [cluster.namespace() for _ in range(2)]
    bundles = {}  # name: (namespace, keys)
    values = {
        (ns, key): rng.choice(LEVELS) for ns in namespaces for key in KEYS
    }  # So bundles never conflict.
    theirs = {}  # (namespace, key): what an administrator last set, and is still owed
    declared = {}
    scene.repo.bundle("keyless", namespaces[0])

    for _ in range(20):
        for _ in range(rng.randint(1, 3)):
            name, ns, key = rng.choice("wxyz"), rng.choice(namespaces), rng.choice(KEYS)
            action = rng.choice(["declare", "declare", "revalue", "delete", "foreign", "wipe"])
            if action == "declare":
                bundles[name] = ns, rng.sample(KEYS, rng.randint(0, 3))
            elif action == "revalue":
                values[ns, key] = rng.choice(LEVELS)
            elif action == "delete" and bundles.pop(name, None):
                (scene.repo.path / name / "fleet.yaml").unlink(missing_ok=True)
            elif action == "foreign" and cluster.labels(ns).get(key) != (value := rng.choice(LEVELS)):
                cluster.edit(ns, {key: value})
                theirs[ns, key] = value
            elif action == "wipe" and (ns, key) in declared and (ns, key) not in theirs:
                cluster.edit(ns, {key: None})
        for name, (ns, keys) in bundles.items():
            scene.repo.bundle(name, ns, {key: values[ns, key] for key in keys})
        declared = {(ns, key): values[ns, key] for ns, keys in bundles.values() for key in keys}
        # An ordinary label that a bundle overwrites is the bundle's from then on.
        theirs = {
            at: value for at, value in theirs.items() if at[1] == ENFORCE or declared.get(at, value) == value
        }

        options = {"name": scene.repo.name, **scene.options()}
        preview, result = fleetns.diff(scene.repo.path, **options), fleetns.sync(scene.repo.path, **options)
        assert (result.errors, result.changes) == ((), preview.changes)
        live = {(ns, key): value for ns in namespaces for key, value in cluster.labels(ns).items()}
        assert live == {**theirs, **declared}
        assert not [c for c in result.changes if c.action == "prune" and (c.namespace, c.key) in declared]
        mark = cluster.mark()
        again = fleetns.sync(scene.repo.path, **options)
        assert again.changes == ()
        # A warning about a key that has been let go leaves the status with the next sync.
        may_write = {"status"} if again.warnings != result.warnings else set()
        assert {event["objectRef"].get("subresource") for event in cluster.writes(mark, None)} <= may_write
