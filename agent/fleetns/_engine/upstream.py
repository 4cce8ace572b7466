"""What is read from Fleet's management cluster: its configuration, or this cluster's BundleDeployments."""

from base64 import b64decode
from collections.abc import Container, Iterable
from dataclasses import dataclass, field, replace
from functools import partial

from fleetns._bundle.deployments import read_deployments
from fleetns._config.configuration import Configuration
from fleetns._config.fleet import API_VERSION
from fleetns._engine.options import usage
from fleetns._engine.repos import RepoState
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.connect import connect_with_token
from fleetns._kube.watch import Mirror
from fleetns._model.declarations import AGENT_REPO
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._plan.intent import RepoIntent
from fleetns._plan.records import AGENT_ORIGIN

_AGENT_SECRET = "fleet-agent"
# A workspace also holds kubeconfigs and Helm values, which are none of our business.
_SECRET_KEYS = frozenset(
    {
        *("username", "password", "ssh-privatekey", "known_hosts"),
        *("github_app_id", "github_app_installation_id", "github_app_private_key"),
        *("github", "gitlab", "gogs", "bitbucket", "bitbucket-server", "azure-username", "azure-password"),
    }
)
_DEPLOYMENT_STATE = ("deploymentID", "stagedDeploymentID", "paused", "offSchedule", "waitingForValues")
_DEPLOYMENT_OPTIONS = (
    *("namespace", "defaultNamespace", "serviceAccount", "namespaceLabels", "namespaceAnnotations"),
    *("keepResources", "createNamespace", "allowedTargetNamespaceSelector"),
)


class Workspace:
    """The objects of one Fleet namespace, less the status that Fleet keeps rewriting."""

    def __init__(self, kube: Kube, namespace: str) -> None:
        def fleet(plural: str, kind: str, *, optional: bool = False) -> Mirror[Json]:
            path = f"/apis/{API_VERSION}/namespaces/{namespace}/{plural}"
            return Mirror(kube, path, partial(_essentials, kind), optional=optional)

        self._namespace = namespace
        # Policies are listed after the GitRepos, so that none is seen without the policy that preceded it.
        self.mirrors = {
            "GitRepo": fleet("gitrepos", "GitRepo"),
            "Policy": fleet("policies", "Policy", optional=True),
            "GitRepoRestriction": fleet("gitreporestrictions", "GitRepoRestriction", optional=True),
            "Cluster": fleet("clusters", "Cluster"),
            "ClusterGroup": fleet("clustergroups", "ClusterGroup"),
            "Secret": Mirror(kube, f"/api/v1/namespaces/{namespace}/secrets", _credentials),
        }

    def load(self) -> None:
        for kind, mirror in self.mirrors.items():
            try:
                mirror.load()
            except ApiError as error:
                raise self._unreadable(kind, error) from error
        if not any(mirror.snapshot() for mirror in self.mirrors.values()):
            message = f"Fleet has no GitRepo, Cluster or anything else in the namespace {self._namespace}"
            raise usage(message, "Check --from-fleet. It is usually fleet-default or fleet-local.")

    def over(self, files: Configuration) -> Configuration:
        """Raises unless every kind is known in full: a Policy that cannot be read is not an absent one."""
        for kind, mirror in self.mirrors.items():
            if mirror.trouble:
                raise self._unreadable(kind, mirror.trouble)
        return files.with_objects(o for mirror in self.mirrors.values() for o in mirror.snapshot().values())

    def _unreadable(self, kind: str, error: ApiError) -> FleetnsError:
        problem = error.problems[0]
        remedy = (
            "Is Fleet installed there? See --upstream-kubeconfig." if error.status == 404 else problem.remedy
        )
        message = f"cannot read Fleet's {kind} objects in {self._namespace}: {problem.message}"
        return FleetnsError(replace(problem, message=message, remedy=remedy))


@dataclass(frozen=True, slots=True)
class Registration:
    """The Fleet agent's credential for the management cluster."""

    namespace: str
    kubeconfig: bytes = field(repr=False)

    def deployments(self) -> tuple[Kube, Mirror[Json]]:
        if not (self.namespace and self.kubeconfig):
            raise _unregistered("lacks kubeconfig or deploymentNamespace")
        kube = connect_with_token(self.kubeconfig, f"the Secret {_AGENT_SECRET}")
        path = f"/apis/{API_VERSION}/namespaces/{self.namespace}/bundledeployments"
        return kube, Mirror(kube, path, _deployment)

    def state(self, deployments: Iterable[Json], reserved_accounts: frozenset[str]) -> RepoState:
        reading = read_deployments(deployments, reserved_accounts=reserved_accounts)
        intent = RepoIntent(reading, origin=f"{AGENT_ORIGIN}{self.namespace}")
        return RepoState(name=AGENT_REPO, source=f"BundleDeployments in {self.namespace}", intent=intent)


class AgentSecret:
    def __init__(self, kube: Kube, agent_namespace: str) -> None:
        self.mirror = Mirror(
            kube,
            f"/api/v1/namespaces/{agent_namespace}/secrets",
            _registration,
            params={"fieldSelector": f"metadata.name={_AGENT_SECRET}"},
        )

    def registration(self) -> Registration:
        if registration := self.mirror.get(_AGENT_SECRET):
            return registration
        raise self.mirror.trouble or _unregistered("does not exist")


def read_agent(kube: Kube, agent_namespace: str, reserved_accounts: frozenset[str]) -> RepoState:
    secret = AgentSecret(kube, agent_namespace)
    secret.mirror.load()
    registration = secret.registration()
    upstream, deployments = registration.deployments()
    try:
        deployments.load()
    finally:
        upstream.close()
    return registration.state(deployments.snapshot().values(), reserved_accounts)


def _unregistered(what: str) -> FleetnsError:
    remedy = "Wait for the Fleet agent to register, or check --agent-namespace."
    return FleetnsError(
        Problem(message=f"the Secret {_AGENT_SECRET} {what}", remedy=remedy, reason=Reason.UNREGISTERED)
    )


def _registration(secret: Json) -> Registration:
    data = secret.get("data") or {}
    namespace, kubeconfig = (b64decode(data.get(key, "")) for key in ("deploymentNamespace", "kubeconfig"))
    return Registration(namespace.decode(errors="replace").strip(), kubeconfig)


def _only(mapping: Json | None, wanted: Container[str]) -> Json:
    return {key: value for key, value in (mapping or {}).items() if key in wanted}


def _essentials(kind: str, obj: Json) -> Json:
    kept = (
        ("name", "namespace", "labels", "annotations")
        if kind.startswith("Cluster")
        else ("name", "namespace")
    )
    status = _only(obj.get("status"), ("commit", "webhookCommit"))
    slim = {**obj, "apiVersion": API_VERSION, "kind": kind, "metadata": _only(obj["metadata"], kept)}
    slim.pop("status", None)
    return {**slim, "status": status} if kind == "GitRepo" else slim


def _credentials(secret: Json) -> Json:
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": _only(secret["metadata"], ("name", "namespace")),
        "type": secret.get("type", ""),
        "data": _only(secret.get("data"), _SECRET_KEYS),
    }


def _deployment(obj: Json) -> Json:
    spec = _only(obj.get("spec"), _DEPLOYMENT_STATE)
    spec["options"] = _only(obj.get("spec", {}).get("options"), _DEPLOYMENT_OPTIONS)
    return {"metadata": {"name": obj["metadata"]["name"]}, "spec": spec}
