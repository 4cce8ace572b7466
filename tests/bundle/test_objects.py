"""HelmOps, plain Bundles and BundleNamespaceMappings, from files."""

import gzip
from base64 import b64encode

import pytest
import yaml

import fleetns
from fleetns._api.assembly import read_once
from fleetns._config.flags import Flags
from fleetns._kube.connections import Connections
from fleetns._model.holds import PruneKind
from fleetns._sources.holds import for_departures
from tests.support.scene import fleetns as command
from tests.support.trees import fleet_object
from tests.support.world import held

KINDS = ["HelmOp", "Bundle"]
ORIGIN = {"HelmOp": "HelmOp", "Bundle": "plain Bundle"}
EVERYWHERE = [{"clusterSelector": {}}]
CHART = {"repo": "https://charts.test", "chart": "web"}
EAST = fleet_object("Cluster", "fleet/east", labels={"env": "prod"})
NAME = "kubernetes.io/metadata.name"
MANIFEST = "apiVersion: v1\nkind: Namespace\nmetadata:\n  name: web\n  labels: {a: theirs}\n"


def declaring(kind, name="fleet/web", object_labels=None, **spec):
    defaults = {"defaultNamespace": "web", "namespaceLabels": {"a": "1"}, "targets": EVERYWHERE}
    chart = {"helm": CHART} if kind == "HelmOp" else {}
    return fleet_object(kind, name, labels=object_labels, spec=defaults | chart | spec)


def mapping(bundles=None, namespaces=None):
    selectors = {
        "bundleSelector": {"matchLabels": bundles or {}},
        "namespaceSelector": {"matchLabels": namespaces or {"kubernetes.io/metadata.name": "fleet"}},
    }
    return fleet_object("BundleNamespaceMapping", "team/map", **selectors)


def workspace(**labels):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "fleet", "labels": labels}}


@pytest.fixture
def read(tmp_path):
    def read(*documents, **options):
        (tmp_path / "c.yaml").write_text(yaml.safe_dump_all([EAST, *documents], sort_keys=False))
        flags = Flags(config=[tmp_path / "c.yaml"], **options)
        return read_once(flags, Connections(flags, offline=True))

    return read


def bundles(state):
    return [bundle for reading in state.readings for bundle in reading.bundles]


def repos(state):
    return [bundle.repo for bundle in bundles(state)]


def is_held(state, kind, repo="repo", **record):
    return held([*state.holds, *(h for r in state.readings for h in r.holds)], "a", kind, repo=repo, **record)


