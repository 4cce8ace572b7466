"""The Helm chart, rendered by the real helm and applied to the control plane."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path

import yaml

from fleetns.testing import find_program
from tests.support.cluster import eventually
from tests.support.policies import wait_for_policies

DEPLOY = Path(__file__).parents[2] / "deploy"
RELEASED_CHART = Path(__file__).parents[1] / "compatibility/0.1.0/chart"
IMAGE = "registry.example.com/fleetns:0.1.0"

EXTRAS = {
    "extraEnv": [
        {"name": "PROXY_CA_BUNDLE", "valueFrom": {"secretKeyRef": {"name": "proxy", "key": "ca"}}},
        {"name": "NODE", "valueFrom": {"fieldRef": {"fieldPath": "spec.nodeName"}}},
    ],
    "extraVolumes": [
        {
            "name": "trust",
            "configMap": {"name": "trust", "items": [{"key": "a", "path": "b", "mode": 0o444}]},
        },
        {"name": "keys", "secret": {"secretName": "keys", "defaultMode": 0o440, "optional": False}},
        {"name": "cache", "emptyDir": {"sizeLimit": "1024Mi", "medium": ""}},
    ],
    "extraVolumeMounts": [
        {"name": "trust", "mountPath": "/etc/trust.pem", "subPath": "b", "readOnly": True},
        {"name": "keys", "mountPath": "/etc/keys"},
    ],
}


class ChartError(Exception):
    """What helm said when it refused the values."""


def render_chart(namespace, values):
    """Everything but the CRDs. The image and the version of mutating policies are filled in."""
    command = ["template", "fleetns", DEPLOY / "chart", "--namespace", namespace, "--values", "-"]
    helm = subprocess.run(
        [find_program("helm"), *command],
        input=json.dumps({"image": IMAGE, "mutatingPolicyVersion": "v1beta1", **values}),
        capture_output=True,
        text=True,
    )
    if helm.returncode:
        raise ChartError(helm.stderr)
    return [document for document in yaml.safe_load_all(helm.stdout) if document]


def install_chart(cluster, values=None):
    """Returns a kubeconfig of the pod's account, once the chart's roles and policies act.

    Policies touch only the cluster's own agent namespace. `remove_policies` takes them away.
    """
    manifests = render_chart(cluster.agent_namespace, values or {})
    account = "fleetns" if (values or {}).get("placement", "standalone") == "standalone" else "fleet-agent"
    cluster.apply(*(path.read_text() for path in sorted((DEPLOY / "crds").glob("*.yaml"))), *manifests)
    cluster.account(account)
    wait_for_roles(cluster, manifests)
    wait_for_policies(cluster, manifests)
    return cluster.plane.kubeconfig_for(cluster.agent_namespace, account)


def wait_for_roles(cluster, manifests):
    def place(manifest):
        return manifest["metadata"].get("namespace", ""), manifest["metadata"]["name"]

    roles = {place(m): m["rules"][0] for m in manifests if m["kind"] in ("Role", "ClusterRole")}
    for binding in (m for m in manifests if m["kind"].endswith("RoleBinding")):
        rule, subject = roles[place(binding)], binding["subjects"][0]
        user = subject["name"]
        if subject["kind"] == "ServiceAccount":
            user = f"system:serviceaccount:{subject['namespace']}:{user}"
        question = {
            "verb": rule["verbs"][0],
            "resource": rule["resources"][0],
            "group": rule["apiGroups"][0],
            "name": rule.get("resourceNames", [""])[0],
            "namespace": place(binding)[0],
        }
        eventually(lambda user=user, question=question: may(cluster, user, **question))


def may(cluster, user, verb, resource, **attributes):
    """Asks the server's authorizer."""
    resource, _, subresource = resource.partition("/")
    attributes |= {"verb": verb, "resource": resource, "subresource": subresource}
    review = {"spec": {"user": user, "resourceAttributes": attributes}}
    answer = cluster.plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
    return answer.body["status"]["allowed"]


@contextmanager
def helm_release(cluster, directory):
    """Yields a function that runs `helm upgrade --install`, without the CRDs, and returns the notes."""

    def helm(*args, values=None):
        where = "--kubeconfig", cluster.plane.kubeconfig, "--namespace", cluster.agent_namespace
        done = subprocess.run(
            [find_program("helm"), *args, *where],
            input=json.dumps(values),
            env={"HOME": str(directory)},
            capture_output=True,
            text=True,
        )
        if done.returncode:
            raise ChartError(done.stderr)
        return done.stdout

    def upgrade(values, *flags, chart=DEPLOY / "chart"):
        given = () if values is None else ("--values", "-")
        # Fetching the server's schemas would double Helm's time. Other tests validate the manifests.
        quick = "--skip-crds", "--disable-openapi-validation"
        return helm("upgrade", "--install", "fleetns", chart, *quick, *given, *flags, values=values)

    try:
        yield upgrade
    finally:
        helm("uninstall", "fleetns", "--ignore-not-found")
