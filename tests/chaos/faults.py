"""The faults. Each is in force during a `with` block, and yields a function that counts its hits so far."""

import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import contextmanager, suppress

from tests.chaos.authors import Authors
from tests.chaos.checker import ALIVE, CONVERGED, Violation
from tests.chaos.history import take_audit
from tests.chaos.holds import MISHAPS
from tests.chaos.processes import MERGE, PATIENCE
from tests.chaos.stage import WRITERS, ViolationError
from tests.support.cluster import RBAC, eventually
from tests.support.proxy import Drop, Refusal
from tests.support.shield_webhook import frozen, shield_pid


@contextmanager
def _meddling(stage, share, act):
    """Has the proxies pick that share of the requests, and do to them what `act` says."""
    dice, hits = random.Random(stage.rng.random()), []

    def meddle(exchange):
        if dice.random() >= share:
            return None
        hits.append(exchange)
        return act(exchange, dice)

    for replica in stage.sidecars:
        replica.proxy.meddle = meddle
    yield hits.__len__
    for replica in stage.sidecars:
        replica.proxy.meddle = lambda exchange: None


def _answers(stage, status, *, watches_only=False):
    """Counts how often the real server gives a replica that status from now on."""
    marks = [(replica.proxy.exchanges, len(replica.proxy.exchanges)) for replica in stage.replicas]
    return lambda: sum(
        each.status == status and (each.is_watch or not watches_only)
        for exchanges, mark in marks
        for each in exchanges[mark:]
    )


@contextmanager
def proxy_drops(stage):
    with _meddling(stage, 0.4, lambda _, dice: dice.choice(list(Drop))) as hits:
        for replica in stage.sidecars:
            replica.proxy.end_watches(cleanly=False)
        yield hits


@contextmanager
def proxy_stalls(stage):
    released = threading.Event()
    with _meddling(stage, 0.4, lambda *_: released.wait(60) and None) as hits:
        yield hits
    released.set()


@contextmanager
def proxy_stalls_past_timeouts(stage):
    with proxy_stalls(stage) as hits:
        yield hits
        time.sleep(16)


def proxy_answers_429(stage):
    return _meddling(stage, 0.5, lambda *_: Refusal(429, retry_after=1))


def proxy_answers_5xx(stage):
    return _meddling(stage, 0.5, lambda _, dice: Refusal(dice.choice([500, 502, 503, 504])))


@contextmanager
def watch_expires(stage):
    """The watches miss what happens meanwhile, and the server then says that it is too late to catch up."""
    expiries, refusals = _answers(stage, 410), _answers(stage, 403, watches_only=True)
    for replica in stage.sidecars:
        replica.proxy.mute_watches()
    yield None
    with _meddling(stage, 1, lambda exchange, _: exchange.backdate()):
        for replica in stage.sidecars:
            replica.proxy.end_watches(cleanly=True)
        time.sleep(0.5)
        with suppress(AssertionError):  # A replica that has lost its rights cannot even ask.
            eventually(lambda: expiries() or refusals(), 30)
    stage.hits["watch_expires"] += expiries()


@contextmanager
def api_server_restarts(stage):
    yield lambda: 1
    before = stage.history.revision()
    stage.shielding.drain()
    stage.plane.audit()  # Waits for the events of the writes so far.
    stage.push(stage.followed[0], None, wide=True)
    stage.hook(stage.followed[0], stage.replicas[-1])
    time.sleep(stage.rng.uniform(0, 0.3))
    stage.plane.restart_apiserver()
    stage.diary.outages.append(range(before + 1, stage.history.revision() + 1))


@contextmanager
def _git_servers(stage, switch):
    marks = [(server, len(server.requests)) for server in stage.servers.values()]
    for server, _ in marks:
        setattr(server, switch, True)
    yield lambda: sum(len(server.requests) - mark for server, mark in marks)
    for server, _ in marks:
        setattr(server, switch, False)


def git_is_down(stage):
    return _git_servers(stage, "down")


def git_hangs(stage):
    return _git_servers(stage, "hang")


