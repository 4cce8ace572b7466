"""The shield's webhook fails open, so doctor takes nothing but its answer for proof."""

import base64
import re
import socket
from contextlib import contextmanager

import pytest
import trustme
import yaml

from fleetns._admission.shield import client_config, shield_webhook
from tests.doctor.beside_fleet.test_deployments import helm_applies
from tests.doctor.test_cluster import Visit, fleet_agent, merge, register_with_fleet
from tests.support.chart import render_chart
from tests.support.cluster import eventually
from tests.support.fleet_agent import FleetAgent
from tests.support.policies import installed
from tests.support.proxy import serve_proxy
from tests.support.scene import ENFORCE, fleetns, settings
from tests.support.shield_webhook import (
    CONFIGURATIONS,
    Certificates,
    frozen,
    probe,
    shield_pid,
    shielding_sidecar,
)


@pytest.fixture
def agent(cluster):
    fleet_agent(cluster)
    register_with_fleet(cluster)
    return FleetAgent(cluster, filters_pod_security=True)


@contextmanager
def configured(cluster, configuration):
    try:
        yield cluster.apply(configuration)
    finally:
        cluster.delete(f"{CONFIGURATIONS}/{configuration['metadata']['name']}")


def verdict(scene, *args, kind="findings", **options):
    """The one thing that doctor has to say of the shield."""
    [remark] = Visit(scene.cluster, *args, beside_sidecar=True, **options).of("shield", kind=kind)
    return remark


def test_acting_slow_distrusted_and_down(cluster, scene, agent):
    scene.repo.bundle("web", cluster.namespace(), {"a": "1"})
    assert "shield.webhook.enabled=true" in verdict(scene)["remedy"]
    with shielding_sidecar(scene, scene.repo.path) as sidecar:
        assert "dry run" in verdict(scene, kind="passed")["message"]

        with serve_proxy(cluster.plane) as proxy:
            proxy.answered = lambda exchange: exchange.answer_headers.clear()
            kubeconfig = proxy.kubeconfig(cluster.plane.kubeconfig, scene.directory / "proxied")
            assert "warnings" in verdict(scene, kind="unchecked", kubeconfig=kubeconfig)["message"]

        path = f"{CONFIGURATIONS}/fleetns-shield.{cluster.agent_namespace}"
        [webhook] = cluster.get(path)["webhooks"]

        def trusting(authority, **changes):
            client = client_config(sidecar.shield_url, authority.cert_pem.bytes())
            merge(cluster, path, {"webhooks": [{**webhook, "clientConfig": client, **changes}]})

        trusting(sidecar.certificates.authority, timeoutSeconds=1)
        with frozen(shield_pid(sidecar)):
            outdated, slow = Visit(cluster, beside_sidecar=True).of("shield")
        assert (outdated["reason"], slow["reason"]) == ("ShieldOutdated", "ShieldDown")
        assert "within 1 s" in slow["message"]

        trusting(trustme.CA())
        eventually(lambda: not probe(cluster, agent.user))
        assert verdict(scene)["reason"] == "ShieldDistrusted"
        sidecar.certificates.expire()
        trusting(sidecar.certificates.authority)
        assert "expired" in verdict(scene)["message"]

        sidecar.terminate()
        down = verdict(scene)
        assert down["reason"] == "ShieldDown"
        assert "refused" in down["message"]


@pytest.mark.parametrize("dry_run", [True, False])
def test_the_guard_needs_a_webhook_that_acts(cluster, scene, agent, dry_run):
    config = scene.configure(settings(podSecurity={"floor": "baseline"}))
    guard = fleetns("guard", *config, "--agent-namespace", cluster.agent_namespace, code=0).out
    declared = helm_applies(cluster, cluster.unique("ns"), {ENFORCE: "baseline"})
    scene.repo.bundle("web", declared, {ENFORCE: "baseline"})
    manifest = {"kind": "Namespace", "metadata": {"name": declared, "labels": {ENFORCE: "baseline"}}}
    scene.repo.write("web/namespace.yaml", yaml.safe_dump({"apiVersion": "v1", **manifest}))
    with (
        installed(cluster, list(yaml.safe_load_all(guard))),
        shielding_sidecar(scene, scene.repo.path, *["--dry-run"] * dry_run),
    ):
        visit = Visit(cluster, scene.repo.path, *config, beside_sidecar=True)
    cluster.remove_namespace(declared)
    assert any(declared in each["names"] for each in visit.of("deployments", kind="notes")) == dry_run
    assert visit.reasons("shield", kind="notes") == ["DryRun"] * dry_run
    assert ("shield" in visit.checks("passed")) == (not dry_run)
    assert visit.reasons("guard") == ["GuardRefusesHelm"] * dry_run
    assert ["declares no level" in each["message"] for each in visit.of("guard", kind="notes")] == [True] * (
        not dry_run
    )


def test_with_no_account_to_ask_as_nothing_is_passed(cluster, scene):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        client = client_config(f"https://127.0.0.1:{unused.getsockname()[1]}", trustme.CA().cert_pem.bytes())
        with configured(cluster, shield_webhook(cluster.agent_namespace, client)):
            assert verdict(scene, kind="unchecked")["reason"] == "NoProbe"


def test_what_stands_behind_the_charts_service(cluster, scene, agent):
    here = cluster.agent_namespace
    made = {each["kind"]: each for each in render_chart(here, {"shield": {"webhook": {"enabled": True}}})}
    made["Service"]["spec"]["clusterIP"] = "None"  # So that the API server has no address to call.
    template = made["Deployment"]["spec"]["template"]
    pod = {"apiVersion": "v1", "kind": "Pod", **template}
    pod["metadata"] |= {"name": "fleetns-1", "namespace": here}

    def said():
        remark = verdict(scene)
        return f"{remark['reason']}: {remark['message']}"

    def hold(**files):
        data = {name.replace("_", "."): base64.b64encode(pem).decode() for name, pem in files.items()}
        merge(cluster, f"/api/v1/namespaces/{here}/secrets/fleetns-shield", {"data": data})

    with configured(cluster, made["MutatingWebhookConfiguration"]):
        assert re.match("ShieldDown: .*Service .* does not exist", said())
        cluster.account("fleetns")
        cluster.apply(made["Service"], pod)
        assert re.match("ShieldDown: .*no pod .* is ready", said())
        ready = {"status": {"conditions": [{"type": "Ready", "status": "True"}]}}
        merge(cluster, f"/api/v1/namespaces/{here}/pods/fleetns-1/status", ready)
        cluster.apply(made["Secret"])
        assert said().startswith("ShieldNotActing: ")
        hold(ca_crt=trustme.CA().cert_pem.bytes())
        assert re.match("ShieldDistrusted: .*caBundle", said())
        expired = Certificates(scene.directory / "expired")
        expired.expire()
        hold(tls_crt=(expired.directory / "tls.crt").read_bytes())
        assert re.match("ShieldDistrusted: .*expired", said())
