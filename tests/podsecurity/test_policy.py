from dataclasses import replace

import pytest

from fleetns._podsecurity.levels import ENFORCE, ENFORCE_VERSION, PREFIX, WARN, WARN_VERSION
from fleetns._podsecurity.policy import ClusterAdmission, PodSecurity

FLOOR = PodSecurity(floor="baseline", floor_version="v1.30")
OPEN_DEFAULT = replace(FLOOR, admission=ClusterAdmission())
STRICT_DEFAULT = replace(FLOOR, admission=ClusterAdmission({ENFORCE: "restricted", WARN: "baseline"}))


@pytest.mark.parametrize(
    ("policy", "label", "labels", "value"),
    [
        (FLOOR, ENFORCE, {}, "privileged"),
        (FLOOR, ENFORCE_VERSION, {}, "latest"),
        (STRICT_DEFAULT, ENFORCE, {}, "restricted"),
        (STRICT_DEFAULT, ENFORCE, {ENFORCE: "baseline"}, "baseline"),
        (FLOOR, WARN, {ENFORCE: "baseline"}, "baseline"),
        (FLOOR, WARN, {ENFORCE: "baseline", WARN: "privileged"}, "privileged"),
        (FLOOR, WARN, {ENFORCE: "nonsense"}, "privileged"),
        (FLOOR, WARN_VERSION, {ENFORCE: "baseline", ENFORCE_VERSION: "v1.28"}, "v1.28"),
        (FLOOR, f"{PREFIX}audit", {ENFORCE: "baseline"}, "privileged"),
        (STRICT_DEFAULT, WARN, {}, "baseline"),
        (STRICT_DEFAULT, WARN, {ENFORCE: "privileged"}, "baseline"),
    ],
)
def test_effective_values(policy, label, labels, value):
    assert policy.effective(label, labels) == value


@pytest.mark.parametrize(
    ("policy", "label", "old", "new", "breaks"),
    [
        (FLOOR, ENFORCE, "restricted", "baseline", False),
        (FLOOR, ENFORCE, "baseline", "privileged", True),
        (FLOOR, ENFORCE, "privileged", "privileged", False),
        (FLOOR, ENFORCE, "baseline", None, True),
        (STRICT_DEFAULT, ENFORCE, "baseline", None, False),
        (STRICT_DEFAULT, ENFORCE, None, "privileged", True),
        (OPEN_DEFAULT, ENFORCE, None, "privileged", False),
        (FLOOR, ENFORCE, None, "privileged", True),
        (FLOOR, ENFORCE_VERSION, None, "v1.30", False),
        (FLOOR, ENFORCE_VERSION, None, "v1.29", True),
        (FLOOR, ENFORCE_VERSION, "v1.20", "v1.25", False),
        (FLOOR, WARN, "restricted", "privileged", False),
        (PodSecurity(), ENFORCE, "restricted", "privileged", False),
    ],
)
def test_the_floor(policy, label, old, new, breaks):
    assert policy.breaks_floor("web", label, old, new) is breaks


def test_a_new_namespace_must_start_at_the_floor():
    assert OPEN_DEFAULT.breaks_floor("web", ENFORCE, None, None, creating=True)
    assert not STRICT_DEFAULT.breaks_floor("web", ENFORCE, None, None, creating=True)


def test_exempt_namespaces_have_no_floor():
    admission = ClusterAdmission(exempt_namespaces=frozenset({"kube-system"}))
    policy = replace(FLOOR, floor_exemptions=("cattle-*",), admission=admission)
    names = ("cattle-system", "kube-system", "web")
    assert [policy.floor_of(name, ENFORCE) for name in names] == [None, None, "baseline"]
    assert [policy.ignores(name) for name in names] == [False, True, False]
