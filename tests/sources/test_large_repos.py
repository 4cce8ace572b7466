"""A server that allows filters is asked only for the files that are read."""

import random
import re

import pytest

import fleetns
from fleetns._git import remote, store
from fleetns._git.access import Access
from fleetns._git.clone import Clone
from tests.git.helpers import content
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.scene import BundleRepo, fleet_yaml

BUNDLES = 12
NAMESPACE = "apiVersion: v1\nkind: Namespace\nmetadata: {name: %s, labels: {from: manifest}}\n"


def noise(seed, size=100_000):
    return random.Random(seed).randbytes(size)


@pytest.fixture
def repo(tmp_path):
    repo = BundleRepo(tmp_path / "repo", "repo")
    repo.git("config", "uploadpack.allowFilter", "true")
    for number in range(BUNDLES):
        repo.bundle(f"apps/a{number}", f"n{number}", {"a": "1"})
        repo.write(f"apps/a{number}/deep/namespace.yaml", NAMESPACE % f"n{number}")
        repo.write(f"apps/a{number}/.fleetignore", f"data.json\n# {number}")
        repo.write(f"apps/a{number}/data.json", noise(number))
        repo.write(f"src/s{number}/data.bin", noise(-1 - number))
    repo.commit()
    return repo


@pytest.fixture
def server(repo):
    with serve_http(repo) as server:
        yield server


@pytest.fixture
def large(server, monkeypatch):
    """The repo counts as large, and its small files come as slowly as those of one that is."""
    monkeypatch.setattr(remote, "_SMALL_REPO_BYTES", 200_000)
    server.stalls_after = lambda request: 500_000 if b"blob:limit" in request.body else None


def fetches(server):
    return [request for request in server.requests if request.is_fetch]


def size_of(directory):
    return sum(file.stat().st_size for file in directory.rglob("*.pack"))


def test_only_what_is_read_is_fetched_and_in_few_round_trips(watched, repo, server, large):
    watched.configure(repo.git_repo(repo=server.url, disablePolling=True))
    eventually(lambda: len(watched.labels("repo")) == BUNDLES)
    assert len(watched.reading("repo").manifests) == BUNDLES
    assert len(fetches(server)) == 4 and size_of(watched.scratch) < 50_000
    assert server.url not in next(watched.scratch.rglob("config")).read_text()

    server.requests.clear()
    for number in range(3):
        repo.bundle(f"apps/a{number}", f"n{number}", {"a": "2"})
        repo.write(f"src/s{number}/data.bin", noise(100 + number))
    repo.commit()
    watched.source.subscribers()[0].pushed()
    eventually(lambda: watched.labels("repo").count({"a": "2"}) == 3)
    assert [len(re.findall(b"want ", each.body)) for each in fetches(server)] == [1, 3]
    assert size_of(watched.scratch) < 50_000


@pytest.mark.parametrize("allowed", ["true", "false"])
def test_a_small_repo_or_a_server_without_filters_takes_one_fetch(repo, server, allowed, monkeypatch):
    repo.git("config", "uploadpack.allowFilter", allowed)
    repo.remove("src")
    repo.commit()
    if allowed == "false":
        monkeypatch.setattr(remote, "_SMALL_REPO_BYTES", 1)
        server.stalls_after, server.stall_seconds = lambda request: 500_000, 0.5
    assert len(fleetns.render(server.url).bundles) == BUNDLES
    assert len(fetches(server)) == 1


@pytest.mark.parametrize("path", ["fleet.yaml", "deep/namespace.yaml"])
def test_a_file_that_cannot_be_fetched_is_a_hold(watched, repo, server, large, path):
    watched.configure(repo.git_repo(repo=server.url, pollingInterval="100ms"))
    eventually(lambda: len(watched.labels("repo")) == BUNDLES)
    before = watched.reading("repo")
    changed = f"apps/a0/{path}"
    repo.write(changed, fleet_yaml("n0", {"a": "2"}) if path == "fleet.yaml" else NAMESPACE % "other")
    blob = repo.git("hash-object", changed).encode()
    server.intercept = lambda request: (503, {}, b"") if blob in request.body else None
    head = repo.commit()
    eventually(lambda: watched.reading("repo").is_stale)
    held = watched.reading("repo")
    assert (held.bundles, held.manifests, held.revision) == (
        before.bundles,
        before.manifests,
        before.revision,
    )
    assert held.holds and [each.reason for each in held.errors] == ["FetchFailed"]
    server.intercept = lambda request: None
    eventually(lambda: watched.reading("repo").revision == head and not watched.reading("repo").errors)


