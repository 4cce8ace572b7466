"""The soak: rounds of faults, with pushes and foreign edits during each. `make chaos` runs it."""

import argparse
import itertools
import random
import shutil
import signal
import sys
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, suppress
from pathlib import Path

from tests.chaos import faults
from tests.chaos.checker import PROPERTIES, Usage
from tests.chaos.history import recording_plane
from tests.chaos.stage import Stage, ViolationError
from tests.support.cluster import eventually

FIRST_CYCLE = 7
"""This many rounds inject each fault but the long stall."""
NO_TMPFS = "not injected: it needs a tmpfs mount, hence root"


def schedule(rng, *, can_fill_scratch):
    """For ever: the faults of a round, and whether a checkpoint follows it."""
    in_git = [f for f in faults.IN_GIT if can_fill_scratch or f is not faults.scratch_is_full]
    for cycle in itertools.count():
        # The first restart is also what gives the server a history that can be too old.
        yield [faults.leader_is_paused, faults.sync_is_killed, faults.api_server_restarts], False
        yield [faults.leader_is_killed], False
        groups = (
            [*faults.IN_THE_CLUSTER, faults.sync_is_killed],
            in_git,
            faults.ON_THE_WIRE + (faults.SLOW_ON_THE_WIRE if cycle else []),
        )
        size = max(map(len, groups))
        for hand in zip(*(rng.sample(g + [None] * (size - len(g)), size) for g in groups), strict=True):
            yield [fault for fault in hand if fault], rng.random() < (0.6 if cycle else 0.2)


class Soak:
    def __init__(self, stage, seed, linger=4):
        """A round goes on for up to `linger` seconds more while one of its faults has hit nothing."""
        self.stage = stage
        self._linger = linger
        self.injected = Counter()
        self.rounds = 0
        self._schedule = schedule(random.Random(seed), can_fill_scratch=stage.scratch_is_small)

    def run(self, rounds, seconds):
        started, stage = time.monotonic(), self.stage
        stage.add_replica("standby")
        for hand, checkpoint in itertools.islice(self._schedule, rounds):
            if (elapsed := time.monotonic() - started) > seconds:
                break
            self.rounds += 1
            print(f"{elapsed:4.0f} s  round {self.rounds}: {', '.join(map(_name, hand))}")
            self._round(hand)
            if checkpoint:
                stage.checkpoint()
        stage.verdict()
        stage.hear_product()

    def report(self):
        stage = self.stage
        yield f"{'fault':32}{'injected':>9}{'hits':>7}"
        for name, count in sorted(self.injected.items()):
            yield f"{name.replace('_', ' '):32}{count:9}{stage.hits[name]:7}"
        if not stage.scratch_is_small:
            yield f"{_name(faults.scratch_is_full):32}{NO_TMPFS}"
        for title, counts in (("done", stage.tally), ("judged", stage.judged)):
            yield f"{title}: " + ", ".join(f"{k.replace('_', ' ')} {n}" for k, n in sorted(counts.items()))
        for what, series in zip(Usage._fields, zip(*stage.diary.usage, strict=True), strict=True):
            yield f"{what} at each checkpoint: {' '.join(map(str, series))}"

    def _round(self, hand):
        stage = self.stage
        with ExitStack() as stack:
            counters = {fault.__name__: stack.enter_context(fault(stage)) for fault in hand}
            self.injected.update(counters.keys())
            counters = {name: count for name, count in counters.items() if count}
            for _ in range(stage.rng.randint(3, 6)):
                self._bustle()
            with suppress(AssertionError):  # One fault can shield the product from another.
                eventually(lambda: all(count() for count in counters.values()), self._linger)
        stage.hits.update({name: count() for name, count in counters.items()})

    def _bustle(self):
        stage, rng = self.stage, self.stage.rng
        name, replica = rng.choice([*stage.followed * 2, stage.manual]), rng.choice([*stage.replicas, None])
        stage.push(name, *[None] * rng.randint(1, 3), wide=rng.random() < 0.25)
        if name in stage.followed and replica and replica not in stage.asleep:
            stage.hook(name, replica)
        for _ in range(2):
            time.sleep(rng.uniform(0, 0.25))
            stage.meddle()


def _name(fault):
    return fault.__name__.replace("_", " ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--seconds", type=float, default=220, help="start no round after this long")
    parser.add_argument("--rounds", type=int, default=1000, help="nor after this many")
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.stdout.reconfigure(line_buffering=True)
    directory = Path(tempfile.mkdtemp(prefix="fleetns-chaos-"))
    print(f"seed {options.seed}; the logs are in {directory}, and are kept on a failure")
    with recording_plane(directory) as plane, Stage(plane, directory, random.Random(options.seed)) as stage:
        stage.open()
        soak = Soak(stage, options.seed)
        try:
            soak.run(options.rounds, options.seconds)
        except ViolationError as error:
            stage.write_history()
            sys.exit(f"FAILED\n{error}\nreplay: make chaos SEED={options.seed} ROUNDS={soak.rounds}")
        finally:
            print("", *soak.report(), "", sep="\n")
    shutil.rmtree(directory)
    print(*(f"ok  {name}" for name in PROPERTIES), sep="\n")


if __name__ == "__main__":
    main()