@pytest.mark.parametrize("kind", KINDS)
class TestEitherKind:
    def test_it_is_a_repo_with_one_bundle_of_its_name(self, read, kind):
        state = read(declaring(kind, serviceAccount="team", paused=True, keepResources=True))
        (bundle,) = bundles(state)
        assert (bundle.repo, bundle.name, bundle.namespace) == (f"{kind.lower()}.web", "web", "web")
        assert (bundle.labels, bundle.service_account) == ({"a": "1"}, "team")
        assert bundle.paused and bundle.keep_resources
        assert bundle.origins[0].file.endswith("c.yaml") and bundle.origins[0].line > 10
        assert state.all_warnings + state.all_errors == ()

    def test_only_the_first_matching_target_applies(self, read, kind):
        targets = [
            {"clusterName": "west", "namespaceLabels": {"west": "1"}},
            {"clusterName": "east", "namespace": "mine", "namespaceLabels": {"a": "2"}},
            {"clusterSelector": {}, "namespaceLabels": {"late": "1"}},
        ]
        state = read(declaring(kind, targets=targets, targetCustomizationMode="AllMatches"))
        assert [(each.namespace, each.labels) for each in bundles(state)] == [("mine", {"a": "2"})]
        assert [each.reason for each in state.all_warnings] == ["FleetDiffers"] * 2

    @pytest.mark.parametrize(
        "spec",
        [
            {"targets": [{"clusterName": "west"}]},
            {"targets": [{"clusterName": "east", "doNotDeploy": True}, *EVERYWHERE]},
            {"targetRestrictions": [{"clusterName": "west"}]},
        ],
    )
    def test_one_for_other_clusters_says_why_and_prunes_only_with_allow_empty(self, read, kind, spec):
        state, repo = read(declaring(kind, **spec)), f"{kind.lower()}.web"
        assert bundles(state) == [] and "not for this cluster" in state.readings[0].notes[0].message
        assert [(each.reason, each.repo) for each in state.all_warnings] == [("NoMatch", repo)]
        assert is_held(state, PruneKind.VANISHED, repo)
        assert not is_held(read(declaring(kind, **spec), allow_empty=True), PruneKind.VANISHED, repo)

    def test_no_targets_mean_the_default_group_for_a_helmop_and_nothing_for_a_bundle(self, read, kind):
        group = fleet_object("ClusterGroup", "fleet/default", spec={"selector": {}})
        assert len(bundles(read(group, declaring(kind, targets=[])))) == (kind == "HelmOp")
        assert bundles(read(declaring(kind, targets=[]))) == []

    @pytest.mark.parametrize(
        ("spec", "field"),
        [
            ({"namespaceLabels": [1]}, "spec.namespaceLabels"),
            ({"serviceAccount": "fleet-agent"}, "spec.serviceAccount"),
            ({"targets": [{"clusterName": "east", "namespace": "No"}]}, "spec.targets[0].namespace"),
        ],
    )
    def test_an_error_stops_it_alone_and_holds_its_keys(self, read, kind, spec, field):
        state = read(declaring(kind, **spec), declaring(kind, "fleet/other"))
        assert [(each.field, each.line > 10) for each in state.all_errors] == [(field, True)]
        assert repos(state) == [f"{kind.lower()}.other"]
        assert is_held(state, PruneKind.VANISHED, f"{kind.lower()}.web") and is_held(
            state, PruneKind.LEFTOVER
        )

    def test_a_near_miss_holds_its_keys(self, read, kind):
        state = read(declaring(kind, namespaceLabels=None, namespaceLables={"a": "1"}))
        assert "Did you mean namespaceLabels?" in str(state.all_warnings[0])
        assert is_held(state, PruneKind.DROPPED, f"{kind.lower()}.web", bundle="web")

    @pytest.mark.parametrize("field", ["namespaceLables", "nsAnnotations"])
    @pytest.mark.parametrize("in_target", [False, True])
    def test_a_misspelt_map_holds_the_keys_under_it_against_other_prunes(self, read, kind, field, in_target):
        slip = {field: {"a": "1"}}
        spec = {"targets": [EVERYWHERE[0] | slip]} if in_target else slip
        state = read(declaring(kind, namespaceLabels={"b": "1"}, **spec))
        assert is_held(state, PruneKind.LEFTOVER, namespace="web")
        assert is_held(state, PruneKind.DEPARTED, namespace="web")

    def test_a_field_that_has_slipped_out_of_the_spec_is_an_error(self, read, kind):
        with pytest.raises(fleetns.FleetnsError, match=r"c\.yaml:\d+: namespaceAnnotations.*under spec"):
            read(declaring(kind) | {"namespaceAnnotations": {"b": "1"}})

    @pytest.mark.parametrize(
        ("policy", "spec"),
        [
            ({"requireServiceAccount": True, "gitRepo": {"defaultServiceAccount": "team"}}, {}),
            ({"requireServiceAccount": True}, {"targets": [{"clusterSelector": {}, "serviceAccount": "a"}]}),
            ({"allowedServiceAccounts": ["team"]}, {"serviceAccount": "admin"}),
            (
                {"allowedServiceAccounts": ["team"]},
                {"targets": [*EVERYWHERE, {"clusterName": "west", "serviceAccount": "admin"}]},
            ),
        ],
    )
    def test_policy_refuses_it_as_in_fleet(self, read, kind, policy, spec):
        state = read(fleet_object("Policy", "fleet/p", **policy), declaring(kind, **spec))
        assert (bundles(state), [each.reason for each in state.all_errors]) == ([], ["PolicyViolation"])

    def test_policy_decides_whether_it_creates_namespaces_and_a_restriction_decides_nothing(self, read, kind):
        policy = fleet_object("Policy", "fleet/p", requireServiceAccount=True)
        restriction = fleet_object("GitRepoRestriction", "fleet/r", allowedServiceAccounts=["other"])
        (reading,) = read(policy, restriction, declaring(kind, serviceAccount="team")).readings
        assert reading.bundles and reading.policy.require_service_account
        assert not reading.policy.may_create_namespaces

    def test_flags_that_leave_it_unread_hold_the_leftovers(self, read, kind, tmp_path):
        (tmp_path / "source").mkdir()
        both, other = (declaring(kind), declaring(kind, "fleet/other")), f"{kind.lower()}.other"
        assert not is_held(read(*both), PruneKind.LEFTOVER)
        for options, read_repos in (
            ({"name": other}, [other]),
            ({"paths": ["apps"]}, []),
            ({"source": tmp_path / "source"}, []),
        ):
            state = read(*both, **options)
            assert repos(state) == read_repos and is_held(state, PruneKind.LEFTOVER)

    def test_a_flag_that_is_about_git_says_that_it_skips_it(self, read, kind, tmp_path):
        (source := tmp_path / "source").mkdir()
        both = declaring(kind), declaring(kind, "fleet/keyless", namespaceLabels={})
        for options, flag in (({"paths": ["x"]}, "--path"), ({"source": source, "name": "a"}, "SOURCE")):
            said = [each.message for each in read(*both, **options).warnings]
            assert said == [f"{kind} fleet/web is skipped, because {flag} is only for git"]
        compared = fleetns.compare(base="main", config=[tmp_path / "c.yaml"], paths=["x"])
        assert ["because --path" in each.message for each in compared.warnings] == [True]
        with pytest.raises(fleetns.FleetnsError, match=f"is the {kind} fleet/web, and SOURCE is only"):
            read(*both, source=source, name=f"{kind.lower()}.web")

    def test_one_with_nothing_for_this_cluster_is_not_called_absent(self, read, kind):
        (warning,) = read(declaring(kind, namespaceLabels={}, targets=[{"clusterName": "west"}])).warnings
        assert "no HelmOp or Bundle with keys for this cluster" in warning.message

    @pytest.mark.slow
    def test_its_repos_name_is_shown_and_suggested(self, read, kind, tmp_path):
        with pytest.raises(
            fleetns.FleetnsError, match=rf"(?s)no repo is named web.*mean {kind.lower()}\.web"
        ):
            read(declaring(kind), declaring(kind, "fleet/other"), name="web")
        shown = command("render", "--config", tmp_path / "c.yaml", code=0).out
        assert f"web  web, from the repo {kind.lower()}.web\n" in shown

    @pytest.mark.parametrize("name", ["web", "a.b", "long" * 30])
    def test_the_last_one_is_held_whatever_the_gitrepos_are_named(self, read, kind, name):
        (own,), namesake = bundles(read(declaring(kind, f"fleet/{name}"))), f"{kind.lower()}.shop"

        def fates(*left):
            found = list(for_departures(Flags(), left))
            gone = (own.repo, own.name), (namesake, f"{kind.lower()}-shop-app"), ("mapped.x", "x"), ("a", "a")
            return [held(found, "a", PruneKind.DEPARTED, repo=repo, bundle=bundle) for repo, bundle in gone]

        assert fates("GitRepo") == ["blocked", "delayed", "delayed", "delayed"]
        assert fates(ORIGIN[kind]) == ["delayed", "blocked", "blocked", "blocked"]