@contextmanager
def clone_is_damaged(stage):
    dice, damaged = random.Random(stage.rng.random()), 0
    for pattern in (
        "objects/pack/*.pack",
        dice.choice(["objects/pack/*.idx", "refs/*/*", "HEAD", "shallow"]),
    ):
        with suppress(OSError):  # Git is at work in there.
            for file in list(stage.scratch.glob(f"*/fleetns-*/*/{pattern}")):
                size = file.stat().st_size
                file.chmod(0o600)
                with file.open("r+b") as content:
                    content.seek(dice.randrange(size + 1) // 2)
                    content.write(dice.randbytes(size // 2))
                damaged += 1
    yield lambda: damaged


@contextmanager
def scratch_is_full(stage):
    ballast, healed = stage.scratch / "ballast", threading.Event()

    logs, counts = [replica.tail() for replica in stage.replicas], []

    def complaints():
        counts.extend(log.read().count("the disk is full") for log in logs)
        return sum(counts)

    def fill():
        with ballast.open("wb", buffering=0) as file:
            while not healed.is_set():  # A replica that discards its clone frees some.
                try:
                    file.write(bytes(1 << 16))
                except OSError:
                    healed.wait(0.002)

    filler = threading.Thread(target=fill, daemon=True)
    filler.start()
    try:
        yield complaints
    finally:
        healed.set()
        filler.join()
        ballast.unlink()


@contextmanager
def tenant_rbac_is_revoked(stage):
    home, refusals = stage.cluster.agent_namespace, _answers(stage, 403)
    stage.allow(stage.rng.sample(WRITERS, len(WRITERS) // 2), home)
    stage.push(stage.followed[0], wide=True)
    yield refusals
    stage.allow(WRITERS, home)


@contextmanager
def own_rbac_is_revoked(stage):
    home, refusals = stage.cluster.agent_namespace, _answers(stage, 403)
    paths = [f"clusterrolebindings/fleetns:{home}", f"namespaces/{home}/rolebindings/fleetns"]

    def bind(*subjects):
        for path in paths:
            patch = {"subjects": subjects}
            assert (
                stage.plane.request("PATCH", f"/apis/{RBAC}/v1/{path}", patch, content_type=MERGE).status
                == 200
            )

    bind()
    yield refusals
    bind({"kind": "ServiceAccount", "name": "fleetns", "namespace": home})


@contextmanager
def namespace_is_recreated(stage):
    """One comes back at once, and one after the pushes and edits."""
    quick, slow = stage.rng.sample(stage.namespaces, 2)
    stage.delete(quick)
    stage.create(quick)
    stage.delete(slow)
    stage.absent.add(slow)
    yield lambda: 2
    stage.create(slow)
    stage.absent.clear()


@contextmanager
def webhooks_flood(stage):
    """Each has to be answered. A replica that cannot read the webhook's Secret says 503.

    On a busy machine a delivery may also be slow, or surplus.
    """
    deliveries, over = [], threading.Event()

    def flood(name):
        while not over.wait(0.005):
            deliveries.append(delivery := stage.hook(name, stage.veteran))
            wait([delivery])

    with ThreadPoolExecutor() as pool:
        for name in stage.followed * 2:
            pool.submit(flood, name)
        try:
            yield deliveries.__len__
        finally:
            over.set()
    if answers := {each.exception() or each.result() for each in deliveries} - {202, 408, 429, 503}:
        raise ViolationError([Violation(ALIVE, f"webhooks were answered with {answers}")])


def _signal_mid_write(stage, proxy, number, provoke):
    """Signals the process that `provoke` returns when the server has taken a write, and it does not know."""
    countdown, sent, provoked = iter(range(stage.rng.randrange(4))), threading.Event(), threading.Event()

    def answered(exchange):
        if exchange.writes_namespace and next(countdown, None) is None and not sent.is_set():
            provoked.wait()
            process.send_signal(number)
            sent.set()

    proxy.answered = answered
    process = provoke()
    provoked.set()
    if not sent.wait(PATIENCE):
        raise ViolationError([Violation(CONVERGED, "a push to every bundle was not applied")])
    proxy.answered = lambda exchange: None
    return process


def _interrupt(stage, replica, number):
    def provoke():
        for name in stage.followed:
            stage.push(name, None, None, wide=True)
            stage.hook(name, replica)
        return replica.process

    eventually(lambda: replica.leads, PATIENCE)
    return _signal_mid_write(stage, replica.proxy, number, provoke)


@contextmanager
def sync_is_killed(stage):
    stage.push(stage.manual, None, None, None, wide=True)
    process = _signal_mid_write(stage, stage.sync_proxy, signal.SIGKILL, stage.start_sync)
    yield lambda: int(process.wait() == -signal.SIGKILL)


@contextmanager
def leader_is_paused(stage):
    """It wakes up halfway through a pass, after the standby has taken over and applied newer commits."""
    veteran, standby = stage.replicas
    eventually(lambda: veteran.leads or standby.leads, PATIENCE)
    if standby.leads:
        standby.terminate()
        eventually(lambda: veteran.leads, PATIENCE)
        standby.start()
    process = _interrupt(stage, veteran, signal.SIGSTOP)
    stage.asleep.add(veteran)
    stage.shielding.route_to(standby)
    yield lambda: 1
    eventually(lambda: standby.leads, PATIENCE)
    stage.checkpoint()
    process.send_signal(signal.SIGCONT)
    stage.asleep.clear()


@contextmanager
def leader_is_killed(stage):
    """Follows `leader_is_paused`, so that the veteran leads again."""
    leader = stage.replicas[1]
    process = _interrupt(stage, leader, signal.SIGKILL)
    process.wait()
    leader.cut_lease_short()
    stage.shielding.route_to(stage.veteran)
    stage.asleep.add(leader)
    yield lambda: int(process.returncode == -signal.SIGKILL)
    eventually(lambda: stage.veteran.leads, PATIENCE)
    leader.start()
    stage.asleep.clear()


@contextmanager
def _unshielded(stage):
    """Counts the agent's updates that the API server lets through unanswered."""
    earlier = stage.replay.failed_open

    def missed():
        stage.shielding.drain()
        stage.replay.hear(take_audit(stage.plane))
        return stage.replay.failed_open - earlier

    stage.shielding.deploy()
    yield missed
    stage.shielding.route_to(stage.veteran)


@contextmanager
def shield_is_killed(stage):
    """The standby's. It has to ask for the restart that a kubelet would then give it."""
    standby = stage.replicas[1]
    stage.shielding.route_to(standby)
    os.kill(shield_pid(standby), signal.SIGKILL)
    with _unshielded(stage) as missed:
        yield missed
    try:
        eventually(lambda: standby.get("/healthz").status == 503, PATIENCE)
    except AssertionError:
        raise ViolationError([Violation(ALIVE, "a replica whose shield is dead passes /healthz")]) from None
    standby.kill()
    standby.start()


@contextmanager
def shields_replica_is_gone(stage):
    standby = stage.replicas[1]
    stage.shielding.route_to(standby)
    standby.kill()
    stage.asleep.add(standby)
    with _unshielded(stage) as missed:
        yield missed
    standby.start()
    stage.asleep.remove(standby)


@contextmanager
def shields_certificate_expires(stage):
    stage.shielding.certificates.expire()
    stage.shielding.route_to(stage.veteran)
    with _unshielded(stage) as missed:
        yield missed
        stage.shielding.certificates.issue()


@contextmanager
def shield_hangs(stage):
    stage.shielding.route_to(stage.veteran)
    with frozen(shield_pid(stage.veteran)), _unshielded(stage) as missed:
        yield missed


def _holding(name):
    @contextmanager
    def fault(stage):
        """It outlasts the round, and counts its hit when the status shows it."""
        stage.holds[name].begin()
        yield None

    fault.__name__ = name
    return fault


@contextmanager
def commit_arrives_piecemeal(stage):
    gaps = stage.deliveries.deliver(Authors.rename, Authors.move_key, None)
    yield lambda: gaps


@contextmanager
def sidecar_is_killed_mid_delivery(stage):
    sidecar = stage.deliveries.sidecar
    stage.deliveries.deliver(Authors.rename, None, midway=sidecar.kill)
    killed = sidecar.process.returncode == -signal.SIGKILL
    yield lambda: int(killed)
    sidecar.start()


ON_THE_WIRE = [proxy_drops, proxy_stalls, proxy_answers_429, proxy_answers_5xx, watch_expires]
IN_GIT = [git_is_down, git_hangs, clone_is_damaged, scratch_is_full]
IN_THE_CLUSTER = [tenant_rbac_is_revoked, own_rbac_is_revoked, namespace_is_recreated, webhooks_flood]
AT_THE_SHIELD = [shield_is_killed, shields_replica_is_gone, shields_certificate_expires]
HOLDS = [_holding(mishap.__name__) for mishap in MISHAPS]
IN_DELIVERY = [commit_arrives_piecemeal, sidecar_is_killed_mid_delivery]
