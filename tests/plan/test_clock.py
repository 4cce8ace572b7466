import pytest

from fleetns._model.holds import Hold
from fleetns._plan.clock import PruneClock
from tests.support.world import label

A, B = label("a"), label("b")


def delay(seconds, repo="repo"):
    return Hold(cause="", remedy="", repo=repo, delay=seconds)


@pytest.fixture
def clock():
    clock = PruneClock()
    clock.note("ns", {A: [delay(60)]}, 100)
    return clock


@pytest.mark.parametrize(("read_at", "waited"), [(None, set()), (159.9, set()), (160, {A})])
def test_a_key_has_waited_once_a_reading_begins_after_the_delay(clock, read_at, waited):
    assert clock.waited("ns", {"repo": read_at, "other": 999}) == waited
    assert clock.readings_due("ns", {"repo": read_at}) == ([] if waited else [("repo", 160)])
    assert clock.waited("elsewhere", {"repo": read_at}) == set()


def test_each_key_keeps_its_own_time(clock):
    clock.note("ns", {A: [delay(60)], B: [delay(60)]}, 130)
    assert [clock.waited("ns", {"repo": at}) for at in (160, 190)] == [{A}, {A, B}]


@pytest.mark.parametrize("interrupt", [PruneClock.restart, lambda clock: clock.note("ns", {}, 110)])
def test_an_interrupted_wait_starts_again(clock, interrupt):
    interrupt(clock)
    clock.note("ns", {A: [delay(60)]}, 120)
    assert clock.readings_due("ns", {}) == [("repo", 180)]


def test_every_repo_that_holds_it_must_be_read(clock):
    clock.note("ns", {A: [delay(60), delay(0, None)]}, 170)
    assert clock.waited("ns", {"repo": 170, None: 169}) == set()
    assert clock.waited("ns", {"repo": 170, None: 170}) == {A}


def test_skipping_passes_the_time_but_still_needs_a_reading(clock):
    clock.skip()
    assert [clock.waited("ns", {"repo": at}) for at in (0, None)] == [{A}, set()]
