"""Bounds how many gits are alive, and shares them out so that those which hang hold up no others."""

import threading
import time
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TypeVar
from weakref import WeakValueDictionary

from fleetns._git.failures import FetchError
from fleetns._git.process import Runner
from fleetns._git.urls import parse

_T = TypeVar("_T")

# A host gets a slot while it holds less than this many times those that are free, so some stay for others.
_SHARE = 3
_READERS = 4
_LONGEST_LEASE = 20.0
# Seconds by which a pushed repo goes ahead, and a suspect behind. So neither order can starve anybody.
_HEAD_START = 90.0
_TICK = 0.5


@dataclass(eq=False)
class _Host:
    lease: float
    """How long a call may take before it is overdue."""
    answered_at: float = 0
    is_silent: bool = False
    """It has answered nobody since the start of a call that was cut short."""


@dataclass(eq=False)
class _Call:
    turns: "Turns"
    host: _Host
    runner: Runner
    since: float = field(default_factory=time.monotonic)
    """When it began to wait, and then when it began to run."""
    may_start: threading.Event = field(default_factory=threading.Event)
    is_cut_short: bool = False

    def is_overdue(self, now: float) -> bool:
        """On a silent host the repos take short turns, so that any which still answers is soon found."""
        is_brief = self.host.is_silent and not self.turns.is_suspect
        return now - self.since > self.host.lease / (3 if is_brief else 1)

    def has_timed_out_in_silence(self) -> bool:
        return self.host.answered_at < self.since <= time.monotonic() - self.runner.timeout


class FetchSlots:
    """Overdue calls run on until their slots are needed. Even then, `spared` of them get their full time.

    `once` is for repos that are not polled: one that was cut short is tried again, and gets its full time.
    A git that speaks HTTPS takes 11 MiB, mostly for the machine's certificate authorities.
    """

    def __init__(self, count: int = 8, spared: int = 2, lease: float = 3.0, *, once: bool = False) -> None:
        self.once = once
        self.readers = threading.BoundedSemaphore(_READERS)
        """For the gits that read a clone, which wait for no host."""
        self._count, self._spared, self._lease = count, spared, lease
        self._lock = threading.Lock()
        self._hosts: WeakValueDictionary[str, _Host] = WeakValueDictionary()
        self._waiting: set[_Call] = set()
        self._running: set[_Call] = set()
        self._shared_at = 0.0

    def host(self, url: str) -> _Host:
        address = parse(url.strip())
        with self._lock:
            return self._hosts.setdefault(address.origin if address else "", _Host(self._lease))

    def enter(self, call: _Call) -> None:
        with self._lock:
            self._waiting.add(call)
            self._share_out()
        while not call.may_start.wait(_TICK):
            call.runner.check()
            with self._lock:
                if time.monotonic() - self._shared_at > _TICK / 5:
                    self._share_out()

    def leave(self, call: _Call, *, is_answered: bool) -> None:
        with self._lock:
            if is_answered:
                call.host.answered_at = now = time.monotonic()
                call.host.is_silent = False
                call.host.lease = max(self._lease, min(3 * (now - call.since), _LONGEST_LEASE))
            elif self.once and call in self._running and call.has_timed_out_in_silence():
                # Each has had a short turn, and would now take as long as this one to fail.
                for other in [each for each in self._waiting if each.host is call.host]:
                    if other.turns.is_suspect:
                        self._waiting.remove(other)
                        other.runner.interrupt()
            self._waiting.discard(call)
            self._running.discard(call)
            self._share_out()

    def _share_out(self) -> None:
        self._shared_at = time.monotonic()
        while self._waiting and self._advance():
            pass

    def _advance(self) -> bool:
        """Starts one call, or cuts one short to make room. False if neither can be done."""
        now, running = time.monotonic(), self._running
        held = Counter(call.host for call in running)
        suspects_are_full = 2 * sum(call.turns.is_suspect for call in running) >= self._count
        overdue = self._overdue(now)
        for call in sorted(self._waiting, key=lambda each: (held[each.host], each.since + each.turns.delay)):
            among_suspects = call.turns.is_suspect and suspects_are_full
            if not among_suspects and held[call.host] < _SHARE * (self._count - len(running)):
                self._waiting.remove(call)
                running.add(call)
                call.since = now
                call.may_start.set()
                return True
            for other in overdue:
                if other.turns.is_suspect if among_suspects else held[other.host] >= held[call.host]:
                    running.remove(other)
                    other.is_cut_short = True
                    other.host.is_silent |= other.host.answered_at < other.since
                    other.runner.interrupt()
                    return True
        return False

    def _overdue(self, now: float) -> list[_Call]:
        """In the order in which to cut them short. Each host's oldest is spared before any second."""
        places, seen = {}, Counter[_Host]()
        for call in sorted(self._running, key=lambda each: (each.turns.is_suspect, each.since)):
            if call.is_overdue(now) and not (self.once and call.turns.is_suspect):
                places[call] = seen[call.host]
                seen[call.host] += 1
        return sorted(places, key=places.__getitem__)[self._spared :][::-1]


class Turns:
    """One repo's use of the slots."""

    def __init__(self, slots: FetchSlots) -> None:
        self.readers = slots.readers
        self.is_urgent = False
        self.is_suspect = False
        """Its last call hung. Such repos have half of the slots at most."""
        self._slots = slots
        self._host: _Host | None = None  # What is known of a host goes with its last repo.

    @property
    def delay(self) -> float:
        return _HEAD_START * (self.is_suspect - self.is_urgent)

    def call(self, url: str, runner: Runner, work: Callable[[], _T]) -> _T:
        host = self._host = self._slots.host(url)
        while True:
            call, was_suspect, is_answered = _Call(self, host, runner), self.is_suspect, False
            try:
                self._slots.enter(call)
                result, is_answered = work(), True
                return result
            except FetchError:
                # While the host answers others, this may be only a large fetch in a busy moment.
                is_worth_repeating = self._slots.once or not (was_suspect or host.is_silent)
                if not (call.is_cut_short and is_worth_repeating):
                    raise
            finally:
                self._slots.leave(call, is_answered=is_answered)
                runner.resume()
                is_slow = call.is_cut_short or call.is_overdue(time.monotonic())
                self.is_suspect = is_slow and not is_answered
