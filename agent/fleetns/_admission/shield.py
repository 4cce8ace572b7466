"""The shield's two carriers, as manifests. Their CEL is in shield.yaml and shield-webhook.yaml."""

import re
from base64 import b64encode
from collections.abc import Mapping

from fleetns._admission.manifests import Manifest, manifest, policy_name, read_spec
from fleetns._model.problems import usage

PATH = "/shield"

PROBE_MANAGER = "shield-probe"
"""The webhook answers a dry run under this field manager with one of the two warnings below."""
ACTING = "the fleetns shield is acting"
ONLY_WATCHING = "the fleetns shield changes nothing, since its sidecar is a dry run"


def shield(agent_namespace: str, *, api_version: str = "v1") -> list[Manifest]:
    """A MutatingAdmissionPolicy and its binding."""
    name = policy_name("shield", agent_namespace)
    return [
        manifest("MutatingAdmissionPolicy", api_version, name, read_spec("shield", agent_namespace)),
        manifest("MutatingAdmissionPolicyBinding", api_version, name, {"policyName": name}),
    ]


def shield_webhook(agent_namespace: str, client_config: Mapping[str, object]) -> Manifest:
    """A MutatingWebhookConfiguration."""
    webhook = {**read_spec("shield-webhook", agent_namespace), "clientConfig": dict(client_config)}
    configuration = manifest("MutatingWebhookConfiguration", "v1", policy_name("shield", agent_namespace), {})
    del configuration["spec"]
    return {**configuration, "webhooks": [webhook]}


def client_config(url: str, authority: bytes) -> dict[str, str]:
    """Of the authority's file only the certificates are taken, since it may hold a key as well."""
    parts = re.fullmatch(r"(https://[^\s/?#@]+)(/[^\s?#]*)?", url)
    if not parts:
        message = "--webhook-url must be an https URL with no user, query or fragment"
        raise usage(message, f"Write it like https://fleetns.example.com:8443{PATH}.")
    path = PATH if parts[2] in (None, "/") else parts[2]
    if not path.endswith(PATH):
        raise usage(
            f"--webhook-url does not end in {PATH}, where the sidecar serves it", "Leave the path out."
        )
    certificates = re.findall(rb"-----BEGIN CERTIFICATE-----[\w\s+/=]+-----END CERTIFICATE-----", authority)
    if not certificates:
        raise usage("--webhook-ca has no certificate", "Give it the authority's certificate, as PEM.")
    bundle = b"".join(each + b"\n" for each in certificates)
    return {"url": parts[1] + path, "caBundle": b64encode(bundle).decode()}
