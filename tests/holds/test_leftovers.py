"""--prune-leftovers removes a key only when all that might declare it has been read."""

import pytest

import fleetns
from tests.holds.helpers import (
    outlast,
    replace_with_submodule,
    sync_configuration,
    version,
    wait_for_labels,
)
from tests.support.gitservers import serve_http
from tests.support.scene import fleet_object
from tests.support.upstream import BUNDLE_KINDS
from tests.support.webhooks import delivery

OURS = {"ours": "1"}
FLEETS = {"declared": "1", "leftover": "1"}


@pytest.fixture
def ns(scene, cluster):
    ns = cluster.namespace(labels=FLEETS, manager="fleetagent")
    scene.repo.bundle("app", ns, OURS)
    scene.repo.commit()
    return ns


@pytest.fixture
def sync_from_fleet(scene, upstream, ns):
    def sync(*without):
        _, workspace, _, kubeconfig = upstream.flags(*without)
        options = {"from_fleet": workspace, "upstream_kubeconfig": kubeconfig, **scene.options()}
        return fleetns.sync(prune_leftovers=True, **options)

    with serve_http(scene.repo) as server:
        upstream.put("GitRepo", scene.repo.name, spec={"repo": server.url})
        yield sync


def declaring(ns, where):
    """The spec of a HelmOp or a Bundle that gives the namespace the label `declared`."""
    spec = {
        "defaultNamespace": ns,
        "helm": {"repo": "oci://charts.test/app"},
        "targets": [{"clusterSelector": {}}],
    }
    (spec["targets"][0] if where == "in a target" else spec)["namespaceLabels"] = {"declared": "1"}
    return spec


def remedies(result, ns):
    """Of the warnings that say why the key `leftover` stays."""
    return [each.remedy for each in result.warnings if each.namespace == ns and "leftover" in each.message]


@pytest.mark.parametrize("kind", BUNDLE_KINDS)
class TestHelmOpsAndBundles:
    @pytest.mark.parametrize("where", ["at the top", "in a target"])
    def test_a_live_one_keeps_what_it_declares(self, cluster, upstream, sync_from_fleet, ns, kind, where):
        upstream.put(kind, "chart", spec=declaring(ns, where))
        assert sync_from_fleet().errors == ()
        assert cluster.labels(ns) == {**OURS, "declared": "1"}

    def test_one_in_a_file_keeps_what_it_declares(self, scene, cluster, ns, kind):
        chart = fleet_object(kind, "chart", spec=declaring(ns, "at the top"))
        assert sync_configuration(scene, scene.repo.git_repo(), chart, prune_leftovers=True).errors == ()
        assert cluster.labels(ns) == {**OURS, "declared": "1"}

    def test_without_the_right_to_list_them_every_leftover_stays(self, cluster, sync_from_fleet, ns, kind):
        result = sync_from_fleet(kind)
        assert (cluster.labels(ns), result.errors) == (OURS | FLEETS, ())
        assert any(kind.lower() in remedy.lower() for remedy in remedies(result, ns)), result
        sync_from_fleet()
        assert cluster.labels(ns) == OURS


@pytest.mark.parametrize("flag", ["--path", "--name"])
def test_they_stay_while_a_flag_leaves_bundles_unread(scene, cluster, ns, flag):
    other = scene.new_repo()
    (scene.repo if flag == "--path" else other).bundle("unread", ns, {"declared": "1"})
    other.bundle("keyless", ns)
    other.commit()
    scene.repo.commit()
    documents = scene.repo.git_repo(), other.git_repo()
    narrowed = {"paths": ["app"]} if flag == "--path" else {"name": scene.repo.name}
    result = sync_configuration(scene, *documents, prune_leftovers=True, **narrowed)
    assert cluster.labels(ns) == OURS | FLEETS
    assert any(flag in remedy for remedy in remedies(result, ns)), result
    sync_configuration(scene, *documents, prune_leftovers=True)
    assert cluster.labels(ns) == {**OURS, "declared": "1"}


def test_naming_the_only_gitrepo_leaves_nothing_unread(scene, cluster, ns):
    sync_configuration(scene, scene.repo.git_repo(), name=scene.repo.name, prune_leftovers=True)
    assert cluster.labels(ns) == OURS


def test_they_stay_while_the_repo_has_a_submodule(scene, cluster, ns):
    replace_with_submodule(scene, "vendor")
    result = sync_configuration(scene, scene.repo.git_repo(), prune_leftovers=True)
    assert cluster.labels(ns) == OURS | FLEETS
    assert any(remedies(result, ns)), result


def test_a_key_that_fleet_writes_from_a_commit_not_yet_fetched_is_no_leftover(scene, cluster, start, ns):
    with serve_http(scene.repo) as server:
        git_repo = scene.repo.git_repo(repo=server.url, pollingInterval="1h")
        cluster.edit(ns, dict.fromkeys(FLEETS))
        sidecar = start(*scene.configure(git_repo), "--prune-leftovers", delay=1)
        wait_for_labels(cluster, ns, OURS)
        scene.repo.bundle("app", ns, {**OURS, "declared": "1"})
        scene.repo.commit()
        since = version(cluster, ns)
        cluster.edit(ns, FLEETS, manager="fleetagent")
        outlast(1)
        sidecar.deliver(*delivery("github", server.url, secret=None))
        wait_for_labels(cluster, ns, {**OURS, "declared": "1"})
    assert all("declared" in labels for labels in cluster.label_history(ns, since))
