"""The rows of the table: what is run beside what, and against which target."""

import sys
from functools import partial
from itertools import cycle

from benchmarks import commands, profiles
from benchmarks.audits import PODS_PER_NAMESPACE, Audited
from benchmarks.contexts import Clusters
from benchmarks.estate import Change, Estate
from benchmarks.sidecar import BareClone, bare_applies, running
from benchmarks.table import Idle, Memory, Tail, Timing
from benchmarks.wire import CONNECTIONS
from fleetns.testing import ControlPlane
from tests.support.shield_webhook import Certificates

VARIANTS = ("plain", "impersonated", "repos")
WORKS = ("first", "sync", "same", "diff", "push", "one", "drift")
EXTRAS = ("cpu", "memory", "idle", "contexts", "shield", "audit", "fleet", "large", "bounds")

_APPLY = "`kubectl apply --server-side`"
_BARE = f"bare applies on {CONNECTIONS} connections"
_MEBIBYTES = {1_000: 96, 10_000: 160}
_PUSH_TARGETS = {"plain": 1.5, "repos": 2}
_QUICK_SAMPLES = 5  # For each repeat, of work that takes milliseconds.
_CONTEXTS = 40
_IDLE_SECONDS = 35  # Long enough for each watch to be renewed, and for two ref checks.


