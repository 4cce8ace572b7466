"""The commands that a soak keeps running, and their logs."""

import re
import time
from pathlib import Path

import urllib3

from tests.chaos.checker import Usage
from tests.support.cluster import eventually
from tests.support.scene import Sidecar
from tests.support.shield_webhook import shield_pid

PATIENCE = 150
MERGE = "application/merge-patch+json"


class Tail:
    """Follows a log from its present end, so that reading it costs the same in each round."""

    def __init__(self, path):
        path.touch()
        self.path, self._offset = path, path.stat().st_size

    def read(self):
        """The whole lines that are new since the last call."""
        with self.path.open("rb") as file:
            file.seek(self._offset)
            lines = b"".join(file.read().rpartition(b"\n")[:2])
        self._offset += len(lines)
        return lines.decode(errors="replace")


class Replica(Sidecar):
    """`fleetns run` behind its own proxy, with its log kept off the scratch volume."""

    def __init__(self, stage, name, kubeconfig, home, *flags):
        self.proxy, kubeconfig = stage.proxy_for(name, kubeconfig)
        self.scratch, self._log = stage.scratch / name, stage.directory / f"{name}.log"
        self._arguments = ["run", "--listen", "127.0.0.1:0", *flags]
        self._arguments += "--kubeconfig", kubeconfig, "--agent-namespace", home
        self._stage, self._home = stage, home

    def start(self):
        self.launch()
        self.await_port()

    def launch(self):
        self.scratch.mkdir(exist_ok=True)  # An emptyDir outlasts its container, too.
        self._tail, self._beginning = self.tail(), ""
        self.process = self._stage.launch(self._arguments, self._log, self.scratch)

    def await_port(self):
        self.url = "http://" + eventually(lambda: re.search(r"listening on ([\d.:]+)", self.log), PATIENCE)[1]

    @property
    def log(self):
        """The beginning of the present process's, which has its ports."""
        if len(self._beginning) < 1 << 16:
            self._beginning += self._tail.read()
        return self._beginning

    def tail(self):
        return Tail(self._log)

    def kill(self):
        """`leader_is_paused` shows a lease running out by itself, so this cuts a dead leader's short."""
        led = self.leads
        self.process.kill()
        self.process.wait()
        if led:
            self.cut_lease_short()

    def cut_lease_short(self):
        lease = f"/apis/coordination.k8s.io/v1/namespaces/{self._home}/leases/fleetns"
        self._stage.plane.request("PATCH", lease, {"spec": {"leaseDurationSeconds": 1}}, content_type=MERGE)

    def ask(self, method, path, **options):
        with urllib3.PoolManager(retries=False, timeout=PATIENCE) as http:
            return http.request(method, self.url + path, **options)

    def get(self, path):
        return self.ask("GET", path)

    @property
    def leads(self):
        return self.metric("fleetns_leader") == 1

    def usage(self):
        """With its shield's. The least of several readings, since a fetch holds pipes for a moment."""
        pids, readings = (self.process.pid, shield_pid(self)), []
        for _ in range(8):
            readings.append([round(sum(each), 1) for each in zip(*map(_usage, pids), strict=True)])
            time.sleep(0.03)
        return Usage(*map(min, zip(*readings, strict=True)))


def _usage(pid):
    proc = Path(f"/proc/{pid}")
    kibibytes = int(re.search(r"VmRSS:\s*(\d+)", (proc / "status").read_text())[1])
    return Usage(kibibytes / 1024, *(len(list((proc / name).iterdir())) for name in ("task", "fd")))
