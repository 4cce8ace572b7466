"""Following refs, and keeping the cache sound and small."""

import random
import re
import shutil
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import pytest

from fleetns._git import store
from fleetns._git.access import Access
from fleetns._git.clone import Clone
from fleetns._model.problems import FleetnsError
from tests.git.helpers import command_lines, content, failure, local, needs_proc, push, until, wrap_git
from tests.support.gitservers import serve_http


def test_each_way_to_name_a_commit(repo, clone):
    old = repo.git("rev-parse", "HEAD")
    tagged = push(repo, "tagged")
    repo.git("tag", "light")
    repo.git("tag", "--annotate", "--message=v1", "both")
    repo.git("update-ref", "refs/pull/1/head", "HEAD")
    master = push(repo, "master")
    repo.git("branch", "both")
    repo.git("branch", "cafe")
    repo.git("switch", "--create", "feature/é")
    head = push(repo, "feature")
    for asked, sha in [
        ({}, head),
        ({"branch": "master"}, master),
        ({"branch": "refs/heads/master"}, master),
        ({"branch": "both"}, master),
        ({"branch": "feature/é"}, head),
        ({"revision": "both"}, tagged),
        ({"revision": "cafe"}, master),
        ({"revision": "HEAD"}, head),
        ({"revision": "refs/pull/1/head"}, tagged),
        ({"revision": "light", "branch": "master"}, tagged),
        ({"revision": old}, old),
        ({"revision": tagged[:7]}, tagged),
        ({"revision": old.upper()}, old),
    ]:
        for _ in ("fetched", "held"):
            commit = clone.fetch(local(repo), **asked)
            assert commit.sha == sha, asked
            assert content(commit) == repo.git("show", f"{sha}:app/fleet.yaml")


@pytest.mark.parametrize("length", [8, 40])
def test_an_old_commit_from_an_old_server_keeps_no_history(repo, clone, cache, length):
    first, wanted = repo.git("rev-parse", "HEAD"), push(repo, "two")
    last = push(repo, "three")
    with serve_http(repo) as server:
        server.old_protocol = True
        assert content(clone.fetch(Access(server.url), revision=wanted[:length])) == "two"
        server.requests.clear()
        assert clone.fetch(Access(server.url), revision=wanted[:length], expect_change=True).sha == wanted
        assert not any(request.is_fetch for request in server.requests)
    kept = repo.git(f"--git-dir={cache}", "cat-file", "--batch-all-objects", "--batch-check")
    assert wanted in kept and first not in kept and last not in kept


def test_an_abbreviated_id_from_a_remote_that_is_itself_shallow(repo, clone, tmp_path):
    wanted = push(repo, "two")
    push(repo, "three")
    repo.git("clone", "--depth=2", repo.url, tmp_path / "shallow")
    assert content(clone.fetch(Access(str(tmp_path / "shallow"), trusted=True), revision=wanted[:8])) == "two"


@pytest.mark.parametrize("expect_change", [False, True])
def test_force_pushes_and_moved_tags(repo, cache, expect_change):
    branch, tag = Clone(cache / "branch"), Clone(cache / "tag")
    first = repo.git("rev-parse", "HEAD")
    second = push(repo, "two")
    unrelated = repo.git("commit-tree", "-m", "rewritten", f"{first}^{{tree}}")
    for sha, text in [(second, "two"), (first, "one"), (unrelated, "one"), (second, "two")]:
        repo.git("update-ref", "refs/heads/master", sha)
        repo.git("tag", "--force", "--annotate", "--message=v1", "v1", sha)
        for clone, asked in ((branch, {"branch": "master"}), (tag, {"revision": "v1"})):
            commit = clone.fetch(local(repo), expect_change=expect_change, **asked)
            assert (commit.sha, content(commit)) == (sha, text)


@pytest.mark.parametrize("asked", [{}, {"branch": "master"}, {"revision": "v1"}])
def test_a_poll_or_a_webhook_costs_one_git_command(repo, clone, tmp_path, monkeypatch, asked):
    repo.git("tag", "--annotate", "--message=v1", "v1")
    clone.fetch(local(repo), **asked)
    log = tmp_path / "log"
    wrap_git(tmp_path, monkeypatch, f'echo "$1" >> {log}')
    clone.fetch(local(repo), **asked)
    assert log.read_text().split() == ["ls-remote"]
    push(repo, "two")
    clone.fetch(local(repo), expect_change=True, **asked)
    assert log.read_text().split()[1:] == (["fetch", "rev-parse"] if "revision" in asked else ["fetch"])


