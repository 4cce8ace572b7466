"""The ledger, status objects and field managers of version 0.1.0 are read whole."""

import pytest
import yaml

import fleetns
from fleetns.testing import ControlPlane
from tests.compatibility.stored import (
    BILLING,
    HOME,
    PLATFORM,
    REGISTRATION,
    Installation,
    documents,
    namespace,
)
from tests.support.cluster import Cluster, eventually
from tests.support.fleet import fleet_crds
from tests.support.scene import ENFORCE, impersonated, install_crds

WARN = "pod-security.kubernetes.io/warn"


@pytest.fixture(scope="module")
def home():
    """A control plane of its own, since the stored names are fixed."""
    with ControlPlane() as plane:
        cluster = Cluster(plane)
        cluster.agent_namespace = HOME
        cluster.apply(namespace(HOME), fleet_crds()["BundleDeployment"])
        cluster.account("fleet-default", "*")
        cluster.account("web-team", ["web"])
        yield cluster


@pytest.fixture
def crds(request, home):
    """Helm does not upgrade CRDs, so most clusters keep the released ones."""
    if getattr(request, "param", "released") == "released":
        home.apply(*documents("crds.yaml"))
    else:
        install_crds(home)


@pytest.fixture
def empty(home, crds, tmp_path):
    installation = Installation(home.plane, tmp_path)
    yield installation
    installation.unload()


@pytest.fixture
def old(empty):
    empty.load()
    return empty


def written(cluster, mark):
    """All but the ledger, which an upgrade may add to, and the Lease and Events."""
    objects = [event["objectRef"] for event in cluster.writes(mark, None)]
    ignored = ("configmaps", "leases", "events")
    return [(each["resource"], each.get("name")) for each in objects if each["resource"] not in ignored]


def change_web(old, **fields):
    stored = documents("repos.yaml")[0]["shop"]["web"]
    old.shop.write("web/fleet.yaml", yaml.safe_dump({**stored, **fields}))


class TestWithGitUnchanged:
    @pytest.mark.parametrize("crds", ["released", "current"], indirect=True)
    def test_sync_writes_no_namespace_and_adds_to_status_and_the_ledger_at_most_once(
        self, old, home, request
    ):
        has_room = request.node.callspec.params["crds"] == "current"
        old.configuration("shop")
        for most in (1, 0):
            for source in ({"config": [old.config]}, {"from_agent": True}):
                mark = home.mark()
                result = fleetns.sync(**source, **old.options())
                assert (result.changes, result.pending, result.notes, result.errors) == ((), (), (), ())
                kinds = {"namespacebundles", "namespacerepos"} if most and has_room else set()
                assert {kind for kind, _ in written(home, mark)} <= kinds
                assert len(home.writes(mark, "configmaps")) <= most

    def test_the_sidecar_writes_only_what_drifts(self, old, home):
        mark = home.mark()
        sidecar = old.sidecar(*old.configuration(PLATFORM))
        eventually(lambda: sidecar.metric('fleetns_reconciles_total{result="success"}') >= 2)
        home.edit("ingress", {"exposure": None})
        eventually(lambda: home.labels("ingress") == {"exposure": "public"})
        eventually(lambda: len(home.writes(mark, "leases")) >= 2)
        assert written(home, mark) == [("namespaces", "ingress")]


class TestStatus:
    def test_it_shows_every_repo_and_bundle(self, old):
        shown = old.command("status", code=None).json
        assert {(repo["name"], repo["bundles"]) for repo in shown["repos"]} == {
            ("shop", 3),
            (PLATFORM, 1),
            ("fleet-agent", 2),
        }
        bundles = {bundle["namespace"]: bundle for bundle in shown["bundles"]}
        assert bundles.keys() == {"web", "search", "archive", "monitoring", "billing", "mail"}
        expected = {
            "name": "shop-web",
            "repo": "shop",
            "ready": True,
            "reason": "Applied",
            "identity": f"system:serviceaccount:{HOME}:web-team",
            "revision": old.shop.git("rev-parse", "HEAD"),
        }
        assert expected.items() <= bundles["web"].items()

    def test_it_says_why_a_key_is_there(self, old):
        for ns, key, words in (
            ("web", ENFORCE, ["shop-web", "web-team", "baseline"]),
            ("search", WARN, ["given back"]),
            ("monitoring", "team", [PLATFORM]),
        ):
            keys = old.command("status", "--namespace", ns, code=None).json["keys"]
            (why,) = (row["why"] for row in keys if row["key"] == key)
            assert all(word in why for word in words), why


