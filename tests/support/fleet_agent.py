"""A double of the Fleet agent's namespace sync, and the shield against it."""

import pytest

from fleetns._admission.shield import shield
from fleetns._podsecurity.levels import PREFIX
from tests.support.policies import installed

NAME_LABEL = "kubernetes.io/metadata.name"


class FleetAgent:
    """Reads a namespace and writes all of it back, as `fleet-agent` by default, naming no field manager.

    Releases that filter Pod Security labels neither apply nor delete them. The others do both.
    """

    def __init__(self, cluster, *, filters_pod_security):
        self._plane = cluster.plane
        self._filters_pod_security = filters_pod_security
        self.user = cluster.account("fleet-agent")
        cluster.grant(self.user, {"apiGroups": ["*"], "resources": ["*"], "verbs": ["*"]})

    def sync(self, namespace, labels=None, annotations=None, user=None):
        """A map that is not empty replaces the namespace's. Returns the server's last answer."""
        while True:
            answer = self._request("GET", namespace, user)
            if answer.status != 200 or not (labels or annotations):
                return answer
            metadata = answer.body["metadata"]
            if labels:
                kept = {key: value for key, value in metadata["labels"].items() if self._leaves(key)}
                metadata["labels"] = kept | {key: labels[key] for key in labels if not self._leaves(key)}
            if annotations:
                metadata["annotations"] = dict(annotations)
            answer = self._request("PUT", namespace, user, answer.body)
            if answer.status != 409:
                return answer

    def _leaves(self, label):
        return label == NAME_LABEL or (self._filters_pod_security and label.startswith(PREFIX))

    def _request(self, method, namespace, user, body=None):
        path, headers = f"/api/v1/namespaces/{namespace}", {"User-Agent": "fleetagent"}
        return self._plane.request(method, path, body, user=user or self.user, headers=headers)


def install_shield(cluster):
    """A context manager, entered once the shield acts on the accounts of the cluster's agent namespace."""
    if not cluster.get("/apis/admissionregistration.k8s.io/v1beta1"):
        pytest.skip("with its default gates, this server has no MutatingAdmissionPolicy")
    return installed(cluster, shield(cluster.agent_namespace, api_version="v1beta1"))
