"""How many gits start at once."""

from concurrent.futures import ThreadPoolExecutor, wait

from fleetns._sources.slots import FetchSlots


def test_a_freed_slot_goes_to_a_repo_of_its_kind_though_a_failing_one_has_waited_longer():
    slots = FetchSlots(count=1, lease=60)

    def fetch(failing):
        with slots.slot(failing=failing):
            pass

    def waiting(failing):
        future = pool.submit(fetch, failing)
        assert not wait([future], timeout=0.2).done
        return future

    with ThreadPoolExecutor() as pool:
        with slots.slot(failing=True):
            with slots.slot(failing=False):
                failing, healthy = waiting(True), waiting(False)
            healthy.result(timeout=20)
            assert not failing.done()
        failing.result(timeout=20)
