"""The controller that approves or denies the sidecar's certificate requests."""

import logging
import threading

from fleetns._identity.decision import Decision, decide
from fleetns._identity.grant import LABEL_KEY, LABEL_VALUE, REQUESTS, SIGNER, Grant
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.events import Recorder, reference_to, timestamp
from fleetns._kube.queue import WorkQueue
from fleetns._kube.watch import Mirror
from fleetns._model.reasons import ApproverReason

_log = logging.getLogger("fleetns.approver")

_KIND = {"apiVersion": "certificates.k8s.io/v1", "kind": "CertificateSigningRequest"}


class Approver:
    """Needs no election: a decision names the version that was judged, so only one replica's lands."""

    def __init__(self, kube: Kube, grant: Grant) -> None:
        self._kube = kube
        self._grant = grant
        self._queue = WorkQueue()
        self._events = Recorder(kube, "fleetns-approver")
        # The items of a list come without their kind.
        self._requests: Mirror[Json] = Mirror(
            kube, REQUESTS, lambda obj: obj | _KIND, params={"labelSelector": f"{LABEL_KEY}={LABEL_VALUE}"}
        )

    def run(self, stop: threading.Event) -> None:
        """Decides until `stop` is set. Raises `ApiError` if it cannot list the requests to begin with."""
        self._requests.load(self._enqueue)
        _log.info("deciding requests by %s for the user %s", self._grant.username, self._grant.user)
        threading.Thread(
            target=self._requests.follow, args=[self._enqueue], name="fleetns-requests", daemon=True
        ).start()
        threading.Thread(target=self._close_on, args=[stop], name="fleetns-stop", daemon=True).start()
        while names := self._queue.take():
            self._reconcile(names[0])
            self._queue.done(names)

    def _enqueue(self, name: str, *_: object) -> None:
        self._queue.add([name])

    def _close_on(self, stop: threading.Event) -> None:
        stop.wait()
        self._requests.close()
        self._queue.close()

    def _reconcile(self, name: str) -> None:
        request = self._requests.get(name)
        try:
            if request and (decision := decide(request, self._grant)):
                self._decide(request, decision)
        except ApiError as error:
            if error.status not in (404, 409):  # Gone or changed meanwhile, which the watch will report.
                _log.warning("cannot decide on %s: %s", name, error)
                self._queue.retry(name)
                return
        self._queue.forget(name)

    def _decide(self, request: Json, decision: Decision) -> None:
        outcome = ApproverReason.APPROVED if decision.approved else ApproverReason.DENIED
        condition = {
            "type": outcome,
            "status": "True",
            "reason": decision.reason,
            "message": decision.message,
            "lastUpdateTime": timestamp(),
        }
        status = {"conditions": [*request.get("status", {}).get("conditions", ()), condition]}
        path = f"{REQUESTS}/{request['metadata']['name']}/approval"
        try:
            self._requests.observe(self._kube.request("PUT", path, request | {"status": status}).body)
        except ApiError as error:
            # To deny takes the same right as to approve, and we should hold it for our own signer only.
            if error.status != 403 or request["spec"]["signerName"] == SIGNER:
                raise
            outcome = ApproverReason.LEFT_PENDING
        self._announce(request, outcome, decision)

    def _announce(self, request: Json, outcome: ApproverReason, decision: Decision) -> None:
        name = request["metadata"]["name"]
        level = logging.INFO if decision.approved else logging.WARNING
        fields = {"request": name, "outcome": outcome, "reason": decision.reason}
        _log.log(level, "%s %s: %s", outcome, name, decision.message, extra={"fields": fields})
        self._events.record(reference_to(request), outcome, decision.message, warning=not decision.approved)
