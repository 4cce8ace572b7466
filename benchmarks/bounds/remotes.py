"""Git hosts and repos that are slow, large or many."""

import base64
import random
import time
from contextlib import contextmanager

import yaml

from benchmarks.bounds.usage import MEMORY_LIMIT, SCRATCH_LIMIT, Usage, of_command
from benchmarks.estate import BUNDLE_STATUS, CHANGING, REPO_STATUS, Estate
from benchmarks.sidecar import installed
from benchmarks.table import Amount, Memory
from benchmarks.wire import PATIENCE
from tests.support.cluster import eventually
from tests.support.gitservers import mute_port, serve_https, ssh_key_pair
from tests.support.scene import BundleRepo, Sidecar, fleet_object, settings
from tests.support.webhooks import delivery

_HANGING = 200
_MONOREPO_FILES, _FILE_BYTES = 3_000, 100_000


def hanging_hosts():
    """Most are on HTTPS, which costs most: each git has loaded the authorities before it hangs."""
    with Estate(10) as estate, serve_https(estate.repos[0]) as https, mute_port() as port:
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


def sync_beside_a_hanging_host():
    with Estate(10) as estate, serve_https(estate.repos[0]) as https:
        https.hang = True
        spec = {"caBundle": base64.b64encode(https.ca_pem).decode()}
        specs = {f"hanging-{n}": spec | {"repo": f"{https.origin}/r{n}"} for n in range(_HANGING)}
        hanging = _more_flags(estate, [fleet_object("GitRepo", n, spec=each) for n, each in specs.items()])
        change, flags, labelled = estate.commit(), [*estate.config_flags(), *estate.cluster_flags()], []

        def await_labels():
            _await_labels(estate, change)
            labelled.append(time.monotonic() - started)

        started = time.monotonic()
        code, errors, usage = of_command("sync", *hanging, *flags, meanwhile=await_labels)
        ended = time.monotonic() - started
        assert code == 2 and errors.count("cannot fetch") == _HANGING, errors[-2000:]
    size = f"`sync` beside {_HANGING} repos on a host that hangs"
    yield Amount(f"Start to a healthy repo's labels, {size}", labelled[0], "s", 15)
    yield Amount(f"Start to the end, {size}", ended, "s", 360)
    yield Memory(f"Peak memory with git's, {size}", usage.mebibytes, MEMORY_LIMIT)


def passing_repos():
    """Each has a bundle, a record and status objects before it leaves."""
    rounds, together = 12, 25
    with Estate(10) as estate:
        guest = BundleRepo(estate.directory / "guest", "guest")
        cluster, scratch, sizes = estate.ours.cluster, estate.directory / "scratch", []
        guest.bundle("app", cluster.namespace(), {"guest": "yes"})
        guest.commit()
        estate.commit()

        def configure(names):
            repos = [fleet_object("GitRepo", name, spec={"repo": guest.url}) for name in names]
            _more_flags(estate, [settings(), *repos])
            eventually(lambda: _counts(cluster) == [10 + len(names), 1 + len(names)], PATIENCE)

        with _sidecar(estate, settings(), flags=["--prune-delay", "0s"]) as sidecar:
            for number in range(rounds):
                configure([f"guest-{number}-{n}" for n in range(together)])
                configure([])
                with Usage(sidecar.process.pid) as usage:
                    time.sleep(0.5)
                sizes.append(usage.mebibytes)
            clones = sum(each.is_dir() for each in scratch.glob("*/*"))
    size = f"the last {(rounds - rounds // 3) * together} of {rounds * together} repos that come and go"
    yield Amount(f"Memory gained over {size}", sizes[-1] - sizes[rounds // 3 - 1], "MiB", 4)
    yield Amount("Clones left then, with one repo that stays", clones, "clones", 1)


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
def _sidecar(estate, *documents, flags=(), **spec):
    """Of the estate's repos and these documents. It is killed at the end."""
    (scratch := estate.directory / "scratch").mkdir(exist_ok=True)
    more = _more_flags(estate, documents) if documents else ()
    flags = [*more, *estate.config_flags(**spec), *estate.cluster_flags(), *flags]
    sidecar = Sidecar(flags, scratch / "sidecar.log", installed)
    try:
        yield sidecar
        assert "Traceback" not in sidecar.log, sidecar.log[-4000:]
    finally:
        sidecar.process.kill()
        sidecar.process.wait()


def _more_flags(estate, documents):
    """For a second file of configuration, which is replaced in one step."""
    (new := estate.directory / ".more").write_text(yaml.safe_dump_all(documents))
    return "--config", new.rename(estate.directory / "more.yaml")


def _counts(cluster):
    """Of the status objects of bundles, and of repos."""
    return [len(cluster.get(path)["items"]) for path in (BUNDLE_STATUS, REPO_STATUS)]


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


CASES = (hanging_hosts, sync_beside_a_hanging_host, passing_repos, monorepo, killed_sidecars, refused_repo)
