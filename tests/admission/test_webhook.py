"""What only the webhook does, and how it fails: always with the write going through."""

import base64
import json
import os
import re
import signal
import socket
import ssl
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from datetime import UTC, datetime
from pathlib import Path
from urllib.parse import urlsplit

import pytest
import urllib3

import fleetns
from fleetns._admission.shield import ACTING, ONLY_WATCHING, PROBE_MANAGER
from fleetns._sidecar import runtime, shieldserver
from tests.support.cluster import Cluster, eventually
from tests.support.fleet_agent import FleetAgent
from tests.support.scene import Scene, settings
from tests.support.shield_webhook import (
    Certificates,
    Service,
    frozen,
    probe,
    shield_pid,
    shielding_sidecar,
    webhook_installed,
)

EXPIRY = "fleetns_shield_certificate_expiry_timestamp_seconds"


class Stage:
    """The bundles' account may write nothing, so fleetns stays about to hold their keys."""

    def __init__(self, scene):
        self.scene, self.cluster = scene, scene.cluster
        self.fleet = FleetAgent(self.cluster, filters_pod_security=False)
        self.cluster.account("fleet-default")
        self.declared, self.keyless, self.paused = (self.cluster.namespace() for _ in range(3))
        scene.repo.bundle("declared", self.declared, {"team": "a"})
        scene.repo.bundle("keyless", self.keyless)
        scene.repo.bundle("paused", self.paused, {"team": "a"}, paused=True)

    def is_shielded(self, name=None):
        """Whether somebody else's label survives the agent's update, which must succeed."""
        name = name or self.declared
        self.cluster.edit(name, {"foreign": "1"})
        assert self.fleet.sync(name, {"team": "b"}).status == 200
        return "foreign" in self.cluster.labels(name)

    def review(self, **more):
        metadata = {"name": self.declared, "labels": {"foreign": "1"}}
        request = {
            "uid": "1",
            "operation": "UPDATE",
            "userInfo": {"username": self.fleet.user},
            "oldObject": {"metadata": metadata},
            "object": {"metadata": {**metadata, "labels": {"forged": "1"}}},
        }
        return json.dumps({"request": request | more}).encode()


@pytest.fixture(scope="module")
def stage(plane, tmp_path_factory):
    with closing(Scene(Cluster(plane), tmp_path_factory.mktemp("webhook"))) as scene:
        stage = Stage(scene)
        with shielding_sidecar(scene, scene.repo.path) as stage.sidecar:
            yield stage


def trusting(sidecar):
    return ssl.create_default_context(cadata=sidecar.certificates.authority.cert_pem.bytes().decode())


def post(sidecar, body):
    with urllib3.PoolManager(ssl_context=trusting(sidecar), retries=False) as client:
        return client.request("POST", sidecar.shield_url, body=body)


def connect(sidecar):
    plain = socket.create_connection(("127.0.0.1", urlsplit(sidecar.shield_url).port), timeout=20)
    return trusting(sidecar).wrap_socket(plain, server_hostname="127.0.0.1")


def announce(connection, size):
    connection.sendall(f"POST /shield HTTP/1.1\r\nHost: x\r\nContent-Length: {size}\r\n\r\n".encode())
    return connection


def status_on(connection):
    return int(connection.recv(4096).split()[1])


def answered(sidecar):
    lines = sidecar.get("/metrics").data.decode().splitlines()
    return sum(float(line.split()[1]) for line in lines if line.startswith("fleetns_shield_reviews_total"))


def test_it_shields_where_a_bundle_declares_keys_that_fleetns_does_not_hold(stage):
    assert stage.is_shielded()
    assert "team" not in stage.cluster.labels(stage.declared)
    assert not stage.is_shielded(stage.keyless)
    assert not stage.is_shielded(stage.paused)


