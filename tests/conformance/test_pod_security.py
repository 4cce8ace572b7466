"""The evaluator, held to a real kube-apiserver's verdicts on generated pods.

FLEETNS_TEST_PODS sets how many, FLEETNS_TEST_SEED chooses others, and FLEETNS_TEST_KUBERNETES the server.
"""

import json
import os
import re

import pytest

from fleetns._podsecurity import checks
from fleetns._podsecurity.evaluator import blocking, policy_version, violations
from fleetns.testing import ControlPlane
from fleetns.testing._programs import KUBERNETES
from tests.conformance.pods import generate
from tests.conformance.server import Server

COUNT = int(os.environ.get("FLEETNS_TEST_PODS", "2000"))
FIRST = int(os.environ.get("FLEETNS_TEST_SEED", "0")) * 1_000_000
RELEASE = os.environ.get("FLEETNS_TEST_KUBERNETES", KUBERNETES)

CHANGED_IN = (8, 19, 22, 23, 25, 27, 29, 31, 32, 34, 35, 37)
"""From Kubernetes, and not from the evaluator, which might have forgotten one."""
REASONS = {
    "allowPrivilegeEscalation": "allowPrivilegeEscalation != false",
    "appArmorProfile": "forbidden AppArmor profile",
    "capabilities_baseline": "non-default capabilities",
    "capabilities_restricted": "unrestricted capabilities",
    "hostNamespaces": "host namespaces",
    "hostPathVolumes": "hostPath volumes",
    "hostPorts": "hostPort",
    "hostProbesAndHostLifecycle": "probe or lifecycle host",
    "privileged": "privileged",
    "procMount": "procMount",
    "procMount_restricted": "procMount",
    "restrictedVolumes": "restricted volume types",
    "runAsNonRoot": "runAsNonRoot != true",
    "runAsUser": "runAsUser=0",
    "seLinuxOptions": "seLinuxOptions",
    "seccompProfile_baseline": "seccompProfile",
    "seccompProfile_restricted": "seccompProfile",
    "sysctls": "forbidden sysctls",
    "windowsHostProcess": "hostProcess",
}
"""What the server calls each check."""

