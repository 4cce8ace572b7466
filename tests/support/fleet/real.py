"""Fleet's real controller and agent, given commits as a GitRepo's job gives them."""

import json
import time

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from tests.support.cluster import eventually
from tests.support.fleet.interface import (
    AGENT_BUNDLE,
    CLUSTER_NAME,
    COMMIT_LABEL,
    REPO_LABEL,
    BundleReadiness,
    Fleet,
)
from tests.support.fleet.programs import WORKSPACE
from tests.support.fleet.repo import checked_out
from tests.support.scene import FLEET_API

BUNDLES = f"/apis/{FLEET_API}/namespaces/{WORKSPACE}/bundles"
_HERE = {"clusterName": CLUSTER_NAME}


class RealFleet(Fleet):
    delivery_time = 5

    def __init__(self, programs):
        super().__init__(programs.release, programs.cluster, programs.deployment_namespace)
        self.programs = programs
        eventually(lambda: AGENT_BUNDLE in self.deployments(), timeout=90)
        self.settle()

    def apply(self, repo, commit, **git_repo):
        with checked_out(repo, commit) as checkout:
            self.run_job(repo, commit, checkout, **git_repo)

    def run_job(self, repo, commit, checkout, *, service_account="", paths=(".",), targets=(_HERE,)):
        """What the job does once it has cloned."""
        file = checkout.with_name("targets.json")
        file.write_text(json.dumps({"targets": targets, "targetRestrictions": targets}))
        job = self.programs.fleet(
            "apply",
            f"--targets-file={file}",
            f"--namespace={WORKSPACE}",
            f"--label={REPO_LABEL}={repo.name}",
            f"--commit={commit}",
            f"--service-account={service_account}",
            *("--", repo.name, *paths),
            cwd=checkout,
        )
        # With no bundle left, the job deletes them all and then fails.
        assert job.returncode == 0 or "no resource found" in job.stderr, job.stderr

    def settle(self):
        # The agent's metrics come first, since they are far cheaper to read than a hundred bundles.
        eventually(lambda: self._agent_is_idle() and self._is_rolled_out() and self._agent_is_idle(), 180)

    def remove(self, repo_name):
        self.cluster.delete(f"{BUNDLES}?labelSelector={REPO_LABEL}={repo_name}")

    def readiness(self, bundle):
        status = self.cluster.get(f"{BUNDLES}/{bundle}")["status"]
        (ready,) = (each for each in status["conditions"] if each["type"] == "Ready")
        state = "Ready" if ready["status"] == "True" else status["display"].get("state")
        return BundleReadiness(state, ready.get("message", ""))

    def bundles(self):
        """The Bundles, by name. The double has none."""
        return {each["metadata"]["name"]: each for each in self.cluster.get(BUNDLES)["items"]}

    def _is_rolled_out(self):
        bundles, deployments = self.bundles(), self.deployments()
        assert bundles.keys() == deployments.keys()
        for name, bundle in bundles.items():
            spec, status = deployments[name]["spec"], deployments[name].get("status", {})
            assert "deletionTimestamp" not in bundle["metadata"]
            assert bundle.get("status", {}).get("observedGeneration") == bundle["metadata"]["generation"]
            assert _commit(deployments[name]) == _commit(bundle)
            if not spec.get("paused"):
                assert status.get("appliedDeploymentID") == spec["stagedDeploymentID"], status
        return True

    def _agent_is_idle(self):
        """A bundle that a commit leaves alone has its namespace synced too, and no status shows that."""
        before = self._agent_work()
        time.sleep(0.2)
        now = self._agent_work()
        return now == before and now["workqueue_depth"] == now["controller_runtime_active_workers"] == 0

    def _agent_work(self):
        text = urllib3.request("GET", f"http://{self.programs.agent_metrics_address}/metrics").data.decode()
        wanted = ("workqueue_depth", "workqueue_adds_total", "controller_runtime_active_workers")
        lines = [line for line in text.splitlines() if line.startswith(wanted)]
        return {
            sample.name: sample.value
            for family in text_string_to_metric_families("\n".join(lines))
            for sample in family.samples
            if sample.labels["controller"] == "bundledeployment"
        }


def _commit(obj):
    return obj["metadata"].get("labels", {}).get(COMMIT_LABEL)
