import contextlib
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from fleetns.testing import ControlPlane, ControlPlaneError
from tests.support.cluster import Cluster, eventually

HOST = """
import sys, threading
from fleetns.testing import ControlPlane

plane = ControlPlane()
starter = threading.Thread(target=plane.start)
starter.start()
starter.join()
print(plane.request("GET", "/readyz").body, flush=True)
sys.stdin.read()
"""


def processes():
    """The parent of each living process."""
    rows = {}
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with contextlib.suppress(OSError):
            state, parent, *_ = stat.read_text().rpartition(")")[2].split()
            if state != "Z":
                rows[int(stat.parent.name)] = int(parent)
    return rows


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_it_outlives_its_starting_thread_but_not_a_killed_parent(tmp_path):
    with subprocess.Popen(
        [sys.executable, "-c", HOST],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        env={**os.environ, "TMPDIR": str(tmp_path)},
    ) as host:
        assert host.stdout.readline() == b"ok\n"
        children = {pid for pid, parent in processes().items() if parent == host.pid}
        assert {"etcd\n", "kube-apiserver\n"} <= {Path(f"/proc/{pid}/comm").read_text() for pid in children}
        host.send_signal(signal.SIGKILL)
    eventually(lambda: children.isdisjoint(processes()))


def test_a_restart_keeps_address_data_and_audit_and_a_stop_keeps_nothing():
    with ControlPlane() as plane:
        cluster, url = Cluster(plane), plane.url
        ns = cluster.namespace(labels={"kept": "yes"})
        plane.stop_apiserver()
        with pytest.raises(ControlPlaneError, match="no answer"):
            plane.request("GET", "/readyz")
        plane.start_apiserver()
        assert (plane.url, cluster.labels(ns)) == (url, {"kept": "yes"})
        assert [e["verb"] for e in plane.audit() if e.get("objectRef", {}).get("name") == ns] == [
            "create",
            "get",
        ]
    assert not plane.kubeconfig.parent.exists()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
    with pytest.raises(ControlPlaneError, match="not running"):
        plane.request("GET", "/readyz")


def test_a_server_that_will_not_start_is_quoted():
    with pytest.raises(ControlPlaneError, match=r"(?s)kube-apiserver exited.*unknown flag: --no-such-flag"):
        ControlPlane(apiserver_args=["--no-such-flag"]).start()


def test_the_audit_log_holds_a_request_as_soon_as_it_is_answered(cluster):
    for _ in range(30):
        mark, ns = cluster.mark(), cluster.namespace()
        assert ns in [event.get("objectRef", {}).get("name") for event in cluster.plane.audit()[mark:]]


def test_warnings_arrive_as_the_server_wrote_them(plane, cluster):
    body = {"metadata": {"name": cluster.unique("ns")}, "one, two": 1, "three": 3}
    answer = plane.request("POST", "/api/v1/namespaces", body, params={"dryRun": "All"})
    assert (answer.status, answer.warnings) == (201, ('unknown field "one, two"', 'unknown field "three"'))


def test_a_missing_account_has_no_kubeconfig(plane):
    with pytest.raises(ControlPlaneError, match="no token for default/nobody"):
        plane.kubeconfig_for("default", "nobody")


def test_an_older_kubernetes_runs_with_its_default_gates():
    with ControlPlane(kubernetes="1.30.3", default_gates=True) as plane:
        assert plane.request("GET", "/version").body["minor"] == "30" or "KUBEBUILDER_ASSETS" in os.environ
        assert plane.request("GET", "/apis/admissionregistration.k8s.io/v1beta1").status == 404


def test_a_version_must_be_whole():
    with pytest.raises(ControlPlaneError, match=r"'1\.30' is not a version of kube-apiserver.*such as"):
        ControlPlane(kubernetes="1.30").start()
