"""The library's calls that reconcile once."""

from concurrent.futures import Executor
from contextlib import closing
from typing import Unpack

from fleetns._api.options import ClusterOptions, Options, flags_of
from fleetns._api.passes import reconcile, reconcile_once
from fleetns._api.uninstall import Installation
from fleetns._config.flags import Flags, StrPath, check_name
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
from fleetns._reconcile.reconciler import Reconciler
from fleetns._status.reporter import Reporter


def diff(source: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """What `sync` would do, checked by the server as each bundle's account. Writes nothing."""
    return reconcile_once(flags_of(options, source), dry_run=True)


def sync(source: StrPath | None = None, **options: Unpack[Options]) -> Result:
    """Reconcile once.

    Problems with a repo, a bundle or a namespace are in the result, and the rest is still applied.
    `FleetnsError` means that nothing was written.
    """
    return reconcile_once(flags_of(options, source), dry_run=False)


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
        outcomes = reconcile(flags, reconciler, desired)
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
            for outcome in reconcile(flags, reconciler, DesiredState(release=each), names)
        ]
        outcomes += own
        if not reconciler.dry_run and not any(outcome.errors for outcome in own):
            warnings += reporter.withdraw(repo, None, pool)
    if not pins and (doubt := installation.doubt_about_pins()):
        warnings.append(doubt)
    else:
        outcomes += reconcile(flags, reconciler, DesiredState(pins=()))
    warnings += (doubt for doubt in installation.doubts_about_repos() if doubt.repo not in faults)
    errors = [faults[repo] for repo in installation.repos if repo in faults]
    return summarize(outcomes, warnings, errors, dry_run=reconciler.dry_run)


def _unknown(repo: str, bundle: str | None, ledger: LedgerView) -> FleetnsError:
    bundles = {record.bundle for record in ledger.records() if record.repo == repo}
    known = ", ".join(sorted(bundles or {shard.repo for shard in ledger.shards})[:20])
    what = f"bundle {bundle} of repo {repo}" if bundle else f"repo {repo}"
    others = f"It knows {known}." if known else "It has no record of any repo here."
    return usage(f"fleetns holds nothing for {what}", f"Check the name and --agent-namespace. {others}")
