"""Each bundle's stake in one namespace: what it wants there, as whom, and whether it may act."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from enum import Enum

from fleetns._model.declarations import Declaration
from fleetns._model.globs import covers
from fleetns._model.keys import Key, keyed
from fleetns._model.managers import FLEET, bundle_manager, split_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._plan.accounts import Accounts
from fleetns._plan.intent import Intent, Release, RepoIntent
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import AGENT_ORIGIN, MANAGED_BY_RUN, Record

_PAUSED = Problem(message="it is paused, so its keys stay as they are", reason=Reason.PAUSED)


class Stance(Enum):
    ACTIVE = "declares this namespace"
    LEAVING = "is gone or has moved: its keys are pruned"
    RELEASING = "gives its keys up, leaving them in place"
    FROZEN = "is paused or broken, or its absence is in doubt"
    FOREIGN = "belongs to a repo or path that this pass was not given"


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    manager: str
    stance: Stance
    record: Record
    """What the ledger holds, with the bundle's present particulars."""
    wanted: Mapping[Key, str] = field(default_factory=dict)
    may_create: bool = False
    broken: bool = False
    """Its file has errors, so what it wants now is unknown. `wanted` is its last good state, if any."""
    fault: Problem | None = None
    """Why it cannot write."""
    remark: Problem | None = None
    """Why it is frozen or releasing, where its owner should be told."""

    @property
    def repo(self) -> str:
        return self.record.repo

    @property
    def bundle(self) -> str:
        return self.record.bundle

    @property
    def account(self) -> str | None:
        return self.record.account

    @property
    def frozen(self) -> bool:
        return self.stance in (Stance.FROZEN, Stance.FOREIGN)

    @property
    def in_reach(self) -> bool:
        return self.stance is not Stance.FOREIGN

    @property
    def able(self) -> bool:
        return not self.frozen and self.fault is None

    def lingering(self, live: LiveNamespace) -> frozenset[Key]:
        """The keys that are there on its behalf: those it holds, and those Fleet took over from it."""
        return live.held_by(self.manager) | (self.record.keys & live.held_by(FLEET))

    def own(self, problem: Problem) -> Problem:
        return replace(problem, repo=self.repo, bundle=self.bundle, namespace=self.record.namespace)


def claims_on(
    live: LiveNamespace, records: Iterable[Record], intent: Intent, accounts: Accounts
) -> list[Claim]:
    """One for each bundle that declares the namespace, is recorded there, or holds a key there."""
    recorded = {record.manager: record for record in records}
    claims = {}
    for repo, declaration in intent.declared_in(live.name):
        manager = bundle_manager(declaration.repo, declaration.name)
        claims[manager] = _declared(manager, declaration, repo, recorded.get(manager), live, accounts)
    for manager in (recorded.keys() | live.holdings.keys()) - claims.keys():
        if names := split_manager(manager):
            claims[manager] = _absent(manager, names, recorded.get(manager), live.name, intent, accounts)
    return [claims[manager] for manager in sorted(claims)]


def _declared(
    manager: str,
    declaration: Declaration,
    repo: RepoIntent,
    record: Record | None,
    live: LiveNamespace,
    accounts: Accounts,
) -> Claim:
    reading, terms = repo.reading, repo.reading.terms
    account = accounts.resolve(declaration.service_account)
    record = record or Record(repo=declaration.repo, bundle=declaration.name, namespace=live.name)
    record = replace(
        record,
        bundle=declaration.name,
        path=declaration.path,
        account=record.account if declaration.paused and record.keys else account,
        keep_resources=declaration.keep_resources,
        origin=repo.origin or record.origin,
    )
    wanted = keyed(declaration.labels, declaration.annotations)
    if declaration.paused:
        return Claim(manager=manager, stance=Stance.FROZEN, record=record, wanted=wanted, remark=_PAUSED)
    fault = accounts.fault(account, required=terms.require_service_account)
    selector = reading.selectors.get(declaration.name, terms.namespace_selector)
    if selector and live.uid and not selector.matches(live.labels):
        fault = fault or Problem(
            message=f"the namespace's labels do not match allowedTargetNamespaceSelector ({selector})",
            remedy="Have an administrator label the namespace, or change the GitRepoRestriction.",
            reason=Reason.POLICY_VIOLATION,
        )
    may_create = terms.may_create_namespaces and not selector and declaration.name not in reading.uncreatable
    return Claim(
        manager=manager,
        stance=Stance.ACTIVE,
        record=record,
        wanted=wanted,
        may_create=may_create,
        broken=manager in repo.broken_managers,
        fault=fault,
    )


