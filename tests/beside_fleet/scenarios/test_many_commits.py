"""Thirty seeded commits, and a sidecar that is killed twice. FLEETNS_TEST_SEED chooses other commits."""

import math
import time
from contextlib import nullcontext
from dataclasses import dataclass
from random import Random

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.commits import SEED, Author
from tests.support.fleet.history import NAMESPACES, watched
from tests.support.fleet.removals import held_by_fleetns, keys_of, removals
from tests.support.fleet_agent import install_shield

# Seconds for which a reader may still act on a commit after Fleet has rolled out the next.
LAG = 2


@dataclass
class Commit:
    declared: dict
    made_at: float
    replaced_at: float = math.inf


def was_declared_throughout(removal, commits):
    """By every commit that fleetns could have been acting on."""
    return all(
        (removal.namespace, removal.field, removal.key) in commit.declared
        for commit in commits
        if commit.made_at <= removal.seen_at <= commit.replaced_at + LAG
    )


def ever_held_by_fleetns(events):
    return {key for event in list(events) for _, key in held_by_fleetns(event.metadata)}


@pytest.mark.long
@pytest.mark.timeout(600)
@pytest.mark.parametrize(
    ("source", "shielded"), [("agent", False), ("git", True)], ids=["agent", "git-shielded"]
)
def test_no_key_that_git_declares_throughout_is_removed(scene, cluster, fleet, source, shielded):
    if shielded and fleet.drops_pod_security:
        pytest.skip("behind the shield, releases do not differ")
    random, repo, commits = Random(SEED), scene.repo, []
    namespaces = [cluster.namespace() for _ in range(4)]
    author, killed_at = Author(repo, namespaces, random), (random.randrange(5, 13), random.randrange(17, 25))
    if source == "agent":
        flags = "--from-agent", "--prune-delay", f"{fleet.delivery_time}s"
    else:
        flags = scene.configure(repo.git_repo(pollingInterval="200ms"))

    def push(message, meanwhile=lambda: None):
        commits.append(Commit(author.declared(), time.monotonic()))
        print(f"{commits[-1].made_at:.2f} {message}")
        fleet.apply(repo, repo.commit(message))
        meanwhile()
        fleet.settle()
        for earlier in commits[-2:-1]:
            earlier.replaced_at = time.monotonic()

    def kill():
        time.sleep(random.uniform(0, 0.3))
        sidecar.process.kill()
        sidecar.process.wait()

    def has_converged():
        live = {
            k: v
            for ns in namespaces
            for k, v in keys_of(cluster.get(f"{NAMESPACES}/{ns}")["metadata"]).items()
        }
        # A key that came and went while fleetns was away is Fleet's leftover.
        concerned = commits[-1].declared.keys() | ever_held_by_fleetns(events)
        assert {key: live[key] for key in live.keys() & concerned} == commits[-1].declared
        return True

    with install_shield(cluster) if shielded else nullcontext(), watched(cluster, NAMESPACES) as events:
        push("start")
        sidecar = scene.sidecar(*flags)
        eventually(has_converged, timeout=60)
        for number, message in enumerate(author.changes(each=5)):
            push(message, *([kill] if number in killed_at else []))
            if number - 1 in killed_at:
                cluster.delete(
                    f"/apis/coordination.k8s.io/v1/namespaces/{cluster.agent_namespace}/leases/fleetns"
                )
                sidecar = scene.sidecar(*flags)
        eventually(has_converged, timeout=60)

    removed = removals(events, cluster.plane.audit())
    pruned = [removal for removal in removed if removal.by_fleetns]
    wrongly = [removal for removal in pruned if was_declared_throughout(removal, commits)]
    print(f"Fleet removed {len(removed) - len(pruned)} keys, fleetns {len(pruned)} ({len(wrongly)} wrongly).")
    assert len(commits) == 31 and pruned
    assert wrongly == []
