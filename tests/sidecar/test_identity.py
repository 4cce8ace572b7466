"""`fleetns run --identity`, with the chart's rights, the approver and a real signer."""

import subprocess

from fleetns.testing import ControlPlane
from tests.support.chart import install_chart
from tests.support.cluster import Cluster, eventually
from tests.support.scene import COMMAND, Scene, impersonated


def test_from_request_to_approval_to_a_write_and_on_through_renewals(tmp_path):
    signing = {"controllers": ["csrsigning"], "controller_args": ["--cluster-signing-duration=6s"]}
    with ControlPlane(**signing) as plane:
        cluster = Cluster(plane)
        scene, ns, home = Scene(cluster, tmp_path), cluster.namespace(), cluster.agent_namespace
        kubeconfig = install_chart(cluster, {"identity": {"enabled": True}, "approver": {"enabled": True}})
        cluster.account("fleet-default", [ns])
        scene.repo.bundle("app", ns, {"a": "1"})
        mark = cluster.mark()
        sidecar = scene.sidecar(scene.repo.path, "--identity", "fleetns", kubeconfig=kubeconfig, ready=False)
        terms = "--requester", f"{home}/fleetns", "--user", "fleetns"
        approver = None
        try:
            eventually(lambda: b"not approved" in sidecar.get("/readyz").data)
            assert (sidecar.get("/healthz").status, cluster.labels(ns)) == (200, {})
            credential = plane.kubeconfig_for(home, "fleetns-approver")
            approver = subprocess.Popen([COMMAND, "approver", *terms, "--kubeconfig", credential])
            for renewals in range(1, 4):
                eventually(lambda renewals=renewals: sidecar.log.count("acting as fleetns") >= renewals)
                cluster.edit(ns, {"a": None})
                eventually(lambda: cluster.labels(ns) == {"a": "1"})
            assert sidecar.terminate() == 0
        finally:
            scene.close()
            if approver:
                approver.terminate()
                approver.wait()

        writes = {(e["user"]["username"], impersonated(e)) for e in cluster.writes(mark)}
        assert writes == {("fleetns", "fleet-default")}
        pod = [
            e
            for e in plane.audit()[mark:]
            if e["user"].get("username") == f"system:serviceaccount:{home}:fleetns"
        ]
        assert {event["objectRef"]["resource"] for event in pod} == {"certificatesigningrequests"}
        assert '"level": "error"' not in sidecar.log
