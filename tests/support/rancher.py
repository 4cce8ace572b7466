"""Mocks of Rancher, written from what its source does. No real Rancher was run against them.

They import nothing of fleetns, so that a test can hold the one to the other.
"""

import json
import threading
from contextlib import contextmanager

from tests.support.admission_webhook import ReviewServer
from tests.support.cluster import Cluster, eventually
from tests.support.proxy import Refusal

PROJECT = "field.cattle.io/projectId"
_CONFIGURATION = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/rancher.cattle.io"
_POD_SECURITY = [
    f"pod-security.kubernetes.io/{mode}{suffix}"
    for mode in ("enforce", "audit", "warn")
    for suffix in ("", "-version")
]


def on_projects(*verbs, names=()):
    """An RBAC rule, for `Cluster.grant`."""
    only = {"resourceNames": list(names)} if names else {}
    return {"apiGroups": ["management.cattle.io"], "resources": ["projects"], "verbs": list(verbs), **only}


class RancherWebhook(ReviewServer):
    """The checks of pod-security labels and of the project, in pkg/resources/core/v1/namespace of
    rancher/webhook at 31c772b1. Its checks of resource limits and of deletions are left out.

    `asked` has the user and the resource attributes of each access review that it made.
    """

    def __init__(self, plane):
        super().__init__()
        self.plane = plane
        self.asked = []

    def respond(self, request):
        user = request["userInfo"]
        old, new = ((request.get(side) or {}).get("metadata", {}) for side in ("oldObject", "object"))
        was, now = (side.get("annotations", {}).get(PROJECT) for side in (old, new))
        if any(old.get("labels", {}).get(key) != new.get("labels", {}).get(key) for key in _POD_SECURITY):
            where, name = now.split(":", 1) if ":" in (now or "") else ("", "")
            verdict = self._ask(user, "updatepsa", where, name)
            if not verdict["allowed"]:
                return _refusal(verdict.get("reason", ""))  # RBAC gives none, so the message is empty.
        if now not in (None, was):
            if ":" not in now:
                # The API server discards the body of a 500, so the cause never reaches the writer.
                return 500, {"allowed": False, "status": {"code": 500, "message": "too few values"}}
            name = now.split(":")[1]
            if not self._ask(user, "manage-namespaces", "", name)["allowed"]:
                who = user["username"]
                return _refusal(
                    f'User "{who}" does not have permission "manage-namespaces" on project "{name}"'
                )
        return 200, {"allowed": True}

    def _ask(self, user, verb, namespace, name):
        projects = {"group": "management.cattle.io", "version": "v3", "resource": "projects"}
        attributes = {**projects, "verb": verb, "namespace": namespace, "name": name}
        self.asked.append((user["username"], attributes))
        rest = {key: user[key] for key in ("groups", "uid", "extra") if key in user}
        review = {"spec": {"user": user["username"], **rest, "resourceAttributes": attributes}}
        answer = self.plane.request("POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", review)
        return answer.body["status"]


def _refusal(message):
    status = {"status": "Failure", "code": 403, "reason": "Unauthorized", "message": message}
    return 200, {"allowed": False, "status": status}


@contextmanager
def serve_rancher_webhook(plane):
    """For every namespace and every writer, under Rancher's own names, until the block ends."""
    cluster = Cluster(plane)

    def is_called():
        canary = {"metadata": {"name": cluster.unique("canary"), "annotations": {PROJECT: ""}}}
        return plane.request("POST", "/api/v1/namespaces?dryRun=All", canary).status == 500

    with RancherWebhook(plane) as webhook:
        threading.Thread(target=webhook.serve_forever, args=(0.02,), daemon=True).start()
        name = "rancher.cattle.io.namespaces"
        try:
            cluster.apply(
                {
                    "apiVersion": "admissionregistration.k8s.io/v1",
                    "kind": "ValidatingWebhookConfiguration",
                    "metadata": {"name": "rancher.cattle.io"},
                    "webhooks": [
                        webhook.entry(name, ["UPDATE"], "true"),
                        webhook.entry(f"{name}.create-non-kubesystem", ["CREATE"], "true"),
                    ],
                }
            )
            eventually(is_called)
            yield webhook
        finally:
            cluster.delete(_CONFIGURATION)
            eventually(lambda: not is_called())  # It fails closed, so it must outlive its configuration.
            webhook.shutdown()


class RancherProxy:
    """A `Proxy.meddle` for /k8s/clusters/ID, in what it does with a request as a service account.

    It follows pkg/auth/requests/impersonate.go and pkg/clusterrouter/proxy of rancher/rancher and, for the
    cluster `local`, pkg/proxy of rancher/steve. The caller's token stands in for a login to Rancher.
    """

    def __init__(self, plane):
        self.plane = plane

    def kubeconfig(self, proxy, original, path, cluster_id):
        config = json.loads(original.read_text())
        config["clusters"][0]["cluster"] = {"server": f"{proxy.url}/k8s/clusters/{cluster_id}"}
        path.write_text(json.dumps(config))
        return path

    def __call__(self, exchange):
        cluster_id, _, rest = exchange.target.removeprefix("/k8s/clusters/").partition("/")
        exchange.target = f"/{rest}"
        account = exchange.headers.pop("impersonate-user", None)
        if account is None or cluster_id == "local":
            return None
        namespace, name = account.split(":")[2:]
        if not self._may_impersonate(exchange.headers["authorization"].split()[1], namespace, name):
            return Refusal(403, text="not allowed to impersonate service account")
        issued = self.plane.request(
            "POST", f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token", {}
        )
        if issued.status != 201:
            cause = issued.body["message"]
            return Refusal(500, text=f"unable to create token for impersonated ServiceAccount: {cause}")
        exchange.headers["authorization"] = f"Bearer {issued.body['status']['token']}"
        return None

    def _may_impersonate(self, token, namespace, name):
        login = self.plane.request(
            "POST", "/apis/authentication.k8s.io/v1/tokenreviews", {"spec": {"token": token}}
        )
        user = login.body["status"]["user"]
        attributes = {
            "verb": "impersonate",
            "resource": "serviceaccounts",
            "namespace": namespace,
            "name": name,
        }
        spec = {"user": user["username"], "groups": user["groups"], "resourceAttributes": attributes}
        answer = self.plane.request(
            "POST", "/apis/authorization.k8s.io/v1/subjectaccessreviews", {"spec": spec}
        )
        return answer.body["status"]["allowed"]
