import pytest

from fleetns._podsecurity.checks import NEWEST
from fleetns._podsecurity.evaluator import policy_version, server_minor, strictest, violations
from tests.support.controllers import PRIVILEGED, SAFE, pod_spec


@pytest.mark.parametrize(
    ("context", "level"), [(SAFE, "restricted"), ({}, "baseline"), (PRIVILEGED, "privileged")]
)
def test_the_strictest_level_that_a_pod_passes(context, level):
    assert strictest(violations({"spec": pod_spec(context)}, NEWEST)) == level


@pytest.mark.parametrize(
    ("label", "server", "minor"),
    [
        ("v1.30", 34, 30),
        ("v1.37", 34, 34),
        ("latest", 34, 34),
        ("invalid", 34, 34),
        ("latest", NEWEST + 1, NEWEST + 1),
        ("latest", None, NEWEST),
        ("v1.99", None, 99),
    ],
)
def test_a_version_is_capped_at_the_servers(label, server, minor):
    assert policy_version(label, server) == minor


@pytest.mark.parametrize(
    ("answer", "minor"),
    [
        ({"minor": "34"}, 34),
        ({"minor": "31+"}, 31),
        ({"minor": "35", "emulationMinor": "33"}, 33),
        ({}, None),
    ],
)
def test_the_servers_version(answer, minor):
    assert server_minor(answer) == minor


def test_a_violation_is_placed_by_its_path():
    spec = pod_spec(SAFE) | {
        "initContainers": [*pod_spec(SAFE)["containers"], {"securityContext": SAFE | PRIVILEGED}]
    }
    lines = {("spec", "initContainers", 1, "securityContext", "privileged"): ("pod.yaml", 7)}
    (found,) = violations({"spec": spec}, NEWEST, lines.__getitem__)
    assert (found.file, found.line) == ("pod.yaml", 7)
