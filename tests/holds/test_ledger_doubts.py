"""Where the ledger is lost, unreadable or at odds with the namespace, nothing is guessed."""

import pytest

import fleetns
from tests.holds.helpers import RESTRICTED, assert_held, holds, sync, sync_configuration, written
from tests.support.chart import install_chart
from tests.support.scene import ENFORCE, fleet_object, impersonated, install_crds
from tests.support.upstream import rule

TEAM = {"team": "web"}


def writers(cluster, mark):
    return {impersonated(event) for event in cluster.writes(mark)}


def delete_account(cluster, name):
    cluster.delete(f"/api/v1/namespaces/{cluster.agent_namespace}/serviceaccounts/{name}")


@pytest.fixture
def ns(scene, cluster):
    """The account `tenant` may write it. A bundle without keys keeps the repo from being empty."""
    ns = cluster.namespace()
    cluster.account("tenant", [ns])
    scene.repo.bundle("keyless", ns)
    return ns


class TestWithTheLedgerLost:
    def delete_bundle_and_ledger(self, scene):
        scene.repo.remove("app")
        scene.repo.commit()
        scene.cluster.delete(f"/api/v1/namespaces/{scene.cluster.agent_namespace}/configmaps")
        return scene.cluster.mark()

    @pytest.mark.parametrize("stronger", ["fleetns itself", "fleet-default"])
    def test_a_deleted_bundle_is_not_pruned_as_a_fallback_account(self, scene, cluster, ns, stronger):
        if stronger == "fleet-default":
            cluster.account("fleet-default", "*")
        scene.repo.bundle("app", ns, RESTRICTED, serviceAccount="tenant")
        sync(scene)
        delete_account(cluster, "tenant")
        mark = self.delete_bundle_and_ledger(scene)
        for _ in range(2):
            result = sync(scene)
            assert (written(cluster, mark), cluster.labels(ns)) == ([], RESTRICTED)
            assert_held(result, ns, ENFORCE)

    def test_nor_as_a_gitrepos_account_that_a_policy_lets_bundles_replace(self, scene, cluster, ns):
        cluster.account("deployer", "*")
        replacement = {"clusterSelector": {}, "serviceAccount": "tenant"}
        scene.repo.bundle("app", ns, RESTRICTED, targetCustomizations=[replacement])
        scene.repo.commit()
        policy = fleet_object("Policy", "accounts", allowedServiceAccounts=["deployer", "tenant"])
        documents, mark = (scene.repo.git_repo(serviceAccount="deployer"), policy), cluster.mark()
        sync_configuration(scene, *documents)
        assert writers(cluster, mark) == {"tenant"}
        mark = self.delete_bundle_and_ledger(scene)
        result = sync_configuration(scene, *documents)
        assert written(cluster, mark) == []
        assert_held(result, ns, ENFORCE)

    @pytest.mark.parametrize("fixed_by", ["GitRepo", "Policy", "--service-account"])
    def test_it_is_pruned_as_an_account_that_the_repo_fixes(self, scene, cluster, ns, fixed_by):
        cluster.account("fleet-default", "*")
        scene.repo.bundle("app", ns, RESTRICTED)
        scene.repo.commit()
        documents = [scene.repo.git_repo(serviceAccount="tenant" if fixed_by == "GitRepo" else "")]
        if fixed_by == "Policy":
            documents.append(fleet_object("Policy", "accounts", gitRepo={"defaultServiceAccount": "tenant"}))
        options = {"service_account": "tenant" if fixed_by == "--service-account" else None}
        sync_configuration(scene, *documents, **options)
        mark = self.delete_bundle_and_ledger(scene)
        sync_configuration(scene, *documents, **options)
        assert (cluster.labels(ns), writers(cluster, mark)) == ({}, {"tenant"})


