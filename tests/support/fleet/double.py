"""A double of Fleet's job, controller and agent, as far as namespaces and BundleDeployments show them."""

import hashlib
import json
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import yaml

from tests.support.cluster import RBAC, eventually
from tests.support.fleet.interface import (
    AGENT_BUNDLE,
    CLUSTER_NAME,
    COMMIT_LABEL,
    REPO_LABEL,
    BundleReadiness,
    Fleet,
    core_object,
)
from tests.support.fleet.repo import checked_out
from tests.support.fleet_agent import FleetAgent
from tests.support.scene import fleet_object
from tests.support.workloads import API_VERSIONS

_OPTIONS = {"defaultNamespace", "serviceAccount", "namespaceLabels", "namespaceAnnotations", "keepResources"}
# Seconds after each change to a BundleDeployment: time for a reader to act on part of a commit.
_PACE = 0.15


class Bundle(NamedTuple):
    labels: dict
    options: dict
    paused: bool = False
    namespace_manifests: tuple = ()
    summaries: tuple = ()
    pods: tuple = ()
    controllers: tuple = ()
    """Such as Deployments. These four are the only resources that the double deploys."""

    @property
    def namespace(self):
        return self.options.get("defaultNamespace", "default")

    @property
    def deployment_id(self):
        resources = [self.namespace_manifests, self.summaries, self.pods, self.controllers]
        return f"s-{_digest(resources)}:{_digest(self.options)}"


class HelmError(Exception):
    def __init__(self, body):
        self.body = body


