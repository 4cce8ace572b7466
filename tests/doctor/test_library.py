"""`fleetns.doctor`, which the command wraps."""

import json
import subprocess
import sys

import pytest

from fleetns import FleetnsError, doctor
from fleetns._cli.output.documents import as_json


def test_it_returns_what_the_command_prints(scene, cluster):
    scene.repo.bundle("web", cluster.namespace(), {"a": "1"}, serviceAccount="absent")
    diagnosis = doctor(scene.repo.path, name=scene.repo.name, **scene.options())
    (finding,) = (each for each in diagnosis.findings if each.check == "accounts")
    assert (finding.reason, finding.names) == ("AccountMissing", (f"{scene.repo.name}-web",))
    assert {type(each.reason) for each in (*diagnosis.findings, *diagnosis.notes, *diagnosis.passed)} == {str}
    printed = scene.command("doctor", scene.repo.path, "--name", scene.repo.name, code=1).json
    assert printed == json.loads(as_json(diagnosis))


def test_admission_settings_need_no_cluster_and_no_client():
    script = """
import sys
from fleetns import doctor
(finding,) = doctor(kubernetes_version="1.30", disable_admission_plugins=["PodSecurity"]).findings
print(finding.reason, "kubernetes" in sys.modules)
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "PluginRequired False\n"


@pytest.mark.parametrize(
    ("arguments", "remedy"),
    [
        ({"kubernetes_version": "1.30", "enable_admission_plugins": "PodSecurity"}, "brackets"),
        ({"kubernetes_version": 1.30, "enable_admission_plugins": ["PodSecurity"]}, "Quote it"),
        ({"kubernetes_version": "1.30", "installed": True}, "Drop it"),
    ],
)
def test_a_slip_in_the_arguments_has_a_remedy(arguments, remedy):
    with pytest.raises(FleetnsError, match=remedy):
        doctor(**arguments)
