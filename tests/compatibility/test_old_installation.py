"""This release, with the CRDs and the chart's roles of version 0.1.0."""

import logging
import re
import time

import fleetns
from fleetns._sidecar import summary
from tests.compatibility.stored import HOME, documents, namespace
from tests.doctor.test_cluster import Visit
from tests.support.chart import render_chart, wait_for_roles
from tests.support.cluster import Cluster, eventually
from tests.support.gitservers import serve_http
from tests.support.scene import ENFORCE, BundleRepo, Scene, fleet_object
from tests.support.upstream import management_plane

WORKSPACE = "fleet-default"
GAPS = [
    ("NoCRDs", "namespacesummaries.* Fleet cannot deploy"),
    ("CRDOutdated", "namespacebundles.* drops .*spec.origins"),
    ("CRDOutdated", "namespacerepos.* drops .*status.notes"),
    ("Forbidden", "list, watch namespacesummaries fleetns .* no NamespaceSummary"),
    ("Forbidden", "patch namespacesummaries/status fleetns .* no NamespaceSummary"),
    ("Forbidden", "list, watch secrets fleet-agent .* which of Fleet's Clusters"),
    ("Forbidden", "list, watch helmops in fleet-default.* does not read those"),
    ("Forbidden", "list, watch bundles in fleet-default.* does not read those"),
    ("Forbidden", "list, watch bundlenamespacemappings.* does not read those"),
]


def install(cluster):
    """Returns a kubeconfig of the pod's account."""
    cluster.agent_namespace = HOME
    chart = render_chart(HOME, {"source": {"mode": "fromFleet", "fleetNamespace": WORKSPACE}})
    manifests = [*documents("roles.yaml"), *(each for each in chart if not each["kind"].endswith("Role"))]
    cluster.apply(namespace(HOME), namespace(WORKSPACE), *documents("crds.yaml"), *manifests)
    wait_for_roles(cluster, manifests)
    cluster.account("fleet-default", "*")
    return cluster.plane.kubeconfig_for(HOME, "fleetns")


def test_it_works_as_before_and_doctors_remedies_add_the_rest(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(summary, "_LOOK_AGAIN", 0.2)
    caplog.set_level(logging.INFO, "fleetns")
    repo = BundleRepo(tmp_path / "shop", "shop")
    with management_plane() as plane, serve_http(repo) as git:
        cluster = Cluster(plane)
        options = {"kubeconfig": install(cluster), "agent_namespace": HOME, "from_fleet": WORKSPACE}
        scene, ns = Scene(cluster, tmp_path), cluster.namespace()
        repo.bundle("web", ns, {ENFORCE: "baseline"})
        repo.bundle("late", cluster.unique("absent"), {"a": "1"})
        repo.commit()
        cluster.apply(fleet_object("GitRepo", repo.name, WORKSPACE, spec={"repo": git.url}))

        def written(mark):
            return {event["objectRef"]["resource"] for event in cluster.writes(mark, None)} - {"leases"}

        result = fleetns.sync(**options)
        assert (result.errors, len(result.changes)) == ((), 1)
        lacking = [each.remedy.partition("list and watch ")[2] for each in result.warnings]
        assert lacking == [f"helmops, bundles in {WORKSPACE}.", "bundlenamespacemappings in all namespaces."]
        mark = cluster.mark()
        fleetns.sync(**options)
        assert written(mark) == set()

        visit = Visit(cluster, "--installed")
        for finding, (reason, words) in zip(visit.json["findings"], GAPS, strict=True):
            assert finding["reason"] == reason and re.search(words, finding["message"])

        with fleetns.Agent(**options) as agent:
            assert agent.wait_until_ready(20)
            cluster.edit(ns, {ENFORCE: None})
            eventually(lambda: cluster.labels(ns) == {ENFORCE: "baseline"})

            def is_quiet():
                mark = cluster.mark()
                time.sleep(1)
                return written(mark) == set()

            eventually(is_quiet)
            assert scene.ready(f"{repo.name}-web")["status"] == "True"
            said = [record for record in caplog.records if "summar" in record.message.lower()]
            assert [record.levelname for record in said] == ["INFO"]

            visit.follow("crds")
            visit.grant("rights")
            eventually(lambda: cluster.get("/apis/fleetns.io/v1alpha1/namespacesummaries"))
            metadata = {"name": "fleetns", "namespace": HOME}
            cluster.apply(
                {"apiVersion": "fleetns.io/v1alpha1", "kind": "NamespaceSummary", "metadata": metadata}
            )
            filled = eventually(lambda: scene.status("fleetns", "namespacesummaries").get("status"))
            assert (filled["source"], filled["bundles"], filled["readyBundles"]) == ("fromFleet", 2, 1)
        assert Visit(cluster, "--installed").json["findings"] == []
