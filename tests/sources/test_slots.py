"""How many gits start at once."""

import time
from concurrent.futures import ThreadPoolExecutor

from fleetns._sources.slots import FetchSlots


def test_each_freed_slot_goes_to_a_repo_that_waits_for_its_kind():
    slots, inside, crowds = FetchSlots(count=2, lease=30), {True: [], False: []}, []

    def fetch(failing):
        with slots.slot(failing=failing):
            inside[failing].append(None)
            time.sleep(0.02 if failing else 0.002)
            crowds.append(len(inside[failing]))
            inside[failing].pop()

    with ThreadPoolExecutor(40) as pool:
        # A repo that is not woken waits for the lease, which is longer than this.
        list(pool.map(fetch, [True, False] * 20, timeout=20))
    assert max(crowds) == 2
