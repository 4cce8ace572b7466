"""Many kubeconfig contexts, each with its own entries and connections, that all lead to one control plane."""

import json
import time

import yaml

from benchmarks.commands import run
from benchmarks.estate import HOME
from fleetns.testing import find_program
from tests.support.scene import COMMAND


class Clusters:
    """Each reading is checked, and gives its seconds."""

    def __init__(self, estate, count):
        self._estate = estate
        self._names = [f"cluster-{number:02}" for number in range(count)]
        one = json.loads(estate.ours.plane.kubeconfig.read_text())
        document = {
            f"{k}s": [{**one[f"{k}s"][0], "name": n} for n in self._names] for k in ("cluster", "user")
        }
        document["contexts"] = [{"name": n, "context": {"cluster": n, "user": n}} for n in self._names]
        self._kubeconfig = estate.directory / "contexts.kubeconfig"
        self._kubeconfig.write_text(yaml.safe_dump(document))

    def status(self):
        start = time.perf_counter()
        done = run([COMMAND, "status", "--contexts=*", f"--kubeconfig={self._kubeconfig}", "--output=json"])
        seconds = time.perf_counter() - start
        self._check([cluster["bundles"] for cluster in json.loads(done.stdout)["clusters"]])
        return seconds

    def kubectl_loop(self):
        """It only fetches, and compares nothing."""
        command = [
            find_program("kubectl"),
            "get",
            "namespacerepos,namespacebundles,leases,namespaces",
            f"--namespace={HOME}",
            "--output=json",
            f"--kubeconfig={self._kubeconfig}",
            f"--cache-dir={self._estate.directory / 'kubectl-cache'}",
        ]
        start = time.perf_counter()
        outputs = [run([*command, f"--context={name}"]).stdout for name in self._names]
        seconds = time.perf_counter() - start
        lists = (json.loads(output)["items"] for output in outputs)
        self._check([[item for item in items if item["kind"] == "NamespaceBundle"] for items in lists])
        return seconds

    def _check(self, bundles_by_cluster):
        assert list(map(len, bundles_by_cluster)) == [len(self._estate.bundles)] * len(self._names)
