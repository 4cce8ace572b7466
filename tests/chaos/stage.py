"""Everything that a soak runs: repos and their servers, namespaces, replicas, and a proxy for each."""

import re
import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path

import urllib3

from tests.chaos import checker
from tests.chaos.authors import ACCOUNTS, POD_SECURITY, STAMP, Authors, declarations
from tests.chaos.checker import ALIVE, CONVERGED, Diary, Replay, Usage, Violation
from tests.chaos.history import FIELDS, History
from tests.support.chart import install_chart, may
from tests.support.cluster import RBAC, Cluster, eventually
from tests.support.gitservers import serve_http
from tests.support.proxy import serve_proxy
from tests.support.scene import COMMAND, BundleRepo, Scene, Sidecar, environment
from tests.support.webhooks import delivery

PATIENCE = 150
MERGE = "application/merge-patch+json"
_ADMINISTRATORS_VALUES = dict(
    zip(POD_SECURITY, [("privileged", "baseline"), ("v1.25", "latest")], strict=True)
)


class ViolationError(Exception):
    def __init__(self, violations):
        super().__init__("\n".join(f"{v.property}: {v.evidence}" for v in violations[:20]))
        self.violations = violations


class Replica(Sidecar):
    """`fleetns run` behind its own proxy, with its log kept off the scratch volume."""

    def __init__(self, stage, name):
        self.proxy, kubeconfig = stage.proxy_for(name)
        self.scratch, self._log = stage.scratch / name, stage.directory / f"{name}.log"
        self._arguments = ["run", "--listen", "127.0.0.1:0", "--config", stage.scene.config]
        self._arguments += stage.scene.where(kubeconfig)
        self._stage = stage

    def start(self):
        shutil.rmtree(self.scratch, ignore_errors=True)
        self.scratch.mkdir()
        skip = len(self.log) if self._log.exists() else 0
        self.process = self._stage.launch(self._arguments, self._log, self.scratch)
        self.url = (
            "http://" + eventually(lambda: re.search(r"listening on ([\d.:]+)", self.log[skip:]), 60)[1]
        )

    def ask(self, method, path, **options):
        with urllib3.PoolManager(retries=False, timeout=PATIENCE) as http:
            return http.request(method, self.url + path, **options)

    def get(self, path):
        return self.ask("GET", path)

    @property
    def leads(self):
        return self.metric("fleetns_leader") == 1

    def usage(self):
        """The least of several readings, since a fetch holds pipes for a moment."""
        proc, readings = Path(f"/proc/{self.process.pid}"), []
        for _ in range(8):
            kibibytes = int(re.search(r"VmRSS:\s*(\d+)", (proc / "status").read_text())[1])
            counts = (len(list((proc / name).iterdir())) for name in ("task", "fd"))
            readings.append((round(kibibytes / 1024, 1), *counts))
            time.sleep(0.03)
        return Usage(*map(min, zip(*readings, strict=True)))


