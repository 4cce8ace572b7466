"""What a webhook delivery leads to. It is only ever a hint to fetch."""

import logging
import threading
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from fleetns._engine.repos import RepoSpec
from fleetns._engine.secrets import SECRET_MISSING, Secrets
from fleetns._model.problems import FleetnsError
from fleetns._sidecar.sources import Sources
from fleetns._sidecar.webhook import parse_push

_log = logging.getLogger("fleetns.webhook")

# Anybody can send a delivery, so one must not cost a request to the API server.
_SECRET_SECONDS = 10.0


class Answer(NamedTuple):
    status: int
    text: str


_Secret = Mapping[str, bytes] | FleetnsError | None


class _Lookup(NamedTuple):
    secret: _Secret
    source: Secrets
    at: float


class Pushes:
    def __init__(self, sources: Sources, accepted: Callable[[], None]) -> None:
        self._sources = sources
        self._accepted = accepted
        self._lock = threading.Lock()
        self._secrets: dict[tuple[str, str], _Lookup] = {}

    def receive(self, headers: Mapping[str, str], body: bytes) -> Answer:
        try:
            push = parse_push(headers, body)
        except FleetnsError as error:
            return Answer(400, str(error))
        if push is None:
            return Answer(200, "not a push")
        answer = Answer(200, "no repo follows that ref")
        for poller in self._sources.pollers:
            spec = poller.spec
            if not (spec.admitted and push.concerns(spec.source, spec.branch, spec.revision)):
                continue
            secret = self._secret(spec)
            if isinstance(secret, FleetnsError):
                outcome = Answer(503, "the webhook's secret cannot be read")
            elif secret is None or push.is_authentic(secret):
                poller.trigger(expect_change=True)
                self._accepted()
                outcome = Answer(202, "fetching")
            else:
                outcome = Answer(401, "wrong credentials")
            answer = answer if answer.status == 202 else outcome
        return answer

    def _secret(self, spec: RepoSpec) -> _Secret:
        assert spec.admitted
        key = spec.admitted.repo.metadata.namespace, spec.admitted.repo.spec.webhook_secret
        with self._lock:
            secrets, known = self._sources.secrets, self._secrets.get(key)
            if known and known.source is secrets and time.monotonic() - known.at < _SECRET_SECONDS:
                return known.secret
            try:
                secret: _Secret = secrets.for_webhook(spec)
            except FleetnsError as error:
                _log.warning("cannot read the webhook secret of repo %s: %s", spec.name, error)
                # Few git hosts deliver twice, so an outage of the API server should not cost a push.
                secret = known.secret if known and error.problems[0].reason != SECRET_MISSING else error
            self._secrets[key] = _Lookup(secret, secrets, time.monotonic())
            return secret
