"""Whatever is unreadable, stale, reordered or partly delivered, no key that is still declared is pruned.

FLEETNS_TEST_SEEDS=5000 tries that many histories of each kind.
"""

import os
from collections import Counter

import pytest

from tests.plan.histories import AgentHistory, GitHistory


@pytest.mark.timeout(0)
@pytest.mark.parametrize(("kind", "steps", "seeds"), [(GitHistory, 40, 50), (AgentHistory, 12, 25)])
def test_every_write_is_safe_and_all_ends_as_declared(kind, steps, seeds):
    seen = Counter()
    for seed in range(int(os.environ.get("FLEETNS_TEST_SEEDS", seeds))):
        history = kind(seed)
        try:
            history.play(steps)
        except AssertionError as error:
            error.add_note(f"in {kind.__name__}({seed}).play({steps})")
            raise
        seen += history.seen
    assert all(seen[each] for each in ("prunes", "repairs", "holds", "crashes")), seen
