"""Asks a real kube-apiserver which checks each pod fails, at both levels and many policy versions.

A dry run of a namespace's level judges all its pods in one request. It gives one warning for each set of
failed checks, and names only one pod there. So pods share a namespace only if they are expected to fail
differently. Whatever was expected, a warning that stands for several pods is an error, never a guess.
"""

import re
from concurrent.futures import ThreadPoolExecutor

from tests.support.cluster import Cluster, eventually
from tests.support.scene import ENFORCE

WARN = "pod-security.kubernetes.io/warn"
MERGE = "application/merge-patch+json"
# The server drops warnings without notice once it has sent this many characters.
WARNING_BUDGET = 4096
_AT_ONCE = 2
_OPEN_NAMESPACES = 40


class Server:
    def __init__(self, plane):
        self._plane = plane
        self._cluster = Cluster(plane)
        self.minor = int(self._cluster.get("/version")["minor"])
        self.requests = 0
        self.admission_warnings = {}
        """By pod: what the server said, in detail, of restricted:latest when it stored the pod."""

    def verdicts(self, pods, expected):
        """`expected` has, by pod, the reasons for each level and version. The answer has the same shape."""
        questions = list(next(iter(expected.values())))
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            groups = dict(pool.map(self._store, _grouped(pods, expected)))
            self._wait_for_admissions_cache()
            asked = [(namespace, question) for namespace in groups for question in questions]
            answers = list(pool.map(lambda each: self._ask(*each), asked))
        self.requests += len(asked)
        verdicts = {name: {} for name in expected}
        for (namespace, question), failing in zip(asked, answers, strict=True):
            for name in groups[namespace]:
                verdicts[name][question] = failing.get(name, ())
        return verdicts

    def _store(self, pods):
        namespace = self._cluster.namespace("pods", {WARN: "restricted"})
        path = f"/api/v1/namespaces/{namespace}/pods"
        for pod in pods:
            name, spec = pod["metadata"]["name"], dict(pod["spec"])
            later = {"ephemeralContainers": spec.pop("ephemeralContainers", None)}
            answer = self._plane.request("POST", path, {**pod, "spec": spec})
            if answer.status == 201 and later["ephemeralContainers"]:
                subresource = f"{path}/{name}/ephemeralcontainers"
                answer = self._plane.request("PATCH", subresource, {"spec": later}, content_type=MERGE)
            assert answer.status < 300, f"{name} is not valid: {answer.body['message']}"
            said = (each for each in answer.warnings if each.startswith("would violate PodSecurity"))
            self.admission_warnings[name] = next(said, "")
        return namespace, [pod["metadata"]["name"] for pod in pods]

    def _wait_for_admissions_cache(self):
        """It sees pods in the order in which they were stored."""
        namespace = self._cluster.namespace("last")
        self._cluster.privileged_pod(namespace, "p0")
        eventually(lambda: self._ask(namespace, ("baseline", "latest")))

    def _ask(self, namespace, question):
        level, version = question
        labels = {ENFORCE: level, f"{ENFORCE}-version": version}
        path, body = f"/api/v1/namespaces/{namespace}?dryRun=All", {"metadata": {"labels": labels}}
        answer = self._plane.request("PATCH", path, body, content_type=MERGE)
        assert answer.status == 200, answer.body
        assert sum(map(len, answer.warnings)) < WARNING_BUDGET - 256, "some warnings may have been dropped"
        failing = {}
        for warning in (each for each in answer.warnings if not each.startswith("existing pods in")):
            found = re.fullmatch(r"(p\d+): (.*)", warning)
            assert found, f"at {level}:{version}, pods that were expected to differ are alike: {warning}"
            failing[found[1]] = reasons_in(found[2])
        return failing


def reasons_in(text):
    return tuple(sorted(text.replace("AppArmor profiles", "AppArmor profile").split(", ")))


def _grouped(pods, expected):
    full, groups = [], []
    for pod in pods:
        failures = {each for each in expected[pod["metadata"]["name"]].items() if each[1]}
        size = 12 + max((len(", ".join(reasons)) for _, reasons in failures), default=0)
        fits = (g for g in groups if g.failures.isdisjoint(failures) and g.size + size < WARNING_BUDGET - 512)
        if (group := next(fits, None)) is None:
            groups.append(group := _Group())
            if len(groups) > _OPEN_NAMESPACES:
                full.append(groups.pop(0))
        group.pods.append(pod)
        group.failures |= failures
        group.size += size
    return [group.pods for group in (*full, *groups)]


class _Group:
    def __init__(self):
        self.pods, self.failures, self.size = [], set(), 0
