"""`status --contexts`. Contexts lead to the one real server, straight or through what fails on the way."""

import base64
import csv
import fcntl
import io
import json
import os
import pty
import signal
import socket
import subprocess
import threading
from contextlib import ExitStack, contextmanager, suppress

import pytest
import trustme
import yaml
from kubernetes.client import Configuration

import fleetns as library
from fleetns import read_contexts
from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster, eventually
from tests.support.proxy import Refusal, serve_proxy
from tests.support.scene import COMMAND, ENFORCE, BundleRepo, environment, fleetns, install_crds

FLEET, LOCAL = "cattle-fleet-system", "cattle-fleet-local-system"
EXEC = "client.authentication.k8s.io/v1"
ODD = "=cmd|[red]x\x1b[2J\t/é"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """Of its own, since it has Fleet's namespaces, and its namespaces are counted."""
    with ControlPlane() as running:
        cluster, repo = Cluster(running), BundleRepo(tmp_path_factory.mktemp("repo") / "repo", "repo")
        install_crds(cluster)
        for name in (FLEET, "web", "007"):
            cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}})
        repo.bundle("web", "web", {ENFORCE: "restricted"})
        running.sync = lambda home: library.sync(
            repo.path, name="repo", kubeconfig=running.kubeconfig, agent_namespace=home
        )
        running.sync(FLEET)
        yield running


class Kubeconfig:
    def __init__(self, plane, path):
        admin = json.loads(plane.kubeconfig.read_text())
        self.path, self.cluster, self.user = path, admin["clusters"][0]["cluster"], admin["users"][0]["user"]
        self.document = {"contexts": [], "clusters": [], "users": []}

    def add(self, name, user=None, **cluster):
        self.document["contexts"].append({"name": name, "context": {"cluster": name, "user": name}})
        self.document["clusters"].append({"name": name, "cluster": self.cluster | cluster})
        self.document["users"].append({"name": name, "user": user or self.user})
        self.path.write_text(yaml.dump(self.document, Dumper=yaml.CSafeDumper))

    def plugin(self, script, **more):
        return {"exec": {"apiVersion": EXEC, "command": "sh", "args": ["-c", script], **more}}

    def answer(self, **status):
        return f"printf %s '{json.dumps({'apiVersion': EXEC, 'kind': 'ExecCredential', 'status': status})}'"

    def status(self, *args, code, **env):
        return fleetns("status", "--kubeconfig", self.path, *args, code=code, **env)


@pytest.fixture
def kubeconfig(plane, tmp_path):
    return Kubeconfig(plane, tmp_path / "kubeconfig")


@contextmanager
def listening(backlog=8):
    with socket.create_server(("127.0.0.1", 0), backlog=backlog) as server:
        yield server, f"127.0.0.1:{server.getsockname()[1]}"


def trickle(server, hung_up):
    with suppress(OSError), server.accept()[0] as connection:
        connection.sendall(b"HTTP/1.1 200 OK\r\nContent-Length: 99999\r\n\r\n")
        while not hung_up.wait(0.1):
            connection.sendall(b" ")
    hung_up.set()


def is_free(lock):
    """Whether every process that has inherited the lock has ended."""
    with lock.open() as file, suppress(BlockingIOError):
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
        return True


