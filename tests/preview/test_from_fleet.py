"""A preview for the Clusters of a live management cluster."""

import pytest

import fleetns
from tests.preview.helpers import by_cluster, git_repo, write

pytestmark = pytest.mark.long


def test_fleets_live_gitrepo_does_not_hide_an_edit_of_its_file(repo, upstream):
    workspace = upstream.agent_namespace
    shop = git_repo("shop", {"clusterName": "east"}, namespace=workspace, paths=["web"])
    upstream.apply(shop)
    upstream.put("Cluster", "east", spec={})
    for name in ("web", "db"):
        repo.bundle(name, name, {"a": "1"})
    write(repo, "config/shop.yaml", shop)
    repo.commit()
    repo.bundle("web", "web", {"a": "2"})
    shop["spec"]["paths"].append("db")
    write(repo, "config/shop.yaml", shop)
    live = {"from_fleet": workspace, "upstream_kubeconfig": upstream.plane.kubeconfig}
    edited, added = ("web", "a", "1", "2"), ("db", "a", None, "1")
    assert by_cluster(fleetns.compare(base="HEAD", **live)) == {"east": {edited}}
    assert by_cluster(fleetns.compare(base="HEAD", config=["config"], **live)) == {"east": {edited, added}}
