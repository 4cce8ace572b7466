"""HelmOps, plain Bundles and BundleNamespaceMappings reach this cluster just where Fleet sends them."""

import json
import tarfile
import threading
import time
from contextlib import ExitStack
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import pytest

import fleetns
from tests.support.cluster import eventually
from tests.support.fleet.interface import AGENT_BUNDLE, CLUSTER_NAME, REPO_LABEL
from tests.support.fleet.programs import WORKSPACE
from tests.support.fleet.real import RealFleet
from tests.support.gitservers import serve_http
from tests.support.scene import ENFORCE, FLEET_API, fleet_object

HERE, ELSEWHERE = {"clusterName": CLUSTER_NAME}, {"clusterName": "elsewhere"}
SHARED = {"share": "yes"}


@pytest.fixture
def chart(fleet, tmp_path):
    """The URL of one, while Fleet's controller for HelmOps runs."""
    if not isinstance(fleet, RealFleet):
        pytest.skip("the double has no HelmOps, Bundles or mappings")
    (tmp_path / "Chart.yaml").write_text("apiVersion: v2\nname: app\nversion: 1.0.0\n")
    with tarfile.open(tmp_path / "app.tgz", "w:gz") as archive:
        archive.add(tmp_path / "Chart.yaml", "app/Chart.yaml")
    handler = partial(SimpleHTTPRequestHandler, directory=tmp_path)
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server, ExitStack() as stack:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        stack.callback(server.shutdown)
        stack.callback(fleet.programs.start_helmops().stop)
        yield f"http://127.0.0.1:{server.server_port}/app.tgz"


@pytest.fixture
def team(cluster, fleet, chart):
    """A namespace of the management cluster. Afterwards, all that the scenario gave Fleet is removed."""
    name = cluster.namespace("team")
    yield name
    for plural in ("helmops", "bundles", "gitrepos", "policies", "bundlenamespacemappings", "clustergroups"):
        for where in (WORKSPACE, name):
            path = f"/apis/{FLEET_API}/namespaces/{where}/{plural}"
            for each in (cluster.get(path) or {"items": []})["items"]:
                if each["metadata"]["name"] != AGENT_BUNDLE:
                    cluster.plane.request("DELETE", f"{path}/{each['metadata']['name']}")
    eventually(lambda: fleet.deployments().keys() == {AGENT_BUNDLE}, timeout=90)


def test_fleetns_reads_the_bundles_that_fleet_delivers(scene, cluster, fleet, chart, team):
    ns, other, repo = cluster.namespace(), cluster.namespace(), scene.repo
    cluster.account("tenant", "*")

    def put(kind, case, where=WORKSPACE, object_labels=None, **spec):
        name = f"{kind.lower()}-{case}"
        content = {"helm": {"chart": chart}} if kind == "HelmOp" else {}
        spec = {"defaultNamespace": ns, "namespaceLabels": {name: "1"}, "targets": [HERE], **content, **spec}
        made = fleet_object(kind, name, where, spec=spec)
        made["metadata"]["labels"] = object_labels or {}
        cluster.apply(made)

    cluster.edit(WORKSPACE, {team: "welcome"})
    selectors = {
        "bundleSelector": {"matchLabels": SHARED},
        "namespaceSelector": {"matchLabels": {team: "welcome"}},
    }
    cluster.apply(
        fleet_object("ClusterGroup", "default", WORKSPACE, spec={"selector": {}}),
        fleet_object("ClusterGroup", "theirs", team, spec={"selector": {}}),
        fleet_object("BundleNamespaceMapping", "m", team, **selectors),
    )
    has_policy = "policies" in str(cluster.get(f"/apis/{FLEET_API}"))
    if has_policy:
        rules = {"allowedServiceAccounts": ["tenant"], "helmOp": {"defaultServiceAccount": "tenant"}}
        cluster.apply(fleet_object("Policy", "p", team, **rules))
    for kind in ("HelmOp", "Bundle"):
        shared = {"labels": SHARED} if kind == "HelmOp" else {"object_labels": SHARED}
        put(kind, "plain", namespace=other, namespaceLabels={ENFORCE: "restricted"})
        put(kind, "untargeted", targets=[])
        put(
            kind, "first", targets=[ELSEWHERE, HERE | {"namespace": other}, HERE | {"serviceAccount": "late"}]
        )
        put(kind, "banned", targets=[HERE | {"doNotDeploy": True}, HERE])
        put(kind, "restricted", targetRestrictions=[ELSEWHERE])
        put(kind, "unselected", team)
        put(kind, "mapped", team, **shared)
        put(kind, "their-group", team, targets=[{"clusterGroup": "theirs"}], **shared)
        put(kind, "refused", team, targets=[HERE, ELSEWHERE | {"serviceAccount": "admin"}], **shared)
    put("HelmOp", "labelled-outside", team, object_labels=SHARED)

    repo.bundle("inherits", ns, {"git": "1"})
    repo.bundle("overrides", ns)
    repo.write("overrides/fleet.yaml", f"defaultNamespace: {ns}\nlabels: {{share: never}}\n")
    repo.commit()
    (targets := scene.directory / "targets.json").write_text(
        json.dumps({"targets": [HERE], "targetRestrictions": [HERE]})
    )
    flags = f"--targets-file={targets}", f"--namespace={team}", f"--label={REPO_LABEL}={repo.name},share=yes"
    job = fleet.programs.fleet("apply", *flags, "--", repo.name, ".", cwd=repo.path)
    assert job.returncode == 0, job.stderr

    def delivered():
        options = {name: each["spec"]["options"] for name, each in fleet.deployments().items()}
        del options[AGENT_BUNDLE]
        return {
            (name, each.get("namespace") or each["defaultNamespace"], each.get("serviceAccount"))
            for name, each in options.items()
        }

    with serve_http(repo) as server:
        git_repo = fleet_object("GitRepo", repo.name, team, spec={"repo": server.url, "targets": [HERE]})
        git_repo["metadata"]["labels"] = SHARED
        cluster.apply(git_repo)
        rendering = fleetns.render(from_fleet=WORKSPACE, **scene.options())
        read = sorted((each.name, each.namespace, each.service_account) for each in rendering.bundles)
        assert len(read) == (8 if has_policy else 10), rendering

        def agree():
            assert sorted(delivered()) == read
            return True

        eventually(agree, timeout=120)
        time.sleep(3)
        agree()
        refused = {f"mapped.{team}.{kind}.{kind}-refused" for kind in ("helmop", "bundle") if has_policy}
        assert {each.repo for each in rendering.errors} == refused
        fleetns.sync(from_fleet=WORKSPACE, **scene.options())
    holders = {f"fleetns/{kind}.{kind}-plain/{kind}-plain" for kind in ("helmop", "bundle")}
    assert cluster.labels(other)[ENFORCE] == "restricted" and holders <= cluster.owners(other, ENFORCE)
