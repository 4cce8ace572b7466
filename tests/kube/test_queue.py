import random
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from fleetns._kube import queue as module
from fleetns._kube.queue import WorkQueue
from tests.support.cluster import eventually


@pytest.fixture
def clock(monkeypatch):
    clock = SimpleNamespace(now=0.0, monotonic=lambda: clock.now)
    monkeypatch.setattr(module, "time", clock)
    return clock


def ready_at(queue, clock, now):
    """Takes what is ready, without waiting if nothing is."""
    clock.now = now
    queue.add(["anything"])
    keys = queue.take(100)
    queue.done(keys)
    return keys[1:]


def test_keys_come_once_each_in_order_and_in_batches():
    queue = WorkQueue()
    queue.add(["b", "a", "b", "c"])
    assert len(queue) == 3
    assert (queue.take(2), queue.take(2)) == (["b", "a"], ["c"])
    assert not queue.idle
    queue.done("abc")
    assert queue.idle


def test_a_key_added_while_it_is_worked_on_comes_round_again_afterwards():
    queue = WorkQueue()
    queue.add("a")
    queue.take()
    queue.add("aab")
    assert queue.take(5) == ["b"]
    queue.done("ab")
    assert queue.take(5) == ["a"]


def test_the_shortest_delay_holds_and_fires_once(clock):
    queue = WorkQueue()
    for delay in (5, 2, 9):
        queue.add_after("a", delay)
    assert queue.idle
    assert [ready_at(queue, clock, now) for now in (1.9, 2, 10)] == [[], ["a"], []]


def test_retries_double_up_to_a_limit_until_forgotten(clock):
    queue = WorkQueue()

    def delay():
        start = clock.now
        queue.retry("a")
        return next(wait for wait in (0, 0.25, 0.5, *range(1, 32)) if ready_at(queue, clock, start + wait))

    assert [delay() for _ in range(1100)] == [0.25, 0.5, 1, 2, 4, 8, 16, *[30] * 1093]
    queue.forget("a")
    assert delay() == 0.25


def test_a_timer_wakes_a_waiting_worker_and_closing_wakes_the_rest():
    queue = WorkQueue()
    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(queue.take) for _ in range(3)]
        queue.add_after("a", 0.01)
        try:
            eventually(lambda: any(worker.done() for worker in workers))
        finally:
            queue.close()
    assert sorted(worker.result() for worker in workers) == [[], [], ["a"]]


def test_no_key_is_with_two_workers_and_no_change_is_missed():
    queue, rng = WorkQueue(), random.Random(0)
    changes, seen, locks = Counter(), Counter(), {key: threading.Lock() for key in "abcdef"}

    def work():
        while keys := queue.take(2):
            for key in keys:
                assert locks[key].acquire(blocking=False)
                seen[key] = changes[key]
            threading.Event().wait(0.0002)
            for key in keys:
                locks[key].release()
            queue.done(keys)

    with ThreadPoolExecutor() as pool:
        workers = [pool.submit(work) for _ in range(4)]
        try:
            for key in rng.choices("abcdef", k=2000):
                changes[key] += 1
                queue.add(key)
                threading.Event().wait(0.00005)
            eventually(lambda: queue.idle)
        finally:
            queue.close()
    assert [worker.exception() for worker in workers] == [None] * 4
    assert seen == changes


def test_keys_that_failed_slowly_come_last_a_few_at_a_time_and_leave_the_queue_idle(clock):
    queue, slow = WorkQueue(), [f"slow-{number:02}" for number in range(40)]
    for key in slow:
        queue.retry(key, slow=True)
    clock.now = 1
    queue.add(["quick"])
    assert queue.take(500) == ["quick"]
    queue.done(["quick"])
    assert queue.take(500) == slow[:16]
    assert queue.idle
    queue.forget(slow[0])
    queue.done(slow[:1])
    assert queue.take(500) == [slow[16]]
    queue.forget_slowness()
    assert queue.take(500) == slow[17:]


def test_overtaken_timers_do_not_pile_up(clock):
    queue = WorkQueue()
    for second in range(1000):
        queue.add_after("a", 100_000)
        queue.add_after("a", 1)
        assert ready_at(queue, clock, second + 1) == ["a"]
    assert len(queue._timers) <= 2
