from fleetns._model.holds import PruneKind
from fleetns._model.problems import Problem
from fleetns._model.readings import Location, Reading
from tests.support.world import bundle

OUTAGE = Problem(message="it cannot be reached")
READING = Reading(repo="repo", read_at=5, bundles=(bundle("x"),))


def test_a_failure_keeps_the_last_good_state_and_its_time_and_holds_every_prune_of_the_repo():
    failed = READING.with_failure([OUTAGE])
    assert (failed.bundles, failed.read_at, failed.errors[0].repo) == (READING.bundles, 5, "repo")
    assert [(each.repo, each.kinds, each.delay) for each in failed.holds] == [("repo", PruneKind.ANY, None)]


def test_a_repo_can_be_tried_without_being_read():
    unread = Reading.unread("repo", Location())
    states = [(each.is_tried, each.is_read) for each in (unread, unread.with_failure([OUTAGE]), READING)]
    assert states == [(False, False), (True, False), (True, True)]


def test_reading_it_again_changes_only_the_time_of_the_copy():
    again = READING.confirmed_at(9)
    assert (again, again.read_at, READING.read_at) == (READING, 9, 5)
