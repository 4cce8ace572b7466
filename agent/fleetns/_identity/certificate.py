"""Gets a client certificate with the pod's account, and keeps it fresh."""

import base64
import logging
import os
import random
import tempfile
import threading
import time
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

from fleetns._identity.grant import LABEL_KEY, LABEL_VALUE, REQUESTS, SIGNER, check_user, conditions_of
from fleetns._identity.pki import PrivateKey
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.connect import certificate_client
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason

_log = logging.getLogger("fleetns.identity")

_LIFETIME = 3600
# Seconds before a wait is news, and displaces what became of the request before.
_USUAL_WAIT = 1
_START_APPROVER = "Check that `fleetns approver` is running."
_NO_SIGNER = "If this cluster does not sign client certificates, as EKS does not, run without --identity."


class Patience(NamedTuple):
    """In seconds."""

    for_approval: float = 3600
    for_signature: float = 30
    first_backoff: float = 1
    after_refusal: float = 300
    """The longest pause after an attempt that left a request behind."""
    after_outage: float = 15
    """The longest pause after one that did not."""


class Identity:
    """`kube` presents a certificate for `user` and nothing else. Without one, its requests fail."""

    def __init__(self, bootstrap: Kube, user: str, scratch: Path, patience: Patience | None = None) -> None:
        check_user(user)
        if not bootstrap.host.startswith("https://"):
            remedy = "Connect to the API server itself, over HTTPS."
            raise _failure(
                Reason.NOT_ISSUED, f"a certificate cannot be presented to {bootstrap.host}", remedy
            )
        self._bootstrap = bootstrap
        self._user = user
        self._scratch = scratch
        self._patience = patience or Patience()
        self._files: list[Path] = []
        self._expiry: datetime | None = None
        self._obstacle = "it is being requested"
        # A file that never exists, so that nothing is sent anonymously either.
        absent = scratch / "no-certificate-yet"
        self.kube = Kube(certificate_client(bootstrap, absent, absent), may_write=bootstrap.may_write)
        self.issued = threading.Event()
        """Set for good by the first certificate. `trouble` tells how things stand now."""

    @property
    def trouble(self) -> str | None:
        """Why there is no valid certificate now."""
        if self._expiry is None:
            return f"no certificate for {self._user}: {self._obstacle}"
        if self._expiry <= datetime.now(UTC):
            return f"the certificate for {self._user} has expired: {self._obstacle}"
        return None

    def run(self, stop: threading.Event) -> None:
        """Requests and renews until `stop` is set. `kube` works on, so that a Lease can still be freed."""
        backoff = self._patience.first_backoff
        while not stop.is_set():
            longest = self._patience.after_outage
            try:
                key = PrivateKey(self._user)
                name = self._submit(key)
                longest = self._patience.after_refusal
                if certificate := self._collect(name, stop):
                    remaining = self._adopt(name, key, certificate)
                    backoff = self._patience.first_backoff
                    stop.wait(remaining * random.uniform(0.4, 0.5))
            except FleetnsError as error:
                self._obstacle = str(error)
                _log.warning("cannot get a certificate for %s: %s", self._user, error)
                backoff = min(backoff, longest)
                stop.wait(backoff * random.uniform(0.8, 1))
                backoff *= 2

    def close(self) -> None:
        """Removes the keys. Call it once `run` has returned and `kube` is no longer needed."""
        self.kube.close()
        self._keep_files(0)

    def _submit(self, key: PrivateKey) -> str:
        request = {
            "metadata": {"generateName": "fleetns-", "labels": {LABEL_KEY: LABEL_VALUE}},
            "spec": {
                "request": base64.b64encode(key.request()).decode(),
                "signerName": SIGNER,
                "usages": ["client auth", "digital signature"],
                "expirationSeconds": _LIFETIME,
            },
        }
        name: str = self._bootstrap.request("POST", REQUESTS, request, fenced=False).body["metadata"]["name"]
        _log.info("requested a certificate for %s as %s", self._user, name)
        return name

    def _collect(self, name: str, stop: threading.Event) -> bytes | None:
        """Polls, so that the account needs no right to list or watch. None means stopped."""
        stage, since, interval = "", time.monotonic(), 0.05
        while not stop.wait(interval):
            interval = min(interval * 1.5, 3)
            try:
                request = self._bootstrap.get(f"{REQUESTS}/{name}")
            except ApiError as error:
                self._note(str(error))  # The request outlives an outage, so it is worth waiting for.
                continue
            if request is None:
                raise _failure(Reason.DELETED, f"the request {name} was deleted")
            if not _is_approved(name, request):
                patience = self._patience.for_approval
                delay = _failure(Reason.NOT_APPROVED, f"the request {name} is not approved", _START_APPROVER)
            elif certificate := request["status"].get("certificate"):
                return base64.b64decode(certificate)
            else:
                patience = self._patience.for_signature
                delay = _failure(
                    Reason.NOT_SIGNED, f"the request {name} was approved but not signed", _NO_SIGNER
                )
            if stage != str(delay):
                stage, since = str(delay), time.monotonic()
            waited = time.monotonic() - since
            if waited > patience:
                raise delay
            if waited > _USUAL_WAIT:
                self._note(stage)
        return None

    def _note(self, obstacle: str) -> None:
        if obstacle != self._obstacle:
            self._obstacle = obstacle
            _log.warning("still waiting for a certificate for %s: %s", self._user, obstacle)

    def _adopt(self, name: str, key: PrivateKey, certificate: bytes) -> float:
        """Switches to the certificate if it works, and returns the seconds that it has left."""
        expiry = key.expiry_of(certificate)
        if expiry is None:
            message = f"the certificate in {name} is not for the key and user that were requested"
            raise _failure(
                Reason.WRONG_CERTIFICATE, message, f"Check what signs for {SIGNER} on this cluster."
            )
        # The signer may have shortened the lifetime without a word.
        remaining = (expiry - datetime.now(UTC)).total_seconds()
        if remaining <= 0:
            message = f"the certificate in {name} had expired when it arrived"
            raise _failure(
                Reason.EXPIRED, message, "Check this node's clock, and --cluster-signing-duration."
            )
        file = self._store(key.pem() + certificate)
        client = certificate_client(self._bootstrap, file, file)
        try:
            _try_out(name, Kube(client))
        except FleetnsError:
            file.unlink(missing_ok=True)
            raise
        self.kube.switch(client)
        self._files.append(file)
        self._keep_files(2)  # A request under way may yet open a connection with the previous key.
        self._expiry, self._obstacle = expiry, "its renewal is under way"
        self.issued.set()
        _log.info("acting as %s with a certificate that lasts until %s", self._user, expiry.isoformat())
        return remaining

    def _store(self, pem: bytes) -> Path:
        try:
            self._scratch.mkdir(mode=0o700, parents=True, exist_ok=True)
            descriptor, path = tempfile.mkstemp(".pem", "identity-", self._scratch)  # mode 0600
            with os.fdopen(descriptor, "wb") as file:
                file.write(pem)
        except OSError as error:
            message = f"cannot keep the key in {self._scratch}: {error.strerror}"
            raise _failure(
                Reason.NO_SCRATCH, message, "Mount a writable, memory-backed volume there."
            ) from error
        return Path(path)

    def _keep_files(self, newest: int) -> None:
        while len(self._files) > newest:
            self._files.pop(0).unlink(missing_ok=True)


def _is_approved(name: str, request: Json) -> bool:
    """Raises if it never will bear a certificate."""
    conditions = conditions_of(request)
    for kind, what, remedy in (
        (Reason.DENIED, "was denied", "Compare the approver's --requester and --user with this pod."),
        (Reason.FAILED, "could not be signed", "See the log of the cluster's signer."),
    ):
        if condition := conditions.get(kind):
            why = condition.get("message") or condition.get("reason") or "no reason was given"
            raise _failure(kind, f"the request {name} {what}: {why}", remedy)
    return "Approved" in conditions


def _try_out(name: str, kube: Kube) -> None:
    try:
        kube.request("GET", "/api")  # Open to every authenticated user, and to nobody else.
    except ApiError as error:
        if error.status not in (401, 403):
            raise
        message = f"{kube.host} does not accept the certificate in {name}"
        remedy = "The API server must trust the signer's authority, and no proxy may end TLS before it."
        raise _failure(Reason.NOT_ACCEPTED, message, remedy) from error


def _failure(reason: Reason, message: str, remedy: str = "") -> FleetnsError:
    return FleetnsError(Problem(message=message, remedy=remedy, reason=reason))
