"""What the webhook is for. Fleet alone goes through each scenario too, to show that the scenario can fail.

They are small beside the double. `pytest -rP` shows the figures, on lines that begin with "Measured".
"""

import threading
import time
from bisect import bisect
from collections import Counter, defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from random import Random

import pytest

from tests.support.cluster import eventually
from tests.support.fleet.commits import SEED, Author
from tests.support.fleet.history import NAMESPACES, watched
from tests.support.fleet.neighbour import AGENT, ALONE, GIT, beside_fleet
from tests.support.fleet.real import RealFleet
from tests.support.fleet.removals import disappearances, held_by_fleetns, keys_of
from tests.support.rancher import PROJECT
from tests.support.scene import ENFORCE

pytestmark = [pytest.mark.timeout(1800), pytest.mark.parametrize("source", [AGENT, GIT, ALONE])]

RESTRICTED = {ENFORCE: "restricted"}
FOREIGN = {"labels": {"istio-injection": "enabled"}, "annotations": {PROJECT: "c-1:p-1"}}


@pytest.fixture
def is_real(one_double, fleet):
    return isinstance(fleet, RealFleet)


def writes(cluster, since, resource):
    """Fleet's, refused ones too."""
    return [
        event
        for event in cluster.plane.audit()[since:]
        if event["verb"] in ("create", "patch", "update")
        and event.get("objectRef", {}).get("resource") == resource
        and event.get("impersonatedUser", event["user"])["username"].endswith(":fleet-agent")
    ]


def test_new_restricted_namespaces_admit_no_privileged_pod(is_real, scene, cluster, fleet, source):
    namespaces, mark = {cluster.unique("ns") for _ in range(100 if is_real else 3)}, cluster.mark()

    def answers():
        """To each request for a pod, once every namespace has had one."""
        time.sleep(0.5)
        found = [
            (each["objectRef"]["namespace"], each["responseStatus"]) for each in writes(cluster, mark, "pods")
        ]
        return found if {ns for ns, _ in found} >= namespaces else None

    with beside_fleet(scene, source):
        for ns in namespaces:
            scene.repo.bundle(ns, ns, RESTRICTED)
            scene.repo.pod(ns, privileged=True)
        fleet.apply(scene.repo, scene.repo.commit())
        refusals = [
            status
            for _, status in eventually(answers, timeout=len(namespaces) * 3 + 20)
            if status["code"] >= 300
        ]
        pods = [each["metadata"]["namespace"] for each in cluster.get("/api/v1/pods")["items"]]
        admitted = namespaces.intersection(pods)
        fleet.remove(scene.repo.name)
    print(f"Measured: {len(admitted)} of {len(namespaces)} privileged pods admitted.")
    assert all('violates PodSecurity "restricted' in status["message"] for status in refusals)
    assert admitted == (namespaces if source == ALONE else set())


class Commits:
    """What git has declared, and since when."""

    def __init__(self):
        self.times, self.declared = [], []

    def add(self, declared):
        self.times.append(time.monotonic())
        self.declared.append(declared)

    def demand(self, key, at):
        """A key that has only just come back may still be on its way out."""
        *earlier, latest = self.declared[: bisect(self.times, at)]
        return key in latest and not (any(key in each for each in earlier) and key not in earlier[-1])


def test_through_many_commits_no_key_goes_absent(is_real, scene, cluster, fleet, source):
    bundles, shared, of_each_kind = (60, 12, 5) if is_real else (6, 2, 1)
    random, repo, commits = Random(SEED), scene.repo, Commits()
    # Every other one is there before its bundle, as when it is made in a Rancher project.
    names = [
        cluster.unique("ns") if number % 2 else cluster.namespace(**FOREIGN)
        for number in range(bundles - shared + of_each_kind)
    ]
    author = Author(repo, names[of_each_kind:], random, shared=shared, spare=names[:of_each_kind])
    foreign = {key for name in names for key in keys_of({"name": name, **FOREIGN})}

    def live():
        return {each["metadata"]["name"]: each["metadata"] for each in cluster.get(NAMESPACES)["items"]}

    def live_keys():
        return {key: value for metadata in live().values() for key, value in keys_of(metadata).items()}

    def push(message, *, fleet_first):
        commits.add(author.declared())
        commit = repo.commit(message)
        if not fleet_first:
            notify()
        fleet.deploy(repo, commit)
        notify()
        if source != ALONE:
            eventually(lambda: commits.declared[-1].items() <= live_keys().items(), timeout=60)

    def has_converged():
        assert set().union(*map(held_by_fleetns, live().values())) == author.holdings()
        return (set().union(*commits.declared) - commits.declared[-1].keys()).isdisjoint(live_keys())

    delay = 4 * fleet.delivery_time if is_real else fleet.delivery_time
    with (
        watched(cluster, NAMESPACES) as events,
        beside_fleet(scene, source, "--prune-delay", f"{delay}s") as notify,
    ):
        push("start", fleet_first=True)
        for name in set(names[1::2]).intersection(live()):
            cluster.edit(name, **FOREIGN)
        for number, message in enumerate(author.changes(of_each_kind)):
            push(message, fleet_first=number % 3 != 0)
        eventually(lambda: source == ALONE or has_converged(), timeout=delay + 60)
        before, mark = live(), cluster.mark()
        push("nothing", fleet_first=False)
        changed = [name for name, metadata in live().items() if name in names and metadata != before[name]]
        assert writes(cluster, mark, "namespaces"), "Fleet did not even try"
        fleet.await_ready(author.bundles())

    gone = [(key, event.seen_at) for key, _, event in disappearances(events)]
    robbed = {key[0] for key, _ in gone if key in foreign}
    lost = [key for key, at in gone if commits.demand(key, at)]
    exposed = {ns for ns, _, _ in foreign.intersection(k for each in events for k in keys_of(each.metadata))}
    missing = commits.declared[-1].items() - live_keys().items()
    print(
        f"Measured: {len(robbed)} of {len(exposed)} namespaces lost a foreign key.",
        f"A declared key went absent {len(lost)} times.",
        f"At the end {len(missing)} of {len(commits.declared[-1])} declared keys were missing,",
        f"and all {len(author.bundles())} bundles were Ready.",
        f"An empty commit changed {len(changed)} namespaces.",
    )
    assert len(commits.declared) == 6 * of_each_kind + 2
    if source == ALONE:
        assert robbed and lost and changed
    else:
        assert (robbed, lost, changed) == (set(), [], [])