@pytest.mark.parametrize(
    ("kind", "targets", "remedy"),
    [
        ("Bundle", [], "Give it targets"),
        ("Bundle", [{"name": "all"}], "Give it criteria"),
        ("HelmOp", [{"name": "all"}], "Give it criteria"),
        ("GitRepo", [{"name": "all"}], "Give it criteria"),
        ("Bundle", [{"name": "all"}, {"clusterName": "east"}], "Describe this cluster"),
    ],
)
def test_the_cluster_is_blamed_only_if_some_cluster_could_match(tmp_path, kind, targets, remedy):
    given = fleet_object(kind, "fleet/r", spec={"repo": "https://git.test/r", "targets": targets})
    (source := tmp_path / "source").mkdir()
    (tmp_path / "c.yaml").write_text(
        yaml.safe_dump(given if kind == "GitRepo" else declaring(kind, targets=targets))
    )
    warnings = fleetns.render(source if kind == "GitRepo" else None, config=[tmp_path / "c.yaml"]).warnings
    assert [each.remedy.startswith(remedy) for each in warnings if each.reason == "NoMatch"] == [True]


class TestHelmOpPolicy:
    @pytest.mark.parametrize(
        ("rules", "field"),
        [
            ({"allowedHelmSecretNames": ["other"]}, "spec.helmSecretName"),
            ({"allowedHelmRepoPatterns": ["https://charts"]}, "spec.helm.repo"),
            ({"allowedChartPatterns": ["we", "db"]}, "spec.helm.chart"),
            ({"allowedChartPatterns": ["w.*"], "allowedHelmRepoPatterns": ["https://charts.test"]}, None),
        ],
    )
    def test_its_rules_are_for_helmops_alone(self, read, rules, field):
        policy = fleet_object("Policy", "fleet/p", helmOp={"defaultHelmSecretName": "pull", **rules})
        state = read(policy, declaring("HelmOp"), declaring("Bundle", "fleet/plain", helm=CHART))
        assert [each.field for each in state.all_errors] == ([field] if field else [])
        assert repos(state) == ["bundle.plain", *([] if field else ["helmop.web"])]

    def test_a_target_may_replace_the_helmops_own_account_but_not_the_default(self, read):
        policy = fleet_object("Policy", "fleet/p", helmOp={"defaultServiceAccount": "team"})
        replacing = [{"clusterSelector": {}, "serviceAccount": "other"}]
        state = read(
            policy,
            declaring("Bundle", "fleet/plain"),
            declaring("HelmOp", "fleet/a"),
            declaring("HelmOp", "fleet/b", serviceAccount="own", targets=replacing),
            declaring("HelmOp", "fleet/c", targets=replacing),
        )
        assert [each.service_account for each in bundles(state)] == [None, "team", "other"]
        assert [(each.repo, each.reason) for each in state.all_errors] == [("helmop.c", "PolicyViolation")]

    def test_a_misspelt_rule_is_an_error(self, read):
        with pytest.raises(fleetns.FleetnsError, match="Did you mean allowedChartPatterns"):
            read(fleet_object("Policy", "fleet/p", helmOp={"allowedChartPattern": ["web"]}))

    @pytest.mark.parametrize(
        "helm",
        [None, {"chart": "web"}, {"repo": "oci://r/web", "chart": "web"}, {"chart": "w.tgz", "version": "1"}],
    )
    def test_a_chart_that_fleet_refuses_is_a_warning(self, read, helm):
        state = read(declaring("HelmOp", helm=helm))
        assert [(each.reason, each.field) for each in state.all_warnings] == [("FleetDiffers", "spec.helm")]


