"""The soak: rounds of faults, with pushes and foreign edits during each. `make chaos` runs it."""

import argparse
import itertools
import math
import random
import resource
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
from tests.chaos.holds import Phase
from tests.chaos.stage import Stage, ViolationError
from tests.support.cluster import eventually

FIRST_CYCLE = 7
"""This many rounds inject each fault but the two that wait for a timeout."""
NO_TMPFS = "not injected: it needs a tmpfs mount, hence root"


def schedule(rng, *, can_fill_scratch):
    """For ever: the faults of a round, and whether a checkpoint follows it.

    A round takes one from each group. They end in reverse, so a process starts again after the others.
    """
    in_git = [f for f in faults.IN_GIT if can_fill_scratch or f is not faults.scratch_is_full]
    in_the_cluster = [*faults.IN_THE_CLUSTER, faults.sync_is_killed]
    holds, piecemeal = faults.HOLDS, faults.commit_arrives_piecemeal

    def dealt(group, spares=(None,)):
        return rng.sample([*group, *rng.choices(spares, k=len(holds) - len(group))], len(holds))

    # The first restart is also what gives the server a history that can be too old.
    takeover = [faults.leader_is_paused, faults.sync_is_killed, faults.api_server_restarts]
    yield [*holds, piecemeal, *takeover], False
    yield [faults.sidecar_is_killed_mid_delivery, faults.leader_is_killed], False
    groups = faults.AT_THE_SHIELD, [piecemeal], in_the_cluster, in_git, faults.ON_THE_WIRE
    for hand in zip(*map(dealt, groups), strict=True):
        yield [fault for fault in hand if fault], False
    for cycle in itertools.count(1):
        hands = zip(
            dealt(faults.AT_THE_SHIELD),
            dealt(faults.IN_DELIVERY, [piecemeal]),
            holds,
            dealt(in_the_cluster),
            dealt(in_git, in_git),
            dealt(faults.ON_THE_WIRE),
            strict=True,
        )
        early = rng.randrange(1, 3)
        for number, hand in enumerate(hands):
            yield [fault for fault in hand if fault], number in (early, len(holds) - 1)
        # These mostly wait for a timeout, so each cycle has only one hand of them.
        if cycle % 3 == 1:
            yield [faults.shield_hangs, piecemeal, faults.proxy_stalls_past_timeouts], False
        elif cycle % 3 == 2:
            yield [piecemeal, rng.choice(faults.IN_THE_CLUSTER[:3]), faults.api_server_restarts], False
        else:
            yield [piecemeal, *takeover], False
            yield [faults.leader_is_killed], False


class Soak:
    def __init__(self, stage, seed, linger=2):
        """A round goes on for up to `linger` seconds more while one of its faults has hit nothing."""
        self.stage = stage
        self._linger = linger
        self.injected = Counter()
        self.rounds = 0
        self._schedule = schedule(random.Random(seed), can_fill_scratch=stage.scratch_is_small)

    def run(self, rounds=None, seconds=math.inf, faults=math.inf):
        """Starts no round once any of the three has been reached."""
        started, stage = time.monotonic(), self.stage
        stage.add_replica("standby").await_port()
        for hand, checkpoint in itertools.islice(self._schedule, rounds):
            if (elapsed := time.monotonic() - started) > seconds or self.injected.total() >= faults:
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
        yield f"{'all':32}{self.injected.total():9}{stage.hits.total():7}"
        if not stage.scratch_is_small:
            yield f"{_name(faults.scratch_is_full):32}{NO_TMPFS}"
        for title, counts in (("done", stage.tally), ("judged", stage.replay.judged)):
            yield f"{title}: " + ", ".join(f"{k.replace('_', ' ')} {n}" for k, n in sorted(counts.items()))
        for what, series in zip(Usage._fields, zip(*stage.diary.usage, strict=True), strict=True):
            spaced = [*series[: -1 : len(series) // 20 + 1], series[-1]]
            yield f"{what}, from the first checkpoint to the last: {' '.join(map(str, spaced))}"
        yield f"peak MiB of the soak itself: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10}"

    def _round(self, hand):
        stage = self.stage
        holds = [stage.holds[fault.__name__] for fault in hand if fault in faults.HOLDS]
        while any(hold.phase is not Phase.READY for hold in holds):
            stage.checkpoint()
        stage.tidy()
        stage.shielding.route_to(stage.rng.choice(stage.replicas))
        self.injected.update(fault.__name__ for fault in hand)
        with ExitStack() as stack:
            counters = {fault.__name__: stack.enter_context(fault(stage)) for fault in hand}
            counters = {name: count for name, count in counters.items() if count}
            for _ in range(stage.rng.randint(3, 4)):
                self._bustle()
            with suppress(AssertionError):  # One fault can shield the product from another.
                eventually(lambda: all(count() for count in counters.values()), self._linger)
        stage.hits.update({name: count() for name, count in counters.items()})
        stage.judge()

    def _bustle(self):
        stage, rng = self.stage, self.stage.rng
        name, replica = rng.choice([*stage.followed * 2, stage.manual]), rng.choice([*stage.replicas, None])
        stage.push(name, *[None] * rng.randint(1, 3), wide=rng.random() < 0.25)
        if name in stage.followed and replica and replica not in stage.asleep:
            stage.hook(name, replica)
        stage.shielding.deploy()
        stage.follow_holds()
        for _ in range(2):
            time.sleep(rng.uniform(0, 0.2))
            stage.meddle()


def _name(fault):
    return fault.__name__.replace("_", " ")


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--seconds", type=float, help="start no round after this long; 220 without --faults")
    parser.add_argument("--rounds", type=int, help="nor after this many")
    parser.add_argument("--faults", type=int, help="nor once this many faults have been injected")
    options = parser.parse_args()
    seconds = options.seconds or (math.inf if options.faults else 220)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(143))
    sys.stdout.reconfigure(line_buffering=True)
    directory = Path(tempfile.mkdtemp(prefix="fleetns-chaos-"))
    print(f"seed {options.seed}; the logs are in {directory}, and are kept on a failure")
    with recording_plane(directory) as plane, Stage(plane, directory, random.Random(options.seed)) as stage:
        stage.open()
        soak = Soak(stage, options.seed)
        try:
            soak.run(options.rounds, seconds, options.faults or math.inf)
        except ViolationError as error:
            replay = f"make chaos SEED={options.seed} FAULTS={soak.injected.total()}"
            sys.exit(f"FAILED\n{error}\nreplay: {replay}")
        finally:
            print("", *soak.report(), "", sep="\n")
    shutil.rmtree(directory)
    print(*(f"ok  {name}" for name in PROPERTIES), sep="\n")


if __name__ == "__main__":
    main()
