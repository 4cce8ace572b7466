"""What a webhook delivery leads to. It is only ever a hint to fetch."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from fleetns._model.problems import FleetnsError
from fleetns._sidecar.webhook import Push, parse_push
from fleetns._sources.source import Source, Subscriber


class Answer(NamedTuple):
    status: int
    text: str


class Pushes:
    def __init__(self, source: Source, accepted: Callable[[], None]) -> None:
        self._source = source
        self._accepted = accepted

    def receive(self, headers: Mapping[str, str], body: bytes) -> Answer:
        try:
            push = parse_push(headers, body)
        except FleetnsError as error:
            return Answer(400, str(error))
        if push is None:
            return Answer(200, "not a push")
        answer = Answer(200, "no repo follows that ref")
        for subscriber in self._source.subscribers():
            if subscriber.follows(push.concerns):
                latest = self._deliver(push, subscriber)
                answer = answer if answer.status == 202 else latest
        return answer

    def _deliver(self, push: Push, subscriber: Subscriber) -> Answer:
        try:
            secret = subscriber.webhook_secret()
        except FleetnsError:
            return Answer(503, "the webhook's secret cannot be read")
        if secret is not None and not push.is_authentic(secret):
            return Answer(401, "wrong credentials")
        subscriber.pushed()
        self._accepted()
        return Answer(202, "fetching")