class TestWhichBundlesArePlain:
    def test_one_that_a_helmop_made_is_not_counted_again(self, read):
        made = declaring("Bundle", object_labels={"fleet.cattle.io/fleet-helm-name": "web"})
        state = read(declaring("HelmOp"), made)
        assert (repos(state), state.all_warnings + state.all_errors) == (["helmop.web"], ())

    def test_one_whose_gitrepo_is_not_given_is_a_warning_and_a_hold(self, read):
        made = declaring("Bundle", object_labels={"fleet.cattle.io/repo-name": "shop"})
        state = read(made, declaring("HelmOp", "fleet/other"))
        assert repos(state) == ["helmop.other"] and is_held(state, PruneKind.LEFTOVER)
        assert ["GitRepo shop" in each.message for each in state.all_warnings] == [True]

    def test_those_with_no_keys_are_repos_only_where_they_may_have_had_some(self, read):
        state = read(
            fleet_object("Policy", "fleet/p", requireServiceAccount=True),
            declaring("Bundle", "fleet/fleet-agent-east", namespaceLabels={}),
            declaring("Bundle", "fleet/elsewhere", namespaceLabels={}, targets=[{"clusterName": "west"}]),
            declaring("Bundle", "fleet/emptied", namespaceLabels={}, serviceAccount="team"),
        )
        assert ([each.repo for each in state.readings], state.all_errors) == (["bundle.emptied"], ())

    def test_two_objects_that_would_be_one_repo_both_wait(self, read):
        git_repo = fleet_object("GitRepo", "fleet/helmop.web", spec={"repo": "https://git.test/r"})
        state = read(git_repo, declaring("HelmOp"), declaring("HelmOp", "fleet/other"))
        assert repos(state) == ["helmop.other"]
        assert [(each.repo, each.reason) for each in state.all_errors] == [("helmop.web", "NameCollision")]


