"""Telling a fight from Fleet's bursts and from first writes."""

import pytest

from fleetns._model.keys import Field
from fleetns._model.managers import FLEET
from fleetns._model.outcomes import Outcome
from fleetns._model.results import Action, Change
from fleetns._sidecar.fights import QUIET_SECONDS, Fights
from tests.support.scene import ENFORCE
from tests.support.world import bundle

SIX = [bundle(f"b{number}") for number in range(6)]


def repair(writes=1, rival=None, key="a", reverted=True):
    about = {"namespace": "ns", "repo": "repo", "bundle": "b0", "field": Field.LABEL}
    change = Change(**about, key=key, action=Action.ADD, old=None, new="1")
    return Outcome("ns", [change], writes=writes, reverted=reverted, overruled={rival} - {None})


def fight(fights, bundles, seconds, **how):
    """Against somebody who reverts at once. Gives the time of each write, and when it was first reported."""
    now, writes, reported = 0.0, [], None
    while (now := now + 0.02 + fights.pause("ns", now, level_lost=how.get("key") == ENFORCE)) < seconds:
        outcome = repair(**how)
        writes += [now] * outcome.writes
        if fights.note(outcome, bundles, now):
            reported = reported or now
    return writes, reported


@pytest.mark.parametrize("outcome", [repair(15, reverted=False), repair(15, "kubectl")], ids=["new", "once"])
def test_many_writes_at_once_are_no_fight(outcome):
    fights = Fights()
    assert not fights.note(outcome, SIX, 0)
    assert fights.pause("ns", 0) == 0


@pytest.mark.parametrize("rival", [None, FLEET])
def test_fleets_rewrites_after_each_commit_are_repaired_at_once(rival):
    fights = Fights()
    for commit in range(0, 100, 5):
        fights.note_commits(["repo"], commit)
        for _ in SIX:
            assert not fights.note(repair(5, rival), SIX, commit + 1)
            assert fights.pause("ns", commit + 1) == 0


def test_a_commit_that_fleet_had_first_ends_the_pause():
    fights = Fights()
    for number in range(4):
        assert not fights.note(repair(5), SIX, 0)
        assert fights.suggests_commit("ns") == (number == 1)
    assert fights.pause("ns", 0) > 0
    assert (fights.note_commits(["other"], 1), fights.note_commits(["repo"], 1)) == ([], ["ns"])
    assert fights.pause("ns", 1) == 0


@pytest.mark.parametrize("key", ["a", ENFORCE])
@pytest.mark.parametrize(
    ("rival", "bundles", "writes", "commit"),
    [
        ("kubectl", 1, 1, True),
        ("kubectl", 6, 6, True),
        (FLEET, 1, 1, True),
        (None, 1, 1, True),
        (None, 6, 6, False),
    ],
)
def test_a_fight_is_slowed_and_reported(rival, bundles, writes, commit, key):
    fights = Fights()
    fights.note_commits(["repo"] * commit, 0)
    times, reported = fight(fights, SIX[:bundles], 120, rival=rival, writes=writes, key=key)
    first, *later = (sum(start <= at < start + 8 for at in times) for start in range(0, 120, 8))
    assert max(later) < first <= 30
    assert reported < 46
    assert not fights.note(Outcome("ns"), SIX[:bundles], times[-1] + QUIET_SECONDS + 1)


def test_a_level_does_not_wait_out_a_fight_over_another_key():
    fights = Fights()
    times, _ = fight(fights, SIX[:1], 30, rival="kubectl")
    assert fights.pause("ns", times[-1]) > 5
    assert fights.pause("ns", times[-1], level_lost=True) == 0
