"""A real Fleet to which the install guide is applied."""

from tests.support.cluster import eventually
from tests.support.fleet.interface import COMMIT_LABEL
from tests.support.fleet.programs import SYSTEM_NAMESPACE, WORKSPACE
from tests.support.fleet.real import RealFleet
from tests.support.scene import FLEET_API

BUNDLES = ("fleetns-crds", "fleetns", "fleetns-summary")
DEPLOYMENTS = f"/apis/apps/v1/namespaces/{SYSTEM_NAMESPACE}/deployments"
GIT_REPO = f"/apis/{FLEET_API}/namespaces/{WORKSPACE}/gitrepos/fleetns"
PATIENCE = 180


class Installation:
    def __init__(self, programs, operator, node):
        self._operator, self.node = operator, node
        self.fleet, self.cluster = RealFleet(programs), programs.cluster

    def poll(self):
        """Does for the guide's GitRepo what Fleet's poller and its job do, which need a kubelet."""
        origin = self._operator.origin
        if git_repo := self.cluster.get(GIT_REPO):
            spec = git_repo["spec"]
            assert spec["repo"] == origin.url
            self._commit = origin.git("rev-parse", spec["branch"])
            self.fleet.apply(origin, self._commit, paths=spec["paths"], targets=spec["targets"])
        else:
            self.fleet.remove(origin.name)

    def wait_for(self, *, dry_run, bundles=BUNDLES):
        """Until Fleet says that the last commit is ready, and only the Deployment's newest pods run."""

        def done():
            for name in bundles:
                assert self.fleet.deployments()[name]["metadata"]["labels"][COMMIT_LABEL] == self._commit
                assert self.is_deployed(name)
                assert self.fleet.readiness(name) == ("Ready", "")
            spec = self.deployment()["spec"]
            (container,) = spec["template"]["spec"]["containers"]
            assert ("--dry-run" in container["args"]) == dry_run
            running = [(pod.ready, pod.container["image"], pod.container["args"]) for pod in self.node.pods]
            return running == [(True, container["image"], container["args"])] * spec["replicas"]

        eventually(done, PATIENCE)

    def is_deployed(self, bundle):
        deployment = self.fleet.deployments()[bundle]
        return deployment.get("status", {}).get("appliedDeploymentID") == deployment["spec"]["deploymentID"]

    def deployment(self):
        return self.cluster.get(f"{DEPLOYMENTS}/fleetns")
