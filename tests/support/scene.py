"""A repo, a cluster and the command, as an operator has them."""

import json
import os
import re
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import urllib3
import yaml

from tests.support.cluster import eventually
from tests.support.forks import Forked
from tests.support.repos import Repo

ROOT = Path(__file__).parents[2]
COMMAND = Path(sys.executable).with_name("fleetns")
ENFORCE = "pod-security.kubernetes.io/enforce"
FLEET_API = "fleet.cattle.io/v1alpha1"


@dataclass
class Run:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def text(self):
        return self.out + self.err

    @property
    def changes(self):
        """From `-o json`, in short."""
        return [(c["action"], c["key"], c["old"], c["new"]) for c in self.json["changes"]]

    def reasons(self, kind="errors"):
        return [problem["reason"] for problem in self.json[kind]]


def environment(**more):
    """With no way to reach a cluster that the developer may have."""
    inherited = {k: v for k, v in os.environ.items() if not k.startswith("KUBERNETES_") and "COLOR" not in k}
    return {**inherited, "KUBECONFIG": "/nonexistent/kubeconfig", **more}


def fleetns(*args, code=None, cwd=None, **env):
    """Runs a fork of the command, unless there are variables: Python reads some only when it starts."""
    if env:
        return installed_fleetns(*args, code=code, cwd=cwd, **env)
    with TemporaryDirectory() as directory:
        out, err = Path(directory, "out"), Path(directory, "err")
        process = Forked(args, stdout=out, stderr=err, cwd=cwd, env=environment())
        try:
            return _checked(Run(process.wait(), out.read_text(), err.read_text()), code)
        finally:
            process.kill()  # If the test has timed out.


def installed_fleetns(*args, code=None, cwd=None, **env):
    done = subprocess.run(
        [COMMAND, *map(str, args)], capture_output=True, text=True, cwd=cwd, env=environment(**env)
    )
    return _checked(Run(done.returncode, done.stdout, done.stderr), code)


def _checked(run, code):
    assert "Traceback" not in run.err, run.err
    assert code in (None, run.code), run.text
    return run


def fleet_yaml(namespace, labels=None, annotations=None, **more):
    maps = {"namespaceLabels": labels, "namespaceAnnotations": annotations}
    return yaml.safe_dump({"defaultNamespace": namespace, **{k: v for k, v in maps.items() if v}, **more})


def fleet_object(kind, name, namespace="fleet-default", **fields):
    return {
        "apiVersion": FLEET_API,
        "kind": kind,
        "metadata": {"name": name, "namespace": namespace},
        **fields,
    }


def settings(**spec):
    return {"apiVersion": "fleetns.io/v1alpha1", "kind": "Settings", "spec": spec}


def install_crds(cluster):
    cluster.apply(*(path.read_text() for path in sorted((ROOT / "deploy/crds").glob("*.yaml"))))


def impersonated(event):
    """The service account that an audit event was made as, or None."""
    return event.get("impersonatedUser", {}).get("username", "").rpartition(":")[2] or None


def changes_in(result):
    """Those of the library's result, in short."""
    return [(change.key, change.old, change.new) for change in result.changes]


class BundleRepo(Repo):
    def __init__(self, path, name):
        super().__init__(path)
        self.name = name

    def bundle(self, directory, namespace, labels=None, annotations=None, **more):
        self.write(f"{directory}/fleet.yaml", fleet_yaml(namespace, labels, annotations, **more))

    def manager(self, directory):
        return f"fleetns/{self.name}/{self.name}-{directory}"

    def git_repo(self, **spec):
        return fleet_object("GitRepo", self.name, spec={"repo": self.url, **spec})


