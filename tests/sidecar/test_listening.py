import select
import socket
import subprocess
import sys
from contextlib import ExitStack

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


def test_headers_and_connections_are_limited_and_a_push_still_arrives(scene):
    scene.repo.bundle("app", "absent")
    scene.repo.commit()
    sidecar = scene.sidecar(*scene.configure(scene.repo.git_repo(disablePolling=True)))
    headers, body = delivery("github", scene.repo.url, secret=None)
    for added, status in ((["a" * 2000] * 48, 202), (["a"] * 65, 400), (["a" * 2100], 400)):
        by_proxies = {f"X-Proxy-{number}": value for number, value in enumerate(added)}
        assert sidecar.deliver({**headers, **by_proxies}, body) == status

    address = "127.0.0.1", int(sidecar.url.rpartition(":")[2])
    with ExitStack() as stack:
        callers = []
        for _ in range(200):
            callers.append(stack.enter_context(socket.create_connection(address)))
            callers[-1].sendall(b"POST / HTTP/1.1\r\nHost: a\r\n")
        assert urllib3.PoolManager().request("POST", sidecar.url, headers=headers, body=body).status == 202
        closed = select.select(callers, [], [], 0)[0]
        assert set(callers[:40]) <= set(closed) <= set(callers[:42])
