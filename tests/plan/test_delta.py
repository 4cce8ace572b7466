from dataclasses import replace

import pytest

from fleetns._model.problems import Problem
from fleetns._model.readings import Reading, RepoPolicy
from fleetns._plan.delta import Delta, delta, new_commits
from fleetns._plan.desired import DesiredState
from fleetns._podsecurity.policy import PodSecurity
from tests.support.world import bundle

X, Y = bundle("x", {"a": "1"}), bundle("y", namespace="quiet")
READING = Reading(repo="repo", bundles=(X, Y))
OLD = DesiredState(readings=(READING,))


def after(**fields):
    return delta(OLD, DesiredState(readings=(replace(READING, **fields),)))


@pytest.mark.parametrize(
    "settings",
    [
        {"pins": ()},
        {"pod_security": PodSecurity(floor="baseline")},
        {"create_namespaces": True},
        {"managed_by": "run"},
    ],
)
def test_new_settings_touch_everything(settings):
    assert delta(OLD, replace(OLD, **settings)) == delta(None, OLD) == Delta(everything=True)


def test_a_commit_that_changes_no_bundle_touches_nothing():
    assert after(revision="next", read_at=9, bundles=(replace(Y), replace(X))) == Delta()


@pytest.mark.parametrize(
    ("now", "namespaces"),
    [((), {"ns"}), ((replace(X, labels={}),), {"ns"}), ((replace(X, namespace="new"),), {"ns", "new"})],
)
def test_a_changed_bundle_touches_where_it_was_and_where_it_is(now, namespaces):
    assert after(bundles=(*now, Y)) == Delta(namespaces=namespaces, bundles={("repo", "x")})


@pytest.mark.parametrize(
    "fields",
    [
        {"read_at": None},
        {"location": None},
        {"scope": ("x",)},
        {"policy": RepoPolicy(paused=True)},
        {"bundle_policies": {"x": RepoPolicy(may_create_namespaces=False)}},
    ],
)
def test_what_bears_on_all_its_bundles_touches_the_whole_repo(fields):
    assert after(**fields).readings == [replace(READING, **fields)]


def test_a_new_repo_is_looked_at_in_full():
    new = Reading(repo="new")
    assert delta(OLD, DesiredState(readings=(READING, new))) == Delta(readings=[new])


def test_a_new_problem_touches_only_its_bundles_report():
    assert after(errors=(Problem(message="bad", bundle="y"),)) == Delta(bundles={("repo", "y")})


def test_a_commit_is_noticed_though_it_changes_no_bundle():
    later = DesiredState(readings=(replace(READING, revision="another"),))
    assert (new_commits(OLD, OLD), new_commits(OLD, later)) == ([], [READING.repo])