def test_each_failure_costs_its_own_row_and_leaves_nothing_behind(plane, kubeconfig, tmp_path):
    add, plugin, hung_up, lock = kubeconfig.add, kubeconfig.plugin, threading.Event(), tmp_path / "lock"
    with ExitStack() as stack:
        (full, at_connect), (_, at_tls), (slow, trickling) = (
            stack.enter_context(listening(backlog)) for backlog in (0, 8, 8)
        )
        stack.enter_context(socket.create_connection(full.getsockname()))
        threading.Thread(target=trickle, args=(slow, hung_up), daemon=True).start()
        busy, gateway = stack.enter_context(serve_proxy(plane)), stack.enter_context(serve_proxy(plane))
        busy.meddle, gateway.meddle = (lambda _: Refusal(429, 30)), (lambda _: Refusal(503))
        with listening() as (_, closed):
            add("refused", server=f"https://{closed}")
        add("connect", server=f"https://{at_connect}")
        add("tls", server=f"https://{at_tls}")
        add("trickle", server=f"http://{trickling}")
        add("retry-after", server=busy.url)
        add("gateway", server=gateway.url)
        add("expired", {"token": "s3cret"})
        add("no-server", server="")
        for name in ("plugin-hangs", "plugin-hangs-too"):
            add(name, plugin(f"trap '' TERM; flock {lock} sleep 600; true"))
        add("plugin-prompts", plugin("read password || read password </dev/tty || exit 1"))
        add("plugin-insists", plugin("true", interactiveMode="Always"))
        add("plugin-babbles", plugin("echo s3cret"))
        add("works")
        rows = read_contexts(library.status, ["*"], kubeconfig=kubeconfig.path, timeout=4)
        assert hung_up.wait(5) and eventually(lambda: is_free(lock))
    assert {row.context: row.errors[0].reason for row in rows if not row.reachable} == {
        **dict.fromkeys(("connect", "tls", "trickle", "retry-after"), "TimedOut"),
        **dict.fromkeys(("plugin-hangs", "plugin-hangs-too"), "TimedOut"),
        **dict.fromkeys(("plugin-prompts", "plugin-insists", "plugin-babbles", "no-server"), "BadKubeconfig"),
        "refused": "Unreachable",
        "gateway": "ApiError",
        "expired": "Unauthorized",
    }
    assert (rows[-1].context, rows[-1].result.ready, rows[-1].errors) == ("works", True, ())
    assert "s3cret" not in repr(rows)


def test_no_credential_crosses_between_contexts(plane, kubeconfig, tmp_path, monkeypatch):
    """More contexts than are read at once, in two files, each with a certificate or a plugin of its own."""
    authority = trustme.CA.from_pem(
        plane.ca_file.read_bytes(), plane.ca_file.with_suffix(".key").read_bytes()
    )
    (tmp_path / "second").mkdir()
    second, runs, expected = Kubeconfig(plane, tmp_path / "second/config"), tmp_path / "runs", {}
    for number in range(52):
        leaf, name = authority.issue_cert("user", common_name=f"user-{number}"), f"arn:aws:eks/{number}"
        certificate, key = leaf.cert_chain_pems[0].bytes(), leaf.private_key_pem.bytes()
        if number % 3 == 0:
            data = {"client-certificate-data": certificate, "client-key-data": key}
            kubeconfig.add(name, {field: base64.b64encode(pem).decode() for field, pem in data.items()})
        elif number % 3 == 1:
            answer = kubeconfig.answer(clientCertificateData=certificate.decode(), clientKeyData=key.decode())
            kubeconfig.add(name, kubeconfig.plugin(answer))
        else:
            (tmp_path / f"second/{number}.pem").write_bytes(certificate + key)
            second.add(name, dict.fromkeys(("client-certificate", "client-key"), f"{number}.pem"))
        expected[name] = f"user-{number}"
    for name in ("shared-1", "shared-2"):
        script = f'echo "$WHO $KUBERNETES_EXEC_INFO" >>{runs}; {kubeconfig.answer(**kubeconfig.user)}'
        kubeconfig.add(name, kubeconfig.plugin(script, env=[{"name": "WHO", "value": "me"}]))
        expected[name] = "admin"
    second.add("shared-1", {"token": "the first file wins"})
    (tmp_path / "empty").touch()
    files = (tmp_path / "missing", tmp_path / "empty", kubeconfig.path, second.path)
    monkeypatch.setenv("KUBECONFIG", os.pathsep.join(map(str, files)))
    (scratch := tmp_path / "scratch").mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(scratch))

    def who(api_client, agent_namespace):
        url = f"{api_client.configuration.host}/apis/authentication.k8s.io/v1/selfsubjectreviews"
        headers = {"authorization": api_client.configuration.api_key.get("BearerToken", "")}
        answer = api_client.rest_client.pool_manager.request("POST", url, json={}, headers=headers)
        return answer.json()["status"]["userInfo"]["username"]

    told = []
    rows = read_contexts(
        who, ["arn:*", "shared-?", "*/1"], agent_namespace="x", progress=lambda *a: told.append(a)
    )
    assert [(row.context, row.result) for row in rows] == sorted(expected.items())
    assert (told[0][1:], told[-1][1:]) == ((0, 54), (54, 54))
    (run,) = runs.read_text().splitlines()
    assert run.startswith("me ") and json.loads(run[3:])["spec"] == {"interactive": False}
    assert (list(scratch.iterdir()), Configuration.get_default_copy().host) == ([], Configuration().host)


