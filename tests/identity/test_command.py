"""The installed `fleetns approver`, set up as the manual says."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from fleetns._kube.connect import connect
from fleetns.testing import find_program
from tests.support.chart import install_chart, render_chart
from tests.support.cluster import eventually
from tests.support.identity import REQUESTS, conditions, request

FLEETNS = Path(sys.executable).with_name("fleetns")
MANUAL = (Path(__file__).parents[2] / "docs/reference/accounts.md").read_text().split("## An identity")[1]
GOOD = ["--requester=fleet/agent", "--user=fleetns"]


def test_it_approves_with_the_charts_arguments_and_rights_until_sigterm(cluster):
    # Where the container is placed changes nothing here, and the injector would outlast the test.
    values = yaml.safe_load(re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]) | {"placement": "patched"}
    pod = connect(install_chart(cluster, values))
    [deployment] = [m for m in render_chart(cluster.agent_namespace, values) if m["kind"] == "Deployment"]
    spec = deployment["spec"]["template"]["spec"]
    kubeconfig = cluster.plane.kubeconfig_for(cluster.agent_namespace, spec["serviceAccountName"])
    command = [FLEETNS, *spec["containers"][0]["args"], f"--kubeconfig={kubeconfig}"]
    events = [
        find_program("kubectl"),
        *re.search(r"^\$ kubectl (.*)", MANUAL, re.M)[1].split(),
        f"--kubeconfig={cluster.plane.kubeconfig}",
    ]

    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as approver:
        try:
            name = pod.request("POST", REQUESTS, request()).body["metadata"]["name"]
            assert eventually(lambda: conditions(cluster, name), timeout=60) == [("Approved", "AsExpected")]
            eventually(lambda: name in subprocess.check_output(events, text=True))
        finally:
            approver.terminate()
        log = [json.loads(line) for line in approver.stderr]
    assert approver.returncode == 0
    assert [line["outcome"] for line in log if line.get("request") == name] == ["Approved"]


@pytest.mark.parametrize(
    ("args", "words"),
    [
        (["--user=system:admin"], "starts with `system:`"),
        (["--requester=fleet-agent"], "NAMESPACE/ACCOUNT"),
        ([], 'cannot list resource "certificatesigningrequests"'),
    ],
)
def test_it_refuses_to_start(cluster, args, words):
    cluster.account("powerless")
    kubeconfig = cluster.plane.kubeconfig_for(cluster.agent_namespace, "powerless")
    command = [FLEETNS, "approver", *GOOD, *args, f"--kubeconfig={kubeconfig}"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 2
    assert words in " ".join(result.stderr.split())


def test_a_missing_extra_is_named():
    script = "import sys; sys.modules['cryptography'] = None; from fleetns._cli import main; main()"
    result = subprocess.run([sys.executable, "-c", script, "approver", *GOOD], capture_output=True, text=True)
    assert result.returncode == 2
    assert "extra `identity`" in " ".join(result.stderr.split())