@pytest.mark.parametrize("first", [{"chart": "1"}, {"name": "x"}], ids=["with others", "alone"])
def test_a_declared_key_stays_when_helm_drops_it_and_is_no_longer_helms(stage, first):
    path, options = f"/api/v1/namespaces/{stage.declared}", {"params": {"fieldManager": "fleetagent"}}
    options |= {"user": stage.fleet.user, "content_type": "application/apply-patch+yaml"}
    for labels in ({"team": "a", **first}, {"name": "x"}):
        body = {
            "apiVersion": "v1",
            "kind": "Namespace",
            "metadata": {"name": stage.declared, "labels": labels},
        }
        left = stage.cluster.plane.request("PATCH", path, body, **options).body["metadata"]["labels"]
    owners = stage.cluster.owners(stage.declared, "team")
    stage.cluster.edit(stage.declared, {"team": None})
    assert (left["team"], "chart" in left, owners) == ("a", False, set())


def test_the_server_calls_it_only_for_the_agents_accounts_and_never_for_fleetns(stage):
    cluster, agent = stage.cluster, stage.fleet.user

    def calls(user, name, manager):
        before = answered(stage.sidecar)
        options = {"user": user, "params": {"fieldManager": manager, "dryRun": "All"}}
        options["content_type"] = "application/merge-patch+json"
        assert cluster.plane.request("PATCH", f"/api/v1/namespaces/{name}", {}, **options).status == 200
        return answered(stage.sidecar) - before

    assert calls(agent, stage.declared, "fleetagent") == 1
    assert calls(None, stage.declared, "fleetagent") == 0
    assert calls(agent, cluster.agent_namespace, "fleetagent") == 0
    for manager in ("fleetns", "fleetns/a/b", "fleetns-pins"):
        assert calls(agent, stage.declared, manager) == 0


def test_a_probe_is_told_that_it_acts(stage):
    assert probe(stage.cluster, stage.fleet.user) == (ACTING,)
    assert stage.fleet.sync(stage.declared, {"team": "b"}).warnings == ()
    stranger = stage.review(userInfo={"username": "x"}, dryRun=True, options={"fieldManager": PROBE_MANAGER})
    assert "warnings" not in post(stage.sidecar, stranger).json()["response"]


def test_a_forged_review_is_answered_and_sets_nothing_off(stage):
    mark, fetches = stage.cluster.mark(), 'fleetns_fetches_total{result="unchanged"}'
    before = stage.sidecar.metric(fetches)
    response = post(stage.sidecar, stage.review()).json()["response"]
    assert json.loads(base64.b64decode(response["patch"]))[0]["value"] == {"foreign": "1"}
    assert post(stage.sidecar, stage.review(userInfo={"username": "x"})).json()["response"] == {
        "uid": "1",
        "allowed": True,
    }
    assert (stage.cluster.writes(mark), stage.sidecar.metric(fetches)) == ([], before)


def test_malformed_reviews_are_refused(stage):
    odd = {"labels": {"a": 1}}, {"managedFields": [{"fieldsV1": {"f:metadata": []}}]}, {"name": None}, []
    bodies = [b"", b"\xff", b"[]", b"{}", b"[" * 30_000, stage.review(uid=None), stage.review(uid="\ud800")]
    bodies += [stage.review(object={"metadata": metadata}) for metadata in odd]
    bodies += [stage.review(object={"kind": "Pod", "metadata": {}}), stage.review(operation="DELETE")]
    assert [post(stage.sidecar, body).status for body in bodies] == [400] * len(bodies)
    assert stage.sidecar.metric('fleetns_shield_refusals_total{cause="malformed"}') == len(bodies)
    assert post(stage.sidecar, iter([stage.review()])).status == 411
    for start in (b"GET /shield", b"POST /shields", b"\xff\0"):
        with connect(stage.sidecar) as connection:
            connection.sendall(start + b" HTTP/1.1\r\nContent-Length: 0\r\n\r\n")
            assert status_on(connection) == 404


def test_oversized_reviews_are_refused(stage):
    with connect(stage.sidecar) as connection:
        assert status_on(announce(connection, shieldserver.MAX_REVIEW + 1)) == 413
    with connect(stage.sidecar) as connection:
        connection.sendall(b"POST /shield HTTP/1.1\r\n" + b"X: %b\r\n" % (b"x" * 1000) * 17)
        assert status_on(connection) == 431
    assert post(stage.sidecar, b" " * 4 * 2**20).status == 413
    crowded = {"metadata": {"managedFields": [{}] * 200_000}}
    assert post(stage.sidecar, stage.review(object=crowded)).status == 413