def test_text_json_and_csv(plane, kubeconfig, cluster):
    kubeconfig.add("good")
    kubeconfig.add(ODD)
    kubeconfig.add("out", {"token": "expired"})
    run = kubeconfig.status("--contexts", "*", code=2)
    assert [" ".join(line.split()) for line in run.out.splitlines()] == [
        "CONTEXT READY BUNDLES RESTRICTED BASELINE PRIVILEGED UNSET",
        "out ? (Unauthorized)",
        r"=cmd|[red]x\x1b[2J\t/é yes 1/1 1 0 0 6",
        "good yes 1/1 1 0 0 6",
        "",
        f"Unauthorized: out: {plane.url} does not accept our credentials. "
        "Log in again, or pass --kubeconfig or --context.",
        "",
        "2 of 3 clusters ready; 1 could not be read.",
        "14 namespaces: 2 restricted, 0 baseline, 0 privileged, 12 unset.",
    ]
    _, good, out = kubeconfig.status("--contexts", "*", "-o", "json", code=2).json["clusters"]
    alone = kubeconfig.status("--context", "good", "-o", "json", code=0).json
    assert good == {"context": "good", "reachable": True, "agentNamespace": FLEET, "errors": [], **alone}
    assert (out.keys(), out["reachable"], out["ready"]) == (good.keys(), False, False)

    def table(*args, code):
        return list(csv.DictReader(io.StringIO(kubeconfig.status(*args, "-o", "csv", code=code).out)))

    rows = table("--contexts", "*", code=2)
    assert [rows[0][column] for column in ("context", "namespace")] == [r"'=cmd|[red]x\x1b[2J\t/é", "'007"]
    assert [rows[-2][column] for column in ("namespace", "enforce", "bundles")] == [
        "web",
        "restricted",
        "repo-web",
    ]
    assert [rows[-1][column] for column in ("context", "namespace", "reason")] == ["out", "", "Unauthorized"]
    assert table("--context", "good", code=0) + table("--context", "out", code=2) == rows[7:]

    cluster.edit("web", {ENFORCE: "baseline"})
    try:
        flags = "--contexts", "g*", "--contexts", ODD, "--namespace", "web"
        out = kubeconfig.status(*flags, code=1, PYTHONIOENCODING="ascii").out
    finally:
        plane.sync(FLEET)
    assert "good no (Drifted) baseline repo-web" in " ".join(out.split())
    assert out.count("git declares") == 1 and r"\xe9, good: bundle repo-web: " in out


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_terminal_shows_progress_and_no_plugin_outlives_the_command(kubeconfig, tmp_path, ending):
    # A shell's background job ignores SIGINT, and the command would inherit that.
    signal.signal(signal.SIGINT, signal.default_int_handler)
    lock = tmp_path / "lock"
    kubeconfig.add("works")
    kubeconfig.add("hangs", kubeconfig.plugin(f"flock {lock} sleep 600; true"))
    ours, theirs = pty.openpty()
    command = [COMMAND, "status", "--kubeconfig", kubeconfig.path, "--contexts", "*", "--timeout", "5m"]
    env = environment(TERM="xterm", TMPDIR=str(tmp_path))
    with subprocess.Popen(command, stdin=theirs, stdout=theirs, stderr=theirs, env=env) as process:
        os.close(theirs)
        shown = b""
        while b"1/2" not in shown:
            shown += os.read(ours, 4096)
        eventually(lambda: lock.exists() and not is_free(lock))
        process.send_signal(ending)
    os.close(ours)
    assert eventually(lambda: is_free(lock))
    assert ending == signal.SIGKILL or (process.returncode, list(tmp_path.glob("fleetns-*"))) == (130, [])


