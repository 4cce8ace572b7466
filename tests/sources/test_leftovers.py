"""What is kept of a repo, and what is left of it or of a process once that has gone."""

import gc
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

from fleetns._bundle.reader import RepoReader
from fleetns._git.clone import Clone
from fleetns._sources import gitrepos
from fleetns._sources.repo import RepoSource
from fleetns._sources.scratch import scratch_directory
from tests.git.helpers import command_lines, needs_proc, wrap_git
from tests.support.cluster import eventually
from tests.support.gitservers import mute_port, serve_http, ssh_key_pair
from tests.support.scene import COMMAND, BundleRepo, environment, fleet_object

_HOLD_SCRATCH = """
import sys
from fleetns._sources.scratch import scratch_directory
with scratch_directory(sys.argv[1]) as name:
    open(f"{name}/clone", "w").close()
    print(name, flush=True)
    sys.stdin.read()
"""
_FETCH = """
import pathlib, sys
from fleetns._git.access import Access
from fleetns._git.clone import Clone
secret = {"ssh-privatekey": sys.stdin.buffer.read(), "known_hosts": b"none"}
access = Access(sys.argv[2], secret_type="kubernetes.io/ssh-auth", secret=secret)
Clone(pathlib.Path(sys.argv[1]), timeout=3).fetch(access)
"""


@pytest.fixture
def repo(tmp_path):
    repo = BundleRepo(tmp_path / "repo", "repo")
    repo.bundle("app", "app", {"a": "1"})
    repo.commit()
    return repo


