"""What is kept of Fleet's live objects. A change to any other part, such as the status, is no news."""

from collections.abc import Container

from fleetns._bundle.embedded import telling_resources
from fleetns._bundle.nearmisses import CRITERIA
from fleetns._config.kinds import API_VERSIONS
from fleetns._config.yaml import as_parsed
from fleetns._kube.client import Json

# A workspace also holds kubeconfigs and Helm values, which are none of our business.
_SECRET_KEYS = frozenset(
    {
        *("username", "password", "ssh-privatekey", "known_hosts"),
        *("github_app_id", "github_app_installation_id", "github_app_private_key"),
        *("github", "gitlab", "gogs", "bitbucket", "bitbucket-server", "azure-username", "azure-password"),
    }
)
_METADATA = {
    **dict.fromkeys(("Cluster", "ClusterGroup"), ("labels", "annotations")),
    **dict.fromkeys(("HelmOp", "Bundle"), ("labels", "generation")),
    **dict.fromkeys(("GitRepo", "Namespace"), ("labels",)),
}
_COPIES = frozenset({"kubectl.kubernetes.io/last-applied-configuration", "objectset.rio.cattle.io/applied"})
"""Annotations that hold the whole object once more."""
_OPTIONS = frozenset(
    {
        *("namespace", "defaultNamespace", "namespaceLabels", "namespaceAnnotations", "serviceAccount"),
        *("keepResources", "paused", "labels", "helmSecretName", "kustomize", "yaml"),
        *("targets", "targetRestrictions", "targetCustomizationMode", "name", "doNotDeploy", *CRITERIA),
    }
)


def only(mapping: Json | None, wanted: Container[str]) -> Json:
    return {key: value for key, value in (mapping or {}).items() if key in wanted}


def essentials(kind: str, obj: Json) -> Json:
    metadata = only(obj["metadata"], ("name", "namespace", *_METADATA.get(kind, ())))
    if annotations := metadata.get("annotations"):
        metadata["annotations"] = only(annotations, annotations.keys() - _COPIES)
    slim = {**obj, "apiVersion": API_VERSIONS[kind], "kind": kind, "metadata": metadata}
    status = only(slim.pop("status", None), ("commit", "webhookCommit"))
    if kind == "GitRepo":
        slim["status"] = status
    elif kind == "Cluster":
        slim["spec"] = only(obj.get("spec"), ("paused", "templateValues"))
    elif kind == "Secret":
        slim["data"] = only(obj.get("data"), _SECRET_KEYS)
    elif kind in ("HelmOp", "Bundle"):
        given = obj.get("spec") or {}
        spec = _options(given)
        spec["targets"] = [_options(each or {}) for each in spec.get("targets") or ()]
        slim["spec"] = as_parsed({**spec, "resources": telling_resources(given.get("resources"))})
    return slim


def _options(given: Json) -> Json:
    """Helm's values can be large, and can hold credentials."""
    return {**only(given, _OPTIONS), "helm": only(given.get("helm"), ("repo", "chart", "version"))}