@pytest.mark.parametrize("labels", [TEAM, {"team": "shop"}], ids=["alone", "with a new value"])
class TestAChangeOfAccount:
    def change_and_delete(self, scene, ns, account, labels):
        """Returns the accounts that the deleted bundle was pruned as."""
        for named, declared in (("tenant", TEAM), (account, labels)):
            scene.repo.bundle("app", ns, declared, serviceAccount=named)
            sync(scene)
        scene.repo.remove("app")
        mark = scene.cluster.mark()
        assert (sync(scene).errors, scene.cluster.labels(ns)) == ((), {})
        return writers(scene.cluster, mark)

    def test_to_one_that_is_missing_is_not_recorded(self, scene, ns, labels):
        assert self.change_and_delete(scene, ns, "tenatn", labels) == {"tenant"}

    def test_to_one_without_rights_is_not_recorded(self, scene, cluster, ns, labels):
        cluster.account("powerless")
        assert self.change_and_delete(scene, ns, "powerless", labels) == {"tenant"}

    def test_to_one_that_may_write_is_recorded(self, scene, cluster, ns, labels):
        cluster.account("successor", [ns])
        assert self.change_and_delete(scene, ns, "successor", labels) == {"successor"}


def wipe_managed_fields(cluster, ns):
    patch, path = {"metadata": {"managedFields": [{}]}}, f"/api/v1/namespaces/{ns}"
    answer = cluster.plane.request("PATCH", path, patch, content_type="application/merge-patch+json")
    assert "managedFields" not in answer.body["metadata"]


def create_again(cluster, ns):
    backup = {"metadata": {"name": ns, "labels": cluster.labels(ns)}}
    cluster.remove_namespace(ns)
    answer = cluster.plane.request("POST", "/api/v1/namespaces", backup, params={"fieldManager": "velero"})
    assert answer.status == 201


@pytest.mark.parametrize("ended_by", ["clearing it", "release"])
@pytest.mark.parametrize("syncs_first", [False, True], ids=["dropped at once", "dropped after a sync"])
@pytest.mark.parametrize("restore", [wipe_managed_fields, create_again])
def test_a_key_dropped_from_a_restored_namespace_is_reported_until_somebody_acts(
    scene, cluster, ns, restore, syncs_first, ended_by
):
    install_crds(cluster)
    privileged, bundle = {ENFORCE: "privileged"}, f"{scene.repo.name}-app"
    scene.repo.bundle("app", ns, TEAM | privileged)
    sync(scene)
    restore(cluster, ns)
    if syncs_first:
        sync(scene)
    scene.repo.bundle("app", ns, TEAM)
    for _ in range(3):
        result = sync(scene)
        assert (cluster.labels(ns), scene.ready(bundle)["reason"]) == (TEAM | privileged, "PruneHeld")
        assert_held(result, ns, ENFORCE)

    if ended_by == "release":
        fleetns.release(scene.repo.name, bundle=bundle, **scene.options())
    else:
        cluster.edit(ns, {ENFORCE: None})
    assert (holds(sync(scene), ns), scene.ready(bundle)["reason"]) == ([], "Applied")
    assert cluster.labels(ns) == (TEAM | privileged if ended_by == "release" else TEAM)


class TestWithNoRightToTheLedgerInKubeSystem:
    @pytest.mark.parametrize("syncs_first", [False, True], ids=["dropped at once", "dropped after a sync"])
    def test_a_level_that_may_be_owed_is_held_and_later_given_back(self, scene, cluster, syncs_first):
        ns, baseline = cluster.namespace(labels=RESTRICTED), {ENFORCE: "baseline"}
        cluster.agent_namespace = home = cluster.unique("later")
        scene.repo.bundle("app", ns, TEAM | baseline)
        sync(scene)
        cluster.apply({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": home}})
        kubeconfig = install_chart(cluster)
        if syncs_first:
            sync(scene, kubeconfig=kubeconfig)
        scene.repo.bundle("app", ns)
        for _ in range(2):
            result = sync(scene, kubeconfig=kubeconfig)
            assert cluster.labels(ns) == baseline
            assert_held(result, ns, ENFORCE)
        assert any("kube-system" in str(hold) for hold in holds(result, ns))

        ledger = rule("", ["configmaps"], "get", "list", "watch", "update", "delete")
        cluster.grant(f"system:serviceaccount:{home}:fleetns", ledger)
        assert sync(scene, kubeconfig=kubeconfig).errors == ()
        assert cluster.labels(ns) == RESTRICTED

    def test_an_ordinary_install_prunes_the_levels_that_it_wrote(self, scene, cluster, ns):
        kubeconfig = install_chart(cluster)
        for labels in (RESTRICTED, {}):
            scene.repo.bundle("app", ns, labels)
            result = sync(scene, kubeconfig=kubeconfig)
            assert (cluster.labels(ns), holds(result, ns), result.errors) == (labels, [], ())
