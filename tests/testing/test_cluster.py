"""The helpers that every other test trusts must themselves see what happens."""

import subprocess

import pytest

from fleetns.testing import find_program
from tests.support.cluster import eventually

MERGE = "application/merge-patch+json"


def kubectl(kubeconfig, *args):
    command = [find_program("kubectl"), f"--kubeconfig={kubeconfig}", *args]
    return subprocess.run(command, capture_output=True, text=True, check=False)


def test_edits_show_in_keys_and_owners(cluster):
    ns = cluster.namespace(labels={"a": "1", "b": "2"}, annotations={"note": "x"}, manager="first")
    cluster.edit(ns, labels={"a": None, "c": "3"}, manager="second")
    assert (cluster.labels(ns), cluster.annotations(ns)) == ({"b": "2", "c": "3"}, {"note": "x"})
    assert [cluster.owners(ns, key) for key in ("a", "c", "note")] == [set(), {"second"}, {"first"}]
    cluster.remove_namespace(ns)
    assert cluster.get(f"/api/v1/namespaces/{ns}") is None


def test_an_account_has_just_the_rights_asked_for(cluster):
    mine, theirs = cluster.namespace(), cluster.namespace()

    def statuses(user):
        patches = [
            cluster.plane.request("PATCH", f"/api/v1/namespaces/{ns}", {}, content_type=MERGE, user=user)
            for ns in (mine, theirs)
        ]
        body = {"metadata": {"name": cluster.unique("new")}}
        return [
            a.status for a in (*patches, cluster.plane.request("POST", "/api/v1/namespaces", body, user=user))
        ]

    assert statuses(cluster.account("nobody")) == [403, 403, 403]
    assert statuses(cluster.account("tenant", may_patch=[mine])) == [200, 403, 403]
    assert statuses(cluster.account("platform", may_patch="*", may_create=True)) == [200, 200, 201]


def test_writes_are_those_of_others_without_dry_runs(cluster):
    ns = cluster.namespace()
    user = cluster.account("tenant", may_patch=[ns])
    kubeconfig = cluster.plane.kubeconfig_for(cluster.agent_namespace, "tenant")
    mark = cluster.mark()
    cluster.edit(ns, labels={"own": "set-up"})
    assert kubectl(kubeconfig, "label", "namespace", ns, "dry=run", "--dry-run=server").returncode == 0
    assert kubectl(kubeconfig, "label", "namespace", ns, "by=tenant").returncode == 0
    assert (
        kubectl(cluster.plane.kubeconfig, "label", "namespace", ns, "by=admin", "--overwrite").returncode == 0
    )
    assert [event["user"]["username"] for event in cluster.writes(mark)] == [user, "admin"]


def test_a_custom_kind_can_follow_its_definition_at_once(cluster):
    group = f"{cluster.unique('g')}.example.com"
    cluster.apply(f"""
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {{name: things.{group}}}
spec:
  group: {group}
  scope: Namespaced
  names: {{kind: Thing, plural: things}}
  versions: [{{name: v1, served: true, storage: true, schema: {{openAPIV3Schema: {{type: object}}}}}}]
---
apiVersion: {group}/v1
kind: Thing
metadata: {{name: one}}
""")
    assert cluster.get(f"/apis/{group}/v1/namespaces/default/things/one")["kind"] == "Thing"


def test_a_refused_apply_fails_the_test(cluster):
    with pytest.raises(AssertionError, match="Invalid"):
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "Not_A_Name"}})


def test_eventually_returns_the_value_or_gives_up():
    assert eventually(iter([None, 0, "there"]).__next__) == "there"
    with pytest.raises(AssertionError, match="still False"):
        eventually(lambda: False, timeout=0)
