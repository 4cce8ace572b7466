"""What the readers hold, judged by the prunes that it stops, and where they say that a key comes from."""

import pytest

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.deployments import AGENT_REPO, read_deployments
from fleetns._bundle.reader import RepoReader
from fleetns._model.holds import PruneKind
from fleetns._podsecurity.levels import ENFORCE
from tests.support.trees import MemoryTree, Submodule, read
from tests.support.world import held

WEB = "namespace: ns\nnamespaceLabels:\n  a: b\n"
VANISHED, LEFTOVER = PruneKind.VANISHED, PruneKind.LEFTOVER


def test_a_sound_repo_holds_nothing():
    assert read({"web/fleet.yaml": WEB}).holds == ()


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_broken_file_holds_vanished_bundles_levels_and_the_keys_that_it_mentions(encoding):
    holds = read({"new/fleet.yaml": f"{WEB}}}".encode(encoding)}).holds
    assert [held(holds, key) for key in ("a", ENFORCE, "other")] == ["held", "held", None]
    assert (held(holds, "other", VANISHED), held(holds, "other", LEFTOVER)) == ("blocked", "blocked")
    assert held(holds, "a", VANISHED, repo="other") is None
    assert all("new/fleet.yaml" in hold.remedy for hold in holds)


@pytest.mark.parametrize(
    "tree",
    [
        MemoryTree({"new/fleet.yaml": WEB}, unreadable=["new"]),
        MemoryTree({"new/fleet.yaml": WEB}, unreadable=["new/fleet.yaml"]),
        {"new/fleet.yaml": "#" * 70_000 + "\n}"},
        {"one/fleet.yaml": "name: same", "two/fleet.yaml": "name: same"},
    ],
    ids=["directory", "file", "too long to search", "namesakes"],
)
def test_what_cannot_be_searched_may_hide_any_key(tree):
    assert held(read(tree).holds, "other")


def test_a_near_miss_holds_its_bundle_and_what_may_have_moved_into_it():
    reading = read({"web/fleet.yaml": WEB.replace("Labels", "Lables")})
    assert (reading.errors, held(reading.holds, "other", bundle="repo-web")) == ((), "blocked")
    assert (held(reading.holds, "a"), held(reading.holds, "other")) == ("held", None)
    assert held(reading.holds, "a", namespace="elsewhere") is None


@pytest.mark.parametrize("paths", [[], ["apps/*"], ["apps/sub/web"]])
def test_a_submodule_holds_the_bundles_that_were_in_it_and_leftovers(paths):
    holds = read({"apps/sub": Submodule()}, paths=paths).holds
    assert (held(holds, "a", VANISHED, path="apps/sub/web"), held(holds, "a", LEFTOVER)) == (
        "blocked",
        "blocked",
    )
    assert held(holds, "a", VANISHED, path="apps/subway") is None


def test_a_broken_bundle_goes_on_as_it_last_was_and_under_that_name():
    reader = RepoReader()
    good = read({"web/fleet.yaml": f"name: shop\n{WEB}"}, reader=reader)
    for text in ("{", "namespace: '-'"):
        broken = read({"web/fleet.yaml": text}, reader=reader)
        assert (broken.bundles, broken.broken, broken.errors[0].bundle) == (
            good.bundles,
            {"shop": "web"},
            "shop",
        )
    assert read({"web/fleet.yaml": "{"}, reader=reader, serviceAccount="new").bundles == ()


def test_each_key_has_its_file_line_and_customization_also_after_it_moves():
    east = "- name: east\n  clusterName: east\n  namespaceLabels: {c: e}\n"
    text = f"{WEB}  c: d\ntargetCustomizations:\n{east}"
    reader = RepoReader()
    for blank in (0, 2):
        files = {"web/fleet.yaml": "\n" * blank + text}
        (bundle,) = read(files, reader=reader, cluster=TargetCluster(name="east")).bundles
        assert [(each.key, each.file, each.line - blank, each.customization) for each in bundle.origins] == [
            ("a", "web/fleet.yaml", 3, None),
            ("c", "web/fleet.yaml", 8, "east"),
        ]


class TestABundleDeployment:
    def held(self, spec, key, **record):
        reading = read_deployments(
            [{"metadata": {"name": "web"}, "spec": spec}], reserved_accounts=frozenset()
        )
        return held(reading.holds, key, repo=AGENT_REPO, **record)

    @pytest.mark.parametrize("namespace", ["ns", "before"])
    def test_holds_what_is_staged_where_it_is_staged(self, namespace):
        staged = {"namespace": "ns", "namespaceLabels": {"a": "1"}, "namespaceAnnotations": {"b": "1"}}
        spec = {"options": {"namespace": namespace, "namespaceLabels": {"a": "1"}}, "stagedOptions": staged}
        assert [self.held(spec, key) for key in "abc"] == [
            "held" if namespace == "before" else None,
            "held",
            None,
        ]
        assert self.held(spec, "b", namespace="before") is None

    def test_with_errors_holds_its_own_keys_and_what_it_may_declare(self):
        spec = {"options": {"namespace": "ns", "namespaceLabels": {"a": "not a value"}}}
        assert [self.held(spec, key) for key in ("a", ENFORCE, "other")] == ["held", "held", None]
        assert self.held(spec, ENFORCE, namespace="elsewhere") is None
        assert self.held(spec, "other", namespace="elsewhere", bundle="web") == "blocked"

    def test_that_cannot_be_parsed_may_declare_anything(self):
        assert self.held({"options": {"keepResources": "yes"}}, "other", namespace="elsewhere") == "held"


@pytest.mark.parametrize("name", ["Fleet.yaml", "FLEET.YML", "fleet.yaml ", "fleet.yaml.txt", "fleet.ymal"])
@pytest.mark.parametrize("spec", [{}, {"paths": ["apps/*"]}, {"bundles": [{"base": "apps/web"}]}])
def test_a_fleet_file_under_a_wrong_name_is_a_near_miss(name, spec):
    reader = RepoReader()
    for other in "12":  # The second time, the directory is remembered.
        reading = read({f"apps/web/{name}": WEB, "other": other}, reader=reader, **spec)
        ((reason, file, remedy),) = ((each.reason, each.file, each.remedy) for each in reading.warnings)
        assert (reason, file) == ("Ignored", f"apps/web/{name}") and "fleet.yaml" in remedy
        for kind in (PruneKind.DROPPED, VANISHED, LEFTOVER):
            assert held(reading.holds, "a", kind, path="apps/web")
        assert not held(reading.holds, "a", VANISHED, path="apps/db")


def test_other_files_with_fleet_in_their_names_are_no_near_miss():
    files = ["web/fleet.yaml", "web/fleet.yaml.txt", "db/fleet.json", "db/fleets.yaml", "db/fleet.yaml.j2"]
    reading = read(dict.fromkeys(files, WEB))
    assert reading.warnings + reading.holds == ()