class TestResources:
    @pytest.mark.parametrize(
        "resource",
        [
            {"name": "deep/ns.yaml", "content": MANIFEST},
            {"content": MANIFEST},
            {"name": "ns.yml", "encoding": "base64", "content": b64encode(MANIFEST.encode()).decode()},
            {
                "name": "ns.yaml",
                "encoding": "base64+gz",
                "content": b64encode(gzip.compress(MANIFEST.encode())).decode(),
            },
        ],
    )
    def test_a_namespace_manifest_among_them_is_known(self, read, resource):
        state = read(declaring("Bundle", resources=[{"name": "README", "content": "x"}, resource]))
        assert [(each.key.name, each.value) for _, each in state.manifests_of("web")] == [("a", "theirs")]
        assert "Namespace manifest" in state.all_warnings[0].message

    @pytest.mark.parametrize(
        "resources",
        [
            [{"name": "Chart.yaml"}, {"name": "ns.yaml", "content": MANIFEST}],
            [{"name": "ns.yaml", "content": MANIFEST, "encoding": "base64+gz"}, 7, {"name": ["a"]}],
            [{"name": "a", "content": MANIFEST}, {"name": "a/" * 5000 + "b.yaml", "content": MANIFEST}],
            [
                {
                    "name": "ns.yaml",
                    "encoding": "base64+gz",
                    "content": b64encode(gzip.compress(MANIFEST.encode() + b"\n" * (5 << 20))).decode(),
                }
            ],
            "text",
        ],
    )
    def test_what_is_no_plain_manifest_is_passed_over(self, read, resources):
        state = read(declaring("Bundle", resources=resources))
        assert (repos(state), list(state.manifests_of("web")), state.all_errors) == (["bundle.web"], [], ())


