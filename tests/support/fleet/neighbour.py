"""What runs beside Fleet in a scenario: a sidecar that serves the webhook, or nothing."""

from contextlib import contextmanager

from tests.support.cluster import eventually
from tests.support.shield_webhook import shielding_sidecar
from tests.support.webhooks import delivery

ALONE, AGENT, GIT = "alone", "from_agent", "git"


@contextmanager
def beside_fleet(scene, source, *flags, shield_first=False):
    """Yields a function that tells fleetns of a push. It never polls git, so Fleet can always be first.

    With `shield_first`, the sidecar stands by until the API server calls its webhook.
    """
    if source == ALONE:
        yield lambda: None
        return
    if source == GIT and not scene.repo.git("branch"):
        scene.repo.git("commit", "--quiet", "--allow-empty", "--message=start")
    reading = scene.configure(scene.repo.git_repo(disablePolling=True)) if source == GIT else ["--from-agent"]
    leases = f"/apis/coordination.k8s.io/v1/namespaces/{scene.cluster.agent_namespace}/leases"
    if shield_first:
        held = {
            "metadata": {"name": "fleetns"},
            "spec": {"holderIdentity": "test", "leaseDurationSeconds": 600},
        }
        assert scene.cluster.plane.request("POST", leases, held).status == 201
    with shielding_sidecar(scene, *reading, *flags) as sidecar:
        if shield_first:
            scene.cluster.delete(f"{leases}/fleetns")
        eventually(lambda: sidecar.metric("fleetns_leader"))
        yield lambda: sidecar.deliver(*delivery("github", scene.repo.url, secret=None))
    sidecar.process.kill()
    sidecar.process.wait()
    scene.cluster.delete(f"{leases}/fleetns")
