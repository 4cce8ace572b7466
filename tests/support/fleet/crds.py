"""Fleet's CRDs: the real ones where a copy lies beside the checkout, else small ones of our own."""

import yaml

from tests.support.scene import ROOT

REAL_DATA = ROOT.parent / "shared" / "data"
PLURALS = {
    "GitRepo": "gitrepos",
    "Policy": "policies",
    "GitRepoRestriction": "gitreporestrictions",
    "Cluster": "clusters",
    "ClusterGroup": "clustergroups",
    "BundleDeployment": "bundledeployments",
}


def fleet_crds():
    """By kind."""
    real = REAL_DATA / "fleet-crds.yaml"
    if not real.is_file():
        return small_crds()
    documents = filter(None, yaml.load_all(real.read_text(), yaml.CSafeLoader))
    return {kind: crd for crd in documents if (kind := crd["spec"]["names"]["kind"]) in PLURALS}


def small_crds():
    return {kind: small_crd(kind, plural) for kind, plural in PLURALS.items()}


def small_crd(kind, plural):
    version = {
        "name": "v1alpha1",
        "served": True,
        "storage": True,
        "subresources": {"status": {}},
        "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": f"{plural}.fleet.cattle.io"},
        "spec": {
            "group": "fleet.cattle.io",
            "scope": "Namespaced",
            "names": {"kind": kind, "plural": plural},
            "versions": [version],
        },
    }
