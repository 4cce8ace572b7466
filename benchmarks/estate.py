"""What is measured on: bundles in git, and their namespaces on a control plane and on its twin.

The peers write to the twin, where the same namespaces have the same keys and as many field managers.
On one plane, each side would be taking keys from the other, and a sidecar would be repairing its peer's work.
"""

import copy
import json
import tempfile
import threading
from contextlib import ExitStack, contextmanager
from functools import cached_property
from itertools import count
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit

import yaml

from benchmarks.wire import NAMESPACES, Wire
from fleetns.testing import ControlPlane
from tests.support.cluster import Cluster
from tests.support.gitservers import HttpServer
from tests.support.scene import ENFORCE, BundleRepo, install_crds

HOME = "cattle-fleet-system"
BUNDLE_STATUS = f"/apis/fleetns.io/v1alpha1/namespaces/{HOME}/namespacebundles"
REPO_STATUS = f"/apis/fleetns.io/v1alpha1/namespaces/{HOME}/namespacerepos"
CHANGING = "example.com/release"
PEER_MANAGER = "peer/repo-000/repo-000-b00000"


class Bundle(NamedTuple):
    repo: BundleRepo
    directory: str
    namespace: str


class Change(NamedTuple):
    """A new value of the label `CHANGING`, for some bundles."""

    bundles: list[Bundle]
    value: str

    @property
    def namespaces(self):
        return [bundle.namespace for bundle in self.bundles]

    @property
    def repos(self):
        return list(dict.fromkeys(bundle.repo for bundle in self.bundles))

    def keys(self, bundle):
        labels = {ENFORCE: "baseline", "example.com/team": bundle.namespace, CHANGING: self.value}
        return {"labels": labels, "annotations": {"example.com/contact": f"{bundle.namespace}@example.com"}}

    def manifests(self):
        return [manifest(bundle.namespace, **self.keys(bundle)) for bundle in self.bundles]


def manifest(name, **keys):
    return {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, **keys}}


class Side:
    """One control plane. Its namespaces are written as `user` if there is one."""

    def __init__(self, plane, bundles, manager_of, impersonate):
        self.plane = plane
        self.wire = Wire(plane)
        self.cluster = Cluster(plane)
        self.cluster.agent_namespace = HOME
        self.manager_of = manager_of
        names = [HOME, *(bundle.namespace for bundle in bundles)]
        self.wire.send([self.wire.request(manifest(n, labels={"name": n}), "creator") for n in names])
        self.user = self.cluster.account("fleet-default", "*") if impersonate else None

    def applies(self, change):
        pairs = zip(change.bundles, change.manifests(), strict=True)
        return [self.wire.request(body, self.manager_of(bundle), self.user) for bundle, body in pairs]

    def strip(self, bundles):
        """Leaves the namespaces as they were created, with no ledger and no status."""
        self.wire.send([self.wire.request(manifest(b.namespace), self.manager_of(b)) for b in bundles])
        for collection in (f"{NAMESPACES}/{HOME}/configmaps", BUNDLE_STATUS, REPO_STATUS):
            self.cluster.delete(collection)

    def time_until(self, action, change):
        return self.wire.time_until(action, change.namespaces, CHANGING, change.value)

    @contextmanager
    def making(self, change):
        """Checks that the block wrote just these namespaces, as the right user, to the right result."""
        mark = self.cluster.mark()
        yield
        managers = {self.manager_of(bundle) for bundle in change.bundles}
        writes = [event for event in self.patches(mark) if _query(event).get("fieldManager") in managers]
        assert {event["objectRef"]["name"] for event in writes} == set(change.namespaces)
        assert {event.get("impersonatedUser", {}).get("username") for event in writes} == {self.user}
        only = f"?fieldSelector=metadata.name={change.namespaces[0]}" if len(change.bundles) == 1 else ""
        live = {item["metadata"]["name"]: item for item in self.cluster.get(NAMESPACES + only)["items"]}
        for bundle in change.bundles:
            found = live[bundle.namespace]["metadata"]
            assert all(keys.items() <= found[kind].items() for kind, keys in change.keys(bundle).items())
            owners = {entry["manager"] for entry in found["managedFields"]}
            assert owners == {"creator", self.manager_of(bundle)}, owners

    def patches(self, since, *, dry_run=False):
        """Audit events of the patches of namespaces that succeeded."""
        return [
            event
            for event in self.plane.audit()[since:]
            if (event["verb"], event.get("objectRef", {}).get("resource")) == ("patch", "namespaces")
            and event["responseStatus"]["code"] == 200
            and ("dryRun" in _query(event)) == dry_run
        ]


