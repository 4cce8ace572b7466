"""A directory and a commit of the same files read alike."""

import os
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest

from fleetns._git.clone import local_commit
from fleetns._model.problems import FleetnsError
from fleetns._model.tree import Kind
from fleetns._sources.directory import DirectoryTree
from tests.git.helpers import content, failure, local, needs_proc, push
from tests.support.repos import Repo


def walk(tree, directory="."):
    for name, entry in tree.entries(directory).items():
        path = name if directory == "." else f"{directory}/{name}"
        if entry.kind is Kind.FILE:
            yield path, tree.read(path, 1 << 20)
        elif entry.kind is Kind.SYMLINK:
            yield path, tree.link_target(path)
        else:
            yield path, entry.kind
            if entry.kind is Kind.DIRECTORY:
                yield from walk(tree, path)


@pytest.fixture(params=["directory", "clone", "checkout"])
def open_tree(request, repo, clone):
    @contextmanager
    def open_tree():
        if request.param == "directory":
            yield DirectoryTree(repo.path)
            return
        commit = clone.fetch(local(repo)) if request.param == "clone" else local_commit(repo.path, "HEAD")
        with commit.tree() as tree:
            yield tree

    return open_tree


def test_every_kind_of_entry(repo, open_tree, tmp_path):
    library = Repo(tmp_path / "library")
    push(library, "theirs")
    for name in ("checked-out", "un initialised"):
        repo.git("submodule", "add", library.url, f"vendor/{name}")
    for name in ("app.yaml", "café\n -x", ".hidden/empty"):
        repo.write(name, "" if name.endswith("empty") else "a\r\n")
    (repo.path / "app.yaml").chmod(0o755)
    (repo.path / "link").symlink_to("./app//")
    (repo.path / "dangling").symlink_to("/no/such")
    repo.commit()
    repo.git("submodule", "deinit", "--force", "vendor/un initialised")
    os.mkfifo(repo.path / "app/pipe")

    with open_tree() as tree:
        assert [item for item in walk(tree) if item[0] != ".gitmodules"] == [
            (".hidden", Kind.DIRECTORY),
            (".hidden/empty", b""),
            ("app", Kind.DIRECTORY),
            ("app/fleet.yaml", b"one"),
            ("app.yaml", b"a\r\n"),
            ("café\n -x", b"a\r\n"),
            ("dangling", "/no/such"),
            ("link", "./app//"),
            ("vendor", Kind.DIRECTORY),
            ("vendor/checked-out", Kind.SUBMODULE),
            ("vendor/un initialised", Kind.SUBMODULE),
        ]
    assert {entry.kind for entry in DirectoryTree(repo.path / "vendor").entries(".").values()} == {
        Kind.SUBMODULE
    }


def test_a_stale_gitmodules_hides_nothing(repo, open_tree):
    repo.write(".gitmodules", '[submodule "app"]\n\tpath = app\n')
    repo.commit()
    with open_tree() as tree:
        assert tree.entries(".")["app"].kind is Kind.DIRECTORY


def test_what_cannot_be_read_is_an_error_and_reading_goes_on(repo, open_tree):
    repo.write("big", "x" * 300_000)
    (repo.path / "link").symlink_to("big")
    repo.commit()
    with open_tree() as tree:
        with pytest.raises(FleetnsError, match=r"big: .*limit of 299,999 bytes"):
            tree.read("big", 299_999)
        for call in (
            lambda: tree.read("absent", 9),
            lambda: tree.read("app", 9),
            lambda: tree.read("link", 1 << 20),
            lambda: tree.entries("big"),
            lambda: tree.entries("absent/below"),
            lambda: tree.link_target("big"),
        ):
            with pytest.raises(FleetnsError, match="cannot be read"):
                call()
        assert tree.read("app/fleet.yaml", 3) == b"one"
        assert len(tree.read("big", 300_000)) == 300_000


@pytest.mark.parametrize("name", ["absent", "app/fleet.yaml"])
def test_a_root_must_be_a_directory(repo, name):
    with pytest.raises(FleetnsError, match="cannot read the directory"):
        DirectoryTree(repo.path / name)


