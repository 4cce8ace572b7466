"""A control plane as Fleet's management cluster, with its objects written by hand."""

import base64
from contextlib import contextmanager

import pytest

from fleetns.testing import ControlPlane
from tests.support.chart import may
from tests.support.cluster import RBAC, Cluster, eventually
from tests.support.fleet import PLURALS, fleet_crds
from tests.support.fleet.crds import small_crd
from tests.support.proxy import serve_proxy
from tests.support.scene import FLEET_API, fleet_object

BUNDLE_KINDS = {"HelmOp": "helmops", "Bundle": "bundles"}
"""What declares keys without a GitRepo."""
_LATER_KINDS = BUNDLE_KINDS | {"BundleNamespaceMapping": "bundlenamespacemappings"}


@contextmanager
def management_plane():
    with ControlPlane() as plane:
        crds = {kind: small_crd(kind, plural) for kind, plural in _LATER_KINDS.items()} | fleet_crds()
        Cluster(plane).apply(*crds.values())
        yield plane


@pytest.fixture(scope="module")
def management():
    with management_plane() as plane:
        yield plane


@pytest.fixture
def upstream(management):
    return Upstream(management)


@pytest.fixture
def proxy(management):
    with serve_proxy(management) as serving:
        yield serving


class Upstream(Cluster):
    """Its `agent_namespace` serves as the workspace, and holds the reader's account."""

    def put(self, kind, name, namespace=None, **fields):
        self.apply(fleet_object(kind, name, namespace or self.agent_namespace, **fields))

    def path(self, kind, name, namespace=None):
        plural = (PLURALS | _LATER_KINDS)[kind]
        return f"/apis/{FLEET_API}/namespaces/{namespace or self.agent_namespace}/{plural}/{name}"

    def patch(self, path, body):
        assert (
            self.plane.request("PATCH", path, body, content_type="application/merge-patch+json").status == 200
        )

    def grant(self, account, rules, namespace=None):
        """In one namespace, or in all."""
        user = f"system:serviceaccount:{self.agent_namespace}:{account}"
        kind, where = ("Role", {"namespace": namespace}) if namespace else ("ClusterRole", {})
        metadata = {"name": self.unique("grant"), **where}
        binding = {
            "roleRef": {"apiGroup": RBAC, "kind": kind, "name": metadata["name"]},
            "subjects": [{"kind": "User", "name": user}],
        }
        self.apply(
            {"apiVersion": f"{RBAC}/v1", "kind": kind, "metadata": metadata, "rules": rules},
            {"apiVersion": f"{RBAC}/v1", "kind": f"{kind}Binding", "metadata": metadata, **binding},
        )
        question = {"group": "fleet.cattle.io", **where}
        eventually(lambda: may(self, user, "list", rules[0]["resources"][0], **question))

    def reader(self, name, rules, namespace=None):
        """A kubeconfig with these rules in one namespace, and no others."""
        self.account(name)
        self.grant(name, rules, namespace or self.agent_namespace)
        return self.plane.kubeconfig_for(self.agent_namespace, name)

    def flags(self, *without, account=None):
        """With the rights of deploy/examples/upstream-rbac.yaml, but for those on these kinds."""
        account, plurals = account or self.unique("reader"), PLURALS | BUNDLE_KINDS
        kinds = [plural for kind, plural in plurals.items() if kind not in (*without, "BundleDeployment")]
        rules = [rule("fleet.cattle.io", kinds, "list", "watch"), rule("", ["secrets"], "list", "watch")]
        kubeconfig = self.reader(account, rules)
        if "BundleNamespaceMapping" not in without:
            own = rule("", ["namespaces"], "list", "watch") | {"resourceNames": [self.agent_namespace]}
            mappings = rule("fleet.cattle.io", ["bundlenamespacemappings"], "list", "watch")
            self.grant(account, [mappings] if "Namespace" in without else [mappings, own])
        return "--from-fleet", self.agent_namespace, "--upstream-kubeconfig", kubeconfig

    def register(self, cluster, proxy=None):
        """Gives the agent a new namespace of BundleDeployments, with just the rights that Fleet grants."""
        deployments = self.namespace("cluster")
        rules = [
            rule("fleet.cattle.io", ["bundledeployments"], "get", "list", "watch"),
            rule("fleet.cattle.io", ["bundledeployments/status"], "update", "patch"),
            rule("", ["secrets", "configmaps"], "get"),
        ]
        kubeconfig = self.reader(self.unique("request"), rules, deployments)
        if proxy:
            proxy.kubeconfig(kubeconfig, kubeconfig)
        cluster.apply(agent_secret(cluster, deployments, kubeconfig))
        return deployments

    def deploy(self, deployments, name, ns, labels, account="", **spec):
        options = {"defaultNamespace": ns, "namespaceLabels": labels, "serviceAccount": account}
        self.put(
            "BundleDeployment", name, deployments, spec={"deploymentID": "s-1:a", "options": options, **spec}
        )


def rule(group, resources, *verbs):
    return {"apiGroups": [group], "resources": resources, "verbs": list(verbs)}


def secret(namespace, name, values, **more):
    data = {key: base64.b64encode(value.encode()).decode() for key, value in values.items()}
    return {
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": name, "namespace": namespace},
        "data": data,
        **more,
    }


def agent_secret(cluster, deployments, kubeconfig, **more):
    """What the Fleet agent keeps of its registration."""
    values = {"kubeconfig": kubeconfig.read_text(), "deploymentNamespace": deployments, "clusterName": "c"}
    return secret(cluster.agent_namespace, "fleet-agent", values | more)
