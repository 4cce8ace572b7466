import pytest

from fleetns._bundle.files import MAX_FILE_BYTES
from fleetns._model.tree import Entry, Kind
from tests.support.trees import Link, MemoryTree, Submodule, read

REPO = {
    "apps/web/fleet.yaml": "namespace: web",
    "apps/web/fleet.yml": "namespace: unused",
    "apps/web/db/fleet.yml": "",
    "apps/.old/fleet.yaml": "",
    "apps/plain/deep/a.yaml": "",
    "apps/docs/README.md": "",
    "apps/file": "",
    "lib/shared/fleet.yaml": "namespace: shared",
    "site/shared": Link("../lib/shared"),
}


def paths(reading):
    assert reading.errors == ()
    return sorted(bundle.path for bundle in reading.bundles)


@pytest.mark.parametrize(
    ("patterns", "found"),
    [
        ([], [".", "apps/.old", "apps/web", "apps/web/db", "lib/shared"]),
        (["apps/*"], ["apps/.old", "apps/plain", "apps/web", "apps/web/db"]),
        (["/lib/", "./lib/shared"], ["lib/shared"]),
        (["site/*"], ["site/shared"]),
        (["site"], []),
        (["*/[^sw.]*/deep"], ["apps/plain/deep"]),
    ],
)
def test_paths(patterns, found):
    assert paths(read(REPO, paths=patterns)) == found


def test_options_come_from_the_bundles_own_file():
    namespaces = {each.name: each.namespace for each in read(REPO, paths=["apps/web", "site/*"]).bundles}
    assert namespaces == {"repo-apps-web": "web", "repo-apps-web-db": "default", "repo-site-shared": "shared"}


@pytest.mark.parametrize("pattern", ["apps/*/", "/", "missing", "apps/file"])
def test_a_path_that_matches_nothing_is_a_warning(pattern):
    reading = read(REPO, paths=[pattern])
    assert (paths(reading), [each.reason for each in reading.warnings]) == ([], ["NoMatch"])


def test_a_path_flag_finds_all_that_it_covers():
    assert paths(read(REPO, paths=["lib/*/"], scope=("lib/*/",))) == ["lib/shared"]


def test_bundles_outside_the_scope_are_not_read():
    reading = read({**REPO, "other/fleet.yaml": "{"}, scope=("apps/w*",))
    assert (paths(reading), reading.scope) == (["apps/web", "apps/web/db"], ("apps/w*",))


def test_a_bundle_nested_below_a_matched_symlink_is_left_out_as_in_fleet():
    files = {**REPO, "site/web": Link("../apps/web")}
    reading = read(files, paths=["site/web"])
    assert (paths(reading), [each.file for each in reading.warnings]) == (["site/web"], ["site/web/db"])
    assert paths(read(files, paths=["site/web/*"])) == ["site/web/db"]


def test_spec_bundles_replace_paths():
    files = {**REPO, "apps/web/env/dev.fleet.yaml": "namespace: dev"}
    entries = [
        {"base": "apps/web"},
        {"base": "apps/web", "options": "env/dev.fleet.yaml"},
        {"base": "apps/docs"},
    ]
    assert {each.name: each.namespace for each in read(files, paths=["lib"], bundles=entries).bundles} == {
        "repo-apps-web": "web",
        "repo-apps-web-env-dev-fleet-084434f2": "dev",
        "repo-apps-docs": "default",
    }


@pytest.mark.parametrize(
    ("ignored", "found"), [("# *\nb.*", ["."]), ("*.yaml  \r\n", []), ("sub/*", []), ("sub/a.yaml", ["."])]
)
def test_fleetignore_can_empty_a_directory_without_a_fleet_file(ignored, found):
    assert paths(read({".fleetignore": ignored, "sub/a.yaml": ""})) == found


