"""How many gits are alive, and who gets the next."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import partial

import pytest

from fleetns._git.access import Access
from fleetns._git.clone import Clone
from fleetns._git.failures import FetchError
from fleetns._git.process import Runner
from fleetns._sources import gitrepos
from fleetns._sources.slots import FetchSlots, Turns
from tests.git.helpers import command_lines, needs_proc
from tests.support.cluster import eventually
from tests.support.gitservers import serve_http
from tests.support.scene import BundleRepo, fleet_object


@pytest.fixture
def repo(tmp_path):
    repo = BundleRepo(tmp_path / "repo", "healthy")
    repo.bundle("app", "app", {"a": "1"})
    repo.commit()
    return repo


@needs_proc
@pytest.mark.parametrize("on_the_same_host", [False, True])
def test_repos_that_hang_have_few_gits_and_hold_up_no_other(watched, repo, monkeypatch, on_the_same_host):
    monkeypatch.setattr(gitrepos, "FetchSlots", partial(FetchSlots, count=8, spared=1, lease=0.5))
    monkeypatch.setattr(gitrepos, "_GRACE_SECONDS", 0.1)
    monkeypatch.setattr(gitrepos, "_PATIENCE_SECONDS", 2)
    with serve_http(repo) as host, serve_http(repo) as other, ExitStack() as stack:
        stack.callback((released := threading.Event()).set)
        host.intercept = lambda request: "hung" in request.path and released.wait() and None
        names = [f"hung-{number}" for number in range(18)]
        hung = [fleet_object("GitRepo", name, spec={"repo": f"{host.origin}/{name}"}) for name in names]
        watched.configure(*hung, repo.git_repo(repo=(host if on_the_same_host else other).url))
        alive = []

        def counting(condition):
            helpers = [line for line in command_lines(f"{host.origin}/hung") if "git-remote-http" in line]
            alive.append(len(helpers))
            return condition

        eventually(lambda: counting(watched.labels("healthy") == [{"a": "1"}]))
        eventually(lambda: counting(all(watched.reading(name).is_tried for name in names)))
        for source in watched.source.subscribers():
            source.pushed()
        repo.bundle("app", "app", {"a": "2"})
        repo.commit()
        watched.source.refresh("healthy")
        eventually(lambda: counting(watched.labels("healthy") == [{"a": "2"}]))
        assert 4 <= max(alive) <= 7  # Six, and one that has just been killed.
        for each in map(watched.reading, names):
            assert each.errors[0].reason == "FetchFailed" and each.holds and not each.is_read
        watched.close()
        eventually(lambda: not command_lines(host.origin))


class Callers(ExitStack):
    """Each call runs until it is let go, or cut short."""

    def __init__(self, slots):
        super().__init__()
        self.started = []
        self._slots = slots
        self._pool = self.enter_context(ThreadPoolExecutor(32))

    def call(self, name, host, **marks):
        turns, runner, done = Turns(self._slots), Runner(60), threading.Event()
        vars(turns).update(marks)
        self.callback(runner.abort)

        def work():
            self.started.append(name)
            while not done.wait(0.01):
                runner.check()

        future = self._pool.submit(turns.call, f"https://{host}/{name}", runner, work)
        future.let_go, future.abort = done.set, runner.abort
        eventually(lambda: name in self.started or any(c.turns is turns for c in list(self._slots._waiting)))
        return future


def test_a_pushed_repo_goes_first_and_one_that_hung_goes_last():
    with Callers(FetchSlots(count=1, lease=60)) as callers:
        calls = [
            callers.call("first", "a"),
            callers.call("hung", "a", is_suspect=True),
            callers.call("polled", "a"),
            callers.call("pushed", "a", is_urgent=True),
        ]
        for call in calls:
            call.let_go()
        eventually(lambda: callers.started == ["first", "pushed", "polled", "hung"])


def test_slots_stay_free_for_other_hosts_and_for_repos_that_have_not_hung():
    with Callers(FetchSlots(count=8, lease=60)) as callers:
        for number in range(6):
            callers.call(f"hung-{number}", "a", is_suspect=True)
        assert len(callers.started) == 4
        for number in range(4):
            callers.call(f"new-{number}", "a")
        assert len(callers.started) == 6
        callers.call("elsewhere", "b")
        assert callers.started[6:] == ["elsewhere"]


def test_a_long_fetch_is_spared_while_a_host_that_hangs_makes_way():
    with Callers(FetchSlots(count=4, spared=2, lease=0.1)) as callers:
        oldest = callers.call("oldest", "hanging")
        younger = [callers.call(name, "hanging") for name in "ab"]
        large = callers.call("large", "healthy")
        younger += (callers.call(name, "hanging") for name in "cdef")
        eventually(lambda: len(callers.started) == 8)
        eventually(
            lambda: sum(each.done() and isinstance(each.exception(), FetchError) for each in younger) >= 4
        )
        assert not oldest.done() and not large.done()


def test_one_that_makes_way_on_a_host_that_answers_is_tried_again_without_an_error():
    with Callers(FetchSlots(count=3, spared=1, lease=0.5)) as callers:
        callers.call("oldest", "a")
        large, quick = callers.call("large", "a"), callers.call("quick", "a")
        quick.let_go()
        quick.result(20)
        callers.call("older", "b")
        callers.call("waiting", "a")
        eventually(lambda: "waiting" in callers.started)
        eventually(lambda: callers.started.count("large") == 2)
        large.let_go()
        assert large.exception(20) is None


def test_read_once_one_that_makes_way_gets_a_second_try_that_is_not_cut_short():
    with Callers(FetchSlots(count=1, spared=0, lease=0.1, once=True)) as callers:
        large = callers.call("large", "a")
        callers.call("quick", "a").let_go()
        eventually(lambda: callers.started == ["large", "quick", "large"])
        callers.call("waiting", "a")
        time.sleep(1.2)
        assert "waiting" not in callers.started
        large.let_go()
        assert large.exception(20) is None


def test_read_once_a_silent_host_is_not_waited_for_again_for_each_of_its_repos(repo, tmp_path):
    slots, full_tries = FetchSlots(count=2, spared=0, lease=0.05, once=True), []

    def fetch(number):
        clone = Clone(tmp_path / str(number), timeout=6, pacing=Turns(slots))
        with pytest.raises(FetchError) as caught:
            clone.fetch(Access(f"{host.origin}/{number}"))
        full_tries.append("timed out" in str(caught.value))

    with serve_http(repo) as host, ThreadPoolExecutor(6) as pool:
        host.hang = True
        list(pool.map(fetch, range(6)))
    assert 1 <= sum(full_tries) <= 2


def test_a_repo_that_is_closed_stops_waiting():
    with Callers(FetchSlots(count=1, lease=60)) as callers:
        callers.call("first", "a")
        (waiting := callers.call("second", "a")).abort()
        assert "stopping" in str(waiting.exception(20)) and callers.started == ["first"]
