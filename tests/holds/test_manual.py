"""The manual's ways to hand a repo's labels over without losing one."""

import fleetns
from tests.holds.helpers import RESTRICTED, wait_for_labels, wait_for_reason
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.scene import ENFORCE


def test_a_gitrepo_that_leaves_after_keep_resources_keeps_its_labels(scene, cluster, upstream, start):
    kept, pruned, other = namespaces = [cluster.namespace() for _ in range(3)]
    for ns in namespaces:
        scene.repo.bundle(ns, ns, RESTRICTED, name=ns)
    scene.repo.commit()
    with serve_http(scene.repo) as server:
        upstream.put("Cluster", "here", spec={})
        for ns in namespaces:
            spec = {"repo": server.url, "paths": [ns], "targets": [{"clusterName": "here"}]}
            upstream.put("GitRepo", ns, spec=spec)
        start(*upstream.flags())
        for ns in namespaces:
            wait_for_reason(scene, ns, "Applied")
        upstream.patch(upstream.path("GitRepo", kept), {"spec": {"keepResources": True}})
        report = f"/apis/fleetns.io/v1alpha1/namespaces/{cluster.agent_namespace}/namespacebundles/{kept}"
        eventually(lambda: cluster.get(report)["spec"].get("keepResources"))
        for ns in (kept, pruned):
            upstream.delete(upstream.path("GitRepo", ns))
        wait_for_labels(cluster, pruned, {})
        eventually(lambda: not cluster.owners(kept, ENFORCE))
    assert cluster.labels(kept) == cluster.labels(other) == RESTRICTED


def test_after_a_switch_of_source_the_old_repo_is_released(scene, cluster, deployments):
    ns = cluster.namespace()
    cluster.account("fleet-default", "*")
    deployments.put("app", ns, RESTRICTED)
    fleetns.sync(from_agent=True, **scene.options())
    scene.repo.bundle("app", ns, RESTRICTED | {"team": "web"})
    scene.sync()
    scene.command("release", "fleet-agent")
    assert cluster.labels(ns) == RESTRICTED | {"team": "web"}
    scene.repo.bundle("app", ns, {"team": "web"})
    scene.sync()
    assert cluster.labels(ns) == {"team": "web"}
