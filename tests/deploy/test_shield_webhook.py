"""The real API server calls a real sidecar, with the chart's certificate, Service, rights and arguments."""

import socket
import ssl
import time
from base64 import b64decode
from datetime import UTC, datetime, timedelta

import pytest
import yaml
from cryptography import x509

from fleetns._admission.shield import ACTING
from fleetns._sidecar.rights import GOOD_FOR_SECONDS
from tests.deploy.test_sidecar import FLEET_AGENT, kustomize
from tests.support.chart import IMAGE, helm_release, may, render_chart, wait_for_roles
from tests.support.cluster import eventually
from tests.support.fleet_agent import FleetAgent
from tests.support.gitservers import serve_http
from tests.support.kubelet import Container
from tests.support.pods import find, pod_of
from tests.support.policies import GROUP, installed, wait_for_policies
from tests.support.rancher import on_projects, serve_rancher_webhook
from tests.support.scene import ENFORCE, install_crds
from tests.support.shield_webhook import CONFIGURATIONS, probe

RESTRICTED = {ENFORCE: "restricted"}
CONFIGURATION = "MutatingWebhookConfiguration"


class Stage:
    def __init__(self, scene, remote):
        self.scene, self.cluster, self.home = scene, scene.cluster, scene.cluster.agent_namespace
        self.agent = FleetAgent(self.cluster, filters_pod_security=False)
        self.tenant = self.cluster.account("fleet-default", may_patch="*")
        self.declared = [self.cluster.unique("ns") for _ in range(2)]
        for name in self.declared:
            scene.repo.bundle(name, name, RESTRICTED)
        scene.repo.commit()
        install_crds(self.cluster)
        self.values = {
            "image": IMAGE,
            "config": [scene.repo.git_repo(repo=remote.url) | {"metadata": {"name": scene.repo.name}}],
            "settings": {"podSecurity": {"floor": "baseline"}},
            "guard": {"enabled": True, "audit": False},
        }

    @property
    def configuration(self):
        return self.cluster.get(f"{CONFIGURATIONS}/fleetns-shield.{self.home}")

    @property
    def client(self):
        return self.configuration["webhooks"][0]["clientConfig"]

    def serve(self, pod):
        """With no proxy between them, the container itself listens on the Service's address and port."""
        called = self.client["service"]
        service = self.cluster.get(f"/api/v1/namespaces/{called['namespace']}/services/{called['name']}")
        (port,), self.address = service["spec"]["ports"], service["spec"]["clusterIP"]
        container = Container(self.scene, pod, self.address)
        assert service["spec"]["selector"].items() <= container.pod["metadata"]["labels"].items()
        named = {each["name"]: each["containerPort"] for each in container.spec.get("ports", [])}
        assert named.get(port["targetPort"], port["targetPort"]) == port["port"] == called["port"]
        eventually(lambda: probe(self.cluster, self.agent.user) == (ACTING,))
        return container

    def served(self):
        """The certificate, once it has been verified as the API server verifies it."""
        context = ssl.create_default_context(cadata=b64decode(self.client["caBundle"]).decode())
        name = f"fleetns-shield.{self.home}.svc"
        with (
            socket.create_connection((self.address, self.client["service"]["port"])) as plain,
            context.wrap_socket(plain, server_hostname=name) as connection,
        ):
            return x509.load_der_x509_certificate(connection.getpeercert(binary_form=True))

    def create(self, name):
        """As Helm does."""
        path, body = "/api/v1/namespaces?fieldManager=fleetagent", {"metadata": {"name": name}}
        return self.cluster.plane.request("POST", path, body, user=self.agent.user)

    def shields(self, name):
        """The guard admits only a namespace born with its level, and the agent then deletes nothing."""
        assert self.create(self.cluster.unique("undeclared")).status == 422
        born = self.create(name)
        assert born.status == 201, born.body
        assert born.body["metadata"]["labels"][ENFORCE] == "restricted"
        self.cluster.edit(name, {"theirs": "1"})
        assert self.agent.sync(name, RESTRICTED).status == 200
        assert self.cluster.labels(name) == RESTRICTED | {"theirs": "1"}


@pytest.fixture
def stage(scene):
    with serve_http(scene.repo) as remote:
        yield Stage(scene, remote)


