"""Namespaces that are large, slow or crowded, and what else may weigh on the sidecar's loop."""

import subprocess
import sys
import threading
import time
from functools import partial

from benchmarks import commands
from benchmarks.bounds.usage import MEMORY_LIMIT, Usage, of_command
from benchmarks.estate import CHANGING, HOME, Bundle, Change, Estate, manifest
from benchmarks.sidecar import running
from benchmarks.table import Amount, Memory, Timing
from tests.support.admission_webhook import serve_admission_webhook
from tests.support.cluster import eventually
from tests.support.scene import ENFORCE

_STUCK_HOST = """
import sys, threading, fleetns
source, kubeconfig, home = sys.argv[1:]
stuck = lambda result: threading.Event().wait()
agent = fleetns.Agent(source, branch="master", kubeconfig=kubeconfig, agent_namespace=home, on_result=stuck)
with agent:
    for _ in sys.stdin:
        agent.trigger()
"""


def large_namespaces():
    annotations = {f"example.com/note-{number}": "x" * 1000 for number in range(16)}
    with Estate(10) as estate:
        wire = estate.ours.wire
        wire.send([wire.request(manifest(f"n{n}", annotations=annotations), "other") for n in range(5000)])
        estate.commit()
        with running(estate) as agent:
            agent.push(estate.commit())
            work = "5,000 namespaces that no bundle names, with 16 kB of annotations each"
            yield Memory(work, agent.peak_mebibytes(), MEMORY_LIMIT)
        code, errors, usage = of_command("doctor", *estate.cluster_flags())
        assert code in (0, 1), errors
        yield Memory("`doctor`, with the same namespaces", usage.mebibytes, MEMORY_LIMIT)


def hanging_webhook():
    with Estate(5) as estate, serve_admission_webhook(estate.ours.plane, timeoutSeconds=30) as webhook:
        others, cluster, answer = list(estate.bundles), estate.ours.cluster, threading.Event()
        covered = [cluster.namespace(webhook.prefix) for _ in range(40)]
        estate.bundles += (Bundle(estate.repos[0], name, name) for name in covered)
        estate.commit()
        with running(estate) as agent, Usage(agent.pid) as usage:

            def repairs():
                for bundle in others * 2:
                    yield agent.repair(Change([bundle], estate.latest.value))
                    time.sleep(2)

            row = Timing("Drift to repair, while a webhook hangs for 40 other namespaces", "the same before")
            row.theirs += (agent.repair(Change([bundle], estate.latest.value)) for bundle in others)
            webhook.admit = lambda *_: answer.wait(60) and None
            change = estate.commit()
            labelled = agent.push(change._replace(bundles=others), settle=False)
            row.ours += repairs()
            assert not any(cluster.labels(name)[CHANGING] == change.value for name in covered)
            start = time.perf_counter()
        stopped = time.perf_counter() - start
        answer.set()
    yield Amount("Push to the labels of 5 namespaces, behind 40 whose webhook hangs", labelled, "s", None)
    yield row
    yield Memory("Memory meanwhile", usage.mebibytes, MEMORY_LIMIT)
    yield Amount("SIGTERM to exit meanwhile", stopped, "s", 5)


def crowded_namespace():
    with Estate(1) as estate:
        (repo,), cluster, name = estate.repos, estate.ours.cluster, estate.bundles[0].namespace
        for number in range(100):
            repo.bundle(f"b{number}", name, {ENFORCE: "restricted"})
        repo.commit()
        commands.run(commands.fleetns_command(estate, "sync"))
        estate.bundles *= 100  # As many as the sidecar is to count.
        with running(estate) as agent:
            mark, drift = cluster.mark(), partial(cluster.edit, name, {ENFORCE: "privileged"})
            seconds = estate.ours.wire.time_until(drift, [name], ENFORCE, "restricted")
            eventually(lambda: len(cluster.owners(name, ENFORCE)) == 100, 120)
            agent.settle()
        dry_runs = len(estate.ours.patches(mark, dry_run=True))
    work = "Drift of a level that 100 bundles declare"
    yield Amount(f"{work}: dry runs", dry_runs, "requests", 1)
    yield Amount(f"{work}: time to repair", seconds, "s", None)


def slow_callback():
    """A program embeds the agent, and its `on_result` never returns."""
    commits, keys, sizes = 12, 200, []
    with Estate(100) as estate:
        (repo,) = estate.repos
        command = [sys.executable, "-c", _STUCK_HOST, repo.path, estate.ours.plane.kubeconfig, HOME]
        estate.commit()
        with subprocess.Popen(command, stdin=subprocess.PIPE, bufsize=0) as host:
            try:
                for _ in range(commits):
                    change = Change(estate.bundles, estate.new_value())
                    labels = dict.fromkeys([CHANGING, *(f"key-{n}" for n in range(1, keys))], change.value)
                    for bundle in change.bundles:
                        repo.bundle(bundle.directory, bundle.namespace, labels)
                    repo.commit()
                    estate.ours.time_until(partial(host.stdin.write, b"\n"), change)
                    with Usage(host.pid) as usage:
                        time.sleep(1)
                    sizes.append(usage.mebibytes)
            finally:
                host.kill()
    size = f"{commits * keys * 100:,} changes that `on_result` never takes"
    yield Memory(f"Peak memory, with {size}", max(sizes), MEMORY_LIMIT)
    yield Amount(f"Memory gained over the second half of {size}", sizes[-1] - sizes[commits // 2], "MiB", 8)


def broken_repo():
    with Estate(5000) as estate:
        (repo,), victims = estate.repos, iter(estate.bundles)
        commands.sync(estate, estate.commit())
        row = Timing(
            "Drift to repair, 5,000 bundles and an unreadable fleet file", "the same without it", 1.5
        )
        with running(estate) as agent:
            for samples, text in [(row.theirs, "{}"), (row.ours, "namespaceLabels: [")] * 2:
                repo.write("broken/fleet.yaml", text)
                agent.push(estate.commit([next(victims)]))
                assert agent.metric("fleetns_repos_failing") == (samples is row.ours)
                samples.extend(agent.repair(Change([next(victims)], estate.latest.value)) for _ in range(10))
    yield row


CASES = (large_namespaces, hanging_webhook, crowded_namespace, slow_callback, broken_repo)
