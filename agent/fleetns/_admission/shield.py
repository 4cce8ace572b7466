"""The policy that stops the Fleet agent's namespace update from changing keys. Its CEL is in shield.yaml."""

from fleetns._admission.manifests import Manifest, manifest, policy_name, read_spec


def shield(agent_namespace: str, *, api_version: str = "v1") -> list[Manifest]:
    """A MutatingAdmissionPolicy and its binding."""
    name = policy_name("shield", agent_namespace)
    return [
        manifest("MutatingAdmissionPolicy", api_version, name, read_spec("shield", agent_namespace)),
        manifest("MutatingAdmissionPolicyBinding", api_version, name, {"policyName": name}),
    ]
