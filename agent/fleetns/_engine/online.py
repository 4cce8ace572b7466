"""The library's calls that reconcile once."""

import itertools
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from typing import Unpack

from fleetns._engine.board import Board
from fleetns._engine.cluster import ClusterState
from fleetns._engine.ledger import LedgerView
from fleetns._engine.links import Links
from fleetns._engine.options import ClusterOptions, Options, Request, StrPath, check_name, usage
from fleetns._engine.outcome import Outcome, summarize
from fleetns._engine.reconciler import BATCH, Reconciler
from fleetns._engine.reporter import Reporter
from fleetns._engine.repos import intent_of
from fleetns._engine.survey import survey
from fleetns._kube.lease import current_holder
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.results import Result
from fleetns._plan.intent import Intent, Release


def diff(source: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """What `sync` would do, checked by the server as each bundle's account. Writes nothing."""
    return _once(Request(source=source, **options), dry_run=True)


def sync(source: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """Reconcile once.

    Problems with a repo, a bundle or a namespace are in the result, and the rest is still applied.
    `FleetnsError` means that nothing was written.
    """
    return _once(Request(source=source, **options), dry_run=False)


def release(
    repo: str | None = None,
    *,
    bundle: str | None = None,
    pins: bool = False,
    as_self: bool = False,
    dry_run: bool = False,
    **options: Unpack[ClusterOptions],
) -> Result:
    """Give up the keys of a repo, of one of its bundles or of all pins, leaving them in place."""
    check_name("the repo", repo)
    check_name("--bundle", bundle)
    if not repo and (bundle or not pins):
        raise usage("no repo is named", "Name one that `fleetns status` lists, or pass --pins.")
    request = Request(**options)
    intent = Intent(release=Release(repo, bundle, as_self) if repo else None, pins=() if pins else None)
    with closing(Links(request)) as links, ThreadPoolExecutor(links.kube.concurrency) as pool:
        cluster = ClusterState(links.kube, request.home)
        cluster.load()
        reporter = Reporter(links.kube, cluster.home, request.home)
        warnings = [*cluster.check_home(), *reporter.load()]
        if repo and not reporter.knows(repo, bundle) and not cluster.concerning(intent):
            raise _unknown(repo, bundle, cluster.ledger.view())
        if repo and (fault := cluster.ledger.view().faults.get(repo)):
            raise FleetnsError(fault)
        if holder := current_holder(links.kube, cluster.home):
            message = f"the sidecar {holder} holds the lease, and adopts again whatever it is still given"
            warnings.append(Problem(message=message, remedy="Stop it first.", reason=Reason.SIDECAR_RUNNING))
        outcomes = _reconcile(request, cluster, intent, pool, dry_run=dry_run)
        if repo and not dry_run and not any(outcome.errors for outcome in outcomes):
            warnings += reporter.withdraw(repo, bundle, pool)
    return summarize(outcomes, warnings, dry_run=dry_run)


def _unknown(repo: str, bundle: str | None, ledger: LedgerView) -> FleetnsError:
    bundles = {record.bundle for record in ledger.records() if record.repo == repo}
    known = ", ".join(sorted(bundles or {shard.repo for shard in ledger.shards})[:20]) or "nothing"
    what = f"bundle {bundle} of repo {repo}" if bundle else f"repo {repo}"
    return usage(
        f"fleetns holds nothing for {what}", f"Check the name and --agent-namespace. It knows {known}."
    )


def _once(request: Request, *, dry_run: bool) -> Result:
    request.require_input()
    with closing(Links(request)) as links, ThreadPoolExecutor(links.kube.concurrency) as pool:
        cluster = ClusterState(links.kube, request.home, never_as_self=request.never_as_self)
        listed = pool.submit(cluster.load)
        found = survey(request, links)
        listed.result()
        warnings = [*cluster.check_home(), *found.warnings]
        intent = intent_of(request, found.configuration, found.repos)
        outcomes = _reconcile(request, cluster, intent, pool, dry_run=dry_run)
        if not dry_run:
            reporter = Reporter(links.kube, cluster.home, request.home)
            warnings += reporter.load()
            if reporter.enabled:
                board = Board()
                board.post(outcomes, intent)
                request.report("Reporting", 0, 1)
                warnings += reporter.publish(found.repos, board, pool)
                reporter.announce((change for outcome in outcomes for change in outcome.changes), pool)
        faults = cluster.ledger.view().faults
    errors = [*found.errors, *(faults[repo.name] for repo in found.repos if repo.name in faults)]
    return summarize(outcomes, warnings, errors, dry_run=dry_run)


def _reconcile(
    request: Request, cluster: ClusterState, intent: Intent, pool: Executor, *, dry_run: bool
) -> list[Outcome]:
    names, done = cluster.concerning(intent), itertools.count(1)
    reconciler = Reconciler(cluster, pool, dry_run=dry_run)

    def advance() -> None:
        request.report("Checking namespaces" if dry_run else "Syncing namespaces", next(done), len(names))

    batches = (names[start : start + BATCH] for start in range(0, len(names), BATCH))
    return [outcome for batch in batches for outcome in reconciler.reconcile(batch, intent, advance)]
