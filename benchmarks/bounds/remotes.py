"""Git hosts and repos that are slow, large or many."""

import base64
import random
import socket
import threading
import time
from contextlib import ExitStack, contextmanager, suppress

import yaml

from benchmarks.bounds.usage import MEMORY_LIMIT, SCRATCH_LIMIT, Usage
from benchmarks.estate import CHANGING, Estate
from benchmarks.sidecar import installed
from benchmarks.table import Amount, Memory
from benchmarks.wire import PATIENCE
from tests.support.cluster import eventually
from tests.support.gitservers import serve_https, ssh_key_pair
from tests.support.scene import Sidecar, fleet_object
from tests.support.webhooks import delivery

_HANGING = 200
_MONOREPO_FILES, _FILE_BYTES = 3_000, 100_000


def hanging_hosts():
    """Most are on HTTPS, which costs most: each git has loaded the authorities before it hangs."""
    with Estate(10) as estate, serve_https(estate.repos[0]) as https, _mute_port() as port:
        https.hang = True
        keys = {"ssh-privatekey": ssh_key_pair()[0].decode(), "known_hosts": "none"}
        secret = fleet_object("Secret", "key", type="kubernetes.io/ssh-auth", stringData=keys)
        authority = base64.b64encode(https.ca_pem).decode()
        specs = [
            {"repo": f"{https.origin}/r{n}", "caBundle": authority}
            if n % 20
            else {"repo": f"ssh://git@127.0.0.1:{port}/r{n}", "clientSecretName": "key"}
            for n in range(_HANGING)
        ]
        hanging = [fleet_object("GitRepo", f"hanging-{n}", spec=spec) for n, spec in enumerate(specs)]
        change = estate.commit()
        with _sidecar(estate, secret | {"apiVersion": "v1"}, *hanging, disablePolling=True) as sidecar:
            started = time.monotonic()
            with Usage(sidecar.process.pid) as usage:
                _await_labels(estate, change)
                labelled = time.monotonic() - started
                eventually(lambda: sidecar.get("/readyz").status == 200, PATIENCE)
                ready = time.monotonic() - started
                for spec in specs * 2:
                    _announce(sidecar, spec["repo"])
                pushed = max(_push(estate, sidecar) for _ in range(3))
            assert len(https.requests) > 20 and sidecar.metric("fleetns_repos_failing") == _HANGING
            started = time.monotonic()
            assert sidecar.terminate() == 0
            stopped = time.monotonic() - started
    size = f"{_HANGING} repos on two hosts that hang"
    yield Memory(f"Peak memory with git's, {size}", usage.mebibytes, MEMORY_LIMIT)
    yield Amount(f"Most processes, {size}", usage.processes, "processes", 30)
    yield Amount(f"Start to a healthy repo's labels, {size}", labelled, "s", 10)
    yield Amount(f"Start to ready, {size}", ready, "s", 40)
    yield Amount(f"Webhook to a healthy repo's labels, after a flood for {size}", pushed, "s", 2)
    yield Amount(f"SIGTERM to exit, {size}", stopped, "s", 5)


