"""Proof that a request made as another user reaches the server as that user, and as no more than that.

A proxy may drop the headers that ask for it. The request then succeeds, with the caller's own rights.
"""

import threading
import time
from collections import defaultdict
from collections.abc import Callable, Mapping
from typing import Any

from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import Reason

# A proxy can change at any time, so a proof serves one burst of writes and no more.
_GOOD_FOR_SECONDS = 2.0
_VERDICTS = (Reason.NOT_IMPERSONATED, Reason.FORBIDDEN)


class Proofs:
    """For one set of credentials. `review` raises unless the server sees just the user that it is given.

    Each user's first proof is its own. After that only the route can have changed, so a fresh proof of any
    user will do, unless one has ever failed.
    """

    def __init__(self, review: Callable[[str], None]) -> None:
        self._review = review
        self._lock = threading.Lock()
        self._turns: defaultdict[str, threading.Lock] = defaultdict(threading.Lock)
        self._answers: dict[str, tuple[float, FleetnsError | None]] = {}
        """By user, with the time until which each holds."""
        self._passed: set[str] = set()
        self._route_holds_until = 0.0
        self._route_has_failed = False

    def require(self, user: str, *, own: bool = False) -> None:
        """Raises what `review` did. With `own`, no other user's proof will do."""
        asked = time.monotonic()
        with self._lock:
            is_trusted = user in self._passed and not self._route_has_failed
            if is_trusted and asked <= self._route_holds_until and not own:
                return
            turn = self._turns[user]
        with turn:
            until, error = self._answers.get(user, (0.0, None))
            if until < asked:
                _, error = self._answers[user] = self._ask(user)
        if error:
            raise error.with_traceback(None)

    def _ask(self, user: str) -> tuple[float, FleetnsError | None]:
        try:
            self._review(user)
        except FleetnsError as error:
            reason = error.problems[0].reason
            if reason == Reason.NOT_IMPERSONATED:
                self._route_has_failed = True
            # An outage answers only for those who have been waiting meanwhile.
            return time.monotonic() + (_GOOD_FOR_SECONDS if reason in _VERDICTS else 0), error
        with self._lock:
            self._passed.add(user)
            self._route_holds_until = time.monotonic() + _GOOD_FOR_SECONDS
            return self._route_holds_until, None


def discrepancy(user: str, seen: Mapping[str, Any]) -> str | None:
    """How the `userInfo` of a SelfSubjectReview differs from what impersonating the user gives."""
    if seen.get("username") != user:
        return f"it arrives as {seen.get('username') or 'nobody'}"
    given = {"system:authenticated"}
    if user.startswith("system:serviceaccount:"):
        given |= {"system:serviceaccounts", f"system:serviceaccounts:{user.split(':')[2]}"}
    more = sorted(set(seen.get("groups") or ()) - given)
    return f"it arrives with groups that are not its own: {', '.join(more)}" if more else None
