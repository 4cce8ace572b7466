"""Each clause of the pod contract, broken once."""

import pytest

from tests.support.chart import EXTRAS, render_chart
from tests.support.cluster import Cluster
from tests.support.pods import create_pod, find, pod_of
from tests.support.policies import installed

OTHER = {"name": "other", "image": "other"}
EXEC = {"exec": {"command": ["true"]}}
TOKEN = {"name": "kube-api-access-x", "projected": {"sources": [{"serviceAccountToken": {"path": "token"}}]}}
TOKEN_PATH = "/var/run/secrets/kubernetes.io/serviceaccount"
SANDBOX = "containers.0.securityContext"
REMOVE = object()

BREACHES = [
    ("one container", {"containers.+": OTHER}),
    ("one container", {"initContainers": [OTHER]}),
    ("the image", {"containers.0.image": "other"}),
    ("chart's command", {"containers.0.command": ["sh"]}),
    ("chart's command", {"containers.0.args.+": "--allow-empty"}),
    ("chart's command", {"containers.0.args": REMOVE}),
    ("chart's command", {"containers.0.workingDir": "/tmp"}),
    ("chart's command", {"containers.0.lifecycle": {"postStart": EXEC}}),
    *(("chart's command", {f"containers.0.{p}Probe": EXEC}) for p in ("startup", "liveness", "readiness")),
    ("the environment", {"containers.0.env.+": {"name": "PYTHONPATH", "value": "/tmp"}}),
    ("the environment", {"containers.0.env.0.value": "Asia/Tokyo"}),
    ("the environment", {"containers.0.env.1.valueFrom.secretKeyRef.name": "fleet-agent"}),
    ("the environment", {"containers.0.env.2.valueFrom": {"configMapKeyRef": {"name": "a", "key": "b"}}}),
    ("the environment", {"containers.0.envFrom": [{"configMapRef": {"name": "other"}}]}),
    ("never as root", {f"{SANDBOX}.runAsNonRoot": False}),
    ("never as root", {f"{SANDBOX}.runAsUser": 0}),
    ("never as root", {SANDBOX: REMOVE}),
    ("read-only root", {f"{SANDBOX}.readOnlyRootFilesystem": REMOVE}),
    ("no capabilities", {f"{SANDBOX}.allowPrivilegeEscalation": REMOVE}),
    ("no capabilities", {f"{SANDBOX}.allowPrivilegeEscalation": True, f"{SANDBOX}.privileged": True}),
    ("no capabilities", {f"{SANDBOX}.capabilities.drop": ["NET_RAW"]}),
    ("no capabilities", {f"{SANDBOX}.capabilities.add": ["NET_ADMIN"]}),
    ("seccomp", {f"{SANDBOX}.seccompProfile.type": "Unconfined"}),
    *(("its host", {field: True}) for field in ("hostNetwork", "hostPID", "hostIPC")),
    ("its host", {"containers.0.ports.0.hostPort": 8090}),
    ("cluster's DNS", {"hostAliases": [{"ip": "127.0.0.1", "hostnames": ["git.example.com"]}]}),
    ("cluster's DNS", {"dnsConfig": {"searches": ["example.com"]}}),
    ("chart's volumes", {"volumes.+": {"name": "host", "hostPath": {"path": "/"}}}),
    ("chart's volumes", {"volumes.1": {"name": "fleetns-tmp", "hostPath": {"path": "/"}}}),
    ("chart's volumes", {"volumes.0.configMap.name": "other"}),
    ("chart's volumes", {"volumes.0.configMap.items": [{"key": "documents.yaml", "path": "only.yaml"}]}),
    ("chart's volumes", {"volumes.2.secret.secretName": "fleet-agent"}),
    ("chart's volumes", {"volumes.3.secret.secretName": "fleet-agent"}),
    ("chart's volumes", {"volumes.4.configMap.items": REMOVE}),
    ("chart's volumes", {"volumes.5.secret.secretName": "fleet-agent"}),
    ("chart's volumes", {"volumes.6": {"name": "cache", "hostPath": {"path": "/"}}}),
    ("chart's volumes", {"volumes.+": TOKEN | {"projected": {"sources": [{"secret": {"name": "other"}}]}}}),
    ("mounts", {"containers.0.volumeMounts.0": REMOVE}),
    ("mounts", {"containers.0.volumeMounts.4.subPath": REMOVE}),
    ("mounts", {"containers.0.volumeMounts.0.subPath": "empty"}),
    ("mounts", {"containers.0.volumeMounts.+": {"name": "fleetns-config", "mountPath": "/opt"}}),
    (
        "mounts",
        {"volumes.+": TOKEN, "containers.0.volumeMounts.+": {"name": TOKEN["name"], "mountPath": "/opt"}},
    ),
]


