"""The library's calls that reconcile once."""

import itertools
import math
import time
from collections.abc import Sequence
from concurrent.futures import Executor
from contextlib import closing
from typing import Unpack

from fleetns._api.assembly import open_source
from fleetns._api.options import ClusterOptions, Options, flags_of
from fleetns._api.uninstall import Installation
from fleetns._config.flags import WAITING, Flags, StrPath, check_name
from fleetns._kube.connections import Connections
from fleetns._kube.lease import current_holder
from fleetns._kube.pool import Pool
from fleetns._ledger.store import LedgerView
from fleetns._model.outcomes import Outcome, summarize
from fleetns._model.problems import FleetnsError, Problem, usage
from fleetns._model.reasons import Reason
from fleetns._model.results import Result
from fleetns._plan.desired import DesiredState, Release
from fleetns._reconcile.cluster import ClusterState
from fleetns._reconcile.reconciler import BATCH, Reconciler
from fleetns._status.reporter import Reporter
from fleetns._status.states import BundleStates

_ABOUT_A_WRITE = (Reason.SERVER_WARNING, Reason.NOT_CHECKED, Reason.NEWER_VERSION)
"""The reasons of warnings that a later pass, with nothing left to write, does not give again."""


def diff(source: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """What `sync` would do, checked by the server as each bundle's account. Writes nothing."""
    return _once(flags_of(options, source), dry_run=True)


def sync(source: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """Reconcile once.

    Problems with a repo, a bundle or a namespace are in the result, and the rest is still applied.
    `FleetnsError` means that nothing was written.
    """
    return _once(flags_of(options, source), dry_run=False)


def release(
    repo: str | None = None,
    *,
    bundle: str | None = None,
    pins: bool = False,
    all: bool = False,
    as_self: bool = False,
    dry_run: bool = False,
    **options: Unpack[ClusterOptions],
) -> Result:
    """Give up the keys of a repo, of one of its bundles or of all pins, leaving them in place.

    `all` is for uninstalling: every repo that the agent's namespace knows of, and the pins. What may be
    another installation's is left, with a warning.
    """
    check_name("the repo", repo)
    check_name("--bundle", bundle)
    if all and (repo or bundle):
        raise usage("--all goes with neither a repo nor --bundle", "Drop one or the other.")
    if not repo and (bundle or not (pins or all)):
        raise usage("no repo is named", "Name one that `fleetns status` lists, or pass --pins or --all.")
    flags = flags_of(options)
    desired = DesiredState(
        release=Release(repo, bundle, as_self) if repo else None, pins=() if pins else None
    )
    with closing(Connections(flags)) as connections, Pool(connections.kube.concurrency, "writer") as pool:
        cluster = ClusterState(connections.kube, flags.agent_namespace)
        cluster.load()
        reporter = Reporter(connections.kube, cluster.home, flags.agent_namespace)
        warnings = [*cluster.check_home(), *reporter.load()]
        if repo and not reporter.knows(repo, bundle) and not cluster.concerning(desired):
            raise _unknown(repo, bundle, cluster.ledger.view())
        if repo and (fault := cluster.ledger.view().faults.get(repo)):
            raise FleetnsError(fault)
        if holder := current_holder(connections.kube, cluster.home):
            message = f"the sidecar {holder} holds the lease, and adopts again whatever it is still given"
            warnings.append(Problem(message=message, remedy="Stop it first.", reason=Reason.SIDECAR_RUNNING))
        reconciler = Reconciler(cluster, pool, dry_run=dry_run)
        if all:
            return _release_all(flags, reconciler, reporter, pool, warnings, pins=pins, as_self=as_self)
        outcomes = _reconcile(flags, reconciler, desired)
        if repo and not dry_run and not any(outcome.errors for outcome in outcomes):
            warnings += reporter.withdraw(repo, bundle, pool)
    return summarize(outcomes, warnings, dry_run=dry_run)


def _release_all(
    flags: Flags,
    reconciler: Reconciler,
    reporter: Reporter,
    pool: Executor,
    warnings: list[Problem],
    *,
    pins: bool,
    as_self: bool,
) -> Result:
    """Repo by repo, so that a ledger that cannot be written holds up no other's namespace."""
    installation = Installation(reconciler.cluster, reporter)
    warnings += installation.doubt_about_place()
    faults = reconciler.cluster.ledger.view().faults
    outcomes: list[Outcome] = []
    for repo in (repo for repo in installation.repos if repo not in faults):
        own = [
            outcome
            for each, names in installation.releases(repo, as_self=as_self).items()
            for outcome in _reconcile(flags, reconciler, DesiredState(release=each), names)
        ]
        outcomes += own
        if not reconciler.dry_run and not any(outcome.errors for outcome in own):
            warnings += reporter.withdraw(repo, None, pool)
    if not pins and (doubt := installation.doubt_about_pins()):
        warnings.append(doubt)
    else:
        outcomes += _reconcile(flags, reconciler, DesiredState(pins=()))
    warnings += (doubt for doubt in installation.doubts_about_repos() if doubt.repo not in faults)
    errors = [faults[repo] for repo in installation.repos if repo in faults]
    return summarize(outcomes, warnings, errors, dry_run=reconciler.dry_run)


def _unknown(repo: str, bundle: str | None, ledger: LedgerView) -> FleetnsError:
    bundles = {record.bundle for record in ledger.records() if record.repo == repo}
    known = ", ".join(sorted(bundles or {shard.repo for shard in ledger.shards})[:20])
    what = f"bundle {bundle} of repo {repo}" if bundle else f"repo {repo}"
    others = f"It knows {known}." if known else "It has no record of any repo here."
    return usage(f"fleetns holds nothing for {what}", f"Check the name and --agent-namespace. {others}")


def _once(flags: Flags, *, dry_run: bool) -> Result:
    flags.require_input()
    with (
        closing(Connections(flags)) as connections,
        Pool(connections.kube.concurrency, "writer") as pool,
        closing(open_source(flags, connections)) as source,
    ):
        cluster = ClusterState(connections.kube, flags.agent_namespace, never_as_self=flags.never_as_self)
        listed = pool.submit(cluster.load)

        def list_reports() -> tuple[Reporter, list[Problem]]:
            listed.result()
            return _listed_reports(flags, cluster)

        # The server is idle while the repos are read. No write waits for this.
        reports = None if dry_run else pool.submit(list_reports)
        desired = source.read()
        listed.result()
        warnings, errors = cluster.check_home(), list[Problem]()
        reconciler = Reconciler(cluster, pool, dry_run=dry_run)
        outcomes = _reconcile(flags, reconciler, desired)
        due = [
            at for o in outcomes for _, at in reconciler.clock.readings_due(o.namespace, desired.times_read)
        ]
        if reports is None:
            if due:
                reconciler.clock.skip()
                outcomes = _previewed(outcomes, _reconcile(flags, reconciler, desired))
        elif due:
            _report(flags, cluster, reports.result(), desired, outcomes, pool)  # The wait may be interrupted.
            _wait(flags, max(due))
            try:
                cluster.load()
                desired = source.read()
                later = _reconcile(flags, reconciler, desired)
                warnings += _report(flags, cluster, _listed_reports(flags, cluster), desired, later, pool)
                outcomes = _combined(outcomes, later)
            except FleetnsError as error:
                errors += error.problems
        else:
            warnings += _report(flags, cluster, reports.result(), desired, outcomes, pool)
        desired = desired.without(cluster.ledger.view().faults)
    return summarize(
        outcomes, [*desired.all_warnings, *warnings], [*desired.all_errors, *errors], dry_run=dry_run
    )


def _reconcile(
    flags: Flags, reconciler: Reconciler, desired: DesiredState, only: Sequence[str] = ()
) -> list[Outcome]:
    names, done = only or reconciler.cluster.concerning(desired), itertools.count(1)

    def advance() -> None:
        doing = "Checking namespaces" if reconciler.dry_run else "Syncing namespaces"
        flags.report(doing, next(done), len(names))

    starts = range(0, len(names), BATCH)
    passes = [reconciler.reconcile(names[start : start + BATCH], desired, advance) for start in starts]
    # The slow namespaces of one batch are not waited for until the others have had their turn.
    prompt = [next(each) for each in passes]
    by_name = {each.namespace: each for outcomes in itertools.chain(prompt, *passes) for each in outcomes}
    return [by_name[name] for name in names]


def _listed_reports(flags: Flags, cluster: ClusterState) -> tuple[Reporter, list[Problem]]:
    reporter = Reporter(cluster.kube, cluster.home, flags.agent_namespace)
    return reporter, reporter.load()


def _report(
    flags: Flags,
    cluster: ClusterState,
    reports: tuple[Reporter, list[Problem]],
    desired: DesiredState,
    outcomes: list[Outcome],
    pool: Executor,
) -> list[Problem]:
    (reporter, failures), states = reports, BundleStates()
    if reporter.enabled:
        states.update(outcomes)
        flags.report("Reporting", 0, 1)
        readings = desired.without(cluster.ledger.view().faults).readings
        pins = () if desired.pins is None else (states.of_pins(),)
        failures += reporter.publish([*readings, *pins], states, pool)
        reporter.announce((change for outcome in outcomes for change in outcome.changes), pool)
    return failures


def _wait(flags: Flags, until: float) -> None:
    seconds = math.ceil(until - time.monotonic())
    for second in range(seconds):
        flags.report(WAITING, second, seconds)
        time.sleep(max(0, min(1, until - time.monotonic())))


def _previewed(now: list[Outcome], after_delay: list[Outcome]) -> list[Outcome]:
    """What `sync` would have done in the end, and what it would wait for."""
    for first, last in zip(now, after_delay, strict=True):
        last.pending = first.pending
    return after_delay


def _combined(first: list[Outcome], second: list[Outcome]) -> list[Outcome]:
    """All that both passes did, and how the second left things."""
    combined = {outcome.namespace: outcome for outcome in second}
    for earlier in first:
        outcome = combined.setdefault(earlier.namespace, Outcome(earlier.namespace))
        outcome.changes[:0], outcome.notes[:0] = earlier.changes, earlier.notes
        about_writes = (each for each in earlier.warnings if each.reason in _ABOUT_A_WRITE)
        outcome.warnings[:0] = [each for each in about_writes if each not in outcome.warnings]
        outcome.created |= earlier.created
    return [combined[name] for name in sorted(combined)]
