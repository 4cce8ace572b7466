"""A short soak, with each fault once."""

import itertools
import random
from pathlib import Path

import pytest

from tests.chaos import faults
from tests.chaos.authors import CHANGES, Authors, declarations
from tests.chaos.soak import FIRST_CYCLE, Soak
from tests.chaos.stage import Stage


@pytest.mark.skipif(not Path("/proc/self/fd").is_dir(), reason="memory and descriptors are read from /proc")
@pytest.mark.timeout(600)
def test_each_fault_strikes_and_every_property_holds(plane, tmp_path):
    with Stage(plane, tmp_path, random.Random(1)) as stage:
        stage.open()
        soak = Soak(stage, 1, linger=40)
        soak.run(FIRST_CYCLE)
        print(*soak.report(), sep="\n")
    expected = {*faults.ON_THE_WIRE, *faults.IN_GIT, *faults.IN_THE_CLUSTER, faults.api_server_restarts}
    expected |= {faults.leader_is_paused, faults.leader_is_killed, faults.sync_is_killed}
    expected |= {*faults.AT_THE_SHIELD, *faults.HOLDS, *faults.IN_DELIVERY}
    if not stage.scratch_is_small:
        expected.remove(faults.scratch_is_full)
    assert (+stage.hits).keys() == {fault.__name__ for fault in expected}
    judged = stage.replay.judged
    assert min(judged["key changes by fleetns"], judged["audited writes"]) > 100
    assert judged["agent's updates that the webhook answered"] and judged["keys given at birth"]


def test_a_seed_gives_the_same_commits_and_they_keep_to_the_authors_rules():
    def commits():
        authors = Authors(
            random.Random(7), {"a": "y", "b": "z"}, list("cdefghijklmnopqr"), bundles_per_repo=8
        )
        return [(authors.make(repo), authors.bundles) for repo in "ab" * 100]

    made = commits()
    assert made == commits()
    assert {name for name, _ in made} >= {change.__name__ for change in CHANGES}
    dropped = set()
    for before, after in itertools.pairwise(declarations(bundles) for _, bundles in made):
        dropped |= before.keys() - after.keys()
        assert dropped.isdisjoint(after)
    assert all(len({bundle.account for bundle in bundles}) == len(bundles) for _, bundles in made)