@pytest.fixture(scope="module")
def cluster(plane):
    return Cluster(plane)


@pytest.fixture(scope="module")
def deployment(cluster):
    source = {"mode": "fromFleet", "fleetNamespace": "fleet-default", "upstreamKubeconfigSecret": "upstream"}
    values = {"podContract": {"enabled": True}, "env": {"TZ": "UTC"}, "source": source}
    values |= EXTRAS | {"shield": {"webhook": {"enabled": True}}}
    manifests = render_chart(cluster.agent_namespace, values)
    with installed(cluster, manifests):
        yield find(manifests, "Deployment")


def edited(deployment, edits):
    """The Deployment's pod, with values set by dotted path within its spec. `+` appends."""
    pod = pod_of(deployment)
    for path, value in edits.items():
        *parents, last = (int(step) if step.isdigit() else step for step in path.split("."))
        target = pod["spec"]
        for step in parents:
            target = target[step]
        if last == "+":
            target.append(value)
        elif value is REMOVE:
            del target[last]
        else:
            target[last] = value
    return pod


def refusal(answer):
    assert answer.status == 422, answer.body
    return answer.body["message"].partition("denied request: ")[2]


def patch(cluster, path, body):
    return cluster.plane.request("PATCH", path, body, content_type="application/strategic-merge-patch+json")


def pod_path(pod):
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"


def test_the_charts_pod_is_admitted_with_its_token(cluster, deployment):
    edits = {
        "volumes.+": TOKEN,
        "containers.0.volumeMounts.+": {"name": TOKEN["name"], "mountPath": TOKEN_PATH},
    }
    assert create_pod(cluster, edited(deployment, edits)).status == 201


@pytest.mark.parametrize(("clause", "edits"), BREACHES, ids=["&".join(edits) for _, edits in BREACHES])
def test_a_breach_is_refused_by_its_clause(cluster, deployment, clause, edits):
    assert clause in refusal(create_pod(cluster, edited(deployment, edits)))


def test_a_running_pod_cannot_be_changed_into_another(cluster, deployment):
    path = pod_path(create_pod(cluster, pod_of(deployment)).body)
    assert "the image" in refusal(
        patch(cluster, path, {"spec": {"containers": [OTHER | {"name": "fleetns"}]}})
    )
    debug = {"spec": {"ephemeralContainers": [OTHER]}}
    assert "ephemeral" in refusal(patch(cluster, f"{path}/ephemeralcontainers", debug))


def test_the_pod_from_before_an_upgrade_can_still_be_labelled(plane):
    cluster = Cluster(plane)
    manifests = render_chart(cluster.agent_namespace, {"podContract": {"enabled": True}})
    old = edited(find(manifests, "Deployment"), {"containers.0.image": "older"})
    path = pod_path(create_pod(cluster, old).body)
    with installed(cluster, manifests):
        assert "the image" in refusal(create_pod(cluster, old))
        assert patch(cluster, path, {"metadata": {"labels": {"draining": "yes"}}}).status == 200


def test_other_accounts_and_namespaces_are_not_judged(cluster, deployment):
    fleets = {"serviceAccountName": "fleet-agent", "containers.+": OTHER}
    assert create_pod(cluster, edited(deployment, fleets)).status == 201
    assert create_pod(cluster, edited(deployment, {"containers.+": OTHER}), cluster.namespace()).status == 201


@pytest.mark.usefixtures("deployment")
def test_fleetns_writes_its_ledger_and_no_other_configmap(cluster):
    def request(method, name, body=None):
        path = f"/api/v1/namespaces/{cluster.agent_namespace}/configmaps{name}"
        user = f"system:serviceaccount:{cluster.agent_namespace}:fleetns"
        return cluster.plane.request(method, path, body, user=user)

    ledger = {"metadata": {"name": "fleetns-ledger-a"}}
    assert request("POST", "", ledger).status == 201
    assert request("PUT", "/fleetns-ledger-a", ledger | {"data": {"a": "b"}}).status == 200
    assert request("DELETE", "/fleetns-ledger-a").status == 200
    assert "but its ledger" in refusal(request("POST", "", {"metadata": {"name": "known-hosts"}}))
    assert "but its ledger" in refusal(
        request("PUT", "/fleetns-config", {"metadata": {"name": "fleetns-config"}})
    )
    assert "but its ledger" in refusal(request("DELETE", "/fleetns-config"))
