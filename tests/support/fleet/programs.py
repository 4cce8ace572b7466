"""Runs one release of Fleet as plain processes, on a control plane of its own."""

import json
import os
import shutil
import subprocess
import time
from base64 import b64decode, b64encode
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
import yaml

from fleetns.testing import ControlPlane
from fleetns.testing._process import Server, free_port
from fleetns.testing._programs import KUBERNETES
from tests.support.cluster import Cluster, eventually
from tests.support.fleet.interface import AUDIT_POLICY, CLUSTER_NAME, core_object
from tests.support.fleet.tunnel import serve_tunnel
from tests.support.scene import FLEET_API, fleet_object

SYSTEM_NAMESPACE = "cattle-fleet-system"
WORKSPACE = "fleet-default"

# The agent impersonates with the token and CA of its pod, at a fixed path. A mount namespace provides them.
_AS_IN_A_POD = (
    *("unshare", "--map-root-user", "--mount", "sh", "-ec"),
    """
    mount -t tmpfs tmpfs /run
    mkdir -p /run/secrets/kubernetes.io
    ln -s "$PWD" /run/secrets/kubernetes.io/serviceaccount
    exec "$0" "$@"
    """,
)


def real_releases():
    """A test parameter for each release in the folder FLEETNS_TEST_FLEET."""
    root = os.environ.get("FLEETNS_TEST_FLEET")
    folders = sorted(Path(root).absolute().glob("v*/"), reverse=True) if root else []
    real = [pytest.param(folder, id=f"real_fleet-{folder.name}") for folder in folders]
    absent = pytest.mark.skip(reason="FLEETNS_TEST_FLEET names no folder with releases of Fleet")
    return real or [pytest.param(None, id="real_fleet", marks=absent)]


@contextmanager
def running(folder, directory, *, controllers=(), apiserver_args=(), environment=None):
    """Starts the release in `folder`, and yields once its agent has registered. Logs go to `directory`."""
    plane = ControlPlane(
        **_server_options(os.environ.get("FLEETNS_TEST_KUBERNETES"), apiserver_args),
        controllers=["serviceaccount", "serviceaccount-token", "namespace", "garbagecollector", *controllers],
        controller_args=["--service-account-private-key-file=accounts.key", "--root-ca-file=ca.crt"],
    )
    with plane, serve_tunnel(plane) as tunnel, ExitStack() as processes:
        yield Programs(folder, directory, plane, tunnel, processes, environment or {})
    assert tunnel.refused == [], "Fleet tried to reach another host"


def _server_options(kubernetes, args):
    """A version that is asked for runs with its default gates, so without the shield's policy."""
    # conda-forge's etcd cannot serve streaming lists, which are on from 1.32: the agent's watches would fail.
    streams = int((kubernetes or KUBERNETES).split(".")[1]) >= 32
    return {
        "kubernetes": kubernetes or KUBERNETES,
        "default_gates": bool(kubernetes),
        "apiserver_args": [AUDIT_POLICY, *args, *(["--feature-gates=WatchList=false"] if streams else [])],
    }


