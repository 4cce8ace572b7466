"""Everything that a soak runs: repos and their servers, namespaces, replicas, and a proxy for each."""

import shutil
import subprocess
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

from tests.chaos import checker
from tests.chaos.authors import ACCOUNTS, FIELDS, OWNER, POD_SECURITY, STAMP, Authors, declarations, maps_of
from tests.chaos.checker import ALIVE, CONVERGED, Diary, Replay, Violation
from tests.chaos.deliveries import Deliveries
from tests.chaos.history import History, take_audit
from tests.chaos.holds import MISHAPS, Hold, Phase
from tests.chaos.processes import MERGE, PATIENCE, Replica, Tail
from tests.chaos.shielding import Shielding
from tests.support.chart import install_chart, may
from tests.support.cluster import RBAC, Cluster, eventually
from tests.support.gitservers import serve_http
from tests.support.proxy import serve_proxy
from tests.support.scene import COMMAND, BundleRepo, Scene, environment
from tests.support.webhooks import delivery

WRITERS = [*ACCOUNTS, "beacon", "fleet-default"]
_SHIELD_KILLED = "ChildProcessError: the shield's process ended with status -9"
_ADMINISTRATORS_VALUES = dict(
    zip(POD_SECURITY, [("privileged", "baseline"), ("v1.25", "latest")], strict=True)
)


class ViolationError(Exception):
    def __init__(self, violations):
        super().__init__("\n".join(f"{v.property}: {v.evidence}" for v in violations[:20]))
        self.violations = violations