class Suite:
    def __init__(self, bundles, repeats, profile_directory):
        self.rows = []
        self._count = bundles
        self._repeats = repeats
        self._profiles = profile_directory

    def variant(self, name, works):
        repos = max(2, self._count // 10) if name == "repos" else 1
        note = {"plain": "", "impersonated": ", impersonating", "repos": f", in {repos} repos"}[name]
        with Estate(self._count, repos=repos, impersonate=name == "impersonated") as estate:
            _warm_up(estate)
            self._commands(estate, works, name, f"{self._count:,} bundles{note}")
            if works & {"push", "one", "drift"}:
                with running(estate) as agent:
                    self._sidecar(estate, agent, works, name, f"{self._count:,} bundles{note}")

    def at_rest(self, extras):
        with Estate(self._count) as estate:
            commands.sync(estate, estate.commit())
            if "memory" in extras:
                self._memory(estate)
            if "idle" in extras:
                with running(estate, polling=True) as agent:
                    work = f"Idle for {_IDLE_SECONDS} s, {self._count:,} bundles"
                    self._add(Idle(work, *agent.idle(_IDLE_SECONDS)))

    def contexts(self):
        """A tenth of the bundles, since one server answers for every cluster."""
        count = max(10, self._count // 10)
        with Estate(count) as estate:
            commands.sync(estate, estate.commit())
            clusters = Clusters(estate, _CONTEXTS)
            clusters.kubectl_loop()  # Fills its discovery cache.
            work = f"`status --contexts`, {_CONTEXTS} contexts of {count:,} bundles, all on one server"
            row = Timing(work, "a loop of `kubectl get` for the same objects")
            self._compare(row, lambda: clusters, Clusters.status, Clusters.kubectl_loop)

    def shield(self):
        size = f"{self._count:,} bundles"
        with Estate(self._count) as estate:
            commands.sync(estate, estate.commit())
            certificates = Certificates(estate.directory / "tls")
            work = f"p99 of the shield's update reviews, during a push that changes all of {size}"
            row = Tail(work, "a bare TLS server, at the same time", 20)
            with running(estate, certificates=certificates) as agent:
                for _ in range(self._repeats):
                    ours, theirs = agent.reviews_during_push(estate.commit(), certificates)
                    row.ours += ours
                    row.theirs += theirs
                self._add(row)

    def audit(self):
        size = f"{self._count * PODS_PER_NAMESPACE:,} pods in {self._count:,} namespaces"
        with ControlPlane() as plane:
            cluster = Audited(plane, self._count)
            row = Timing(f"`audit`, {size}", "`kubectl get pods -A -o json`", 2)
            self._compare(row, lambda: cluster, Audited.audit, Audited.kubectl_get)
            self._add(Memory(f"Peak memory of `audit`, {size}", cluster.peak_mebibytes, 150))

    def add_all(self, rows):
        for row in rows:
            self._add(row)

    def large(self):
        """Ten times the bundles, with fleetns itself as the peer."""
        with Estate(self._count * 10) as large, Estate(self._count) as small:

            def compare(work, ours, theirs):
                row = Timing(f"{work}, {self._count * 10:,} bundles", f"the same of {self._count:,}", 12)
                self._compare(row, lambda: None, lambda _: ours(), lambda _: theirs())

            def sync(estate):
                return commands.sync(estate, estate.commit())

            for estate in (large, small):
                sync(estate)
                commands.check_that_diff_looks(estate, estate.commit())
                commands.sync(estate, estate.latest)
            compare("`sync`, all changed", partial(sync, large), partial(sync, small))
            self._profile_command("large-sync", large, "sync", large.commit)
            compare("`diff`, none changed", partial(_diff, large), partial(_diff, small))
            self._profile_command("large-diff", large, "diff")
            with running(large) as big, running(small) as little:
                pushes = (lambda: big.push(large.commit())), (lambda: little.push(small.commit()))
                compare("Push to the last label, all changed", *pushes)
                self._profile_sidecar("large-push", big, pushes[0])
            small.close()
            self._memory(large)

    def _commands(self, estate, works, name, size):
        def afresh():
            for side in (estate.ours, estate.twin):
                side.strip(estate.bundles)
            return estate.latest

        def compare_syncs(work, prepare, targets):
            labels = Timing(f"{work}, to the last label, {size}", _APPLY, targets[0])
            whole = Timing(f"{work}, whole process, {size}", _APPLY, targets[1], theirs=labels.theirs)

            def sync(change):
                whole.ours.append(commands.sync(estate, change, to_last_label := []))
                return to_last_label[0]

            self._compare(labels, prepare, sync, partial(commands.kubectl_apply, estate))
            self._add(whole)

        has_targets = name == "plain"
        if "first" in works:
            compare_syncs("First `sync`", afresh, (None, None))
            self._profile_command(f"{name}-first", estate, "sync", afresh)
        if "sync" in works:
            compare_syncs("`sync`, all changed", estate.commit, (0.6, 1.5) if has_targets else (None, None))
            self._profile_command(f"{name}-sync", estate, "sync", estate.commit)
        if "same" in works:
            row = Timing(f"`sync`, none changed, {size}", _APPLY, 0.25 if has_targets else None)
            sync = partial(commands.with_none_changed, "sync")
            self._compare(row, lambda: estate, sync, lambda _: commands.kubectl_apply(estate, estate.latest))
            self._profile_command(f"{name}-same", estate, "sync")
        if "diff" in works:
            commands.check_that_diff_looks(estate, estate.commit())
            commands.sync(estate, estate.latest)
            bare_applies(estate, estate.latest)
            row = Timing(
                f"`diff`, none changed, {size}", "`kubectl diff --server-side`", 0.25 if has_targets else None
            )
            self._compare(row, lambda: estate, _diff, commands.kubectl_diff)
            self._profile_command(f"{name}-diff", estate, "diff")

    def _sidecar(self, estate, agent, works, name, size):
        def measure(work, row, prepare, ours, theirs, times=1):
            if work in works:
                self._compare(row, prepare, ours, theirs, times)
                self._profile_sidecar(f"{name}-{work}", agent, lambda: ours(prepare()), times * times)

        bare = partial(bare_applies, estate)
        if "push" in works:
            self._push(estate, agent, name, size)

        # The sidecar would take many repairs of one namespace for a fight, and back off.
        victims = cycle(estate.bundles)

        def next_victim():
            return Change([next(victims)], estate.latest.value)

        def bare_patch(change):
            return bare(change._replace(value=estate.new_value()))

        row = Timing(f"Drift to repair, {size}", "one bare patch", 10)
        measure("drift", row, next_victim, agent.repair, bare_patch, _QUICK_SAMPLES)

        bundle = estate.bundles[-1]
        clone = BareClone(estate, bundle.repo)
        row = Timing(f"Webhook to label, one changed of {size}", "a bare `git fetch` and one patch", 3)
        commit = partial(estate.commit, [bundle])
        measure("one", row, commit, agent.push, clone.fetch_and_apply, _QUICK_SAMPLES)

    def _push(self, estate, agent, name, size):
        labels = Timing(f"Push to the last label, all changed, {size}", _BARE, _PUSH_TARGETS.get(name))
        cpu = Timing("The sidecar's CPU time meanwhile, with git's", _BARE, theirs=labels.theirs)
        status = Timing("The same push, to the last status", _BARE, theirs=labels.theirs)

        def push(change):
            seconds = agent.push(change)
            cpu.ours.append(agent.cpu_of_push)
            status.ours.append(agent.status_delay(change))
            return seconds

        self._compare(labels, estate.commit, push, partial(bare_applies, estate))
        self.add_all([cpu, status])
        self._profile_sidecar(f"{name}-push", agent, lambda: agent.push(estate.commit()))

    def _memory(self, estate):
        count = len(estate.bundles)
        with running(estate, certificates=Certificates(estate.directory / "tls")) as agent:
            for _ in range(self._repeats):
                agent.push(estate.commit())
                agent.status_delay(estate.latest)
            own, target = agent.peak_mebibytes(), _MEBIBYTES.get(count)
            work = (
                f"Peak memory of the sidecar's own process, {count:,} bundles, all changed {self._repeats}x"
            )
            self._add(Memory(work, own, target))
            self._add(Memory("The same, with the shield's process", own + agent.shield_mebibytes(), target))

    def _compare(self, row, prepare, ours, theirs, times=1):
        """Both do what `prepare` gives, taking turns to go first."""
        turns = [(ours, row.ours), (theirs, row.theirs)]
        for _ in range(self._repeats * times):
            work = prepare()
            for run, samples in turns:
                samples.append(run(work))
            turns.reverse()
        self._add(row)

    def _add(self, row):
        self.rows.append(row)
        print(*filter(None, row.cells()), sep=" | ", file=sys.stderr)

    def _profile_command(self, name, estate, verb, prepare=None):
        if self._profiles:
            change = prepare() if prepare else None
            profiles.of_command(self._profiles / f"{name}.txt", commands.fleetns_command(estate, verb))
            if change and estate.has_twin:
                bare_applies(estate, change)  # So that the twin stays one.

    def _profile_sidecar(self, name, agent, action, times=1):
        if self._profiles:
            path = self._profiles / f"{name}.txt"
            profiles.of_process(path, agent.pid, lambda: [action() for _ in range(times)])


def _diff(estate):
    return commands.with_none_changed("diff", estate)


def _warm_up(estate):
    """Fills kubectl's discovery cache, Python's bytecode cache and the servers' own."""
    commands.sync(estate, estate.commit())
    commands.kubectl_apply(estate, estate.latest)