def test_a_root_that_vanishes_is_not_empty(repo):
    tree = DirectoryTree(repo.path)
    shutil.rmtree(repo.path)
    with pytest.raises(FleetnsError, match="no such file"):
        tree.entries(".")


def test_a_checkout_that_git_sync_is_deleting_is_not_listed(tmp_path):
    for name in ("old", "new"):
        (tmp_path / name / "app").mkdir(parents=True)
        (tmp_path / name / "file").write_text(name)
    (tmp_path / "current").symlink_to("old")
    tree = DirectoryTree(tmp_path / "current")
    (tmp_path / "next").symlink_to("new")
    (tmp_path / "next").replace(tmp_path / "current")
    (tmp_path / "old/app").rmdir()

    assert tree.read("file", 9) == b"old"
    with pytest.raises(FleetnsError, match="was replaced while it was read"):
        tree.entries(".")


def test_digests_change_only_with_content(repo, clone):
    repo.write("other/file", "same")
    repo.commit()
    with clone.fetch(local(repo)).tree() as tree:
        before = tree.entries(".")
    push(repo, "two")
    with clone.fetch(local(repo)).tree() as tree:
        assert tree.entries(".")["other"] == before["other"]
        assert before["app"].digest != tree.entries(".")["app"].digest == repo.git("rev-parse", "HEAD:app")


@pytest.mark.parametrize("names", [[b".."], [b"a/b"], [b"twice", b"twice"]])
def test_a_listing_that_git_would_not_write_is_refused(repo, names):
    blob = bytes.fromhex(repo.git("rev-parse", "HEAD:app/fleet.yaml"))
    listing = b"".join(b"100644 " + name + b"\0" + blob for name in names)
    tree = repo.git("hash-object", "-w", "-t", "tree", "--literally", "--stdin", stdin=listing)
    commit = local_commit(repo.path, repo.git("commit-tree", "-m", "odd", tree))
    with commit.tree() as tree, pytest.raises(FleetnsError, match="malformed"):
        tree.entries(".")


@needs_proc
def test_nothing_is_left_after_the_block(repo, clone):
    def held():
        children = Path(f"/proc/self/task/{os.getpid()}/children")
        return set(Path("/proc/self/fd").iterdir()), children.read_text() if children.exists() else ""

    before = held()
    with pytest.raises(ZeroDivisionError), clone.fetch(local(repo)).tree() as tree:
        tree.entries(".")
        assert held() != before
        raise ZeroDivisionError
    with pytest.raises(FleetnsError, match="closed"):
        tree.entries("app")
    assert held() == before


def test_a_revision_of_a_checkout_is_rooted_at_the_directory(repo, tmp_path, monkeypatch):
    first = repo.git("rev-parse", "HEAD")
    push(repo, "two")
    repo.write("app/fleet.yaml", "uncommitted")
    repo.git("worktree", "add", tmp_path / "linked")
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))  # As in a git hook.
    for directory in (repo.path / "app", tmp_path / "linked/app"):
        commit = local_commit(directory, "HEAD~1")
        assert (commit.sha, content(commit, "fleet.yaml")) == (first, "one")


def test_a_checkout_in_sha256(tmp_path):
    repo = Repo(tmp_path / "sha256")
    shutil.rmtree(repo.path / ".git")
    repo.git("init", "--object-format=sha256")
    sha = push(repo, "one")
    commit = local_commit(repo.path, "HEAD")
    assert (len(sha), commit.sha, content(commit)) == (64, sha, "one")


def test_a_revision_that_a_checkout_cannot_give(repo, tmp_path, home):
    repo.write("new/fleet.yaml", "")
    repo.commit()
    repo.git("clone", "--depth=1", repo.url, tmp_path / "ci")
    assert "fetch-depth: 0" in failure(local_commit, tmp_path / "ci", "HEAD~1")
    assert "no such revision" in failure(local_commit, repo.path, "nope")
    assert "no such directory" in failure(local_commit, repo.path / "new", "HEAD~1")
    assert "not a valid revision" in failure(local_commit, repo.path, "--all")
    assert "not in a git checkout" in failure(local_commit, home, "HEAD")