class TestRecords:
    def test_a_deleted_bundle_is_pruned_as_its_account_and_gives_back_what_it_displaced(self, old, home):
        old.shop.remove("web")
        mark = home.mark()
        assert old.sync_shop().errors == ()
        assert (home.labels("web"), home.annotations("web")) == ({ENFORCE: "baseline", "theirs": "1"}, {})
        assert {impersonated(event) for event in home.writes(mark)} == {"web-team"}
        assert old.status("shop-web") is None

    def test_a_namespace_with_another_uid_is_owed_nothing(self, empty, home):
        empty.load(same_uids=False)
        empty.shop.remove("web")
        # With nothing to give back, the level could only go, which the floor forbids.
        assert [error.reason for error in empty.sync_shop().errors] == ["BelowFloor"]
        assert home.labels("web")[ENFORCE] == "restricted"

    def test_keep_resources_leaves_the_keys_of_a_deleted_bundle(self, old, home):
        old.shop.remove("archive")
        assert old.sync_shop().errors == ()
        assert (home.labels("archive"), home.owners("archive", "retention")) == ({"retention": "long"}, set())

    def test_the_path_tells_which_deleted_bundles_are_in_reach(self, old, home):
        old.shop.remove("web")
        old.shop.remove("search")
        old.sync_shop(paths=["web"], allow_empty=True)
        assert ("team" in home.labels("web"), "team" in home.labels("search")) == (False, True)

    def test_keys_that_fleet_took_over_are_still_the_bundles_to_prune(self, old, home):
        home.edit("web", {"team": "fleet"}, {"example.com/owner": "fleet"}, manager="fleetagent")
        change_web(old, namespaceLabels={ENFORCE: "restricted"}, namespaceAnnotations={})
        old.sync_shop()
        assert (home.labels("web"), home.annotations("web")) == ({ENFORCE: "restricted", "theirs": "1"}, {})

    def test_dropped_keys_that_fleet_writes_back_go_again(self, old, home):
        before = home.labels("web"), home.annotations("web"), home.labels("search")
        home.edit("web", {"canary": "true"}, {"example.com/note": "moving"}, manager="fleetagent")
        home.edit("search", {WARN: "restricted"}, manager="fleetagent")
        old.sync_shop()
        assert (home.labels("web"), home.annotations("web"), home.labels("search")) == before

    def test_a_level_that_was_enforced_is_repaired_over_violating_pods(self, old, home):
        home.edit("web", {ENFORCE: "privileged"})
        home.privileged_pod("web", "intruder")
        assert old.sync_shop().pending == ()
        assert home.labels("web")[ENFORCE] == "restricted"

    def test_the_sidecar_answers_only_for_the_repo_that_it_managed(self, old):
        old.sidecar(*old.configuration())
        held = eventually(lambda: old.status(PLATFORM, "namespacerepos")["status"].get("heldPrunes"))
        assert held == ["monitoring"]
        assert old.ready("shop-web")["reason"] == "Applied"

    def test_a_bundledeployment_counts_as_deleted_only_under_the_same_registration(self, old):
        old.cluster.delete(old.cluster.path("BundleDeployment", BILLING, REGISTRATION))
        (prune,) = fleetns.diff(from_agent=True, **old.options()).changes
        assert (prune.action, prune.bundle, prune.namespace) == ("prune", BILLING, "billing")
        old.register("cluster-two")
        result = fleetns.diff(from_agent=True, **old.options())
        assert result.changes == ()
        assert ("PruneHeld", BILLING) in [(warning.reason, warning.bundle) for warning in result.warnings]


class TestFieldManagers:
    def test_those_with_cut_names_are_released(self, old, home):
        fleetns.release(PLATFORM, **old.options())
        fleetns.release("fleet-agent", bundle=BILLING, **old.options())
        assert home.owners("monitoring", "team") == home.owners("billing", "team") == set()
        assert home.owners("mail", "team") == {"fleetns/fleet-agent/mail"}

    def test_pins_are_released(self, old, home):
        assert home.owners("ingress", "exposure") == {"fleetns-pins"}
        fleetns.release(pins=True, **old.options())
        assert (home.labels("ingress"), home.owners("ingress", "exposure")) == ({"exposure": "public"}, set())

    def test_a_value_that_was_given_back_is_owed_again_once_it_is_displaced(self, old, home):
        for labels, level in (({WARN: "restricted"}, "restricted"), ({}, "baseline")):
            fleet_file = {"defaultNamespace": "search", "namespaceLabels": labels}
            old.shop.write("search/fleet.yaml", yaml.safe_dump(fleet_file))
            old.sync_shop()
            assert home.labels("search") == {WARN: level}

    def test_released_keys_outlast_another_bundle_in_their_namespace(self, old, home):
        for labels in ({"visitor": "1"}, {}):
            fleet_file = {"defaultNamespace": "legacy", "namespaceLabels": labels}
            old.shop.write("visitor/fleet.yaml", yaml.safe_dump(fleet_file))
            old.sync_shop()
            assert home.labels("legacy") == {"team": "legacy", **labels}
