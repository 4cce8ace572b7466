from dataclasses import replace

import pytest

from fleetns._model.holds import Hold, PruneKind
from fleetns._plan.prunes import HoldIndex, Prune, holds_on
from fleetns._plan.records import RUN, Record
from tests.support.world import label

RECORD = Record(repo="repo", bundle="web", namespace="ns", path="apps/web", managed_by=RUN)
OF_ONE_REPO = [PruneKind.DROPPED, PruneKind.VANISHED, PruneKind.WRITTEN_BACK]
OF_ANY_REPO = [PruneKind.LEFTOVER, PruneKind.DEPARTED]


def hold(**fields):
    return Hold(cause="a doubt", remedy="End it.", **fields)


def standing(*holds, kind=PruneKind.DROPPED, record=RECORD):
    return holds_on(Prune(kind, label("a"), record), HoldIndex(holds).near(record))


@pytest.mark.parametrize("kind", list(PruneKind.ANY))
def test_a_hold_covers_the_kinds_that_it_names_and_by_default_all(kind):
    assert standing(hold(), kind=kind)
    assert [each for each in PruneKind if standing(hold(kinds=kind), kind=each)] == [kind]


@pytest.mark.parametrize("kind", OF_ONE_REPO)
@pytest.mark.parametrize(
    ("field", "fits", "misses"),
    [
        ("repo", "repo", "other"),
        ("bundle", "web", "web-2"),
        ("namespace", "ns", "other"),
        ("keys", frozenset("ab"), frozenset("b")),
        ("keys", None, frozenset()),
        ("path", "apps", "app"),
        ("path", "apps/web", "apps/web/below"),
        ("unless_managed_by", "agent/new", RUN),
    ],
)
def test_each_field_narrows_it(kind, field, fits, misses):
    prune = Prune(kind, label("a"), RECORD)
    assert standing(hold(**{field: fits}), kind=kind) == [hold(**{field: fits})]
    assert holds_on(prune, [hold(**{field: misses})]) == []


def test_every_field_must_fit():
    fitting = {"repo": "repo", "bundle": "web", "namespace": "ns", "path": "apps"}
    assert standing(hold(**fitting))
    assert not any(standing(hold(**fitting | {field: "other"})) for field in fitting)


def test_a_bundle_whose_path_is_unknown_may_be_anywhere():
    assert standing(hold(path="elsewhere"), record=replace(RECORD, path=None))


@pytest.mark.parametrize("kind", OF_ANY_REPO)
def test_any_repo_may_declare_a_leftover_or_a_departed_repos_key(kind):
    assert standing(hold(repo="other", path="elsewhere"), kind=kind)
    narrower = hold(namespace="other"), hold(keys=frozenset("b")), hold(bundle="web")
    assert standing(*narrower, kind=kind) == []


def test_the_firmest_comes_first_and_a_delay_counts_only_alone():
    delay, plain, blocking = hold(delay=0), hold(), hold(blocks=True)
    assert standing(delay, plain, blocking) == [blocking, plain]
    assert standing(delay, hold(repo="other")) == [delay]
