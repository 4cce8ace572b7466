"""What tests/conformance cannot show: versions that its server does not know, and what a violation says."""

import pytest

from fleetns._podsecurity.checks import NEWEST
from fleetns._podsecurity.evaluator import blocking, violations
from tests.support.controllers import SAFE, pod_spec


def failed(spec, minor, level):
    return [each.check for each in blocking(violations({"spec": spec}, minor), level)]


@pytest.mark.parametrize(
    ("context", "before", "after"),
    [
        ({"runAsNonRoot": False}, ([], ["runAsNonRoot"]), ([], [])),
        ({"runAsNonRoot": None}, ([], ["runAsNonRoot"]), ([], [])),
        ({"runAsUser": 0}, ([], ["runAsUser"]), ([], [])),
        ({"procMount": "Unmasked"}, (["procMount"], ["procMount"]), ([], ["procMount_restricted"])),
        ({"procMount": "Default"}, ([], []), ([], [])),
        ({"privileged": True}, (["privileged"], ["privileged"]), (["privileged"], ["privileged"])),
    ],
)
def test_v1_35_spares_a_pod_in_a_user_namespace(context, before, after):
    spec = pod_spec(SAFE | context) | {"hostUsers": False}
    for minor, expected in ((34, before), (35, after), (NEWEST, after)):
        assert (failed(spec, minor, "baseline"), failed(spec, minor, "restricted")) == expected


@pytest.mark.parametrize("host_users", [True, None])
def test_v1_35_spares_no_other_pod(host_users):
    spec = pod_spec(SAFE | {"runAsNonRoot": False, "runAsUser": 0, "procMount": "Unmasked"})
    spec["hostUsers"] = host_users
    assert failed(spec, 35, "baseline") == ["procMount"]
    assert failed(spec, 35, "restricted") == ["procMount_restricted", "runAsNonRoot", "runAsUser"]


@pytest.mark.parametrize("name", ["net.ipv4.tcp_notsent_lowat", "net.ipv4.tcp_slow_start_after_idle"])
def test_v1_37_allows_two_more_sysctls(name):
    spec = pod_spec(SAFE) | {"securityContext": {"sysctls": [{"name": name, "value": "1"}]}}
    assert [failed(spec, minor, "baseline") for minor in (36, 37, NEWEST + 1)] == [["sysctls"], [], []]


@pytest.mark.parametrize(
    ("spec", "text"),
    [
        ({"hostPID": True}, "spec.hostPID is true, and must be false or unset"),
        (
            {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]},
            "spec.volumes[root].hostPath is set, and must give way to configMap, csi, downwardAPI, emptyDir, "
            "ephemeral, image, persistentVolumeClaim, projected or secret",
        ),
        (
            {"securityContext": {"sysctls": [{"name": "net.ipv4.tcp_rmem"}]}},
            "spec.securityContext.sysctls.name is net.ipv4.tcp_rmem, which must be removed, "
            "or the policy version be v1.32 or later",
        ),
        (
            pod_spec(SAFE | {"allowPrivilegeEscalation": None}),
            "container main: securityContext.allowPrivilegeEscalation is unset, and must be false",
        ),
        (
            pod_spec(SAFE | {"capabilities": {"drop": ["ALL"], "add": ["NET_RAW", "KILL"]}}),
            "container main: securityContext.capabilities.add has NET_RAW, KILL, "
            "and may have only NET_BIND_SERVICE",
        ),
        (
            pod_spec(SAFE | {"seccompProfile": None}),
            "spec.securityContext.seccompProfile.type is unset, and must be RuntimeDefault or Localhost, "
            "here or in every container",
        ),
    ],
)
def test_a_violation_gives_the_field_once_with_the_value_that_would_pass(spec, text):
    found = blocking(violations({"spec": pod_spec(SAFE) | spec}, 31), "restricted")
    assert list(map(str, found)) == [text]