def test_slow_and_idle_callers_do_not_keep_the_server_out(stage):
    with ExitStack() as stack:
        idle = [stack.enter_context(connect(stage.sidecar)) for _ in range(shieldserver.MOST_CONNECTIONS + 1)]
        with suppress(ConnectionError, ssl.SSLError):
            assert idle[0].recv(1) == b""
        slow = [announce(each, 2**20) for each in idle[-6:]]
        idle[-7].sendall(b"POST /shi")
        silent = stack.enter_context(socket.create_connection(idle[-1].getpeername(), timeout=20))
        assert stage.is_shielded()
        assert sorted(map(status_on, slow)) == [408] * 2 + [429] * 4
        assert (status_on(idle[-7]), silent.recv(1)) == (408, b"")


def test_a_new_certificate_is_served_and_a_broken_one_is_not(stage):
    sidecar = stage.sidecar

    def served():
        with connect(sidecar) as connection:
            return ssl.cert_time_to_seconds(connection.getpeercert()["notAfter"])

    for year in (2049, 2051):  # X.509 changes its way of writing a time between these.
        end = datetime(year, 2, 3, 4, 5, 6, tzinfo=UTC)
        sidecar.certificates.issue(not_after=end)
        assert served() == sidecar.metric(EXPIRY) == end.timestamp()
    sidecar.certificates.mount(b"half written", b"")
    assert served() == end.timestamp()
    eventually(lambda: "the last one stays in use" in sidecar.log)
    sidecar.certificates.expire()
    eventually(lambda: sidecar.metric(EXPIRY) and "certificate expired on" in sidecar.log, 10)
    sidecar.certificates.issue()
    eventually(lambda: sidecar.metric(EXPIRY) > time.time())
    assert stage.is_shielded()


def test_while_the_sidecar_stands_still_updates_are_answered_and_only_so_many_births_wait(stage):
    creation = stage.review(operation="CREATE")
    with ExitStack() as stack:
        callers = [stack.enter_context(connect(stage.sidecar)) for _ in range(shieldserver.MOST_BIRTHS + 3)]
        pool = stack.enter_context(ThreadPoolExecutor(len(callers)))
        with frozen(stage.sidecar.process.pid):
            for caller in callers:
                announce(caller, len(creation)).sendall(creation)
            answers = [pool.submit(status_on, caller) for caller in callers]
            eventually(lambda: sum(answer.done() for answer in answers) == 3)
            assert stage.is_shielded()
        assert {answer.result() for answer in answers} == {200}
    assert stage.sidecar.metric('fleetns_shield_reviews_total{operation="create",result="busy"}') == 3


def test_callers_who_send_all_that_they_can_take_little_memory(stage):
    def peak():
        status = Path(f"/proc/{shield_pid(stage.sidecar)}/status").read_text()
        return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024

    crowded = stage.review(object={"metadata": {"managedFields": [{}] * 15_000}})
    start = b"POST /shield HTTP/1.1\r\n"
    endless_headers = start + b"".join(b"X%d: %b\r\n" % (n, b"x" * 8000) for n in range(100))
    unfinished = start + b"Content-Length: %d\r\n\r\n" % shieldserver.MAX_REVIEW + b" " * 2**20
    whole = start + b"Content-Length: %d\r\n\r\n" % len(crowded) + crowded
    with ExitStack() as stack:
        for data in [endless_headers] * 100 + [unfinished] * 50 + [whole] * 8:
            stack.enter_context(caller := connect(stage.sidecar)).sendall(data)
        assert status_on(caller) == 200
    assert peak() < 96 * 2**20


def test_a_bundle_that_starts_or_stops_declaring_keys_is_followed(stage):
    stage.scene.repo.bundle("keyless", stage.keyless, annotations={"note": "x"})
    eventually(lambda: stage.is_shielded(stage.keyless))
    stage.scene.repo.bundle("keyless", stage.keyless)
    eventually(lambda: not stage.is_shielded(stage.keyless))