class Stage(ExitStack):
    """Two repos are followed by the replicas. A third, which shares their namespaces, is left to `sync`.

    The replicas also follow a repo for each kind of hold, and serve the shield's webhook.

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
        self._processes, self._logs = [], {}
        self.prefix = self.cluster.unique("soak")
        self.namespaces = [f"{self.prefix}-{number}" for number in range(12)]
        self.followed = [f"{self.prefix}-east", f"{self.prefix}-west"]
        self.manual = f"{self.prefix}-manual" if with_sync else None
        names = [*self.followed, self.manual] if with_sync else self.followed
        self.repos = {name: BundleRepo(directory / name, name) for name in names}
        self.authors = Authors(rng, {n: f"{n}-beacon" for n in names}, self.namespaces, bundles_per_repo=8)
        self.holds = {mishap.__name__: Hold(self, mishap) for mishap in MISHAPS}
        self.shielding, self.deliveries = Shielding(self), Deliveries(self)
        self.replay = Replay(self.diary)

    @property
    def awake(self):
        return [replica for replica in self.replicas if replica not in self.asleep]

    @property
    def sidecars(self):
        return [*self.replicas, self.deliveries.sidecar]

    @property
    def bundles(self):
        held = (bundle for hold in self.holds.values() for bundle in hold.bundles)
        return [*self.authors.everything, *self.deliveries.authors.everything, *self.shielding.bundles, *held]

    def open(self, patience=PATIENCE):
        """Returns once the first replica, the veteran that is never killed, has applied everything."""
        take_audit(self.plane)
        self.history = History(self.plane, self.prefix)
        self.callback(self.history.close)
        self._record = self.enter_context((self.directory / "history.txt").open("w"))
        self._couriers = self.enter_context(ThreadPoolExecutor(16))
        self._mount_scratch()
        self._kubeconfig = self.install(self.cluster, shield={"webhook": {"enabled": True}})
        self.shielding.unregister()  # The chart's leads to a Service with no endpoints.
        self._serve_repos()
        for name in sorted(
            {*self.namespaces, *self.deliveries.namespaces, *(b.namespace for b in self.bundles)}
        ):
            self.create(name)
        self.sync_proxy, self._sync_kubeconfig = self.proxy_for("sync", self._kubeconfig)
        self.callback(self._end_processes)
        self.veteran = self.add_replica("veteran")
        self.deliveries.open()
        self.shielding.open()
        self.deliveries.sidecar.await_port()
        self.checkpoint(patience)

    def add_replica(self, name):
        flags = "--config", self.scene.config, *self.shielding.certificates.flags
        self.replicas.append(Replica(self, name, self._kubeconfig, self.cluster.agent_namespace, *flags))
        self.replicas[-1].launch()
        return self.replicas[-1]

    def proxy_for(self, name, kubeconfig):
        proxy = self.enter_context(serve_proxy(self.plane))
        return proxy, proxy.kubeconfig(kubeconfig, self.directory / f"{name}.kubeconfig")

    def launch(self, arguments, log, scratch):
        variables = environment(TMPDIR=str(scratch), **self._environment)
        self._logs.setdefault(log, Tail(log))
        with log.open("a") as file:
            process = subprocess.Popen([COMMAND, *arguments], stdout=file, stderr=file, env=variables)
        self._processes = [*(each for each in self._processes if each.poll() is None), process]
        return process

    def command(self, *arguments):
        arguments = [*arguments, *self.scene.where(self._sync_kubeconfig)]
        return self.launch(arguments, self.directory / f"{arguments[0]}.log", self.directory)

    def start_sync(self):
        return self.command("sync", self.repos[self.manual].url, "--name", self.manual)

    def install(self, cluster, **values):
        """The chart and the accounts, in that cluster's agent namespace. Returns the pod's kubeconfig."""
        # Both fallbacks, fleet-default and fleetns itself, would succeed: only the checker objects to them.
        kubeconfig = install_chart(cluster, {"rbac": {"impersonate": WRITERS}, **values})
        for account in WRITERS:
            cluster.account(account)
        self.allow(WRITERS, cluster.agent_namespace)
        beacon = f"system:serviceaccount:{cluster.agent_namespace}:beacon"
        eventually(lambda: may(cluster, beacon, "patch", "namespaces"), PATIENCE)
        return kubeconfig

    def allow(self, accounts, home):
        """Lets exactly these accounts of that namespace patch namespaces."""
        metadata = {"name": f"writers-of-{home}"}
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
        self.authors.stamp(name)
        self.write(self.repos[name], [bundle for bundle in self.bundles if bundle.repo == name])
        self.declare()
        self.repos[name].commit()
        self.tally["push"] += 1

    def write(self, repo, bundles):
        for directory in repo.path.glob("b*"):
            shutil.rmtree(directory)
        for bundle in bundles:
            maps = maps_of(bundle.values).values()
            repo.bundle(bundle.directory, bundle.namespace, *maps, serviceAccount=bundle.account)

    def declare(self, *, checkpoint=False):
        """Comes before fleetns can learn of a change."""
        self.diary.declare(self.history.revision(), self.bundles, checkpoint=checkpoint)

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

        self.tally["foreign edit"] += eventually(attempt, PATIENCE)

    def create(self, name):
        values = {key: self.rng.choice(choices) for key, choices in _ADMINISTRATORS_VALUES.items()}
        values = {key: value for key, value in values.items() if self.rng.random() < 0.7}
        body = {"metadata": {"name": name, **maps_of(values | OWNER)}}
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

        eventually(finalized, PATIENCE)

    def checkpoint(self, patience=PATIENCE):
        """Waits for convergence, and raises `ViolationError` for all that has gone wrong so far.

        `patience` counts from when the beacons show the newest commits, and the status each hold.
        """
        self.shielding.drain()
        for hold in self.holds.values():
            hold.announce()
        deadline, synced, failings = time.monotonic() + PATIENCE, not self.manual, True
        while True:
            synced = synced or self.start_sync().wait(PATIENCE) == 0
            failings = failings and self.shielding.failings()
            unseen = self.follow_holds()
            self.judge()
            differences = [*unseen, *self.replay.differences(), *failings]
            if not differences:
                if not self._clear_backups():
                    break
                synced = not self.manual
                continue
            if not unseen and not any(STAMP[1] in difference.evidence for difference in differences):
                deadline = min(deadline, time.monotonic() + patience)
            if time.monotonic() > deadline:
                raise ViolationError(differences)
            time.sleep(0.25)
        self.declare(checkpoint=True)
        self.replay.forget()
        self.history.compact()
        self.authors.checkpoint()
        self.deliveries.authors.checkpoint()
        self.diary.usage.append(self.veteran.usage())
        self.tally["checkpoint"] += 1
        for hold in self.holds.values():
            hold.pass_checkpoint()

    def follow_holds(self):
        """Returns a complaint for each that the status does not show yet."""
        for hold in self.holds.values():
            hold.drift_once_seen()
        unseen = (name for name, hold in self.holds.items() if hold.phase is Phase.BEGUN)
        return [Violation(CONVERGED, f"no status shows the hold {name}") for name in unseen]

    def judge(self):
        """Raises `ViolationError` for any harm so far."""
        self.shielding.drain()
        versions = self.history.take()
        self.replay.hear(take_audit(self.plane))
        for version in versions:
            writer = "fleetns" if self.replay.is_fleetns(version) else "soak"
            lines = [f"{version.revision} {version.namespace} {writer if version.uid else 'deleted'}"]
            for key, value in sorted(version.values.items()):
                lines.append(" ".join([f"    {key[1]}={value}", *sorted(version.holders.get(key, ()))]))
            print(*lines, sep="\n", file=self._record)
        self.replay.see(versions)
        if violations := [*self.replay.harm, *self._crashes()]:
            raise ViolationError(violations)

    def tidy(self):
        """Between rounds: drops the requests that the faults count their hits in."""
        for proxy in (self.sync_proxy, *(sidecar.proxy for sidecar in self.sidecars)):
            proxy.exchanges.clear()
        for server in self.servers.values():
            server.requests.clear()

    def verdict(self, patience=PATIENCE):
        """The last checkpoint, and one more if that has lifted a hold."""
        self.checkpoint(patience)
        if any(hold.phase is Phase.LIFTED for hold in self.holds.values()):
            self.checkpoint(patience)
        if violations := list(checker.growth(self.diary.usage)):
            raise ViolationError(violations)

    def hear_product(self):
        """Its own `status` and `diff` have to agree that all is well."""
        deadline = time.monotonic() + PATIENCE
        for arguments in (["status"], ["diff", "--config", self.scene.config]):
            while self.command(*arguments).wait(PATIENCE):
                if time.monotonic() > deadline:
                    raise ViolationError([Violation(CONVERGED, f"fleetns {arguments[0]} does not exit 0")])
                self.start_sync().wait(PATIENCE)
        self.judge()

    def _clear_backups(self):
        """As `status` advises for a hold that only an operator can lift. Returns whether there may be any.

        Left in place, such a key would stand in the way of another process's bundle that comes to declare it.
        """
        slots = sorted(self.replay.may_be_from_backup())
        for name, key in slots:
            self.edit(name, key, None)
        return bool(slots)

    def _crashes(self):
        for sidecar in self.sidecars:
            if sidecar.process.poll() is not None:
                yield Violation(ALIVE, f"a replica exited with {sidecar.process.returncode}")
        for log in self._logs.values():
            text = log.read()
            if text.count("Traceback") > text.count(_SHIELD_KILLED):
                yield Violation(ALIVE, f"there is a traceback in {log.path}")

    def _serve_repos(self):
        polled = {self.repos[name]: "2s" for name in self.followed}
        polled |= {hold.repo: "15s" for hold in self.holds.values()}
        self.servers = {repo.name: self.enter_context(serve_http(repo)) for repo in polled}
        self.scene.configure(
            *(
                repo.git_repo(repo=self.servers[repo.name].url, pollingInterval=polled[repo])
                for repo in polled
            )
        )
        for name in self.repos:
            self.commit(name)
        for hold in self.holds.values():
            hold.lift()

    def _end_processes(self):
        for process in self._processes:
            process.kill()
            process.wait()

    def _mount_scratch(self):
        self.scratch = self.directory / "scratch"
        self.scratch.mkdir()
        command = ["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", self.scratch]
        self.scratch_is_small = subprocess.run(command, capture_output=True).returncode == 0
        if self.scratch_is_small:
            self.callback(subprocess.run, ["umount", "--lazy", self.scratch], check=True)
