"""The library's calls that reconcile once."""

import itertools
from concurrent.futures import Executor, ThreadPoolExecutor
from contextlib import closing
from typing import Unpack

from fleetns._engine.board import Board
from fleetns._engine.cluster import ClusterState
from fleetns._engine.links import Links
from fleetns._engine.options import ClusterOptions, Options, Request, StrPath, check_name, usage
from fleetns._engine.outcome import Outcome, summarize
from fleetns._engine.reconciler import BATCH, Reconciler
from fleetns._engine.reporter import Reporter
from fleetns._engine.repos import intent_of
from fleetns._engine.survey import survey
from fleetns._model.problems import FleetnsError, Problem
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
    repo: str,
    *,
    bundle: str | None = None,
    as_self: bool = False,
    dry_run: bool = False,
    **options: Unpack[ClusterOptions],
) -> Result:
    """Give up a repo's or one bundle's keys, leaving them in place, and forget it."""
    check_name("the repo", repo)
    check_name("--bundle", bundle)
    request, wish = Request(**options), Release(repo, bundle, as_self)
    with closing(Links(request)) as links, ThreadPoolExecutor(links.kube.concurrency) as pool:
        cluster = ClusterState(links.kube, request.home)
        cluster.load()
        ledger, reporter = cluster.ledger.view(), Reporter(links.kube, cluster.home, request.home)
        if fault := ledger.faults.get(repo):
            raise FleetnsError(fault)
        warnings = reporter.load()
        intent = Intent(release=wish)
        if not cluster.concerning(intent) and not reporter.knows(repo, bundle):
            known = ", ".join(sorted({shard.repo for shard in ledger.shards})) or "none"
            raise usage(
                f"fleetns holds nothing for {f'bundle {bundle} of ' if bundle else ''}repo {repo}",
                f"Check the name and --agent-namespace. The repos in the ledger are: {known}.",
            )
        outcomes = _reconcile(request, cluster, intent, pool, dry_run=dry_run)
        if not dry_run and not any(outcome.errors for outcome in outcomes):
            warnings += reporter.withdraw(repo, bundle, pool)
    return summarize(outcomes, warnings, dry_run=dry_run)


def _once(request: Request, *, dry_run: bool) -> Result:
    request.require_input()
    with closing(Links(request)) as links, ThreadPoolExecutor(links.kube.concurrency) as pool:
        cluster = ClusterState(links.kube, request.home, never_as_self=request.never_as_self)
        listed = pool.submit(cluster.load)
        found = survey(request, links)
        listed.result()
        intent = intent_of(request, found.configuration, found.repos)
        outcomes = _reconcile(request, cluster, intent, pool, dry_run=dry_run)
        warnings: list[Problem] = [*found.warnings]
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