def test_a_release_of_two_replicas_with_the_guard_and_the_contract(stage, cluster, tmp_path):
    home, account = stage.home, f"system:serviceaccount:{stage.home}:fleetns"
    values = stage.values | {"replicas": 2, "rbac": {"writeAsSelf": False}}
    values |= {part: {"enabled": True} for part in ("podContract", "podDisruptionBudget")}
    values["shield"] = {"webhook": {"enabled": True, "port": 9443}}
    secret = f"/api/v1/namespaces/{home}/secrets/fleetns-shield"
    mark = cluster.mark()
    with helm_release(cluster, tmp_path) as upgrade:
        upgrade(values)
        manifests = render_chart(home, values)
        wait_for_roles(cluster, manifests)
        wait_for_policies(cluster, manifests)
        deployment = cluster.get(f"/apis/apps/v1/namespaces/{home}/deployments/fleetns")
        budget = cluster.get(f"/apis/policy/v1/namespaces/{home}/poddisruptionbudgets/fleetns")["spec"]
        assert (deployment["spec"]["replicas"], budget["maxUnavailable"]) == (2, 1)
        assert budget["selector"] == deployment["spec"]["selector"]

        leader = Container(stage.scene, pod_of(deployment), "127.96.0.0")  # No Service gets this address.
        eventually(lambda: leader.sidecar.metric("fleetns_leader"))
        standby = stage.serve(pod_of(deployment))
        stage.shields(stage.declared[0])
        with serve_rancher_webhook(cluster.plane):
            cluster.grant(stage.tenant, on_projects("updatepsa"))
            time.sleep(GOOD_FOR_SECONDS)
            stage.shields(stage.declared[1])
        asked = [each for each in cluster.plane.audit()[mark:] if each["user"].get("username") == account]
        assert "subjectaccessreviews" in {each.get("objectRef", {}).get("resource") for each in asked}
        refused = {
            each["objectRef"].get("namespace") for each in asked if each["responseStatus"]["code"] == 403
        }
        assert refused <= {"kube-system"}  # Where it looks for an earlier ledger, if it may.
        for verb in ("create", "update", "patch", "delete"):
            for resource, name in (
                ("mutating", f"fleetns-shield.{home}"),
                ("validating", "rancher.cattle.io"),
            ):
                assert not may(
                    cluster, account, verb, f"{resource}webhookconfigurations", group=GROUP, name=name
                )

        first, before = stage.served(), (cluster.get(secret), stage.configuration)
        assert first.not_valid_after_utc > datetime.now(UTC) + timedelta(days=9 * 365)
        upgrade(values)
        assert (cluster.get(secret), stage.configuration) == before

        for renewal in ("next", "20310101"):
            last = stage.served()
            upgrade(values, "--set", f"shield.webhook.renewal={renewal}")
            assert (stage.served(), probe(cluster, stage.agent.user)) == (last, (ACTING,))
            standby.mount()
            renewed = stage.served()
            assert renewed.public_key() != last.public_key()
            assert x509.load_pem_x509_certificates(b64decode(stage.client["caBundle"])) == [renewed, last]
        before = cluster.get(secret)
        upgrade(None, "--reuse-values")
        assert cluster.get(secret) == before
        standby.sidecar.process.kill()  # So that the server must shake hands again.
        standby.sidecar.process.wait()
        stage.serve(pod_of(deployment))
    assert stage.configuration is None


@pytest.mark.parametrize("placement", ["injected", "patched"])
def test_in_fleets_pod_with_the_guard(stage, cluster, tmp_path, placement):
    values = stage.values | {"placement": placement, "shield": {"webhook": {"enabled": True}}}
    deployment = FLEET_AGENT.read_text()
    if placement == "patched":
        deployment = kustomize(tmp_path, stage.home, "sidecar", "sidecar/shield")
    with installed(cluster, render_chart(stage.home, values)):
        stage.serve(pod_of(yaml.safe_load(deployment)))
        stage.shields(stage.declared[0])


@pytest.mark.parametrize("issuer", [{}, {"kind": "ClusterIssuer", "name": "company"}])
def test_cert_manager_is_asked_for_the_secret_that_is_mounted_and_the_name_that_is_called(issuer):
    webhook = {"enabled": True, "certManager": {"enabled": True, "issuerRef": issuer}}
    manifests = render_chart("agent", {"shield": {"webhook": webhook}})
    assert "Secret" not in {manifest["kind"] for manifest in manifests}
    configuration = find(manifests, CONFIGURATION)
    (client,) = (each["clientConfig"] for each in configuration["webhooks"])
    assert client.keys() == {"service"}
    namespace, name = configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"].split("/")
    certificate = find(manifests, "Certificate", name)
    assert certificate["metadata"]["namespace"] == namespace
    assert certificate["spec"]["dnsNames"] == ["{name}.{namespace}.svc".format(**client["service"])]
    volumes = pod_of(find(manifests, "Deployment"))["spec"]["volumes"]
    assert [each["secret"]["secretName"] for each in volumes if "secret" in each] == [
        certificate["spec"]["secretName"]
    ]
    if issuer:
        assert certificate["spec"]["issuerRef"] == issuer
        assert "Issuer" not in {manifest["kind"] for manifest in manifests}
    else:
        signer = find(manifests, "Issuer", certificate["spec"]["issuerRef"]["name"])["spec"]["ca"]
        authority = find(manifests, "Certificate", "fleetns-shield-authority")["spec"]
        assert (authority["secretName"], authority["isCA"]) == (signer["secretName"], True)
        assert find(manifests, "Issuer", authority["issuerRef"]["name"])["spec"] == {"selfSigned": {}}
