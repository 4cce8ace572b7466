import pytest

from fleetns._model.keys import keyed
from fleetns._plan.live import LiveNamespace
from fleetns._plan.violations import LevelVersion, WorkloadCheck, tightened
from fleetns._podsecurity.checks import NEWEST
from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, WARN
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity


@pytest.mark.parametrize(
    ("before", "changes", "expected"),
    [
        ({}, {ENFORCE: "restricted"}, ("restricted", "v1.30")),
        ({}, {ENFORCE: "baseline"}, None),
        ({}, {ENFORCE_VERSION: "latest"}, ("baseline", "latest")),
        ({}, {ENFORCE_VERSION: "v1.29"}, None),
        ({}, {WARN: "restricted"}, None),
        ({}, {ENFORCE: "restricted", ENFORCE_VERSION: "v1.9"}, ("restricted", "v1.9")),
        ({ENFORCE: "privileged"}, {ENFORCE: None}, ("baseline", "v1.30")),
        ({ENFORCE: "privileged"}, {ENFORCE_VERSION: "latest"}, None),
        ({ENFORCE: "restricted"}, {ENFORCE: None}, None),
        ({ENFORCE: "restricted"}, {ENFORCE: None, ENFORCE_VERSION: "v1.31"}, ("baseline", "v1.31")),
    ],
)
def test_what_is_stricter_goes_by_the_clusters_defaults(before, changes, expected):
    policy = PodSecurity(admission=ClusterAdmission({ENFORCE: "baseline", ENFORCE_VERSION: "v1.30"}))
    live = LiveNamespace("ns", uid="1", values=keyed(before, {}))
    assert tightened(live, keyed(changes, {}), policy) == expected


@pytest.mark.parametrize(("minor", "expected"), [(NEWEST, []), (NEWEST + 1, ["NewerVersion"])])
def test_a_version_whose_rules_are_unknown_is_warned_of_and_holds_nothing(minor, expected):
    check = WorkloadCheck(LevelVersion("baseline", "latest"), minor)
    assert ([each.reason for each in check.warnings()], check.obstacles()) == (expected, [])
