"""Where the CPU seconds of a bulk change go: to the client, or to kube-apiserver and etcd."""

import resource
import time
from collections import defaultdict
from contextlib import contextmanager
from statistics import median

from benchmarks import commands
from benchmarks.bounds.usage import cpu_seconds, processes_in
from benchmarks.estate import Estate
from benchmarks.table import Amount
from tests.support.scene import COMMAND

_AFTERMATH_SECONDS = 1  # For the servers to finish with the checks of the work before.


def rows(bundles, repeats):
    samples = defaultdict(list)

    @contextmanager
    def counting(work, side):
        servers = processes_in(side.plane.kubeconfig.parent)
        assert len(servers) == 2, servers
        time.sleep(_AFTERMATH_SECONDS)
        client, server = _of_children(), sum(map(cpu_seconds, servers))
        start = time.perf_counter()
        yield
        samples[work, "Elapsed"].append(time.perf_counter() - start)
        samples[work, "CPU of the client"].append(_of_children() - client)
        samples[work, "CPU of the servers"].append(sum(map(cpu_seconds, servers)) - server)

    with Estate(bundles) as estate:
        ours, twin, sync = estate.ours, estate.twin, commands.fleetns_command(estate, "sync")
        commands.sync(estate, estate.commit())
        commands.kubectl_apply(estate, estate.latest)
        for _ in range(repeats):
            change = estate.commit()
            kubectl = commands.kubectl_command(estate, "apply", change)
            with twin.making(change), counting("`kubectl apply --server-side`", twin):
                commands.run(kubectl)
            with ours.making(change), counting("`sync`, all changed, with status", ours):
                commands.run(sync)
            with counting("`sync`, none changed", ours):
                commands.run(sync)
            with counting("`render`", ours):
                commands.run([COMMAND, "render", estate.repos[0].path])
            change = change._replace(value=estate.new_value())
            sender = twin.wire.sender(twin.applies(change))
            with twin.making(change), sender as send, counting("bare applies", twin):
                send()
    del samples["bare applies", "CPU of the client"]  # They are sent by this process.
    for (work, measure), seconds in samples.items():
        yield Amount(f"{measure}: {work}, {bundles:,} bundles", median(seconds), "s", None)


def _of_children():
    """Those that have ended, which the servers have not."""
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime
