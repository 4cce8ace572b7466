"""The clusters that targets and customizations imply."""

import pytest

import fleetns
from tests.preview.helpers import DISPLAY_NAME, cluster, expression, git_repo, new_values, selector, write
from tests.support.scene import ENFORCE, fleet_object

PROD, EU = selector(env="prod"), selector(region="eu")


@pytest.fixture
def preview(repo):
    """Of a bundle that gets a label, with this configuration."""

    def preview(*documents, labels=None, customizations=(), options=None, **more):
        repo.bundle("web", "web")
        if documents:
            write(repo, "config/all.yaml", *documents)
        repo.commit()
        entries = [{**criteria, "namespaceLabels": {"a": value}} for criteria, value in customizations]
        repo.bundle("web", "web", labels, targetCustomizations=entries, **more)
        return fleetns.compare(base="HEAD", config=["config"] * bool(documents), **options or {})

    return preview


@pytest.mark.parametrize(
    ("targets", "names"),
    [
        ([{"clusterName": "ash"}, {"clusterName": "c-94c62"}], ["ash", "c-94c62"]),
        ([expression(DISPLAY_NAME, "In", "ash", "birch")], ["ash", "birch"]),
        ([selector(env="prod", region="eu")], ["env=prod, region=eu"]),
        ([expression("env", "NotIn", "dev")], ["env notin (dev)"]),
        ([expression("gpu", "Exists")], ["gpu=*"]),
        ([{"clusterGroup": "edge"}], ["group edge"]),
        ([{"clusterGroupSelector": {"matchLabels": {"tier": "1"}}}], ["group with tier=1"]),
        ([{"clusterSelector": {}}], [""]),
        ([], [""]),
    ],
)
def test_each_kind_of_target(preview, targets, names):
    found = preview(git_repo("shop", *targets, paths=["web"]), labels={"a": "1"})
    assert new_values(found) == {name: {"1"} for name in names}
    assert (list(found.implied_clusters), found.unchecked, found.warnings) == (names, (), ())


def test_a_group_that_is_given_implies_its_selector(preview):
    group = fleet_object("ClusterGroup", "edge", spec={"selector": {"matchLabels": {"env": "prod"}}})
    customizations = [(selector(env="dev"), "never"), (PROD, "1")]
    found = preview(git_repo("shop", {"clusterGroup": "edge"}), group, customizations=customizations)
    assert new_values(found) == {"env=prod": {"1"}}


def test_with_no_configuration_each_customization_implies_a_cluster(preview):
    found = preview(customizations=[(PROD, "1"), (EU, "2")])
    assert new_values(found) == {"env=prod": {"1"}, "region=eu": {"2"}}
    assert found.unchanged_clusters == ("any other cluster",)


def test_a_customization_that_another_shadows_is_found_behind_it(preview):
    found = preview(customizations=[(expression("env", "NotIn", "prod"), "1"), (EU, "2")])
    assert new_values(found) == {"any other cluster": {"1"}, "env=prod, region=eu": {"2"}}
    assert found.unchanged_clusters == ("env=prod",)


def test_a_change_that_needs_two_customizations_at_once_is_found(repo):
    entries = [{**PROD, "namespaceLabels": {"a": "1"}}, {**EU, "namespaceLabels": {"a": "2"}}]
    repo.bundle("web", "web", targetCustomizations=entries, targetCustomizationMode="AllMatches")
    repo.commit()
    repo.bundle("web", "web", targetCustomizations=entries[::-1], targetCustomizationMode="AllMatches")
    assert new_values(fleetns.compare(base="HEAD")) == {"env=prod, region=eu": {"1"}}


def test_all_matching_customizations_count_where_the_mode_says_so(preview):
    found = preview(customizations=[(PROD, "1"), (EU, "2")], targetCustomizationMode="AllMatches")
    assert new_values(found) == {"env=prod": {"1"}, "region=eu": {"2"}, "env=prod, region=eu": {"2"}}


def test_a_customization_is_named_only_where_it_makes_a_difference(preview):
    shop = git_repo("shop", {"clusterName": "ash"}, {"clusterName": "birch"})
    customizations = [({"clusterName": "cedar"}, "never"), ({"clusterName": "ash", **PROD}, "2"), (EU, "1")]
    found = preview(shop, labels={"a": "1"}, customizations=customizations)
    assert new_values(found) == {"ash otherwise": {"1"}, "ash with env=prod": {"2"}, "birch": {"1"}}


def test_a_customization_may_name_by_its_id_the_cluster_that_a_target_names_by_its_display_name(preview):
    local = selector(**{"management.cattle.io/cluster-name": "local"})
    shop = git_repo("shop", {"clusterName": "ash"})
    found = preview(shop, customizations=[(local, "never"), ({"clusterName": "c-m-4x7kq2lp"}, "1")])
    assert new_values(found) == {"ash with c-m-4x7kq2lp": {"1"}}


def test_only_targets_that_match_no_given_cluster_imply_one(preview):
    documents = git_repo("shop", PROD, EU), git_repo("lab", selector(env="dev")), cluster("east", env="prod")
    found = preview(*documents, labels={"a": "1"})
    assert (new_values(found), found.implied_clusters) == ({"east": {"1"}, "env=dev": {"1"}}, ("env=dev",))


def test_so_do_those_of_a_fleet_file(preview):
    found = preview(
        git_repo("shop", PROD), cluster("east", env="prod"), labels={"a": "1"}, overrideTargets=[EU]
    )
    assert new_values(found) == {"region=eu": {"1"}}


def test_a_cluster_that_flags_describe_is_the_only_one_and_the_rest_is_said_to_be_left_out(preview):
    found = preview(git_repo("shop", PROD), labels={"a": "1"}, options={"cluster_labels": {"env": "dev"}})
    assert not found.changes and [each.message.endswith(": shop") for each in found.unchecked] == [True]


def test_a_look_up_that_only_the_cluster_can_answer_stays_as_written(preview):
    labels = {"a": "${ .ClusterLabels.env }", "b": "${ .ClusterName }", ENFORCE: "${ .ClusterValues.level }"}
    found = preview(git_repo("shop", PROD), labels=labels)
    assert (new_values(found), found.errors) == ({"env=prod": {"prod", labels["b"], labels[ENFORCE]}}, ())
    assert [each.pod_security for each in found.changes if each.key == ENFORCE] == ["weakening"]


def test_on_a_given_cluster_it_is_an_error(preview):
    (error,) = preview(cluster("east"), labels={"a": "${ .ClusterLabels.env }"}).errors
    assert "has no key 'env'" in error.message


@pytest.mark.parametrize(
    "target", [{"name": "no criteria"}, {"clusterName": "a", **selector(**{DISPLAY_NAME: "b"})}]
)
def test_a_target_that_implies_nothing_is_not_looked_at(preview, target):
    (gap,) = preview(git_repo("shop", target), labels={"a": "1"}).unchecked
    assert (gap.repo, gap.reason) == ("shop", "NoMatch")


def test_nor_are_too_many_combinations(preview):
    customizations = [(selector(**{f"k{number}": "1"}), "1") for number in range(30)]
    found = preview(labels={"b": "1"}, customizations=customizations, targetCustomizationMode="AllMatches")
    assert ([each.reason for each in found.unchecked], len(found.changes)) == (["TooLarge"], 1)
