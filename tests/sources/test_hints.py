"""The commit that Fleet leaves in a GitRepo's status."""

from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.scene import BundleRepo


def test_a_new_commit_is_fetched_without_a_ref_check_and_a_known_one_is_not_fetched(watched, tmp_path):
    repo = BundleRepo(tmp_path / "repo", "repo")
    repo.bundle("app", "app", {"a": "1"})
    repo.commit()
    with serve_http(repo) as server:

        def connections_and_fetches_after(**status):
            looks = len(watched.results)
            server.requests.clear()
            watched.configure(repo.git_repo(repo=server.url, disablePolling=True) | {"status": status})
            eventually(lambda: len(watched.results) > looks)
            return [each.method for each in server.requests].count("GET"), sum(
                each.is_fetch for each in server.requests
            )

        connections_and_fetches_after()
        repo.bundle("app", "app", {"a": "2"})
        head = repo.commit()
        assert connections_and_fetches_after(webhookCommit=head) == (1, 1)
        assert watched.labels("repo") == [{"a": "2"}]
        assert connections_and_fetches_after(webhookCommit=head, commit=head) == (1, 0)
