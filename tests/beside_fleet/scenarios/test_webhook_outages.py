"""Whatever befalls the shield's webhook, Fleet keeps deploying."""

import time

import pytest

from fleetns._admission.guard import Guard
from fleetns._model.managers import AT_BIRTH
from fleetns._podsecurity.policy import PodSecurity
from tests.support.cluster import eventually
from tests.support.fleet.real import RealFleet
from tests.support.policies import installed
from tests.support.scene import ENFORCE
from tests.support.shield_webhook import (
    Certificates,
    Service,
    frozen,
    shield_pid,
    shield_url,
    webhook_installed,
)

SHIELDED, UNSHIELDED = {"foreign key kept", "born with its keys"}, set()


class Commits:
    """Each changes one bundle, and replaces the other by one for a new namespace."""

    def __init__(self, scene, fleet):
        self._repo, self._cluster, self._fleet = scene.repo, scene.cluster, fleet
        self._lasting, self._newest = scene.cluster.namespace(), None
        self._repo.bundle("lasting", self._lasting, {"newest": "none"})
        fleet.deploy(self._repo)

    def deploy(self):
        """Both bundles must become Ready. Returns what the shield did meanwhile."""
        repo, cluster = self._repo, self._cluster
        if self._newest:
            repo.remove(self._newest)
        new = self._newest = cluster.unique("ns")
        repo.bundle(new, new, {ENFORCE: "restricted"})
        repo.bundle("lasting", self._lasting, {"newest": new})
        cluster.edit(self._lasting, {"foreign": "1"})
        self._fleet.deploy(repo)
        for bundle in ("lasting", new):
            eventually(lambda name=f"{repo.name}-{bundle}": self._fleet.readiness(name).state == "Ready")
        entries = cluster.get(f"/api/v1/namespaces/{new}")["metadata"]["managedFields"]
        seen = {
            "foreign key kept": "foreign" in cluster.labels(self._lasting),
            "born with its keys": any(entry.get("time") == AT_BIRTH for entry in entries),
        }
        return {what for what, happened in seen.items() if happened}


def test_fleet_deploys_through_each_outage(scene, cluster, fleet):
    if not (isinstance(fleet, RealFleet) or fleet.syncs_as_account):
        pytest.skip("the doubles do not differ in this")
    commits, certificates = Commits(scene, fleet), Certificates(scene.directory / "tls")
    leader = scene.sidecar("--from-agent", *certificates.flags)
    eventually(lambda: leader.metric("fleetns_leader"))
    standby = scene.sidecar("--from-agent", *certificates.flags)
    with Service() as service:
        service.route_to(standby)
        with webhook_installed(cluster, service.url, certificates) as configuration:
            assert commits.deploy() == SHIELDED, "on a standby"
            assert not standby.metric("fleetns_leader")

            certificates.expire()
            service.cut()
            assert commits.deploy() == UNSHIELDED, "with an expired certificate"
            assert standby.metric("fleetns_shield_certificate_expiry_timestamp_seconds") < time.time()
            assert standby.metric('fleetns_shield_refusals_total{cause="handshake"}')

            certificates.issue()
            service.route_to(leader)
            assert commits.deploy() == SHIELDED, "with a new certificate"

            leader.process.terminate()
            service.route_to(standby)
            while leader.process.poll() is None:
                assert commits.deploy() == SHIELDED, "during a rolling update"
            assert commits.deploy() == SHIELDED, "after a rolling update"

            if not isinstance(fleet, RealFleet):  # The double would wait as long as it takes.
                configuration["webhooks"][0]["timeoutSeconds"] = 1
                del configuration["metadata"]["managedFields"]
                cluster.apply(configuration)
            with frozen(shield_pid(standby)):
                assert commits.deploy() == UNSHIELDED, "while it hangs"

            assert standby.terminate() == 0
            assert commits.deploy() == UNSHIELDED, "while it is down"


def test_under_the_guard_a_new_namespace_waits_for_the_webhook(scene, cluster, fleet):
    if not isinstance(fleet, RealFleet):
        pytest.skip("the double does not retry")
    certificates, name = Certificates(scene.directory / "tls"), cluster.unique("ns")
    sidecar, bundle = scene.sidecar("--from-agent", *certificates.flags), f"{scene.repo.name}-app"
    guard = Guard(PodSecurity(floor="baseline"), [], cluster.agent_namespace)
    with installed(cluster, guard.manifests()), webhook_installed(cluster, shield_url(sidecar), certificates):
        scene.repo.bundle("app", name, {ENFORCE: "restricted"})
        with frozen(shield_pid(sidecar)):
            fleet.apply(scene.repo, scene.repo.commit())
            eventually(lambda: "below the floor" in fleet.readiness(bundle).message, timeout=60)
            assert cluster.get(f"/api/v1/namespaces/{name}") is None
        fleet.settle()
        eventually(lambda: fleet.readiness(bundle).state == "Ready")
        assert cluster.labels(name)[ENFORCE] == "restricted"
