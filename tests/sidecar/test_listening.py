import subprocess
import sys

import pytest
import urllib3

from tests.support.cluster import eventually
from tests.support.webhooks import delivery

# It runs in a network namespace of its own, where every address is a loopback one.
POD = """
import fcntl, pathlib, socket, struct, sys
from fleetns._sidecar.listening import bind

SET_FLAGS, UP = 0x8914, 1
pathlib.Path("/proc/sys/net/ipv6/conf/lo/disable_ipv6").write_text(sys.argv[1])
fcntl.ioctl(socket.socket(), SET_FLAGS, struct.pack("16sH22x", b"lo", UP))
with bind("--listen", ":8090"):
    for host in sys.argv[2:]:
        socket.create_connection((host, 8090)).close()
"""
ALONE = ["unshare", "--map-root-user", "--net"]


@pytest.mark.parametrize(("no_ipv6", "hosts"), [("0", ["::1", "127.0.0.1"]), ("1", ["127.0.0.1"])])
def test_a_port_with_no_host_serves_whichever_families_the_pod_has(no_ipv6, hosts):
    usable = [*ALONE, "test", "-w", "/proc/sys/net/ipv6/conf/lo/disable_ipv6"]
    if subprocess.run(["env", *usable], capture_output=True).returncode:
        pytest.skip("this machine gives no network namespace with IPv6")
    subprocess.run([*ALONE, sys.executable, "-c", POD, no_ipv6, *hosts], check=True)


def test_a_push_is_taken_at_any_path(scene, cluster):
    ns, repo = cluster.namespace(), scene.repo
    repo.bundle("app", ns)
    repo.commit()
    sidecar = scene.sidecar(*scene.configure(repo.git_repo(disablePolling=True)))
    headers, body = delivery("github", repo.url, secret=None)
    for value, path in enumerate(["/", "/hooks/fleet/", "/metrics"]):
        repo.bundle("app", ns, {"a": str(value)})
        repo.commit()
        assert urllib3.request("POST", sidecar.url + path, headers=headers, body=body).status == 202
        eventually(lambda value=value: cluster.labels(ns) == {"a": str(value)})