def has_ended(pid):
    with suppress(FileNotFoundError, ProcessLookupError):
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[0] == "Z"
    return True


def test_no_write_slips_through_a_rolling_update_and_the_shield_ends_with_its_sidecar(scene):
    stage, certificates = Stage(scene), Certificates(scene.directory / "tls")
    old, new = (scene.sidecar(scene.repo.path, *certificates.flags) for _ in range(2))
    with Service() as service:
        service.route_to(old)
        with webhook_installed(scene.cluster, service.url, certificates):
            assert stage.is_shielded()
            shields = shield_pid(old), shield_pid(new)
            for pid in (old.process.pid, shields[0]):  # As systemd does.
                os.kill(pid, signal.SIGTERM)
            eventually(lambda: old.get("/readyz").data == b"stopping\n")
            assert stage.is_shielded()
            service.route_to(new)
            while old.process.poll() is None:
                assert stage.is_shielded()
            assert (old.process.returncode, has_ended(shields[0]), stage.is_shielded()) == (0, True, True)

            new.process.kill()
            eventually(lambda: has_ended(shields[1]))
            assert not stage.is_shielded()


@pytest.fixture
def embedded(scene, monkeypatch):
    """Starts an `Agent` whose webhook the server calls."""
    monkeypatch.setattr(runtime, "DRAIN_SECONDS", 0)
    certificates = Certificates(scene.directory / "tls")
    options = {"shield_listen": "127.0.0.1:0", "shield_certs": certificates.directory, **scene.options()}
    with ExitStack() as stack:

        def start(**more):
            agent = stack.enter_context(fleetns.Agent(scene.repo.path, **options, **more))
            assert agent.wait_until_ready(20)
            url = f"https://127.0.0.1:{agent.shield_address[1]}"
            stack.enter_context(webhook_installed(scene.cluster, url, certificates))
            return agent

        yield start


def test_a_dry_run_changes_nothing_and_says_so(scene, embedded):
    stage = Stage(scene)
    embedded(dry_run=True)
    assert probe(stage.cluster, stage.fleet.user) == (ONLY_WATCHING,)
    assert not stage.is_shielded()


def test_a_shield_that_has_died_fails_both_probes_and_no_scrape(scene, embedded):
    stage, agent = Stage(scene), embedded(listen="127.0.0.1:0")
    agent._runtime._shield._process.kill()

    def get(path):
        return urllib3.request("GET", f"http://127.0.0.1:{agent.address[1]}{path}", retries=False)

    eventually(lambda: get("/healthz").data == b"the shield thread has died\n")
    assert (get("/readyz").status, get("/metrics").status, stage.is_shielded()) == (503, 200, False)


def test_it_answers_while_the_controller_is_stuck_and_after_a_reading_is_withdrawn(scene, embedded):
    stage, pinned = Stage(scene), scene.cluster.unique("pinned")
    scene.configure(settings(pins=[{"namespaces": [pinned], "labels": {"pin": "1"}}]))
    running = embedded(config=[scene.config])._runtime
    with running._controller._lock:
        stage.cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": pinned}})
        assert stage.is_shielded(pinned)
        running.source.distrust()
        running._shield.update()
        assert stage.is_shielded()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"shield_listen": None}, "go together"),
        ({"shield_certs": None}, "go together"),
        ({"shield_listen": "8443"}, "--shield-listen '8443' is not HOST:PORT"),
        ({"shield_certs": "/nonexistent"}, "No such file"),
        ({"listen": "8090"}, "--listen '8090' is not HOST:PORT"),
    ],
)
def test_bad_options_are_errors_at_the_start(scene, options, message):
    good = {"shield_listen": "127.0.0.1:0", "shield_certs": Certificates(scene.directory / "tls").directory}
    with pytest.raises(fleetns.FleetnsError, match=message):
        fleetns.Agent(scene.repo.path, **scene.options(), **good | options).start()