def test_files_that_only_a_link_names_come_in_few_fetches(repo, server, large):
    for number in range(60):
        repo.write(f"shared/s{number}.options", fleet_yaml(f"linked{number}", {"a": "1"}))
        (repo.path / f"linked/l{number}").mkdir(parents=True)
        (repo.path / f"linked/l{number}/fleet.yaml").symlink_to(f"../../shared/s{number}.options")
    repo.commit()
    assert len(fleetns.render(server.url).bundles) == BUNDLES + 60
    assert len(fetches(server)) <= 7


def test_a_reader_that_lists_no_more_than_it_needs_costs_few_fetches(repo, server, large, tmp_path):
    with Clone(tmp_path / "clone").fetch(Access(server.url)).tree() as tree:
        for number in range(BUNDLES):
            assert f"n{number}".encode() in tree.read(f"apps/a{number}/fleet.yaml", 1000)
    assert len(fetches(server)) <= 7


def test_an_audit_sees_the_plain_manifests(repo, server, large):
    pod = "apiVersion: v1\nkind: Pod\nmetadata: {name: p}\nspec: {hostPID: true, containers: [{name: c}]}\n"
    for number in range(BUNDLES):
        repo.write(f"apps/a{number}/pod.yaml", f"{pod}# {number}\n")
    repo.commit()
    audited = fleetns.audit(server.url)
    assert [each.strictest for each in audited.namespaces] == ["privileged"] * BUNDLES
    assert len(fetches(server)) == 4


@pytest.mark.parametrize("old_protocol", [False, True])
def test_a_preview_takes_the_history_without_its_files(repo, server, large, old_protocol):
    server.old_protocol = old_protocol
    repo.git("branch", "base")
    for number in range(BUNDLES):
        repo.bundle(f"apps/a{number}", f"n{number}", {"a": "2"})
    repo.commit()
    compared = fleetns.compare(server.url, base="base")
    assert not compared.errors and len(compared.changes) == BUNDLES
    assert old_protocol or all(b"filter blob:" in each.body for each in fetches(server))
    assert len(fetches(server)) <= 20


def test_an_old_server_that_will_not_give_single_files_gives_them_all(repo, server, large):
    server.old_protocol = True
    assert len(fleetns.render(server.url).bundles) == BUNDLES


def test_an_abbreviated_id_takes_the_history_without_its_files(repo, server, large, tmp_path):
    wanted = repo.git("rev-parse", "HEAD")
    repo.commit()
    commit = Clone(tmp_path / "clone").fetch(Access(server.url), revision=wanted[:8])
    assert commit.sha == wanted and "n0" in content(commit, "apps/a0/fleet.yaml")
    assert all(b"filter blob:" in each.body for each in fetches(server))


def test_a_file_that_shrinks_from_one_that_was_left_out(repo, server, tmp_path):
    clone, text = Clone(tmp_path / "clone"), noise(0, 150_000).hex()
    for length in (300_000, 200_000):
        repo.write("shrinking", text[:length])
        repo.commit()
        commit = clone.fetch(Access(server.url))
    assert content(commit, "shrinking") == text[:200_000]


def test_scratch_stays_small_as_commits_go_by(repo, server, large, tmp_path, monkeypatch):
    monkeypatch.setattr(store, "_SPARE_BYTES", 0)
    clone = Clone(tmp_path / "scratch/clone")
    for seed in range(8):
        repo.write("app/fleet.yaml", text := noise(seed).hex())
        repo.commit()
        assert content(clone.fetch(Access(server.url), expect_change=True)) == text
        assert size_of(tmp_path / "scratch") < 300_000


def test_a_clone_that_is_too_damaged_to_take_more_files_is_rebuilt(server, large, tmp_path):
    clone = Clone(tmp_path / "clone")
    commit = clone.fetch(Access(server.url))
    (tmp_path / "clone/shallow").write_text("garbage")
    with pytest.raises(fleetns.FleetnsError):
        content(commit, "apps/a0/fleet.yaml")
    assert "n0" in content(clone.fetch(Access(server.url)), "apps/a0/fleet.yaml")