def test_on_ranchers_own_cluster_it_finds_the_agent(plane, kubeconfig, cluster):
    def found(**options):
        (row,) = read_contexts(library.status, ["local"], kubeconfig=kubeconfig.path, **options)
        return row.agent_namespace, row.result.ready

    kubeconfig.add("local")
    cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": LOCAL}})
    try:
        assert (found(), found(agent_namespace=LOCAL)) == ((FLEET, True), (LOCAL, False))
        plane.sync(LOCAL)
        assert found() == (LOCAL, True)
        assert f"Pass --agent-namespace {FLEET}" in kubeconfig.status("--contexts", "local", code=0).err
        assert f"Pass --agent-namespace {LOCAL}" in kubeconfig.status("--context", "local", code=0).err
    finally:
        cluster.remove_namespace(LOCAL)


def test_a_cluster_that_answers_is_reachable_whatever_else_fails(plane, kubeconfig, cluster):
    cluster.account("nobody")
    account = json.loads(plane.kubeconfig_for(cluster.agent_namespace, "nobody").read_text())
    kubeconfig.add("forbidden", account["users"][0]["user"])
    for read, reason in ((library.status, "Forbidden"), (lambda **_: {}["metadata"], "InternalError")):
        (row,) = read_contexts(read, ["*"], kubeconfig=kubeconfig.path)
        assert (row.reachable, row.result, row.errors[0].reason) == (True, None, reason)
    cluster.remove_namespace(cluster.agent_namespace)
    out = kubeconfig.status("--contexts", "*", code=2).out
    assert "1 answered with an error" in out and "needs that cluster's --context" in out


def test_a_context_without_its_user_is_not_told_to_grant_rights_to_nobody(kubeconfig):
    kubeconfig.add("lost", {"client-certificate-data": ""})
    error = kubeconfig.status("--context", "lost", code=2).err
    assert "has no credentials" in error and "Grant" not in error


def test_a_list_is_no_namespace(plane):
    with pytest.raises(library.FleetnsError, match="not a Kubernetes name"):
        library.status(["web"], kubeconfig=plane.kubeconfig)


def test_releasing_all_in_the_wrong_namespace_names_the_right_one(plane, kubeconfig):
    result = library.release(all=True, dry_run=True, kubeconfig=plane.kubeconfig, agent_namespace="default")
    assert [each for each in result.warnings if FLEET in each.message and "--agent-namespace" in each.remedy]


def test_that_nothing_is_reported_is_said_once(kubeconfig):
    kubeconfig.add("silent")
    for output in ("text", "json", "csv"):
        run = kubeconfig.status("--contexts", "*", "--agent-namespace", "web", "-o", output, code=1)
        assert run.text.count("silent: nothing is reported in the namespace web") == 1, run.text


def test_a_row_stays_on_one_line_in_a_coloured_log(kubeconfig):
    kubeconfig.add(name := "arn:aws:eks:eu-central-1:123456789012:cluster/payments-production")
    out = kubeconfig.status("--contexts", "*", code=0, FORCE_COLOR="1", TERM="xterm").out
    assert "\x1b[" in out and name in out.splitlines()[1]