def test_the_scratch_of_a_killed_process_is_removed_and_no_other(tmp_path):
    command = [sys.executable, "-c", _HOLD_SCRATCH, tmp_path]
    (older_release := tmp_path / "fleetns-abcd1234").mkdir()
    (link := tmp_path / "fleetns-scratch-link").symlink_to(older_release)
    with ExitStack() as stack:
        processes = [
            stack.enter_context(subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            for _ in range(2)
        ]
        killed, live = (Path(each.stdout.readline().decode().strip()) for each in processes)
        ours = Path(stack.enter_context(scratch_directory(str(tmp_path))))
        processes[0].kill()
        processes[0].wait()
        assert (killed / "clone").exists()
        scratch_directory(str(tmp_path)).cleanup()
        assert set(tmp_path.iterdir()) == {older_release, link, live, ours}
        assert (live / "clone").exists() and not list(older_release.iterdir())


@needs_proc
def test_a_command_that_is_terminated_leaves_no_git_and_no_scratch(repo, tmp_path):
    (scratch := tmp_path / "scratch").mkdir()
    with serve_http(repo) as server:
        server.hang = True
        command = [COMMAND, "render", server.url]
        with subprocess.Popen(command, env=environment(TMPDIR=str(scratch))) as process:
            eventually(lambda: server.requests)
            process.terminate()
        assert (process.returncode, list(scratch.iterdir())) == (130, [])
        eventually(lambda: not command_lines(server.url))


@needs_proc
@pytest.mark.parametrize(
    ("url", "helper"), [("http://{}/repo", "git-remote-http"), ("ssh://{}/repo", "ssh -")]
)
def test_the_git_of_a_killed_process_gives_up_on_a_silent_host(tmp_path, url, helper):
    with mute_port() as port:

        def helpers():
            return [line for line in command_lines("127.0.0.1") if helper in line and f"{port}" in line]

        command = [sys.executable, "-c", _FETCH, tmp_path / "clone", url.format(f"127.0.0.1:{port}")]
        with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
            process.stdin.write(ssh_key_pair()[0])
            process.stdin.close()
            eventually(helpers)
            process.kill()
        assert helpers()
        eventually(lambda: not helpers(), 20)


def test_a_scratch_whose_lock_a_cleaner_of_old_files_has_taken_stays(tmp_path):
    with scratch_directory(str(tmp_path)) as name:
        (clone := Path(name, "clone")).touch()
        Path(name, "lock").unlink()
        scratch_directory(str(tmp_path)).cleanup()
        assert clone.exists()


def test_an_ssh_key_lies_only_where_it_is_swept_up(watched, tmp_path, monkeypatch):
    wrap_git(tmp_path, monkeypatch, "sleep 60")
    keys = {"ssh-privatekey": ssh_key_pair()[0].decode(), "known_hosts": "none"}
    secret = fleet_object("Secret", "key", type="kubernetes.io/ssh-auth", stringData=keys)
    spec = {"repo": "ssh://git@127.0.0.1/repo", "clientSecretName": "key"}
    watched.configure(secret | {"apiVersion": "v1"}, fleet_object("GitRepo", "repo", spec=spec))
    (key,) = eventually(
        lambda: [
            each for each in watched.scratch.rglob("*") if each.is_file() and b"KEY" in each.read_bytes()
        ]
    )
    assert key.parent.name.startswith("fleetns-scratch-")


def test_repos_that_come_and_go_leave_nothing(watched, repo):
    def alive():
        gc.collect()
        kinds = RepoReader, Clone, *RepoSource.__subclasses__()
        threads = (each for each in threading.enumerate() if each.name.startswith("fleetns repo"))
        return {id(each): each for each in gc.get_objects() if type(each) in kinds}, set(threads)

    # Those of earlier tests may go at any time.
    old_objects, old_threads = alive()

    def kept():
        objects, threads = alive()
        clones, hosts = list(watched.scratch.glob("*/*")), watched.source._slots._hosts
        return len(objects.keys() - old_objects), len(threads - old_threads), len(clones), len(hosts)

    def is_as_before():
        assert kept() == before
        return True

    watched.configure(repo.git_repo())
    eventually(lambda: watched.labels("repo"))
    before = kept()
    with serve_http(repo) as healthy, serve_http(repo) as hanging:
        hanging.hang = True
        urls = [healthy.url, f"{healthy.origin}/absent", hanging.url]
        guests = [fleet_object("GitRepo", f"guest-{n}", spec={"repo": url}) for n, url in enumerate(urls)]
        watched.configure(repo.git_repo(), *guests)
        eventually(
            lambda: watched.labels("guest-0") and watched.reading("guest-1").errors and hanging.requests
        )
        time.sleep(gitrepos._GRACE_SECONDS)  # Then a thread begins to wait for the repo that hangs.
        assert all(now > then for now, then in zip(kept(), before, strict=True))
        watched.configure(repo.git_repo())
        eventually(is_as_before)


@pytest.fixture
def readings(monkeypatch):
    """The revision of each."""
    revisions, read = [], RepoReader.read

    def counted(*arguments, **options):
        revisions.append(options["revision"])
        return read(*arguments, **options)

    monkeypatch.setattr(RepoReader, "read", counted)
    return revisions


def after_more_polls(watched):
    count = len(watched.results)
    eventually(lambda: len(watched.results) >= count + 3)


def test_a_refusal_stands_until_the_commit_or_the_spec_changes(watched, repo, readings):
    listing = repo.git("rev-parse", "HEAD:app")
    for _ in range(5):
        lines = "".join(f"040000 tree {listing}\td{number}\n" for number in range(8))
        listing = repo.git("mktree", stdin=lines.encode())
    good, huge = repo.git("rev-parse", "HEAD"), repo.git("commit-tree", "-m", "huge", listing)
    repo.git("update-ref", "HEAD", huge)
    watched.configure(repo.git_repo(pollingInterval="100ms"))
    eventually(lambda: watched.reading("repo").errors[0].reason == "TooLarge", 60)
    after_more_polls(watched)
    assert readings == [huge] and watched.reading("repo").holds

    watched.configure(repo.git_repo(pollingInterval="100ms", paths=["d0/d0/d0/d0/d0", "app"]))
    eventually(lambda: watched.labels("repo") == [{"a": "1"}])
    repo.git("update-ref", "HEAD", good)
    eventually(lambda: watched.reading("repo").revision == good)
    assert readings == [huge, huge, good]


def test_a_reading_that_git_spoilt_is_not_remembered(watched, repo, tmp_path, monkeypatch):
    (broken := tmp_path / "broken").touch()
    wrap_git(tmp_path, monkeypatch, f'[ "$1" = cat-file -a -e {broken} ] && exit 1')
    watched.configure(repo.git_repo(pollingInterval="100ms"))
    eventually(lambda: watched.reading("repo").errors and watched.reading("repo").holds)
    broken.unlink()
    eventually(lambda: watched.labels("repo") == [{"a": "1"}] and not watched.reading("repo").errors)