class TestMappings:
    def test_without_one_another_namespaces_objects_are_not_for_this_cluster(self, read):
        alone = read(declaring("HelmOp", "team/web"))
        assert alone.readings == () and "BundleNamespaceMapping" in alone.warnings[0].remedy
        assert repos(read(declaring("HelmOp", "team/web"), mapping())) == ["mapped.team.helmop.web"]

    def test_one_that_does_not_select_the_workspace_is_named_with_the_reason(self, read):
        theirs, typo = declaring("HelmOp", "team/web"), mapping(namespaces={NAME: "flet"})
        why = (
            "BundleNamespaceMapping team/map does not select fleet: "
            f"namespaceSelector wants {NAME}=flet, and that namespace has {NAME}=fleet"
        )
        other, own = fleet_object("Cluster", "flet/west"), declaring("HelmOp")
        for more, times in (([], 1), ([own], 1), ([other], 1), ([other, own], 0)):
            warnings = read(theirs, typo, *more, cluster_name="east").warnings
            assert [each.message for each in warnings].count(why) == times
            assert "needs a" not in str(warnings)
        by_label = theirs, mapping(namespaces={"open": "yes"})
        assert "wants open=yes, and that namespace has no label" in str(read(*by_label, workspace()).warnings)
        assert "needs a" not in str(read(*by_label).warnings)

    @pytest.mark.parametrize("selector", ["bundleSelector", "namespaceSelector"])
    @pytest.mark.parametrize(
        "value", [None, {"matchExpressions": [{"key": "a", "operator": "NotIn", "values": ["b c"]}]}]
    )
    def test_one_with_a_missing_or_invalid_selector_maps_nothing(self, read, selector, value):
        state = read(declaring("Bundle", "team/web"), workspace(), mapping() | {selector: value})
        assert state.readings == () and selector in str(state.warnings[0])
        assert is_held(state, PruneKind.DEPARTED, "mapped.team.bundle.web") and not is_held(
            state, PruneKind.LEFTOVER
        )

    def test_it_selects_by_the_labels_that_fleet_gives_the_bundle(self, read):
        wanted = {"share": "all"}
        state = read(
            mapping(bundles=wanted),
            declaring("Bundle", "team/yes", object_labels=wanted),
            declaring("Bundle", "team/no"),
            declaring("HelmOp", "team/in-spec", labels=wanted),
            declaring("HelmOp", "team/in-metadata", object_labels=wanted),
        )
        assert [each.name for each in bundles(state)] == ["yes", "in-spec"]
        by_name = mapping(bundles={"fleet.cattle.io/fleet-helm-name": "web"})
        assert repos(read(by_name, declaring("HelmOp", "team/web"))) == ["mapped.team.helmop.web"]

    def test_the_workspaces_labels_decide_and_unknown_ones_are_a_doubt(self, read):
        objects, repo = (
            (mapping(namespaces={"open": "yes"}), declaring("Bundle", "team/web")),
            "mapped.team.x",
        )
        assert repos(read(*objects, workspace(open="yes"))) == ["mapped.team.bundle.web"]
        closed, unknown = read(*objects, workspace(open="no")), read(*objects)
        assert closed.readings == unknown.readings == ()
        assert "labels" in unknown.warnings[0].message and "Namespace" in unknown.warnings[0].remedy
        for kind in (PruneKind.DEPARTED, PruneKind.VANISHED, PruneKind.LEFTOVER):
            assert is_held(unknown, kind, repo) and not is_held(closed, kind, repo)
        assert not is_held(unknown, PruneKind.DEPARTED, "shop")

    def test_the_policy_is_that_of_its_own_namespace_and_the_groups_are_the_clusters(self, read):
        state = read(
            mapping(),
            fleet_object("Policy", "fleet/p", allowedServiceAccounts=["other"]),
            fleet_object("Policy", "team/p", helmOp={"defaultServiceAccount": "team"}),
            fleet_object("ClusterGroup", "fleet/ours", spec={"selector": {}}),
            fleet_object("ClusterGroup", "team/theirs", spec={"selector": {}}),
            declaring("HelmOp", "team/a", targets=[{"clusterGroup": "ours"}]),
            declaring("HelmOp", "team/b", targets=[{"clusterGroup": "theirs"}]),
        )
        assert [(each.name, each.service_account) for each in bundles(state)] == [("a", "team")]

    @pytest.mark.parametrize(
        "slip",
        [
            {"spec": {}},
            {"bundleSelecter": {}},
            {"namespaceSelector": {"open": "yes"}},
            {"metadata": {"name": "m", "namespace": "Team A"}},
        ],
    )
    def test_a_slip_is_an_error(self, read, slip):
        with pytest.raises(fleetns.FleetnsError, match=rf"c\.yaml:\d+: {next(iter(slip))}"):
            read(mapping() | slip)

    def test_a_gitrepos_bundles_are_selected_by_its_labels_and_then_their_own(self, read, tmp_path):
        for name, labels in (("inherits", {}), ("overrides", {"share": "none"})):
            (tmp_path / "source" / name).mkdir(parents=True)
            file = {"namespaceLabels": {"a": "1"}, "labels": labels}
            (tmp_path / "source" / name / "fleet.yaml").write_text(yaml.safe_dump(file))
        spec = {"repo": "https://git.test/r", "targets": EVERYWHERE}
        git_repo = fleet_object("GitRepo", "team/shop", labels={"share": "all"}, spec=spec)
        selected = mapping(bundles={"share": "all", "fleet.cattle.io/repo-name": "shop"})
        state = read(git_repo, selected, source=tmp_path / "source")
        assert [(each.repo, each.name) for each in bundles(state)] == [("mapped.team.shop", "shop-inherits")]
        assert "BundleNamespaceMapping" in state.readings[0].notes[0].message
        state = read(git_repo, mapping(bundles={"share": "some"}), source=tmp_path / "source")
        assert ["BundleNamespaceMapping" in each.message for each in state.all_warnings] == [True]


def test_a_comparison_of_many_clusters_does_not_warn_of_each_that_one_is_not_for(tmp_path):
    documents = [
        EAST,
        fleet_object("Cluster", "fleet/west"),
        declaring("HelmOp", targets=[{"clusterName": "east"}]),
    ]
    (tmp_path / "c.yaml").write_text(yaml.safe_dump_all(documents))
    comparison = fleetns.compare(base="main", config=[tmp_path])
    assert (comparison.unchanged_clusters, comparison.warnings + comparison.errors) == (("east", "west"), ())