def test_what_the_remote_lacks_leaves_the_last_commit_readable(repo, clone):
    repo.git("branch", "doomed")
    repo.git("tag", "blob", "HEAD:app/fleet.yaml")
    good = clone.fetch(local(repo), branch="doomed")
    repo.git("branch", "--delete", "doomed")
    assert "no such branch or tag" in failure(clone.fetch, local(repo), branch="doomed")
    assert "no such branch or tag" in failure(clone.fetch, local(repo), revision="v9")
    for revision in ("abcdef0", "a" * 40, "blob"):
        assert "exactly one commit" in failure(clone.fetch, local(repo), revision=revision)
    assert "no repository" in failure(clone.fetch, Access(f"{repo.url}-absent", trusted=True))
    assert content(good) == "one"


@pytest.mark.parametrize(
    "name", ["--upload-pack=x", "+master", "a:b", "*", "a b", "a\nb", "../x", "HEAD~1", "\0"]
)
@pytest.mark.parametrize("field", ["branch", "revision"])
def test_a_ref_is_only_a_name(repo, clone, field, name):
    assert f"is not a valid {field}" in failure(clone.fetch, local(repo), **{field: name})


def _flip_a_bit(cache):
    for pack in cache.glob("objects/pack/*.pack"):
        data = bytearray(pack.read_bytes())
        data[30] ^= 1
        pack.unlink()
        pack.write_bytes(data)


def _empty_the_index(cache):
    for index in cache.glob("objects/pack/*.idx"):
        index.unlink()
        index.touch()


@pytest.mark.parametrize("damage", [_flip_a_bit, _empty_the_index, shutil.rmtree])
def test_damaged_objects_are_an_error_and_then_rebuilt(repo, clone, cache, damage):
    commit = clone.fetch(local(repo))
    damage(cache)
    with pytest.raises(FleetnsError, match="damaged"):
        content(commit)
    assert content(clone.fetch(local(repo))) == "one"


def test_an_object_with_the_wrong_content_is_noticed(repo, clone, cache):
    commit = clone.fetch(local(repo))
    shutil.rmtree(cache / "objects")
    shutil.copytree(repo.path / ".git/objects", cache / "objects")
    listing, root = (repo.git("rev-parse", name) for name in ("HEAD:app", "HEAD^{tree}"))
    (cache / "objects" / listing[:2] / listing[2:]).replace(cache / "objects" / root[:2] / root[2:])
    with pytest.raises(FleetnsError, match="damaged"), commit.tree() as tree:
        tree.entries(".")


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize(
    "name", ["HEAD", "config", "shallow", "shallow.lock", store.TIP, f"{store.TIP}.lock"]
)
def test_a_spoilt_or_stale_file_does_not_stop_a_fetch(repo, clone, cache, name, restart):
    clone.fetch(local(repo))
    (cache / name).write_text("[garbage")
    push(repo, "two")
    assert content((Clone(cache) if restart else clone).fetch(local(repo))) == "two"


def test_the_clone_stays_small(repo, clone, cache, monkeypatch):
    monkeypatch.setattr(store, "_MOST_PACKS", 4)
    for number in range(12):
        push(repo, str(number))
        assert content(clone.fetch(local(repo), expect_change=True)) == str(number)
        assert len(list(cache.parent.rglob("*.pack"))) == number % 4 + 1
        assert len((cache / "shallow").read_text().split()) <= 4


@pytest.mark.parametrize("said", ["something new", "ssh: connection refused"])
def test_failing_fetches_neither_pile_up_nor_cost_the_last_commit(
    repo, clone, cache, tmp_path, monkeypatch, said
):
    monkeypatch.setattr(store, "_MOST_PACKS", 4)
    good = clone.fetch(local(repo))
    push(repo, "two")
    with monkeypatch.context() as broken:
        leave_a_pack = 'mkdir -p "$GIT_DIR/objects/pack"; touch "$GIT_DIR/objects/pack/tmp_pack_$$"'
        wrap_git(tmp_path, broken, f'if [ "$1" = fetch ]; then {leave_a_pack}; echo {said} >&2; exit 128; fi')
        for _ in range(8):
            assert said in failure(clone.fetch, local(repo))
            assert content(good) == "one"
    assert len(list(cache.parent.rglob("tmp_pack_*"))) == 3
    assert content(clone.fetch(local(repo))) == "two"
    assert not list(cache.parent.rglob("tmp_pack_*"))
    assert list(cache.parent.iterdir()) == [cache]