class FleetDouble(Fleet):
    delivery_time = 3

    def __init__(self, release, cluster):
        self._namespace = cluster.namespace("cluster")
        super().__init__(release, cluster, self._namespace)
        self._agent = FleetAgent(cluster, filters_pod_security=self.drops_pod_security)
        self._staged, self._deployed, self._errors = {}, {}, {}
        self._worker, self._rollouts = ThreadPoolExecutor(1), []
        self._register()
        options = {"defaultNamespace": cluster.agent_namespace, "helm": {"takeOwnership": True}}
        self._deliver(AGENT_BUNDLE, Bundle({"fleet.cattle.io/cluster": CLUSTER_NAME}, options))

    def apply(self, repo, commit, *, service_account=""):
        labels = {REPO_LABEL: repo.name, COMMIT_LABEL: commit}
        with checked_out(repo, commit) as checkout:
            bundles = {
                "-".join([repo.name, *file.parent.relative_to(checkout).parts]): _read(
                    file, labels, service_account
                )
                for file in sorted(checkout.rglob("fleet.yaml"))
                if list(file.parent.iterdir()) != [file]
            }
        self._rollouts.append(self._worker.submit(self._roll_out, repo.name, bundles))

    def settle(self):
        while self._rollouts:
            self._rollouts.pop(0).result()
        eventually(self._retry)

    def remove(self, repo_name):
        self._rollouts.append(self._worker.submit(self._roll_out, repo_name, {}))

    def readiness(self, bundle):
        if bundle in self._errors:
            return BundleReadiness("WaitApplied")
        deployed = self._deployed[bundle]
        for manifest in deployed.summaries:
            live = self.cluster.get(_summary_path(manifest, deployed.namespace))
            name = f"namespacesummary.fleetns.io {deployed.namespace}/{manifest['metadata']['name']}"
            if live is None:
                return BundleReadiness("Modified", f"{name} missing")
            if complaint := _complaint(live):
                return BundleReadiness("NotReady", f"{name} {complaint}")
            if (
                not _in_release(manifest["metadata"], bundle, deployed.namespace)["labels"].items()
                <= live["metadata"].get("labels", {}).items()
            ):
                return BundleReadiness("Modified", f"{name} modified")
        return BundleReadiness("Ready")

    def _register(self):
        """Gives the agent its Secret, with which it may read its BundleDeployments and no others."""
        cluster, metadata = self.cluster, {"name": "request", "namespace": self._namespace}
        user = f"system:serviceaccount:{self._namespace}:request"
        rule = {
            "apiGroups": ["fleet.cattle.io"],
            "resources": ["bundledeployments"],
            "verbs": ["get", "list", "watch"],
        }
        binding = {
            "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": "request"},
            "subjects": [{"kind": "User", "name": user}],
        }
        cluster.apply(
            core_object("ServiceAccount", **metadata),
            {"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": [rule]},
            {"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", "metadata": metadata, **binding},
        )
        eventually(lambda: cluster.plane.request("GET", self.deployments_path, user=user).status == 200)
        values = {
            "kubeconfig": cluster.plane.kubeconfig_for(self._namespace, "request").read_text(),
            "deploymentNamespace": self._namespace,
            "clusterNamespace": "fleet-default",
            "clusterName": CLUSTER_NAME,
        }
        cluster.apply(core_object("Secret", "fleet-agent", cluster.agent_namespace, stringData=values))

    def _roll_out(self, repo_name, bundles):
        """Deletions come first. Then each bundle arrives, and is deployed, before the next."""
        for name, staged in list(self._staged.items()):
            if staged.labels.get(REPO_LABEL) == repo_name and name not in bundles:
                self._delete(name)
                time.sleep(_PACE)
        for name, bundle in bundles.items():
            if bundle != (staged := self._staged.get(name)):
                self._deliver(name, bundle)
                if not staged or staged.deployment_id != bundle.deployment_id:
                    time.sleep(_PACE)

    def _delete(self, name):
        self.cluster.delete(f"{self.deployments_path}/{name}")
        del self._staged[name]
        self._errors.pop(name, None)
        if (deployed := self._deployed.pop(name, None)) and not deployed.options.get("keepResources"):
            for manifest in deployed.namespace_manifests:
                self.cluster.remove_namespace(manifest["metadata"]["name"])
            for manifest in deployed.summaries:
                self.cluster.delete(_summary_path(manifest, deployed.namespace))

    def _deliver(self, name, bundle):
        self._staged[name], previous = bundle, self._deployed.get(name)
        spec = {"stagedOptions": bundle.options, "stagedDeploymentID": bundle.deployment_id}
        if in_force := previous if bundle.paused else bundle:
            spec |= {"options": in_force.options, "deploymentID": in_force.deployment_id}
        if bundle.paused:
            spec["paused"] = True
        deployment = fleet_object("BundleDeployment", name, self._namespace, spec=spec)
        deployment["metadata"]["labels"] = bundle.labels
        self.cluster.apply(deployment, manager="fleetcontroller")
        if not bundle.paused:
            self._attempt(name)

    def _retry(self):
        for name in list(self._errors):
            self._attempt(name)
        assert self._errors == {}
        return True

    def _attempt(self, name):
        bundle, status = self._staged[name], {"conditions": [{"type": "Deployed", "status": "True"}]}
        try:
            self._deploy(name, bundle, self._deployed.get(name))
            self._errors.pop(name, None)
            status["appliedDeploymentID"] = bundle.deployment_id
        except HelmError as error:
            self._errors[name] = error.body["message"]
            if error.body["reason"] != "Conflict":  # The agent takes any conflict for a lost race.
                status["conditions"][0] |= {"status": "False", "message": self._errors[name]}
        path = f"{self.deployments_path}/{name}/status"
        self.cluster.plane.request(
            "PATCH", path, {"status": status}, content_type="application/merge-patch+json"
        )

    def _deploy(self, name, bundle, previous):
        namespace, options, user = bundle.namespace, bundle.options, self._user(bundle)
        if "helm" not in options and (not previous or previous.namespace != namespace):
            metadata = {"name": namespace, "labels": {"name": namespace}}
            self._helm_apply({"kind": "Namespace", "metadata": metadata, "spec": {}}, user)
        if not previous or previous.deployment_id != bundle.deployment_id:
            for manifest in (*bundle.namespace_manifests, *bundle.pods):
                metadata = _in_release(manifest["metadata"], name, namespace)
                self._helm_apply({**manifest, "metadata": metadata}, user, namespace)
            for manifest in (*bundle.summaries, *bundle.controllers):
                metadata = {**_in_release(manifest["metadata"], name, namespace), "namespace": namespace}
                self.cluster.apply({**manifest, "metadata": metadata}, manager="fleetagent")
        self._deployed[name] = bundle
        maps = options.get("namespaceLabels"), options.get("namespaceAnnotations")
        answer = self._agent.sync(namespace, *maps, user=user if self.syncs_as_account else None)
        assert answer.status == 200, answer.body

    def _user(self, bundle):
        home, named = self.cluster.agent_namespace, bundle.options.get("serviceAccount")
        account = named or "fleet-default"
        if self.cluster.get(f"/api/v1/namespaces/{home}/serviceaccounts/{account}"):
            return f"system:serviceaccount:{home}:{account}"
        assert not named, f"the account {named} does not exist"
        return self._agent.user

    def _helm_apply(self, manifest, user, namespace=""):
        kind, name = manifest["kind"], manifest["metadata"]["name"]
        answer = self.cluster.plane.request(
            "PATCH",
            f"/api/v1/namespaces/{namespace}/pods/{name}" if kind == "Pod" else f"/api/v1/namespaces/{name}",
            {"apiVersion": "v1", **manifest},
            content_type="application/apply-patch+yaml",
            params={"fieldManager": "fleetagent", "force": "false"},
            user=user,
        )
        if answer.status not in (200, 201):
            raise HelmError(answer.body)