def declare_each_kind(repo, namespaces, version, *, is_real):
    """The second version changes a label and the level. Returns whether Fleet alone gets each one Ready.

    It does not if a bundle has both a Namespace manifest and labels: it deletes its own mark of ownership.
    """
    level = {ENFORCE: ("baseline", "restricted")[version]}
    labels, declared = level | {"team": f"t{version}"}, {}

    def bundle(directory, labels=labels, annotations=None, *, ns=None, manifest=None, **more):
        declared[f"{repo.name}-{directory}"] = manifest is None or not labels
        ns = namespaces[ns or directory]
        repo.bundle(directory, ns, labels, annotations, **more)
        repo.pod(directory, privileged=labels.get(ENFORCE) == "privileged")
        if manifest is not None:
            repo.manifest(directory, "Namespace", name=ns, labels=manifest)

    bundle("plain", annotations={"note": f"n{version}"})
    bundle("keyless", {})
    bundle("privileged", {ENFORCE: "privileged"})
    bundle("existing", annotations={"note": "x"})
    bundle("sharer", {"sharer": f"s{version}"}, ns="plain")
    bundle("tenant", serviceAccount="tenant")
    bundle("manifest-agrees", manifest=labels)
    bundle("manifest-adds", manifest={"chart": f"c{version}"})
    bundle("manifest-only", {}, manifest=labels)
    bundle("manifest-later", RESTRICTED, manifest=RESTRICTED if version else {})
    if is_real:
        bundle("forced", manifest=labels, helm={"force": True})
        bundle("corrected", manifest=labels, correctDrift={"enabled": True})
        bundle("adopting", manifest=labels, helm={"takeOwnership": True})
        bundle("atomic", manifest=labels, helm={"atomic": True})
        bundle("dependent", dependsOn=[{"name": f"{repo.name}-plain"}])
    return declared


@contextmanager
def pods_starting(cluster):
    """Does a kubelet's part."""
    status = {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}

    def start():
        while not stop.wait(0.5):
            for pod in cluster.get("/api/v1/pods?fieldSelector=status.phase=Pending")["items"]:
                path = "/api/v1/namespaces/{namespace}/pods/{name}/status".format(**pod["metadata"])
                cluster.plane.request("PATCH", path, status, content_type="application/merge-patch+json")

    stop = threading.Event()
    with ThreadPoolExecutor(1) as kubelet:
        running = kubelet.submit(start)
        try:
            yield
        finally:
            stop.set()
            running.result()


def test_bundles_whose_pods_pass_their_level_are_ready(is_real, scene, cluster, fleet, source):
    repo, namespaces = scene.repo, defaultdict(lambda: cluster.unique("ns"))
    namespaces |= {directory: cluster.namespace(**FOREIGN) for directory in ("existing", "adopting")}
    everything = {"apiGroups": [""], "resources": ["namespaces", "configmaps", "pods", "secrets"]}
    cluster.grant(cluster.account("tenant"), everything | {"verbs": ["*"]})

    with pods_starting(cluster), beside_fleet(scene, source) as notify:
        for version in (0, 1, 1):
            bundles = declare_each_kind(repo, namespaces, version, is_real=is_real)
            fleet.apply(repo, repo.commit())
            notify()
            fleet.settle()
            fleet.await_ready([name for name, is_ready in bundles.items() if is_ready or source != ALONE])
        states = Counter(fleet.readiness(name).state for name in bundles)
    print(f"Measured: of {len(bundles)} kinds of bundle, {dict(states)}.")