def test_large_commits_do_not_pile_up(repo, clone, cache, monkeypatch):
    monkeypatch.setattr(store, "_SPARE_BYTES", 0)
    for seed in range(6):
        push(repo, random.Random(seed).randbytes(100_000))
        clone.fetch(local(repo))
    assert sum(pack.stat().st_size for pack in cache.glob("objects/*/*.pack")) < 350_000


def test_a_full_disk_is_named_and_recovered_from(repo, clone, cache, tmp_path, monkeypatch):
    full = tmp_path / "full"
    leftover = '"$GIT_DIR/objects/pack/tmp_pack_x"'
    wrap_git(
        tmp_path,
        monkeypatch,
        f'if [ "$1" = fetch ] && [ -e {full} ]; then mkdir -p "$GIT_DIR/objects/pack"; touch {leftover}\n'
        'echo "fatal: write error: No space left on device" >&2; exit 128; fi',
    )
    clone.fetch(local(repo))
    push(repo, "two")
    full.touch()
    assert "the disk is full" in failure(clone.fetch, local(repo))
    assert not list(cache.parent.iterdir())
    full.unlink()
    assert content(clone.fetch(local(repo))) == "two"


def test_a_cache_that_cannot_be_made(repo, tmp_path):
    (tmp_path / "file").touch()
    assert "scratch directory" in failure(Clone(tmp_path / "file/clone").fetch, local(repo))


def test_a_server_that_is_down_costs_nothing_already_fetched(repo, clone):
    with serve_http(repo) as server:
        good = clone.fetch(Access(server.url))
        server.down = True
        assert "unreachable or failing" in failure(clone.fetch, Access(server.url), expect_change=True)
        server.down = False
        for answer in (b"nonsense", b"remote: No space left on device"):
            server.intercept = lambda request, answer=answer: (500, {"Content-Type": "text/plain"}, answer)
            assert "disk" not in failure(clone.fetch, Access(server.url))
        assert content(good) == "one"


@needs_proc
def test_a_hanging_server_times_out(repo, cache):
    with serve_http(repo) as server:
        server.hang = True
        assert "timed out after 0.5 s" in failure(Clone(cache, timeout=0.5).fetch, Access(server.url))
        until(lambda: not command_lines(server.url))


@pytest.mark.parametrize(("flood", "cause"), [("yes", "far more than expected"), ("yes >&2", "timed out")])
def test_a_flood_of_output_is_not_kept(repo, cache, tmp_path, monkeypatch, flood, cause):
    clone = Clone(cache, timeout=3)
    clone.fetch(local(repo))
    wrap_git(tmp_path, monkeypatch, flood)
    tracemalloc.start()
    try:
        assert cause in failure(clone.fetch, local(repo))
        assert tracemalloc.get_traced_memory()[1] < 8 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(("then", "cause"), [("exit", "damaged"), ("sleep 60", "timed out")])
def test_half_an_object_is_an_error(repo, cache, tmp_path, monkeypatch, then, cause):
    commit = Clone(cache, timeout=3).fetch(local(repo))
    wrap_git(tmp_path, monkeypatch, f'read id; printf "$id commit 200\\ntree"; {then}')
    assert cause in failure(content, commit)


@needs_proc
def test_abort_ends_a_fetch_with_its_children_and_refuses_more(repo, clone):
    with serve_http(repo) as server, ThreadPoolExecutor() as pool:
        commit = clone.fetch(Access(server.url))
        server.hang, server.requests = True, []
        fetch = pool.submit(failure, clone.fetch, Access(server.url))
        until(lambda: server.requests)
        assert len(command_lines(server.url)) > 1
        clone.abort()
        assert "stopping" in fetch.result(30)
        until(lambda: not command_lines(server.url))
    assert "stopping" in failure(clone.fetch, local(repo))
    assert "stopping" in failure(content, commit)


def test_without_git(tmp_path):
    script = "import pathlib, fleetns._git.clone as git; git.local_commit(pathlib.Path(), 'HEAD')"
    done = subprocess.run([sys.executable, "-c", script], env={"PATH": str(tmp_path)}, capture_output=True)
    assert b"git is not installed. Install git" in done.stderr.splitlines()[-1]


def test_a_fetch_starts_no_git_to_walk_what_it_got(repo, clone, tmp_path, monkeypatch):
    """Each object is checked when it is read."""
    with serve_http(repo) as server:
        clone.fetch(Access(server.url))
        push(repo, "two")
        wrap_git(tmp_path, monkeypatch, f"export GIT_TRACE={tmp_path}/trace")
        clone.fetch(Access(server.url), expect_change=True)
    started = re.findall(r"built-in: git (\S+)", (tmp_path / "trace").read_text())
    assert "index-pack" in started and "rev-list" not in started