def _read(file, labels, service_account):
    options = yaml.safe_load(file.read_text())
    paused = options.pop("paused", False)
    for customization in options.pop("targetCustomizations", ()):  # Fleet merges them all, matching or not.
        options["namespaceLabels"] = options.get("namespaceLabels", {}) | customization["namespaceLabels"]
    assert options.keys() <= _OPTIONS, f"the double does not know {options.keys() - _OPTIONS}"
    if service_account:
        options["serviceAccount"] = service_account
    manifests = [
        yaml.safe_load(path.read_text()) for path in sorted(file.parent.glob("*.yaml")) if path != file
    ]
    groups = ({"Namespace"}, {"NamespaceSummary"}, {"Pod"}, API_VERSIONS.keys() - {"Pod"})
    resources = (tuple(each for each in manifests if each["kind"] in kinds) for kinds in groups)
    return Bundle(labels, options, paused, *resources)


def _summary_path(manifest, namespace):
    name = manifest["metadata"]["name"]
    return f"/apis/{manifest['apiVersion']}/namespaces/{namespace}/namespacesummaries/{name}"


def _complaint(resource):
    """Why Fleet takes a custom resource as not ready. One with no status is ready."""
    status, generation = resource.get("status", {}), resource["metadata"]["generation"]
    if status.get("observedGeneration", generation) != generation:
        return "its status is that of an older generation"
    unready = (
        each["message"]
        for each in status.get("conditions", ())
        if (each["status"] == "True") != (each["type"] == "Ready")
    )
    return next(unready, None)


def _in_release(metadata, release, namespace):
    """With the marks that Helm and Fleet put on each resource."""
    labels = {"app.kubernetes.io/managed-by": "Helm", "objectset.rio.cattle.io/hash": _digest(release)}
    annotations = {
        "meta.helm.sh/release-name": release,
        "meta.helm.sh/release-namespace": namespace,
        "objectset.rio.cattle.io/id": f"default-{release}",
    }
    return {
        "name": metadata["name"],
        "labels": metadata.get("labels", {}) | labels,
        "annotations": metadata.get("annotations", {}) | annotations,
    }


def _digest(value):
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()[:40]