class Programs:
    def __init__(self, folder, directory, plane, tunnel, processes, environment):
        self.release = folder.name
        self.cluster = Cluster(plane)
        self.cluster.agent_namespace = SYSTEM_NAMESPACE
        self._folder, self._directory, self._processes = folder, directory, processes
        self._environment = {
            "PATH": "/usr/bin:/bin",
            "HOME": directory,
            "GOGC": "400",  # Each Helm release parses the server's schemas anew, and leaves them as garbage.
            "HTTP_PROXY": tunnel.url,
            "HTTPS_PROXY": tunnel.url,
            "KUBECONFIG": plane.kubeconfig,
            **_leader_election("CATTLE"),
            **_leader_election("FLEET_AGENT"),
            **environment,
        }
        self._servers = {}
        self._install()
        self._start_controllers()
        self._import_cluster()
        self.agent_metrics_address = f"127.0.0.1:{free_port()}"
        self.deployment_namespace = self._start_agent()

    def fleet(self, *args, cwd):
        """Runs Fleet's command."""
        command = [self._folder / "fleet", *args]
        return subprocess.run(command, cwd=cwd, env=self._environment, capture_output=True, text=True)

    def pid_of(self, name):
        return self._servers[name]._process.pid

    def start_helmops(self):
        """The controller that makes Bundles of HelmOps. It is the caller's to stop."""
        command = [self._folder / "fleetcontroller", "helmops", "--disable-metrics", "--leader-elect=false"]
        return self._start("helmops", command)

    def _install(self):
        plane = self.cluster.plane
        config = {
            "agentImage": "fleet-agent.invalid/never-pulled",
            "agentTLSMode": "strict",
            "agentCheckinInterval": "15m",
            "apiServerURL": plane.url,
            "apiServerCA": b64encode(plane.ca_file.read_bytes()).decode(),
            "bootstrap": {"namespace": "-"},
        }
        kubeconfig = plane.kubeconfig.read_text()
        self.cluster.apply(
            *yaml.load_all((self._folder / "crds.yaml").read_text(), yaml.CSafeLoader),
            core_object("Namespace", SYSTEM_NAMESPACE),
            core_object("Namespace", WORKSPACE),
            core_object(
                "ConfigMap", "fleet-controller", SYSTEM_NAMESPACE, data={"config": json.dumps(config)}
            ),
            core_object("Secret", CLUSTER_NAME, WORKSPACE, stringData={"value": kubeconfig}),
        )

    def _start_controllers(self):
        program = self._folder / "fleetcontroller"
        # Its profiler on localhost:6060 has no switch.
        self._start("controller", [program, "--disable-metrics"], FLEET_HEALTHPROBE_BIND_ADDRESS="0")
        kubeconfig = f"--kubeconfig={self.cluster.plane.kubeconfig}"
        self._management = self._start(
            "agentmanagement", [program, "agentmanagement", "--disable-bootstrap", kubeconfig]
        )

    def _import_cluster(self):
        spec = {"kubeConfigSecret": CLUSTER_NAME, "clientID": CLUSTER_NAME}
        self.cluster.apply(fleet_object("Cluster", CLUSTER_NAME, WORKSPACE, spec=spec))
        path = f"/apis/{FLEET_API}/namespaces/{WORKSPACE}/clusters/{CLUSTER_NAME}"
        self._management.wait_until(
            lambda: "agentDeployedGeneration" in self.cluster.get(path).get("status", {})
        )
        # An import replaces the agent's account, and Fleet may import twice.
        eventually(
            lambda: self._stays(f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/serviceaccounts/fleet-agent"), 60
        )

    def _stays(self, path):
        first = self.cluster.get(path)
        time.sleep(3)
        return first and first == self.cluster.get(path)

    def _start_agent(self):
        plane, home = self.cluster.plane, self._directory / "agent"
        kubeconfig = plane.kubeconfig_for(SYSTEM_NAMESPACE, "fleet-agent")
        home.mkdir()
        (home / "token").write_text(json.loads(kubeconfig.read_text())["users"][0]["user"]["token"])
        shutil.copy(plane.ca_file, home / "ca.crt")
        agent = self._start(
            "agent",
            [*_AS_IN_A_POD, self._folder / "fleetagent"],
            KUBECONFIG=kubeconfig,
            POD_NAME="fleet-agent",
            HELM_QPS="500",  # At 5 requests a second, each commit would take 0.7 s for every bundle.
            FLEET_AGENT_PPROF_DISABLED="true",
            FLEET_AGENT_METRICS_BIND_ADDRESS=self.agent_metrics_address,
            FLEET_AGENT_PROBE_BIND_ADDRESS="0",
        )
        path = f"/api/v1/namespaces/{SYSTEM_NAMESPACE}/secrets/fleet-agent"
        agent.wait_until(lambda: self.cluster.get(path))
        return b64decode(self.cluster.get(path)["data"]["deploymentNamespace"]).decode()

    def _start(self, name, command, **environment):
        home = self._directory / name
        home.mkdir(exist_ok=True)
        variables = {**self._environment, "NAMESPACE": SYSTEM_NAMESPACE, **environment}
        assignments = [f"{variable}={value}" for variable, value in variables.items()]
        server = self._servers[name] = Server(Path("/usr/bin/env"), ["-i", *assignments, *command], home)
        self._processes.callback(server.stop)
        return server


def _leader_election(prefix):
    """Long, so that a busy machine does not cost the lease."""
    terms = {"LEASE_DURATION": "300s", "RENEW_DEADLINE": "250s", "RETRY_PERIOD": "60s"}
    return {f"{prefix}_ELECTION_{term}": duration for term, duration in terms.items()}
