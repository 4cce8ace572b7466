import pytest

from fleetns._bundle.policy import admit
from fleetns._config.configuration import Configuration
from fleetns._model.problems import FleetnsError
from fleetns._model.readings import RepoPolicy
from tests.support.trees import fleet_object


def policy(name="p", **fields):
    return fleet_object("Policy", name, **fields)


def restriction(name="r", **fields):
    return fleet_object("GitRepoRestriction", name, **fields)


def patterns(*allowed):
    return policy(gitRepo={"allowedRepoPatterns": allowed})


def admitted(objects, name="ns/repo", **spec):
    repo = fleet_object("GitRepo", name, spec={"repo": "https://git.test/org/r", **spec})
    configuration = Configuration().with_objects([repo, *objects])
    return admit(configuration.repos[0], configuration)


def test_defaults_come_from_restrictions_first_and_then_by_name():
    objects = [
        policy("b", gitRepo={"defaultClientSecretName": "late"}),
        policy("a", gitRepo={"defaultServiceAccount": "policy", "defaultClientSecretName": "early"}),
        restriction("z", defaultServiceAccount="restriction"),
    ]
    spec = admitted(objects).repo.spec
    assert (spec.service_account, spec.client_secret_name) == ("restriction", "early")
    assert admitted(objects, serviceAccount="own").policy.service_account == "own"


def test_the_policy_of_all_its_bundles():
    required = policy(requireServiceAccount=True)
    assert admitted([required], serviceAccount="sa", paused=True, keepResources=True).policy == RepoPolicy(
        service_account="sa",
        paused=True,
        keep_resources=True,
        require_service_account=True,
        may_create_namespaces=False,
    )
    allowed = [required, policy("q", allowNamespaceCreation=True)]
    assert admitted(allowed, serviceAccount="sa").policy.may_create_namespaces


def test_the_limit_on_a_selector_is_not_one_on_their_merger():
    selector = {"matchExpressions": [{"key": "c", "operator": "Exists"}] * 5001}
    objects = [restriction(name, allowedTargetNamespaceSelector=selector) for name in "12"]
    assert len(admitted(objects, targetNamespace="web").policy.namespace_selector.requirements) == 10_002


def test_selectors_merge():
    first = {"matchLabels": {"a": "old", "b": "x"}, "matchExpressions": [{"key": "c", "operator": "Exists"}]}
    objects = [
        restriction("2", allowedTargetNamespaceSelector={"matchLabels": {"a": "new"}}),
        restriction("1", allowedTargetNamespaceSelector=first),
    ]
    assert str(admitted(objects, targetNamespace="web").policy.namespace_selector) == "a in (new),b in (x),c"


@pytest.mark.parametrize(
    ("objects", "spec", "field"),
    [
        ([policy(requireServiceAccount=True)], {}, "serviceAccount"),
        ([policy(allowedServiceAccounts=["a"])], {"serviceAccount": "b"}, "serviceAccount"),
        ([restriction(allowedServiceAccounts=["a"])], {"serviceAccount": "b"}, "serviceAccount"),
        (
            [policy(allowedServiceAccounts=["a"]), restriction(defaultServiceAccount="b")],
            {},
            "serviceAccount",
        ),
        (
            [policy(gitRepo={"allowedClientSecretNames": ["a"]})],
            {"clientSecretName": "b"},
            "clientSecretName",
        ),
        ([restriction(allowedTargetNamespaces=["a"])], {}, "targetNamespace"),
        ([restriction(allowedTargetNamespaces=["a"])], {"targetNamespace": "b"}, "targetNamespace"),
        ([restriction(allowedTargetNamespaceSelector={})], {}, "targetNamespace"),
        ([patterns("git.test/org/r", "https://git.test|x")], {}, "repo"),
        ([patterns("(", ".*")], {}, "repo"),
        ([patterns("(a+)+b")], {"repo": "a" * 200}, "repo"),
        ([patterns("https://git.test/r")], {"repo": "https://git.test/r\n"}, "repo"),
        ([patterns("x")], {"repo": "https://user:hunter2@git.test/r"}, "repo"),
    ],
)
def test_violations(objects, spec, field):
    with pytest.raises(FleetnsError) as raised:
        admitted(objects, **spec)
    (problem,) = raised.value.problems
    assert (problem.reason, problem.repo, problem.field) == ("PolicyViolation", "repo", f"spec.{field}")
    assert "hunter2" not in str(problem)


@pytest.mark.parametrize(
    ("objects", "spec"),
    [
        ([policy(allowedServiceAccounts=["a"])], {}),
        (
            [policy(allowedServiceAccounts=["a"]), policy("q", allowedServiceAccounts=["b"])],
            {"serviceAccount": "b"},
        ),
        ([policy(requireServiceAccount=True, gitRepo={"defaultServiceAccount": "a"})], {}),
        ([policy("elsewhere/p", requireServiceAccount=True)], {}),
        ([patterns(r"https://git\.test/[[:alpha:]]+/.*")], {}),
        ([patterns("https://git.test/c++(")], {"repo": "https://git.test/c++("}),
        ([patterns("other"), restriction(allowedRepoPatterns=["git.test/org"])], {}),
    ],
)
def test_admitted(objects, spec):
    assert admitted(objects, **spec).repo.metadata.name == "repo"


def test_a_repo_without_a_namespace_is_governed_by_every_policy():
    with pytest.raises(FleetnsError, match="requires a service account"):
        admitted([policy("elsewhere/p", requireServiceAccount=True)], name="repo")


def test_a_default_account_must_be_a_valid_name():
    with pytest.raises(FleetnsError, match="not a valid service account name"):
        admitted([restriction(defaultServiceAccount="kube-system:admin")])
