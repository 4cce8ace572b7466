"""Version 0.1.0 had only GitRepos, so one may be named as the repos of other kinds are now."""

import fleetns
from tests.compatibility.stored import HOME
from tests.compatibility.test_old_installation import WORKSPACE, install
from tests.support.cluster import Cluster
from tests.support.gitservers import serve_http
from tests.support.scene import BundleRepo, fleet_object
from tests.support.upstream import management_plane

MANAGERS = {
    "helmop.a": "fleetns/helmop.a/helmop-a-old-4a31f146",
    "bundle.b": "fleetns/bundle.b/bundle-b-old-354fb386",
    "mapped.c.d": "fleetns/mapped.c.d/mapped-c-d-old-10608603",
}
"""By the GitRepo's name, as that version wrote them."""


def test_with_the_released_roles_they_keep_their_managers_and_prune_a_deleted_bundle(tmp_path):
    repo = BundleRepo(tmp_path / "shop", "shop")
    with management_plane() as plane, serve_http(repo) as git:
        cluster = Cluster(plane)
        options = {"kubeconfig": install(cluster), "agent_namespace": HOME, "from_fleet": WORKSPACE}
        ns = cluster.namespace()
        repo.bundle("web", ns, {"stays": "1"})
        repo.bundle("old", ns, {"goes": "1"})
        repo.commit()
        cluster.apply(
            *(fleet_object("GitRepo", each, WORKSPACE, spec={"repo": git.url}) for each in MANAGERS)
        )
        assert fleetns.sync(**options).errors == ()
        assert cluster.owners(ns, "goes") == set(MANAGERS.values())

        repo.remove("old")
        repo.commit()
        fleetns.sync(**options)
        assert cluster.labels(ns) == {"stays": "1"}