@pytest.mark.parametrize(
    ("files", "spec", "words"),
    [
        ({"x": Link("../out")}, {"paths": ["*"]}, "outside"),
        ({"x": Link("/out")}, {"paths": ["*"]}, "outside"),
        ({"x/fleet.yaml": Link("../../f.yaml")}, {}, "outside"),
        ({"x/up": Link(".."), "x/fleet.yaml": Link("up/../f.yaml")}, {}, "outside"),
        ({}, {"paths": ["ok", "ok/../../x"]}, "outside"),
        ({}, {"bundles": [{"base": "ok"}, {"base": ".."}]}, "outside"),
        ({}, {"bundles": [{"base": "ok"}, {"base": "ok", "options": "../../f.yaml"}]}, "outside"),
        ({}, {"bundles": [{"base": "ok"}, {"base": "ok", "options": "f.yaml"}]}, "does not exist"),
        ({}, {"bundles": [{"base": "ok"}, {"base": "missing"}]}, "not a directory"),
        ({}, {"paths": ["ok", "[a"]}, "not a valid pattern"),
        ({"x": Link("y"), "y": Link("x")}, {"paths": ["ok", "x"]}, "loop"),
        ({"x/fleet.yaml": Link("gone")}, {}, "leads nowhere"),
        ({"x/fleet.yaml/a": ""}, {}, "does not lead to a file"),
        ({"x/fleet.yaml": "#" * (MAX_FILE_BYTES + 1)}, {}, "larger"),
        ({"x/" * 101 + "fleet.yaml": ""}, {}, "nested more than 100"),
    ],
)
def test_an_error_leaves_the_other_bundles_and_an_incomplete_reading(files, spec, words):
    reading = read({"ok/fleet.yaml": "", **files}, **spec)
    (error,) = reading.errors
    assert words in error.message
    assert ([each.name for each in reading.bundles], not reading.errors, error.repo) == (
        ["repo-ok"],
        False,
        "repo",
    )


def test_an_unreadable_directory_makes_the_reading_incomplete():
    reading = read(MemoryTree(REPO, unreadable=["apps"]))
    assert ([each.path for each in reading.bundles], not reading.errors) == (["lib/shared"], False)


@pytest.mark.parametrize("patterns", [[], ["vendor/charts/web"], ["vendor/*"]])
def test_submodules_are_reported(patterns):
    warning = read({"vendor/charts": Submodule()}, paths=patterns).warnings[0]
    assert (warning.reason, warning.file) == ("Submodule", "vendor/charts")


def test_colliding_names_break_both_bundles():
    reading = read({"a/b/fleet.yaml": "", "a-b/fleet.yaml": "", "c/fleet.yaml": ""})
    assert ([each.name for each in reading.bundles], list(reading.broken)) == (["repo-c"], ["repo-a-b"])
    assert [each.file for each in reading.errors] == ["a/b/fleet.yaml", "a-b/fleet.yaml"]
    assert reading.errors


@pytest.mark.slow
def test_too_many_bundles_are_refused_unread():
    tree = MemoryTree({f"b{number}/fleet.yaml": "" for number in range(20_001)}, digests=False)
    reading = read(tree)
    assert "more than 20,000 bundles" in reading.errors[0].message
    assert (reading.bundles, not reading.errors) == ((), False)
    assert {method for method, _ in tree.calls} == {"entries"}


@pytest.mark.slow
def test_a_glob_cannot_multiply_through_symlinks():
    reading = read({name * 200: Link(".") for name in "abcdefghij"}, paths=["*/" * 12 + "*"])
    assert "more than 200,000 directories" in reading.errors[0].message


@pytest.mark.slow
def test_a_few_git_objects_that_stand_for_billions_of_files_are_refused():
    class Endless:
        def __init__(self):
            self.files = {str(number): Entry(Kind.FILE) for number in range(50_000)}
            self.directories = {str(number): Entry(Kind.DIRECTORY) for number in range(30)}

        def entries(self, directory):
            return self.files if directory.count("/") == 2 else self.directories

    assert "directory entries" in read(Endless()).errors[0].message
