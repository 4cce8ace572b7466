"""Telling from the namespace whether a write was made, when its reply never came."""

import math
import time
from dataclasses import dataclass, field, replace
from datetime import datetime
from email.utils import parsedate_to_datetime

from fleetns._kube.client import Json, Reply
from fleetns._plan.live import LiveNamespace
from fleetns._plan.planner import Step
from fleetns._plan.writes import Verb
from fleetns._podsecurity.policy import PodSecurity
from fleetns._reconcile.replies import Aftermath, values_of

# The server gives up on a request after a minute.
_IN_FLIGHT_SECONDS = 65
_DOUBT = "the reply was lost, so it may be that another writer removed it first"


@dataclass(frozen=True, slots=True)
class SentWrite:
    step: Step
    before: LiveNamespace
    at: float = field(default_factory=time.time)

    @property
    def may_still_arrive(self) -> bool:
        return time.time() - self.at < _IN_FLIGHT_SECONDS

    def traces_in(self, reply: Reply, policy: PodSecurity) -> Step | None:
        """What of the step the namespace in the reply shows to have been made.

        Whoever sets a value comes to hold the key, so a new value that our manager holds is ours.
        Nobody holds a removed key: there the date of the manager's last write is all that there is to go by.
        """
        step, write, before, after = self.step, self.step.write, self.before, LiveNamespace.parse(reply.body)
        if before.uid not in ("", after.uid):
            return None
        had, has = before.held_by(write.manager), after.held_by(write.manager)
        if write.verb is Verb.RELEASE:
            in_place = all(after.values.get(key) == before.values[key] for key in had)
            return step if in_place and has.issubset(write.values) else None
        planned, aftermath = values_of(step.changes), Aftermath(step, before, after, policy)
        removed = {key for key, value in planned.items() if value is None and key not in after.values}
        taken = {key for key in has if key not in had or after.values[key] != before.values[key]}
        if write.verb is Verb.APPLY and (taken := taken.intersection(write.values)):
            return aftermath.made(only=taken | removed)
        if not removed or step.handover or any(value is not None for value in planned.values()):
            return None
        if write.verb is Verb.APPLY and write.values and self._applied_at(reply.body) < self._second(reply):
            return None
        changes = aftermath.made(only=removed).changes
        doubted = (replace(each, note="; ".join(filter(None, [each.note, _DOUBT]))) for each in changes)
        return replace(step, changes=tuple(doubted))

    def created(self, obj: Json) -> bool:
        return not self.before.uid and self._applied_at(obj) <= _seconds(obj["metadata"]["creationTimestamp"])

    def _applied_at(self, obj: Json) -> float:
        for entry in obj["metadata"].get("managedFields", ()):
            if (entry.get("manager"), entry.get("operation")) == (self.step.write.manager, "Apply"):
                return _seconds(entry["time"]) if "time" in entry else 0
        return 0

    def _second(self, reply: Reply) -> int:
        """In which it was sent, by the server's clock. The `Date` header has only whole seconds."""
        try:
            ahead = parsedate_to_datetime(reply.date).timestamp() - time.time()
        except ValueError:
            ahead = 0
        return math.floor(self.at + (0 if -1.5 < ahead <= 0 else ahead))


def _seconds(timestamp: str) -> float:
    return datetime.fromisoformat(timestamp).timestamp()
