"""What runs beside Fleet in a scenario: a sidecar that serves the webhook, or nothing."""

from contextlib import contextmanager

from tests.support.cluster import eventually
from tests.support.shield_webhook import shielding_sidecar
from tests.support.webhooks import delivery

ALONE, AGENT, GIT = "alone", "from_agent", "git"


@contextmanager
def beside_fleet(scene, source, *flags):
    """Yields a function that tells fleetns of a push. It never polls git, so Fleet can always be first."""
    if source == ALONE:
        yield lambda: None
        return
    if source == GIT and not scene.repo.git("branch"):
        scene.repo.git("commit", "--quiet", "--allow-empty", "--message=start")
    reading = scene.configure(scene.repo.git_repo(disablePolling=True)) if source == GIT else ["--from-agent"]
    with shielding_sidecar(scene, *reading, *flags) as sidecar:
        eventually(lambda: sidecar.metric("fleetns_leader"))
        yield lambda: sidecar.deliver(*delivery("github", scene.repo.url, secret=None))
    sidecar.process.kill()
    sidecar.process.wait()
    home = scene.cluster.agent_namespace
    scene.cluster.delete(f"/apis/coordination.k8s.io/v1/namespaces/{home}/leases/fleetns")
