"""Somebody else's mutating webhook for namespaces, on loopback, which the real API server calls."""

import base64
import copy
import json
import ssl
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from tests.support.cluster import Cluster, eventually

_CONFIGURATIONS = "/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations"


class ReviewServer(ThreadingHTTPServer):
    """Answers admission reviews over TLS. `respond` gives the HTTP status and the response to a request."""

    request_queue_size = 128

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        self.authority = trustme.CA()
        self.authority.issue_cert("127.0.0.1").configure_cert(context)
        self.socket = context.wrap_socket(self.socket, server_side=True)

    def server_bind(self):
        self.socket.bind(self.server_address)  # Without the base class's look-up of its own name.
        self.url = f"https://127.0.0.1:{self.socket.getsockname()[1]}"

    def handle_error(self, *args):
        if not isinstance(sys.exception(), OSError):  # The API server hangs up on an answer that is late.
            super().handle_error(*args)

    def entry(self, name, operations, concerns):
        """An item of a configuration's `webhooks`. `concerns` is a CEL condition."""
        rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"]}
        authority = base64.b64encode(self.authority.cert_pem.bytes()).decode()
        return {
            "name": name,
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "clientConfig": {"url": self.url, "caBundle": authority},
            "rules": [{**rule, "operations": operations}],
            "matchConditions": [{"name": "ours", "expression": concerns}],
        }


class AdmissionWebhook(ReviewServer):
    """It is called for namespaces whose name starts with `prefix`, except when `operator` writes them.

    `admit` is given the new metadata, which it may change, and the request. It may return warnings.
    """

    def __init__(self, prefix):
        super().__init__()
        self.prefix = prefix
        self.force({})

    def respond(self, request):
        metadata = copy.deepcopy(request["object"]["metadata"])
        warnings = self.admit(metadata, request)
        patch = json.dumps([{"op": "replace", "path": "/metadata", "value": metadata}])
        return 200, {
            "allowed": True,
            "warnings": warnings or [],
            "patchType": "JSONPatch",
            "patch": base64.b64encode(patch.encode()).decode(),
        }

    def force(self, labels):
        """From now on each write leaves these labels. None strips one."""

        def admit(metadata, _):
            merged = {**metadata.get("labels", {}), **labels}
            metadata["labels"] = {key: value for key, value in merged.items() if value is not None}

        self.admit = admit


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_POST(self):
        review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        request = review.pop("request")
        status, response = self.server.respond(request)
        body = json.dumps({**review, "response": {"uid": request["uid"], **response}}).encode()
        self.send_response_only(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", len(body))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *args):
        pass


@contextmanager
def serve_admission_webhook(plane, **fields):
    cluster = Cluster(plane)
    prefix = cluster.unique("hooked")
    with AdmissionWebhook(prefix) as webhook:
        threading.Thread(target=webhook.serve_forever, args=(0.02,), daemon=True).start()
        try:
            cluster.apply(_configuration(webhook, fields))
            cluster.grant(prefix, {"apiGroups": [""], "resources": ["namespaces"], "verbs": ["create"]})
            webhook.admit = lambda *_: ["called"]
            canary = "POST", "/api/v1/namespaces?dryRun=All", {"metadata": {"name": prefix}}
            eventually(lambda: plane.request(*canary, user=prefix).warnings)
            webhook.force({})
            yield webhook
        finally:
            cluster.delete(f"{_CONFIGURATIONS}/{prefix}")
            webhook.shutdown()


def _configuration(webhook, fields):
    concerns = f"request.name.startsWith('{webhook.prefix}') && request.userInfo.username != 'operator'"
    return {
        "apiVersion": "admissionregistration.k8s.io/v1",
        "kind": "MutatingWebhookConfiguration",
        "metadata": {"name": webhook.prefix},
        "webhooks": [webhook.entry("namespaces.example.com", ["CREATE", "UPDATE"], concerns) | fields],
    }
