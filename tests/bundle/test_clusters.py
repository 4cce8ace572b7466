import pytest

from fleetns._bundle.clusters import DISPLAY_NAME, every_cluster, this_cluster
from fleetns._bundle.membership import membership_of
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import Criteria
from fleetns._model.problems import FleetnsError
from tests.support.trees import fleet_object

EVERYTHING = {"selector": {}}
FLEET = Configuration().with_objects(
    [
        fleet_object("Cluster", "a/c-1", labels={DISPLAY_NAME: "east", "env": "prod"}),
        fleet_object("Cluster", "b/west", spec={"paused": True}),
        fleet_object(
            "ClusterGroup", "a/prod", labels={"t": "1"}, spec={"selector": {"matchLabels": {"env": "prod"}}}
        ),
        fleet_object("ClusterGroup", "a/all", labels={"t": "2"}, spec=EVERYTHING),
        fleet_object("ClusterGroup", "a/nobody"),
        fleet_object("ClusterGroup", "b/default", spec=EVERYTHING),
        *(fleet_object("GitRepo", name, spec={"repo": "u"}) for name in ("a/apps", "b/apps", "anywhere")),
    ]
)


def pick(configuration=FLEET, name=None, labels=None, groups=()):
    return this_cluster(configuration, name=name, labels=labels or {}, groups=groups)


@pytest.mark.parametrize("name", ["c-1", "a/c-1", "east"])
def test_a_cluster_is_picked_by_name_or_display_name(name):
    cluster = pick(name=name)
    assert (cluster.name, cluster.namespace, set(cluster.groups)) == ("c-1", "a", {"prod", "all"})
    assert every_cluster(FLEET) == [cluster, pick(name="west")]


@pytest.mark.parametrize(("name", "words"), [(None, "a/c-1, b/west"), ("wets", "Did you mean west")])
def test_an_unclear_choice_is_an_error(name, words):
    with pytest.raises(FleetnsError, match=words):
        pick(name=name)


def test_flags_overlay_the_cluster_before_groups_select_it():
    assert set(pick(name="east", labels={"env": "dev"}, groups=["extra"]).groups) == {"all", "extra"}


def test_no_targets_means_the_default_group_where_groups_are_known():
    assert pick(Configuration(), name="any", labels={"a": "b"}).is_among(())
    assert not pick(Configuration(), groups=["other"]).is_among(())
    assert [each.is_among(()) for each in every_cluster(FLEET)] == [False, True]


@pytest.mark.parametrize(
    ("criteria", "meets"),
    [
        ({}, False),
        ({"clusterSelector": None}, False),
        ({"clusterSelector": {}}, True),
        ({"clusterName": "east"}, True),
        ({"clusterName": "c-1", "clusterSelector": {"matchLabels": {"env": "dev"}}}, False),
        (
            {"clusterSelector": {"matchExpressions": [{"key": "x", "operator": "NotIn", "values": ["y"]}]}},
            True,
        ),
        ({"clusterGroup": "nobody"}, False),
        ({"clusterGroup": "prod", "clusterGroupSelector": {"matchLabels": {"t": "1"}}}, True),
        ({"clusterGroup": "prod", "clusterGroupSelector": {"matchLabels": {"t": "2"}}}, False),
    ],
)
def test_criteria(criteria, meets):
    assert pick(name="east").meets(Criteria.model_validate(criteria)) is meets


def test_an_empty_group_selector_matches_a_cluster_in_no_group():
    assert pick(Configuration()).meets(Criteria.model_validate({"clusterGroupSelector": {}}))


def test_repos_come_from_the_clusters_namespace():
    repos = [each.resource for each in membership_of(FLEET, pick(name="west").namespace).members.values()]
    assert [(each.metadata.namespace, each.metadata.name) for each in repos] == [
        ("", "anywhere"),
        ("b", "apps"),
    ]
    with pytest.raises(FleetnsError, match="2 GitRepos are named apps"):
        membership_of(FLEET, "")
