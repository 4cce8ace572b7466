import sys
import threading

import pytest

from fleetns._kube import pool as module
from fleetns._kube.pool import STRETCH, Pool
from tests.support.cluster import eventually


@pytest.fixture
def gate():
    gate = threading.Event()
    yield gate
    gate.set()


@pytest.fixture
def pool(monkeypatch):
    monkeypatch.setattr(module, "SLOW_SECONDS", 0.05)
    pool = Pool(2, "test")
    yield pool
    pool.shutdown(wait=False)


def running(futures):
    return sum(future.running() for future in futures)


def test_results_and_failures_come_back_and_no_thread_stays():
    before = threading.active_count()
    with Pool(4, "test") as pool:
        assert list(pool.map(abs, range(0, -2000, -1))) == list(range(2000))
        assert isinstance(pool.submit(int, "x").exception(), ValueError)
    eventually(lambda: threading.active_count() <= before)


def test_a_job_that_exits_is_not_waited_for_for_ever(pool):
    assert isinstance(pool.submit(sys.exit).exception(2), SystemExit)


def test_slow_jobs_give_their_turns_to_the_rest(pool, gate):
    slow = [pool.submit(gate.wait) for _ in range(5)]
    quick = [pool.submit(abs, -1) for _ in range(20)]
    assert pool.await_all_but_slow([*slow, *quick]) >= set(slow)
    assert [future.result(5) for future in quick] == [1] * 20


def test_no_more_than_the_stretch_run_at_once_except_an_urgent_job(pool, gate):
    slow = [pool.submit(gate.wait) for _ in range(3 * STRETCH)]
    pool.await_all_but_slow(slow[: 2 * STRETCH])
    assert pool.start(lambda: "done").result(5) == "done"
    assert running(slow) == 2 * STRETCH


def test_a_shutdown_cancels_what_waits_and_ends_the_wait_for_it(pool, gate):
    futures = [pool.submit(gate.wait) for _ in range(4)]
    eventually(lambda: running(futures) == 2)
    pool.shutdown(wait=False, cancel_futures=True)
    assert pool.await_all_but_slow(futures) == set(futures[:2])
    assert all(future.cancelled() for future in futures[2:])