class Scene:
    def __init__(self, cluster, directory):
        self.cluster = cluster
        self.directory = directory
        self.repo = self.new_repo()
        self.config = directory / "config"
        self.config.mkdir()
        self._sidecars = []
        self._kubeconfig = None

    def go_through(self, proxy):
        """Has each later command reach the server by way of the proxy."""
        self._kubeconfig = proxy.kubeconfig(self.cluster.plane.kubeconfig, self.directory / "proxied")

    def new_repo(self):
        name = self.cluster.unique("repo")
        return BundleRepo(self.directory / name, name)

    def configure(self, *documents):
        """Replaces the configuration in one step, and returns the flags that name it."""
        (self.config / ".new").write_text(yaml.safe_dump_all(documents))
        (self.config / ".new").rename(self.config / "config.yaml")
        return "--config", self.config

    def where(self, kubeconfig=None):
        kubeconfig = kubeconfig or self._kubeconfig or self.cluster.plane.kubeconfig
        return "--kubeconfig", kubeconfig, "--agent-namespace", self.cluster.agent_namespace

    def options(self):
        """`where`, for the library."""
        return {"kubeconfig": self.where()[1], "agent_namespace": self.cluster.agent_namespace}

    def command(self, verb, *args, code=0):
        return fleetns(verb, *args, *self.where(), "-o", "json", code=code)

    def sync(self, *args, code=0, repo=None):
        """Of a repo's directory, by name."""
        repo = repo or self.repo
        return self.command("sync", repo.path, "--name", repo.name, *args, code=code)

    def diff(self, *args, code=0):
        return self.command("diff", self.repo.path, "--name", self.repo.name, *args, code=code)

    def sidecar(self, *args, kubeconfig=None, ready=True):
        log = self.directory / f"sidecar-{len(self._sidecars)}.log"
        self._sidecars.append(Sidecar([*args, *self.where(kubeconfig)], log))
        if ready:
            eventually(lambda: self._sidecars[-1].get("/readyz").status == 200)
        return self._sidecars[-1]

    def status(self, name, plural="namespacebundles"):
        """A status object, or None."""
        return self.cluster.get(
            f"/apis/fleetns.io/v1alpha1/namespaces/{self.cluster.agent_namespace}/{plural}/{name}"
        )

    def ready(self, name, plural="namespacebundles"):
        """Its Ready condition, empty until that speaks of the current generation."""
        found = self.status(name, plural) or {}
        conditions = found.get("status", {}).get("conditions", [])
        ready = next((each for each in conditions if each["type"] == "Ready"), {})
        return ready if ready and ready["observedGeneration"] == found["metadata"]["generation"] else {}

    def repo_verdict(self, name):
        """Its NamespaceRepo's Ready condition, empty until the repo has been tried."""
        ready = self.ready(name, "namespacerepos")
        return {} if ready.get("reason") == "Progressing" else ready

    def events(self):
        return self.cluster.get(f"/api/v1/namespaces/{self.cluster.agent_namespace}/events")["items"]

    def ledger(self):
        path = f"/api/v1/namespaces/{self.cluster.agent_namespace}/configmaps"
        return self.cluster.plane.request("GET", path, params={"labelSelector": "fleetns.io/ledger"}).body[
            "items"
        ]

    def close(self):
        for sidecar in self._sidecars:
            sidecar.process.kill()
            sidecar.process.wait()
            print(sidecar.log)  # Shown when the test has failed.
            assert "Traceback" not in sidecar.log


class Sidecar:
    """`fleetns run`, on a free loopback port."""

    def __init__(self, args, log, start=Forked):
        self._log = log
        command = ["run", "--listen", "127.0.0.1:0", "--log-format", "json", *args]
        log.write_text("")
        self.process = start(command, stdout=log, stderr=log, env=environment(TMPDIR=str(log.parent)))
        self.url = "http://" + eventually(lambda: re.search(r"listening on ([\d.:]+)", self.log))[1]

    @property
    def log(self):
        return self._log.read_text()

    def get(self, path):
        return urllib3.request("GET", self.url + path, retries=False)

    def deliver(self, headers, body):
        return urllib3.request(
            "POST", f"{self.url}/webhook", headers=headers, body=body, retries=False
        ).status

    def metric(self, sample):
        return float(re.search(rf"^{re.escape(sample)} (.*)$", self.get("/metrics").data.decode(), re.M)[1])

    def terminate(self):
        self.process.terminate()
        return self.process.wait(30)
