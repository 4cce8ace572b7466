"""What the tests of holds share."""

import time
from datetime import datetime

import fleetns
from tests.support.cluster import eventually
from tests.support.scene import ENFORCE, FLEET_API

RESTRICTED = {ENFORCE: "restricted"}


class Deployments:
    """The BundleDeployments of one cluster."""

    def __init__(self, upstream, namespace):
        self._upstream = upstream
        self._namespace = namespace

    def put(self, name, ns, labels, **spec):
        self._upstream.deploy(self._namespace, name, ns, labels, **spec)

    def delete(self, name):
        self._upstream.delete(self._upstream.path("BundleDeployment", name, self._namespace))

    def delete_all(self):
        self._upstream.delete(f"/apis/{FLEET_API}/namespaces/{self._namespace}/bundledeployments")


def sync(scene, **options):
    """Of the scene's directory, by name."""
    return fleetns.sync(scene.repo.path, **{"name": scene.repo.name, **scene.options(), **options})


def sync_configuration(scene, *documents, **options):
    scene.configure(*documents)
    return fleetns.sync(config=[scene.config], **scene.options(), **options)


def holds(result, ns):
    return [each for each in result.warnings if (each.reason, each.namespace) == ("PruneHeld", ns)]


def assert_held(result, ns, *keys):
    """Each key is named by a hold that says how to lift it."""
    for key in keys:
        assert any(key in hold.message and hold.remedy for hold in holds(result, ns)), result


def wait_for_reason(scene, bundle, reason):
    eventually(lambda: scene.ready(bundle).get("reason") == reason)


def wait_for_labels(cluster, ns, labels):
    eventually(lambda: cluster.labels(ns) == labels, timeout=40)


def outlast(delay):
    """Gives a prune that must not happen the time in which it would."""
    time.sleep(delay + 1)


def written(cluster, mark):
    """The namespaces that fleetns has written since the mark."""
    return [event["objectRef"]["name"] for event in cluster.writes(mark)]


def received_at(event):
    return datetime.fromisoformat(event["requestReceivedTimestamp"]).timestamp()


def version(cluster, ns):
    return cluster.get(f"/api/v1/namespaces/{ns}")["metadata"]["resourceVersion"]


def replace_with_submodule(scene, path):
    library = scene.new_repo()
    library.write("README", "elsewhere")
    library.commit()
    scene.repo.git("rm", "-r", "--quiet", "--ignore-unmatch", path)
    scene.repo.git("submodule", "add", library.url, path)
    scene.repo.commit()
