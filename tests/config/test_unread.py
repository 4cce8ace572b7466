"""The holds that come of a configuration, and of how a source is read."""

import json

import pytest

from fleetns._config.flags import Flags
from fleetns._model.holds import PruneKind
from fleetns._model.repos import ORIGINS
from fleetns._sources import holds
from fleetns._sources.configuration import load_configuration
from tests.support.trees import fleet_object
from tests.support.world import held

DROPPED, VANISHED, DEPARTED, WRITTEN_BACK, LEFTOVER = PruneKind.ANY


@pytest.fixture
def holds_of(tmp_path):
    def holds_of(kind, **spec):
        (tmp_path / "c.yaml").write_text(json.dumps(fleet_object(kind, "repo", spec=spec)))
        return load_configuration([tmp_path / "c.yaml"]).holds

    return holds_of


def kinds(holds, key="a", **record):
    return [kind for kind in PruneKind if held(holds, key, kind, **record)]


@pytest.mark.parametrize(
    ("stray", "holds_it"), [("pahts", True), ("keepResource", True), ("pollingIntervall", False)]
)
def test_a_near_miss_in_a_gitrepo_holds_that_repo_if_the_field_decides_what_stays(holds_of, stray, holds_it):
    found = holds_of("GitRepo", repo="https://git.test/r", **{stray: "x"})
    assert (held(found, "a"), held(found, "a", repo="other")) == ("blocked" if holds_it else None, None)


def test_a_near_miss_in_a_group_holds_every_repo(holds_of):
    assert held(holds_of("ClusterGroup", selecter={}), "a", repo="other") == "blocked"


def test_what_the_holds_of_a_source_cover():
    assert kinds([holds.OUTDATED_CONFIGURATION]) == [VANISHED, DEPARTED, LEFTOVER]
    assert kinds([holds.PARTLY_READ]) == [LEFTOVER]
    assert kinds([holds.for_guessed_name("repo")]) == [VANISHED]
    registration = [holds.for_new_registration("repo", "agent/new")]
    assert [kinds(registration, managed_by=each) for each in ("agent/old", "agent/new")] == [[VANISHED], []]


@pytest.mark.parametrize(
    ("left", "allow_empty", "fate"),
    [
        (["GitRepo"], False, "delayed"),
        ([], False, "blocked"),
        (["HelmOp"], False, "blocked"),
        ([], True, "delayed"),
    ],
)
def test_a_departed_repo_waits_and_the_last_one_needs_allow_empty(left, allow_empty, fate):
    found = list(holds.for_departures(Flags(allow_empty=allow_empty), left))
    assert (kinds(found), held(found, "a", DEPARTED)) == ([DEPARTED], fate)


def test_a_repo_that_is_left_vouches_only_for_those_of_its_own_origin():
    repos = ["shop", "helmop.shop", "bundle.shop", "mapped.team.helmop.shop"]
    for left, origin in zip(repos, ORIGINS, strict=True):
        found = list(holds.for_departures(Flags(), [origin]))
        assert [r for r in repos if held(found, "a", DEPARTED, repo=r, bundle="shop") == "delayed"] == [left]