class GitHost(HttpServer):
    """Any number of repos over smart HTTP, on one port."""

    def __init__(self, repos):
        super().__init__(None, None, False)
        self._repos = {repo.name: repo for repo in repos}

    def url_of(self, repo):
        return f"{self.origin}/{repo.name}/team/repo.git"

    def answer(self, request, protocol):
        _, name, path = request.path.split("/", 2)
        single = copy.copy(self)
        single.repo = self._repos[name]
        return HttpServer.answer(single, request._replace(path=f"/{path}"), protocol)


class Estate(ExitStack):
    """Use it in a `with` block. Each server starts when it is first needed."""

    def __init__(self, bundles, *, repos=1, impersonate=False):
        super().__init__()
        self.directory = Path(self.enter_context(tempfile.TemporaryDirectory(prefix="fleetns-bench-")))
        self.repos = [BundleRepo(self.directory / f"repo-{n:03}", f"repo-{n:03}") for n in range(repos)]
        self.bundles = [Bundle(self.repos[n % repos], f"b{n:05}", f"team-{n:05}") for n in range(bundles)]
        self.latest = None
        """The last change to every bundle."""
        self._impersonate = impersonate
        self._releases = count()

    @cached_property
    def ours(self):
        """It has the CRDs, as every installation does."""
        side = self._side(lambda bundle: bundle.repo.manager(bundle.directory))
        install_crds(side.cluster)
        return side

    @cached_property
    def twin(self):
        return self._side(lambda bundle: PEER_MANAGER)

    @cached_property
    def git(self):
        host = self.enter_context(GitHost(self.repos))
        threading.Thread(target=host.serve_forever, daemon=True).start()
        self.callback(host.shutdown)
        return host

    @property
    def has_twin(self):
        return "twin" in vars(self)

    def new_value(self):
        return f"r{next(self._releases)}"

    def commit(self, bundles=None):
        """Changes one label of these bundles, or of all."""
        change = Change(bundles or self.bundles, self.new_value())
        for bundle in change.bundles:
            lines = [f"defaultNamespace: {bundle.namespace}"]
            for kind, keys in change.keys(bundle).items():
                lines += [f"namespace{kind.title()}:", *(f"  {key}: {value}" for key, value in keys.items())]
            bundle.repo.write(f"{bundle.directory}/fleet.yaml", "\n".join([*lines, ""]))
        for repo in change.repos:
            repo.commit()
        if not bundles:
            self.latest = change
        return change

    def manifest_file(self, change):
        """What kubectl is given: a single file, which it reads faster than a tree of them."""
        path = self.directory / "namespaces.json"
        path.write_text("\n".join(map(json.dumps, change.manifests())))
        return path

    def config_flags(self, **spec):
        path = self.directory / "config.yaml"
        documents = (repo.git_repo(repo=self.git.url_of(repo), **spec) for repo in self.repos)
        path.write_text(yaml.safe_dump_all(documents))
        return "--config", path

    def cluster_flags(self):
        return "--kubeconfig", self.ours.plane.kubeconfig, "--agent-namespace", HOME

    def _side(self, manager_of):
        return Side(self.enter_context(ControlPlane()), self.bundles, manager_of, self._impersonate)


def _query(event):
    return {name: values[0] for name, values in parse_qs(urlsplit(event["requestURI"]).query).items()}