def _absent(
    manager: str,
    names: tuple[str, str],
    record: Record | None,
    namespace: str,
    intent: Intent,
    accounts: Accounts,
) -> Claim:
    """A bundle that has been here, and that nothing read now places here."""
    repo = intent.repo_of(manager)
    record = record or Record(
        repo=repo.reading.repo if repo else names[0], bundle=names[1], namespace=namespace
    )
    if intent.release and intent.release.covers(manager):
        return _released(manager, record, intent.release, accounts)
    if repo is None or not _in_reach(record, repo):
        return Claim(manager=manager, stance=Stance.FOREIGN, record=record)
    if manager in repo.broken_managers:
        return Claim(manager=manager, stance=Stance.FROZEN, record=record, broken=True)

    terms, moved = repo.reading.terms, repo.by_manager.get(manager)
    if terms.paused or (moved and moved.paused):
        doubt: Problem | None = _PAUSED
    else:
        doubt = None if moved else _reason_to_doubt(record, repo, intent)
    if doubt:
        return Claim(manager=manager, stance=Stance.FROZEN, record=record, remark=doubt)

    account = accounts.resolve(record.account or (moved.service_account if moved else terms.service_account))
    keep = not moved and (record.keep_resources or terms.keep_resources)
    return Claim(
        manager=manager,
        stance=Stance.RELEASING if keep else Stance.LEAVING,
        record=replace(record, account=account),
        fault=accounts.fault(account, required=terms.require_service_account),
        remark=Problem(message="it is gone, and keepResources leaves its keys", reason=Reason.KEPT)
        if keep
        else None,
    )


def _released(manager: str, record: Record, release: Release, accounts: Accounts) -> Claim:
    account = None if release.as_self else accounts.resolve(record.account)
    # A release changes no value, and is the way out for a bundle whose account is gone.
    account = account if account in accounts.existing else None
    return Claim(manager=manager, stance=Stance.RELEASING, record=replace(record, account=account))


def _in_reach(record: Record, repo: RepoIntent) -> bool:
    if repo.departed:
        return record.origin == MANAGED_BY_RUN
    if not repo.reading.scope or record.manager in repo.by_manager:
        return True
    return record.path is not None and covers(repo.reading.scope, record.path)


def _reason_to_doubt(record: Record, repo: RepoIntent, intent: Intent) -> Problem | None:
    """Why the bundle's absence may not mean that it was deleted."""

    def held(why: str, remedy: str, reason: str = Reason.PRUNE_HELD) -> Problem:
        return Problem(message=f"it has vanished, but its keys stay: {why}", remedy=remedy, reason=reason)

    if not repo.named:
        return held("the source's name is only a guess", f"Pass --name {record.repo} to prune them.")
    if not repo.reading.complete:
        return held("the repo has errors, which may hide it", "Fix those first.")
    if repo.awaited:
        return held(
            f"repo {repo.awaited[0]} may be its new home, and cannot be read yet",
            "They are pruned once it has been read.",
        )
    if intent.allow_empty:
        return None
    allow = f"If that is meant, pass --allow-empty to prune them, or run: fleetns release {record.repo}"
    if repo.departed:
        return (
            None if intent.has_repos else held("the configuration has no repos at all", allow, Reason.EMPTY)
        )
    if not repo.reading.bundles:
        return held("the repo has no bundles at all for this cluster", allow, Reason.EMPTY)
    if record.origin.startswith(AGENT_ORIGIN) and record.origin != repo.origin:
        return held("the agent has registered anew, and Fleet may not have sent it yet", allow)
    return None
