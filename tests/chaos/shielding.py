"""The shield's webhook as the API server calls it, and the Fleet agent whose writes go through it."""

from concurrent.futures import ThreadPoolExecutor

from tests.chaos.authors import OWNER, Bundle, maps_of
from tests.chaos.checker import BORN, SHIELDED, Violation
from tests.chaos.processes import PATIENCE
from tests.support.cluster import eventually
from tests.support.fleet_agent import FleetAgent
from tests.support.scene import ENFORCE
from tests.support.shield_webhook import CONFIGURATIONS, Certificates, Service, probe


class Shielding:
    """The agent has a thread, since the webhook may keep each of its writes waiting for 5 s."""

    def __init__(self, stage):
        self._stage = stage
        self.certificates = Certificates(stage.directory / "tls")
        self.nursery = f"{stage.prefix}-nursery"
        """Is created again and again. Its bundles never change, so a replica that lags has them right."""
        keys = ("labels", ENFORCE), ("annotations", "example.com/contact")
        self.bundles = [
            Bundle(repo, "born", "beacon", self.nursery, {key: "restricted"})
            for repo, key in zip(stage.followed, keys, strict=True)
        ]
        self._writes = []

    def open(self):
        stage, authority = self._stage, self._stage.directory / "authority.pem"
        self._agent = FleetAgent(stage.cluster, filters_pod_security=True)
        stage.diary.agent = self._agent.user
        self._service = stage.enter_context(Service())
        self._thread = stage.enter_context(ThreadPoolExecutor(1))
        self.certificates.authority.cert_pem.write_to_path(authority)
        arguments = ["shield", "--webhook-url", self._service.url, "--webhook-ca", authority]
        manifest = stage.directory / "webhook.yaml"
        arguments += "--agent-namespace", stage.cluster.agent_namespace
        assert stage.launch(arguments, manifest, stage.directory).wait(PATIENCE) == 0, manifest.read_text()
        stage.cluster.apply(manifest.read_text())
        stage.callback(self.unregister)
        stage.veteran.await_port()
        self.route_to(stage.veteran)
        eventually(lambda: probe(stage.cluster, self._agent.user), PATIENCE)

    def unregister(self):
        cluster = self._stage.cluster
        cluster.delete(f"{CONFIGURATIONS}/fleetns-shield.{cluster.agent_namespace}")

    def route_to(self, replica):
        self._service.route_to(replica)
        self._service.cut()

    def deploy(self):
        """The agent deletes every key of a namespace but one, and sometimes creates the nursery anew."""
        rng = self._stage.rng
        name, creates = rng.choice(self._stage.namespaces), rng.random() < 0.3
        if all(write.done() for write in self._writes):
            self._writes.append(self._thread.submit(self._agent.sync, name, *maps_of(OWNER).values()))
            if creates:
                self._writes.append(self._thread.submit(self._create))

    def drain(self):
        while self._writes:
            self._writes.pop().result()

    def failings(self):
        """Failing open is only for as long as the fault lasts."""
        if not probe(self._stage.cluster, self._agent.user):
            return [Violation(SHIELDED, "the webhook does not answer, though no fault is in force")]
        born = self._create()
        return [
            Violation(BORN, f"{self.nursery} is born without {key}, though no fault is in force")
            for bundle in self.bundles
            for field, key in bundle.values
            if key not in born.get(field, ())
        ]

    def _create(self):
        self._stage.delete(self.nursery)
        body = {"metadata": {"name": self.nursery, "labels": {"name": self.nursery}}}
        answer = self._stage.plane.request("POST", "/api/v1/namespaces", body, user=self._agent.user)
        return answer.body["metadata"]
