"""Sets a scene on a real control plane and reads the result, as the administrator `operator`."""

import json
import secrets
import subprocess
import time
from functools import cached_property
from urllib.parse import parse_qs, urlsplit

import yaml

from fleetns.testing import find_program

RBAC = "rbac.authorization.k8s.io"
MUTATING_VERBS = {"create", "update", "patch", "delete", "deletecollection"}
BYSTANDERS = {"operator", "system:apiserver", "system:kube-controller-manager"}


def eventually(check, timeout=20):
    """Retries `check` until it returns something true, and returns that.

    A failed assertion means not yet. So does looking into an object, or a field, that has yet to be written.
    """
    deadline = time.monotonic() + timeout
    while True:
        try:
            value = check()
            assert value, f"still {value!r} after {timeout} s"
            return value
        except (AssertionError, LookupError, TypeError):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.05)


class Cluster:
    def __init__(self, plane):
        self.plane = plane
        self._resources = {}

    def unique(self, prefix):
        return f"{prefix}-{secrets.token_hex(4)}"

    @cached_property
    def agent_namespace(self):
        return self.namespace("agent")

    def apply(self, *objects, manager="operator"):
        """Applies objects or YAML texts server-side, and returns the objects as stored."""
        documents = [
            document
            for given in objects
            for document in (yaml.safe_load_all(given) if isinstance(given, str) else [given])
            if document
        ]
        return [self._apply(document, manager) for document in documents]

    def get(self, path):
        answer = self.plane.request("GET", path)
        assert answer.status in (200, 404), answer.body
        return answer.body if answer.status == 200 else None

    def delete(self, path):
        answer = self.plane.request("DELETE", path)
        assert answer.status in (200, 202, 404), answer.body

    def namespace(self, prefix="ns", labels=None, annotations=None, manager="kubectl-label"):
        name = self.unique(prefix)
        body = {"metadata": {"name": name, "labels": labels or {}, "annotations": annotations or {}}}
        self._must("POST", "/api/v1/namespaces", body, params={"fieldManager": manager})
        return name

    def labels(self, ns):
        return {k: v for k, v in self._metadata(ns)["labels"].items() if k != "kubernetes.io/metadata.name"}

    def annotations(self, ns):
        return self._metadata(ns).get("annotations", {})

    def owners(self, ns, key):
        """The field managers of a label or annotation."""
        return {
            entry["manager"]
            for entry in self._metadata(ns).get("managedFields", [])
            for field in ("f:labels", "f:annotations")
            if f"f:{key}" in entry.get("fieldsV1", {}).get("f:metadata", {}).get(field, {})
        }

    def edit(self, ns, labels=None, annotations=None, manager="kubectl-label"):
        """Changes keys as `kubectl label` does. A value of None removes its key."""
        metadata = {name: keys for name, keys in (("labels", labels), ("annotations", annotations)) if keys}
        self._must(
            "PATCH",
            f"/api/v1/namespaces/{ns}",
            {"metadata": metadata},
            content_type="application/merge-patch+json",
            params={"fieldManager": manager},
        )

    def label_history(self, ns, since):
        """The namespace's labels in each version after the resourceVersion `since`."""
        query = f"watch=1&timeoutSeconds=1&resourceVersion={since}&fieldSelector=metadata.name={ns}"
        command = ["--kubeconfig", self.plane.kubeconfig, "get", "--raw", f"/api/v1/namespaces?{query}"]
        events = subprocess.check_output([find_program("kubectl"), *command]).splitlines()
        return [json.loads(event)["object"]["metadata"]["labels"] for event in events]

    def privileged_pod(self, ns, name):
        container = {"name": "main", "image": "none", "securityContext": {"privileged": True}}
        self._must(
            "POST",
            f"/api/v1/namespaces/{ns}/pods",
            {"metadata": {"name": name}, "spec": {"containers": [container]}},
        )

    def remove_namespace(self, ns):
        """Deletes and finalizes a namespace. With no controller, the objects in it stay in etcd."""
        path = f"/api/v1/namespaces/{ns}"
        self.delete(path)
        if dying := self.get(path):
            del dying["metadata"]["resourceVersion"]
            answer = self.plane.request("PUT", f"{path}/finalize", {**dying, "spec": {"finalizers": []}})
            assert answer.status in (200, 404), answer.body
        eventually(lambda: self.get(path) is None)

    def account(self, name, may_patch=(), may_create=False):
        """Makes a ServiceAccount in the agent's namespace, adds to its rights, and returns its username.

        `may_patch` lists namespaces, which need not exist yet, or is "*" for all of them.
        """
        home = self.agent_namespace
        user = f"system:serviceaccount:{home}:{name}"
        self.apply(
            {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": name, "namespace": home}}
        )
        names = [may_patch] if isinstance(may_patch, str) else list(may_patch)
        namespaces = {"apiGroups": [""], "resources": ["namespaces"]}
        rules = []
        if names:
            only = {} if "*" in names else {"resourceNames": names}
            rules.append({**namespaces, "verbs": ["get", "patch"], **only})
        if may_create:
            rules.append({**namespaces, "verbs": ["create"]})
        if rules:
            self.grant(user, *rules)
        return user

    def grant(self, user, *rules):
        """Gives a user RBAC rules across the cluster, waits until they hold, and returns the role's name."""
        metadata = {"name": self.unique("grant")}
        self.apply(
            {"apiVersion": f"{RBAC}/v1", "kind": "ClusterRole", "metadata": metadata, "rules": list(rules)},
            {
                "apiVersion": f"{RBAC}/v1",
                "kind": "ClusterRoleBinding",
                "metadata": metadata,
                "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", **metadata},
                "subjects": [{"apiGroup": RBAC, "kind": "User", "name": user}],
            },
        )
        rule = rules[-1]
        attributes = {
            "group": rule["apiGroups"][0],
            "resource": rule["resources"][0],
            "verb": rule["verbs"][-1],
            "name": rule.get("resourceNames", [""])[-1],
        }
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        eventually(lambda: self._must("POST", path, review)["status"]["allowed"])
        return metadata["name"]

    def mark(self):
        """A position in the audit log, for `writes(since=...)`."""
        return len(self.plane.audit())

    def writes(self, since=0, resource="namespaces"):
        """Audit events of writes, refused ones too, other than dry runs and the test's own."""
        return [
            event
            for event in self.plane.audit()[since:]
            if event["verb"] in MUTATING_VERBS
            and event["user"].get("username") not in BYSTANDERS
            and resource in (None, event.get("objectRef", {}).get("resource"))
            and "dryRun" not in parse_qs(urlsplit(event["requestURI"]).query)
            # A review is a question, though it is asked with POST.
            and not (resource is None and event.get("objectRef", {}).get("resource", "").endswith("reviews"))
        ]

    def _apply(self, document, manager):
        path = f"{self._collection(document)}/{document['metadata']['name']}"
        stored = self._must(
            "PATCH",
            path,
            document,
            content_type="application/apply-patch+yaml",
            params={"fieldManager": manager, "force": "true", "fieldValidation": "Strict"},
        )
        if document["kind"] == "CustomResourceDefinition":
            spec = document["spec"]
            version = next(version["name"] for version in spec["versions"] if version["served"])
            eventually(lambda: self._discover(f"/apis/{spec['group']}/{version}", spec["names"]["kind"]))
            eventually(lambda: self.get(f"/apis/{spec['group']}/{version}/{spec['names']['plural']}"))
        return stored

    def _collection(self, document):
        version, kind = document["apiVersion"], document["kind"]
        root = f"/apis/{version}" if "/" in version else f"/api/{version}"
        resource = self._discover(root, kind)
        assert resource, f"the server has no {kind} in {version}"
        if resource["namespaced"]:
            root += f"/namespaces/{document['metadata'].get('namespace') or 'default'}"
        return f"{root}/{resource['name']}"

    def _discover(self, root, kind):
        if (root, kind) not in self._resources:
            for resource in (self.get(root) or {}).get("resources", []):
                if "/" not in resource["name"]:
                    self._resources[root, resource["kind"]] = resource
        return self._resources.get((root, kind))

    def _metadata(self, ns):
        return self._must("GET", f"/api/v1/namespaces/{ns}")["metadata"]

    def _must(self, method, path, body=None, **options):
        answer = self.plane.request(method, path, body, **options)
        assert answer.status < 300, f"{method} {path}: {answer.body}"
        return answer.body