pytestmark = pytest.mark.timeout(240 + COUNT // 10)


def reasons(found, level):
    return tuple(sorted(REASONS[check] for check in {each.check for each in blocking(found, level)}))


def evaluated(pod, questions, server):
    """By level and version."""
    versions = {version for _, version in questions}
    found = {version: violations(pod, policy_version(version, server)) for version in versions}
    return {(level, version): reasons(found[version], level) for level, version in questions}


def questions_for(server):
    """Both levels at each change, and past the server's version. `restricted` just before each change."""
    changes = [minor for minor in CHANGED_IN if minor <= server]
    both = [(level, minor) for minor in (0, *changes, server + 3) for level in ("baseline", "restricted")]
    asked = {*both, *(("restricted", minor - 1) for minor in changes)}
    return [(level, f"v1.{minor}") for level, minor in sorted(asked)]


class Comparison:
    """The server is asked once, and its answers serve every test."""

    def __init__(self, server):
        self.minor, self.questions = server.minor, questions_for(server.minor)
        self.pods = {f"p{number}": generate(number) for number in range(FIRST, FIRST + COUNT)}
        self.expected = {name: evaluated(pod, self.questions, self.minor) for name, pod in self.pods.items()}
        self.verdicts = server.verdicts(self.pods.values(), self.expected)
        self.admission_warnings = server.admission_warnings

    def agrees_on(self, name, minor):
        """With the evaluator as it is now."""
        questions = [each for each in self.questions if each[1] == f"v1.{minor}"]
        return evaluated(self.pods[name], questions, self.minor).items() <= self.verdicts[name].items()


@pytest.fixture(scope="module")
def comparison(tmp_path_factory):
    no_audit = tmp_path_factory.mktemp("plane") / "audit-policy.json"
    policy = {"apiVersion": "audit.k8s.io/v1", "kind": "Policy", "rules": [{"level": "None"}]}
    no_audit.write_text(json.dumps(policy))
    # With a gate off, the server erases its field before the check.
    gates = "--feature-gates=ProcMountType=true,UserNamespacesSupport=true"
    gates += ",ImageVolume=true" if int(RELEASE.split(".")[1]) >= 33 else ""
    args = [gates, f"--audit-policy-file={no_audit}"]
    with ControlPlane(apiserver_args=args, default_gates=True, kubernetes=RELEASE) as plane:
        server = Server(plane)
        compared = Comparison(server)
    print(f"{COUNT:,} pods, {len(compared.questions)} verdicts each, in {server.requests:,} dry runs")
    return compared


def test_the_evaluator_agrees_on_every_verdict_and_failing_check(comparison):
    disagreements = [
        f"{':'.join(question)}: {ours} but the server has {theirs}, for {json.dumps(comparison.pods[name])}"
        for name, expected in comparison.expected.items()
        for question, ours in expected.items()
        if ours != (theirs := comparison.verdicts[name][question])
    ]
    assert not disagreements, "\n".join([f"{len(disagreements):,} disagreements", *disagreements[:5]])


def test_it_names_the_containers_that_admission_names(comparison):
    for name, pod in comparison.pods.items():
        ours = blocking(violations(pod, comparison.minor), "restricted")
        text = comparison.admission_warnings[name].partition('"restricted:latest": ')[2]
        details = dict(re.findall(r"(?:^|, )([^(]+) \((.*?)\)(?=, |$)", text))
        details = {reason.replace("profiles", "profile"): detail for reason, detail in details.items()}
        assert tuple(sorted(details)) == reasons(ours, "restricted"), pod
        for reason, detail in details.items():
            named = {each.container for each in ours if REASONS[each.check] == reason} - {None}
            theirs = set(re.findall(r'"((?:cont|init|ephe)-\d)"', detail))
            # We name the pod's own field, where that would do, and an annotation that becomes a field.
            if detail.startswith("pod or") or "container.apparmor" in detail:
                assert named <= theirs, pod
            else:
                assert named == theirs, pod


def test_the_pods_are_spread_over_the_levels(comparison):
    _, newest = comparison.questions[-1]
    failed = [
        sum(bool(verdict[level, newest]) for level in ("baseline", "restricted"))
        for verdict in comparison.verdicts.values()
    ]
    assert all(failed.count(levels) > COUNT // 10 for levels in (0, 1, 2))


def _slips():
    """Each row left out, and each version in a row moved by one. With the version, and where it has gone."""
    for index, check in enumerate(checks.CHECKS):
        before, after = checks.CHECKS[:index], checks.CHECKS[index + 1 :]
        yield pytest.param("CHECKS", (*before, *after), check.since, check.since, id=f"no {check.id}")
        for field in ("since", "spares_windows_since", "spares_user_namespaces_since"):
            for moved in (minor - 1, minor + 1) if (minor := getattr(check, field)) else ():
                table = (*before, check._replace(**{field: moved}), *after)
                yield pytest.param("CHECKS", table, minor, moved, id=f"{check.id} {field} {moved}")
    for name in ("SYSCTLS", "SELINUX_TYPES"):
        for value, minor in (table := getattr(checks, name)).items():
            rest = {other: since for other, since in table.items() if other != value}
            yield pytest.param(name, rest, minor, minor, id=f"no {value}")
            for moved in (minor - 1, minor + 1) if minor else ():
                yield pytest.param(name, {**rest, value: moved}, minor, moved, id=f"{value} {moved}")


@pytest.mark.parametrize(("name", "table", "minor", "moved"), list(_slips()))
def test_the_comparison_fails_on_any_one_slip(comparison, monkeypatch, name, table, minor, moved):
    if minor > comparison.minor:
        pytest.skip(f"the server does not know v1.{minor}, which tests/podsecurity covers")
    version = min(minor, moved)
    with monkeypatch.context() as patch:
        patch.setattr(checks, name, table)
        witness = next((pod for pod in comparison.pods if not comparison.agrees_on(pod, version)), None)
    assert witness and comparison.agrees_on(witness, version)
