import pytest

from fleetns._bundle.membership import membership_of
from fleetns._bundle.policy import admit
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import GitRepo, Secret
from fleetns._model.problems import FleetnsError
from tests.support.trees import fleet_object, git_repo


def test_a_git_repo_in_any_letter_case_with_nulls_and_unknown_fields():
    spec = {"REPO": "u", "branch": None, "insecureSkipTLSVerify": True, "caBundle": "cG\nVt", "future": 1}
    repo = GitRepo.model_validate({"Metadata": {"name": "r"}, "spec": spec, "status": {"webhookCommit": "c"}})
    assert (repo.metadata.namespace, repo.spec.repo, repo.spec.branch) == ("", "u", "")
    assert (repo.spec.insecure_skip_tls_verify, repo.spec.ca_bundle) == (True, b"pem")
    assert (repo.status.commit, repo.status.webhook_commit) == ("", "c")
    assert git_repo(caBundle="").spec.ca_bundle is None


@pytest.mark.parametrize(
    ("text", "seconds"),
    [("15s", 15), ("1h30m", 5400), ("1.5m", 90), ("250ms", 0.25), ("0", None), ("0s", None)],
)
def test_durations(text, seconds):
    assert git_repo(pollingInterval=text).spec.polling_interval == seconds


@pytest.mark.parametrize("text", ["1d", "15", "-1s", "s", "1 m", 15])
def test_an_invalid_live_repo_is_set_aside_and_displaces_its_file(text):
    live = fleet_object("GitRepo", "repo", spec={"repo": "u", "pollingInterval": text})
    other = fleet_object("GitRepo", "other", spec={"repo": "u"})
    configuration = Configuration(repos=(git_repo(),)).with_objects([live, other])
    members = membership_of(configuration, "").members
    assert [[each.field for each in members[name].errors] for name in ("repo", "other")] == [
        ["spec.pollingInterval"],
        [],
    ]


def test_a_live_object_replaces_its_namesake():
    configuration = Configuration(repos=(git_repo(branch="file"),), create_namespaces=True)
    updated = configuration.with_objects(
        [fleet_object("GitRepo", "repo", spec={"repo": "u", "branch": "live"})]
    )
    assert [repo.spec.branch for repo in updated.repos] == ["live"]
    assert updated.create_namespaces


def test_an_invalid_live_policy_is_never_taken_as_absent():
    repos = (fleet_object("GitRepo", name, spec={"repo": "u"}) for name in ("ns/governed", "other/free"))
    invalid = fleet_object("Policy", "ns/p", requireServiceAccount="true")
    configuration = Configuration().with_objects([invalid, *repos])
    with pytest.raises(FleetnsError, match="Policy ns/p: requireServiceAccount: this must be true or false"):
        admit(configuration.repos[0], configuration)
    assert admit(configuration.repos[1], configuration).name == "free"


def test_a_secret_keeps_its_values_out_of_its_repr():
    metadata = {"name": "s", "annotations": {"last-applied": "hunter2"}}
    fields = {"data": {"username": "Z2l0", "password": "b2xk"}, "stringData": {"password": "hunter2"}}
    secret = Secret.model_validate({"metadata": metadata, **fields})
    assert (secret.type, secret.values) == ("Opaque", {"username": b"git", "password": b"hunter2"})
    assert "hunter2" not in f"{secret!r} {secret} {git_repo(repo='https://u:hunter2@git.test/r')!r}"
