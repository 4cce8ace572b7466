"""What a birth asks the API server. Anyone can set that off, so questions are shared and paced."""

import json
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future

from fleetns._kube.client import ApiError, Json, Kube
from fleetns._podsecurity.rancher import WEBHOOK_CONFIGURATION

_REVIEWS = "/apis/authorization.k8s.io/v1"
_RANCHER = f"/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/{WEBHOOK_CONFIGURATION}"

# Short, so that a change to RBAC counts almost at once.
GOOD_FOR_SECONDS = 2.0
_PER_SECOND = 50


class Rights:
    """A question that gets no answer counts against the keys. `failed` is told why."""

    def __init__(self, kube: Kube, failed: Callable[[str], None]) -> None:
        self._kube = kube
        self._failed = failed
        self._lock = threading.Lock()
        self._answers: dict[str, Future[bool | None]] = {}
        self._expiries: dict[str, float] = {}
        self._last_turn = 0.0

    def may_patch(self, user: str | None, namespace: str) -> bool:
        """Most accounts may patch any namespace, and then one answer serves a whole rollout."""
        patch = {"verb": "patch", "resource": "namespaces"}
        # A request for a namespace is also one within it, so a Role there can grant it.
        return self.writer_may(user, patch) or self.writer_may(
            user, {**patch, "name": namespace, "namespace": namespace}
        )

    def writer_may(self, user: str | None, attributes: Mapping[str, str]) -> bool:
        """Asked as that user, so one whom fleetns may not impersonate has none. None is fleetns itself."""
        return self._review("selfsubjectaccessreviews", {"resourceAttributes": attributes}, user)

    def creator_may(self, user: str, attributes: Mapping[str, str]) -> bool:
        """For a service account. The groups that a review names may be forged, so they are not used."""
        home = user.split(":")[2]
        groups = ["system:authenticated", "system:serviceaccounts", f"system:serviceaccounts:{home}"]
        spec = {"user": user, "groups": groups, "resourceAttributes": attributes}
        return self._review("subjectaccessreviews", spec, None)

    def may_be_under_rancher(self) -> bool:
        return self._shared(_RANCHER, lambda: self._kube.get(_RANCHER) is not None) is not False

    def _review(self, kind: str, spec: Json, as_user: str | None) -> bool:
        def ask() -> bool:
            path = f"{_REVIEWS}/{kind}"
            reply = self._kube.request("POST", path, {"spec": spec}, as_user=as_user, fenced=False)
            return bool(reply.body["status"]["allowed"])

        return bool(self._shared(json.dumps([kind, spec, as_user]), ask))

    def _shared(self, question: str, ask: Callable[[], bool]) -> bool | None:
        """The first caller asks, and the rest wait for its answer."""
        with self._lock:
            now = time.monotonic()
            for old in [each for each, expiry in self._expiries.items() if expiry <= now]:
                del self._answers[old], self._expiries[old]
            if not (earlier := self._answers.get(question)):
                future = self._answers[question] = Future()
                # A second's worth may go at once.
                turn = self._last_turn = max(self._last_turn, now - 1) + 1 / _PER_SECOND
        if earlier:
            return earlier.result()
        answer, good_for = None, 0.0
        try:
            time.sleep(max(0, turn - now))
            answer, good_for = ask(), GOOD_FOR_SECONDS
        except ApiError as error:
            good_for = GOOD_FOR_SECONDS if error.status == 403 else 0
            self._failed(error.message)
        finally:
            with self._lock:
                self._expiries[question] = time.monotonic() + good_for
            future.set_result(answer)
        return answer