class Stage(ExitStack):
    """Two repos are followed by the replicas. A third, which shares their namespaces, is left to `sync`.

    `build` is a directory with another `fleetns` package for the command to run. Without `with_sync`, there
    is no third repo.
    """

    def __init__(self, plane, directory, rng, *, build=None, with_sync=True):
        super().__init__()
        self.plane, self.directory, self.rng = plane, directory, rng
        self.cluster = Cluster(plane)
        self.scene = Scene(self.cluster, directory)
        self.diary = Diary(self.cluster.agent_namespace)
        self.tally, self.hits = Counter(), Counter()
        self.replicas, self.asleep = [], set()
        self.absent = set()
        """The namespaces that are deleted at the moment."""
        self._environment = {"PYTHONPATH": str(build)} if build else {}
        self._prefix = self.cluster.unique("soak")
        self.namespaces = [f"{self._prefix}-{number}" for number in range(12)]
        self.followed = [f"{self._prefix}-east", f"{self._prefix}-west"]
        self.manual = f"{self._prefix}-manual" if with_sync else None
        names = [*self.followed, self.manual] if with_sync else self.followed
        self.repos = {name: BundleRepo(directory / name, name) for name in names}
        self.authors = Authors(rng, names, self.namespaces, bundles_per_repo=8)

    def open(self):
        """Returns once the first replica, the veteran that is never killed, has applied everything."""
        self.history = History(self.plane, self._prefix)
        self.callback(self.history.close)
        self._couriers = self.enter_context(ThreadPoolExecutor(16))
        self._mount_scratch()
        self._install()
        for name in [*self.namespaces, *(beacon.namespace for beacon in self.authors.beacons.values())]:
            self.create(name)
        self.servers = {name: self.enter_context(serve_http(self.repos[name])) for name in self.followed}
        self.scene.configure(
            *(self.repos[n].git_repo(repo=s.url, pollingInterval="1s") for n, s in self.servers.items())
        )
        for name in self.repos:
            self.commit(name)
        self.sync_proxy, self._sync_kubeconfig = self.proxy_for("sync")
        self.veteran = self.add_replica("veteran")
        self.checkpoint()

    def add_replica(self, name):
        self.replicas.append(Replica(self, name))
        self.replicas[-1].start()
        return self.replicas[-1]

    def proxy_for(self, name):
        proxy = self.enter_context(serve_proxy(self.plane))
        return proxy, proxy.kubeconfig(self._kubeconfig, self.directory / f"{name}.kubeconfig")

    def launch(self, arguments, log, scratch):
        variables = environment(TMPDIR=str(scratch), **self._environment)
        with log.open("a") as file:
            process = subprocess.Popen([COMMAND, *arguments], stdout=file, stderr=file, env=variables)
        self.callback(process.wait)
        self.callback(process.kill)
        return process

    def command(self, *arguments):
        arguments = [*arguments, *self.scene.where(self._sync_kubeconfig)]
        return self.launch(arguments, self.directory / f"{arguments[0]}.log", self.directory)

    def start_sync(self):
        return self.command("sync", self.repos[self.manual].url, "--name", self.manual)

    def allow(self, accounts):
        """Lets exactly these accounts patch namespaces."""
        metadata, home = {"name": self._prefix}, self.cluster.agent_namespace
        rule = {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["get", "patch"]}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": home} for name in accounts]
        role = {"apiGroup": RBAC, "kind": "ClusterRole", **metadata}
        common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
        self.cluster.apply(
            {**common, "kind": "ClusterRole", "rules": [rule]},
            {**common, "kind": "ClusterRoleBinding", "roleRef": role, "subjects": subjects},
        )

    def push(self, name, *changes, wide=False):
        """None among `changes` is any change. `wide` also changes each bundle of the repo."""
        self.tally.update(filter(None, [self.authors.make(name, change) for change in changes]))
        if wide:
            self.authors.touch_all(name)
        self.commit(name)

    def commit(self, name):
        repo = self.repos[name]
        self.authors.stamp(name)
        for directory in repo.path.glob("b*"):
            shutil.rmtree(directory)
        for bundle in (bundle for bundle in self.authors.everything if bundle.repo == name):
            maps = _maps(bundle.values).values()
            repo.bundle(bundle.directory, bundle.namespace, *maps, serviceAccount=bundle.account)
        self.diary.declare(self.history.revision(), self.authors.everything)
        repo.commit()
        self.tally["push"] += 1

    def hook(self, name, replica):
        """Like a git host, it does not care what becomes of the delivery. Returns a future of its status."""
        headers, body = delivery("github", self.servers[name].url, secret=None)
        return self._couriers.submit(
            lambda: replica.ask("POST", "/webhook", headers=headers, body=body).status
        )

    def meddle(self):
        """Somebody sets or removes a key: their own, a pod-security key, or one that a bundle declares."""
        rng = self.rng
        name, key = rng.choice(sorted(declarations(self.authors.bundles)))
        key = rng.choice([key, key, (rng.choice(FIELDS), f"theirs.example.com/{rng.randrange(3)}")])
        if name not in self.absent:
            self.edit(name, key, rng.choice(_ADMINISTRATORS_VALUES.get(key, ("ours", "mine", None))))

    def edit(self, name, key, value):
        path = f"/api/v1/namespaces/{name}"

        def attempt():
            version = self.cluster.get(path)["metadata"]["resourceVersion"]
            patch = {"metadata": {"resourceVersion": version, key[0]: {key[1]: value}}}
            answer = self.plane.request("PATCH", f"{path}?fieldManager=kubectl", patch, content_type=MERGE)
            assert answer.status == 200, answer.body
            # A patch that changes nothing is answered with the last writer's version.
            self.diary.own_revisions |= {int(answer.body["metadata"]["resourceVersion"])} - {int(version)}
            return True

        self.tally["foreign edit"] += eventually(attempt)

    def create(self, name):
        values = {key: self.rng.choice(choices) for key, choices in _ADMINISTRATORS_VALUES.items()}
        values = {key: value for key, value in values.items() if self.rng.random() < 0.7}
        values |= {(field, "theirs.example.com/owner"): "platform" for field in FIELDS}
        body = {"metadata": {"name": name, **_maps(values)}}
        answer = self.plane.request("POST", "/api/v1/namespaces?fieldManager=kubectl", body)
        self.diary.own_revisions.add(int(answer.body["metadata"]["resourceVersion"]))

    def delete(self, name):
        path = f"/api/v1/namespaces/{name}"
        self.cluster.delete(path)

        def finalized():
            # With its resourceVersion, so that this cannot undo a write of fleetns's.
            if dying := self.cluster.get(path):
                self.plane.request("PUT", f"{path}/finalize", {**dying, "spec": {"finalizers": []}})
            return dying is None

        eventually(finalized)

    def checkpoint(self, patience=PATIENCE):
        """Waits for convergence, and raises `ViolationError` for all that has gone wrong so far.

        `patience` counts from when the beacons show the newest commits.
        """
        deadline, synced = time.monotonic() + PATIENCE, not self.manual
        while True:
            synced = synced or self.start_sync().wait(PATIENCE) == 0
            replay = Replay(self.diary, self.history.versions())
            violations, differences = self._harm(replay), list(replay.differences())
            if not any(STAMP[1] in difference.evidence for difference in differences):
                deadline = min(deadline, time.monotonic() + patience)
            if violations or (differences and time.monotonic() > deadline):
                raise ViolationError(violations or differences)
            if not differences:
                break
            time.sleep(0.25)
        self.diary.declare(self.history.revision(), self.authors.everything, checkpoint=True)
        self.authors.checkpoint()
        self.diary.usage.append(self.veteran.usage())
        self.tally["checkpoint"] += 1

    def verdict(self, patience=PATIENCE):
        """The last checkpoint."""
        self.checkpoint(patience)
        if violations := list(checker.growth(self.diary.usage)):
            raise ViolationError(violations)

    def hear_product(self):
        """Its own `status` and `diff` have to agree that all is well."""
        # As `status` advises for a hold that only an operator can lift.
        for name, key in Replay(self.diary, self.history.versions()).may_be_from_backup():
            self.edit(name, key, None)
        deadline = time.monotonic() + PATIENCE
        for arguments in (["status"], ["diff", "--config", self.scene.config]):
            while self.command(*arguments).wait(PATIENCE):
                if time.monotonic() > deadline:
                    raise ViolationError([Violation(CONVERGED, f"fleetns {arguments[0]} does not exit 0")])
                self.start_sync().wait(PATIENCE)
        if violations := self._harm(Replay(self.diary, self.history.versions())):
            raise ViolationError(violations)

    def write_history(self):
        with (self.directory / "history.txt").open("w") as file:
            for version in self.history.versions():
                writer = "soak" if version.revision in self.diary.own_revisions else "fleetns"
                print(version.revision, version.namespace, writer if version.uid else "deleted", file=file)
                for key, value in sorted(version.values.items()):
                    print(f"    {key[1]}={value}", *sorted(version.holders.get(key, ())), file=file)

    def _harm(self, replay):
        writes = checker.writes_in(self.plane.audit(), replay.latest)
        self.judged = {"key changes by fleetns": len(replay.edits), "audited writes": len(writes)}
        return [*replay.harm(), *checker.impostures(self.diary, writes, replay.edits), *self._crashes()]

    def _crashes(self):
        for replica in self.replicas:
            if replica.process.poll() is not None:
                yield Violation(ALIVE, f"a replica exited with {replica.process.returncode}")
        for log in self.directory.glob("*.log"):
            if "Traceback" in log.read_text():
                yield Violation(ALIVE, f"there is a traceback in {log}")

    def _install(self):
        home, accounts = self.cluster.agent_namespace, [*ACCOUNTS, "beacon", "fleet-default"]
        # Both fallbacks, fleet-default and fleetns itself, would succeed: only the checker objects to them.
        self._kubeconfig = install_chart(self.cluster, {"rbac": {"impersonate": accounts}})
        for account in accounts:
            self.cluster.account(account)
        self.accounts = accounts
        self.allow(accounts)
        eventually(lambda: may(self.cluster, f"system:serviceaccount:{home}:beacon", "patch", "namespaces"))

    def _mount_scratch(self):
        self.scratch = self.directory / "scratch"
        self.scratch.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", self.scratch]
        self.scratch_is_small = subprocess.run(command, capture_output=True).returncode == 0
        if self.scratch_is_small:
            self.callback(subprocess.run, ["umount", "--lazy", self.scratch], check=True)


def _maps(values):
    return {field: {key[1]: value for key, value in values.items() if key[0] == field} for field in FIELDS}
