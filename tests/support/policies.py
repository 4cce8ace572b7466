"""Installs admission policies on a shared control plane, waits until they act, and removes them."""

from contextlib import contextmanager

from tests.support.cluster import eventually

GROUP = "admissionregistration.k8s.io"
_VERSIONS = {"Validating": "v1", "Mutating": "v1beta1"}


@contextmanager
def installed(cluster, manifests):
    """Applies the manifests and yields them as stored. The policies among them last for the block."""
    try:
        stored = cluster.apply(*manifests)
        wait_for_policies(cluster, manifests)
        yield stored
    finally:
        remove_policies(cluster, manifests)


def remove_policies(cluster, manifests):
    """A policy goes on acting for up to a second after its deletion, which is into the next test."""
    _delete_policies(cluster, manifests)
    wait_for_policies(cluster, manifests)


def _delete_policies(cluster, manifests):
    for manifest in reversed(manifests):
        if manifest["apiVersion"].startswith(GROUP):
            plural = f"{manifest['kind'].lower()}s".replace("policys", "policies")
            cluster.delete(f"/apis/{manifest['apiVersion']}/{plural}/{manifest['metadata']['name']}")


def wait_for_policies(cluster, manifests):
    """The server loads policies in the order written, so a later one that acts vouches for these."""
    for sort in _VERSIONS:
        if any(manifest["kind"] == f"{sort}AdmissionPolicy" for manifest in manifests):
            _wait_for_canary(cluster, sort)


def _wait_for_canary(cluster, sort):
    name = cluster.unique("canary")
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["configmaps"]}
    # Either sort gets the one ConfigMap of its name refused: the mutating one with an invalid label.
    policy = {"matchConstraints": {"resourceRules": [{**rule, "resourceNames": [name]}]}}
    binding = {"policyName": name}
    if sort == "Validating":
        policy["validations"] = [{"expression": "false"}]
        binding["validationActions"] = ["Deny"]
    else:
        patch = {"expression": "[JSONPatch{op: 'add', path: '/metadata/labels', value: {'!': ''}}]"}
        policy |= {
            "reinvocationPolicy": "Never",
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": patch}],
        }
    common = {"apiVersion": f"{GROUP}/{_VERSIONS[sort]}", "metadata": {"name": name}}
    canary = [
        {**common, "kind": f"{sort}AdmissionPolicy", "spec": policy},
        {**common, "kind": f"{sort}AdmissionPolicyBinding", "spec": binding},
    ]
    path = "/api/v1/namespaces/default/configmaps?dryRun=All"
    try:
        cluster.apply(*canary)
        eventually(lambda: cluster.plane.request("POST", path, {"metadata": {"name": name}}).status == 422)
    finally:
        _delete_policies(cluster, canary)