def monorepo():
    """Its files are small, so that no limit on their size leaves them out."""
    with Estate(50) as estate:
        (repo,), noise = estate.repos, random.Random(0)
        settings = {"uploadpack.allowFilter": "true", "core.compression": 0, "pack.window": 0}
        for setting in settings.items():
            repo.git("config", *setting)

        def rewrite(count):
            for number in range(count):
                repo.write(f"src/{number // 50}/{number}.bin", noise.randbytes(_FILE_BYTES))

        rewrite(_MONOREPO_FILES)
        change = estate.commit()
        scratch = estate.directory / "scratch"
        with _sidecar(estate, disablePolling=True) as sidecar, Usage(sidecar.process.pid, scratch) as usage:
            _await_labels(estate, change)
            first = sum(request.is_fetch for request in estate.git.requests)
            for _ in range(5):
                rewrite(_MONOREPO_FILES // 10)
                _push(estate, sidecar)
            later = sum(request.is_fetch for request in estate.git.requests) - first
    size = "a 300 MB repo with 50 bundles, and 5 commits of 30 MB"
    yield Memory(f"Peak memory with git's, {size}", usage.mebibytes, MEMORY_LIMIT)
    yield Memory(f"Peak scratch, {size}", usage.scratch_mebibytes, SCRATCH_LIMIT)
    yield Amount(f"Fetches for the first reading, {size}", first, "fetches", 4)
    yield Amount(f"Fetches for each commit, {size}", later / 5, "fetches", 3)


def killed_sidecars():
    with Estate(10) as estate:
        estate.repos[0].write("data.bin", random.Random(0).randbytes(20 << 20))
        estate.commit()
        scratch, sizes = estate.directory / "scratch", []
        for _ in range(4):
            with _sidecar(estate) as sidecar, Usage(sidecar.process.pid, scratch) as usage:
                eventually(lambda: sidecar.metric("fleetns_bundles") == 10, PATIENCE)
            sizes.append(usage.scratch_mebibytes)
        assert sizes[0] >= 20
    yield Memory("Scratch for a 20 MiB repo, after three restarts by `kill -9`", sizes[-1], 25)


def refused_repo():
    with Estate(10) as estate:
        (repo,), seconds = estate.repos, 10
        estate.commit()
        listing = repo.git("rev-parse", "HEAD^{tree}")
        for _ in range(6):
            lines = "".join(f"040000 tree {listing}\td{number}\n" for number in range(10))
            listing = repo.git("mktree", stdin=lines.encode())
        repo.git("update-ref", "HEAD", repo.git("commit-tree", "-m", "ten million directories", listing))
        with _sidecar(estate, pollingInterval="2s") as sidecar:
            with Usage(sidecar.process.pid) as first:
                eventually(lambda: "hold more than" in sidecar.log, PATIENCE)
            estate.git.requests.clear()
            with Usage(sidecar.process.pid) as later:
                time.sleep(seconds)
            assert sum(request.method == "GET" for request in estate.git.requests) >= 3
            assert sidecar.metric("fleetns_repos_failing") == 1
    yield Memory("Peak memory with git's, a repo past a limit", first.mebibytes, MEMORY_LIMIT)
    yield Amount(f"CPU in the next {seconds} s, polling it every 2 s", later.cpu_seconds, "s", 0.5)


@contextmanager
def _sidecar(estate, *documents, **spec):
    """Of the estate's repos and these documents. It is killed at the end."""
    (scratch := estate.directory / "scratch").mkdir(exist_ok=True)
    flags = [*estate.config_flags(**spec), *estate.cluster_flags()]
    if documents:
        (more := estate.directory / "more.yaml").write_text(yaml.safe_dump_all(documents))
        flags = ["--config", more, *flags]
    sidecar = Sidecar(flags, scratch / "sidecar.log", installed)
    try:
        yield sidecar
        assert "Traceback" not in sidecar.log, sidecar.log[-4000:]
    finally:
        sidecar.process.kill()
        sidecar.process.wait()


@contextmanager
def _mute_port():
    """It accepts connections, and says nothing."""
    with ExitStack() as stack:
        listener, stop = stack.enter_context(socket.create_server(("127.0.0.1", 0))), threading.Event()
        listener.settimeout(0.1)

        def accept():
            while not stop.is_set():
                with suppress(TimeoutError):
                    stack.enter_context(listener.accept()[0])

        (thread := threading.Thread(target=accept)).start()
        try:
            yield listener.getsockname()[1]
        finally:
            stop.set()
            thread.join()


def _await_labels(estate, change):
    cluster = estate.ours.cluster
    for name in change.namespaces:
        eventually(lambda name=name: cluster.labels(name).get(CHANGING) == change.value, PATIENCE)


def _announce(sidecar, url):
    assert sidecar.deliver(*delivery("github", url, secret=None)) == 202


def _push(estate, sidecar):
    """Seconds from the webhook to the last label."""
    change = estate.commit()
    return estate.ours.time_until(lambda: _announce(sidecar, estate.git.url_of(estate.repos[0])), change)


CASES = (hanging_hosts, monorepo, killed_sidecars, refused_repo)
