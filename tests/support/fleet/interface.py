"""What a scenario may ask of Fleet, whether it is real or the double."""

from abc import ABC, abstractmethod
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

from tests.support.cluster import eventually
from tests.support.scene import FLEET_API

CLUSTER_NAME = "downstream"
AGENT_BUNDLE = f"fleet-agent-{CLUSTER_NAME}"
REPO_LABEL = "fleet.cattle.io/repo-name"
COMMIT_LABEL = "fleet.cattle.io/commit"
AUDIT_POLICY = f"--audit-policy-file={Path(__file__).with_name('audit-policy.yaml')}"

# By minor version, the patch releases that drop pod-security labels.
_DROPS_POD_SECURITY = {12: range(15, 20), 13: range(11, 16), 14: range(6, 11), 15: range(2, 7), 16: range(2)}


class BundleReadiness(NamedTuple):
    state: str
    """Such as Ready, NotReady or Modified."""
    message: str = ""


class Fleet(ABC):
    """A Fleet with one registered cluster, which is also its management cluster.

    The Secret that `--from-agent` reads is in `cluster.agent_namespace`.
    """

    delivery_time: int
    """Seconds from a commit's first change to a BundleDeployment to its last, at most, on a busy machine."""

    def __init__(self, release, cluster, deployment_namespace):
        self.cluster = cluster
        self.deployments_path = f"/apis/{FLEET_API}/namespaces/{deployment_namespace}/bundledeployments"
        _, minor, patch = map(int, release.removeprefix("v").split("."))
        self.drops_pod_security = patch in _DROPS_POD_SECURITY.get(minor, ())
        self.syncs_as_account = (minor, patch) >= (16, 1)

    @abstractmethod
    def apply(self, repo, commit, *, service_account=""):
        """Does what a GitRepo's job does with a commit. The rollout goes on in the background."""

    @abstractmethod
    def settle(self):
        """Waits until every bundle is delivered and, unless paused, deployed, and the agent is idle."""

    @abstractmethod
    def remove(self, repo_name):
        """Deletes a repo's bundles, as deleting its GitRepo does."""

    @abstractmethod
    def readiness(self, bundle):
        """What the management cluster says of a Bundle."""

    def deploy(self, repo, commit=None, **git_repo):
        """Rolls out a commit, by default a new one of the work tree."""
        self.apply(repo, commit or repo.commit(), **git_repo)
        self.settle()

    def await_ready(self, bundles):
        def are_ready():
            states = {bundle: self.readiness(bundle) for bundle in bundles}
            assert {bundle: each for bundle, each in states.items() if each.state != "Ready"} == {}
            return True

        eventually(are_ready, timeout=60)

    def deployments(self):
        """The cluster's BundleDeployments, by name."""
        return {each["metadata"]["name"]: each for each in self.cluster.get(self.deployments_path)["items"]}

    @contextmanager
    def borrowed(self):
        """Afterwards, removes the bundles and namespaces of a scenario, and what fleetns has stored."""
        before = self._objects()
        yield self
        labels = [each["metadata"].get("labels", {}) for each in self.deployments().values()]
        for repo_name in {each[REPO_LABEL] for each in labels if REPO_LABEL in each}:
            self.remove(repo_name)
        self.settle()
        for collection, name in self._objects() - before:
            if collection == "/api/v1/namespaces":
                self.cluster.remove_namespace(name)
            else:
                self.cluster.delete(f"{collection}/{name}")

    def _objects(self):
        home = f"namespaces/{self.cluster.agent_namespace}"
        collections = [
            "/api/v1/namespaces",
            *(f"/api/v1/{home}/{plural}" for plural in ("configmaps", "events", "serviceaccounts")),
            *(
                f"/apis/fleetns.io/v1alpha1/{home}/{plural}"
                for plural in ("namespacebundles", "namespacerepos")
            ),
            f"/apis/coordination.k8s.io/v1/{home}/leases",
        ]
        return {
            (collection, each["metadata"]["name"])
            for collection in collections
            for each in (self.cluster.get(collection) or {"items": []})["items"]
        }


def core_object(kind, name, namespace=None, **fields):
    return {"apiVersion": "v1", "kind": kind, "metadata": {"name": name, "namespace": namespace}, **fields}
