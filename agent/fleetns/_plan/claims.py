"""Each bundle's stake in one namespace: what it wants there, as whom, and whether it may act."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum
from shlex import join

from fleetns._model.declarations import Declaration
from fleetns._model.globs import covers
from fleetns._model.holds import PruneKind
from fleetns._model.keys import Key, keyed
from fleetns._model.managers import FLEET, bundle_manager, split_manager
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading, RepoPolicy
from fleetns._model.reasons import Reason
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import RUN, Record, brought_up_to_date, without_settled_doubts


class Stance(Enum):
    ACTIVE = "declares this namespace"
    LEAVING = "is gone or has moved: its keys are pruned"
    RELEASING = "gives its keys up, leaving them in place"
    ORPHANED = "is gone, and nothing says as whom it wrote"
    PAUSED = "keeps its keys as they are"
    FOREIGN = "belongs to a repo or path that this pass was not given"


_ACTING = (Stance.ACTIVE, Stance.LEAVING, Stance.RELEASING)
_FROZEN = (Stance.PAUSED, Stance.FOREIGN)


@dataclass(frozen=True, slots=True, kw_only=True)
class Claim:
    manager: str
    stance: Stance
    record: Record
    """What the ledger holds, with the bundle's present path and `keepResources`."""
    account: str | None = None
    """Whom it writes as; None is fleetns itself. The record has the last that was able to."""
    declaration: Declaration | None = None
    """Also if that is for another namespace."""
    wanted: Mapping[Key, str] = field(default_factory=dict)
    prune_kind: PruneKind = PruneKind.DROPPED
    """That of the keys which it has had here, and does not want."""
    may_create: bool = False
    may_leak: bool = False
    """Whether `wanted` may be meant for other clusters."""
    fault: Problem | None = None
    """Why it cannot write."""

    @property
    def repo(self) -> str:
        return self.record.repo

    @property
    def bundle(self) -> str:
        return self.record.bundle

    @property
    def frozen(self) -> bool:
        return self.stance in _FROZEN

    @property
    def in_reach(self) -> bool:
        return self.stance is not Stance.FOREIGN

    @property
    def able(self) -> bool:
        return self.stance in _ACTING and self.fault is None

    def lingering(self, live: LiveNamespace) -> frozenset[Key]:
        """The keys that are there on its behalf: those it holds, and those Fleet took over from it."""
        return live.held_by(self.manager) | (self.record.keys & live.held_by(FLEET))

    def dropped(self, live: LiveNamespace) -> frozenset[Key]:
        """Keys that it has had here and no longer declares."""
        return live.held_by(self.manager).union(self.record.keys, self.record.dropped).difference(self.wanted)

    def was_reverted(self, live: LiveNamespace) -> bool:
        record = self.record
        lost, returned = record.lost_in(live), record.dropped.keys() & live.values.keys()
        return record.uid == live.uid and bool(lost or returned)

    def release_command(self, *, whole_repo: bool = False) -> str:
        flags = [*(() if whole_repo else ("--bundle", self.bundle)), *(() if self.able else ("--as-self",))]
        return join(["fleetns", "release", self.repo, *flags])

    def own(self, problem: Problem) -> Problem:
        return replace(problem, repo=self.repo, bundle=self.bundle, namespace=self.record.namespace)


def claims_on(
    live: LiveNamespace,
    records: Iterable[Record],
    fallback: Sequence[Record] | None,
    desired: DesiredState,
    accounts: Accounts,
) -> list[Claim]:
    """One for each bundle that declares the namespace, is recorded there, or holds a key there."""
    recorded = {record.manager: record for record in records}
    declared = {bundle_manager(each.repo, each.name) for _, each in desired.declared_in(live.name)}
    claims = []
    for manager in sorted(declared | recorded.keys() | live.holdings.keys()):
        if not (names := split_manager(manager)):
            continue
        reading, stored = desired.reading_of(manager), recorded.get(manager)
        declaration = reading.by_manager.get(manager) if reading else None
        record = stored or Record(
            repo=reading.repo if reading else names[0],
            bundle=declaration.name if declaration else names[1],
            namespace=live.name,
        )
        wanted = (
            keyed(declaration.labels, declaration.annotations) if declaration and manager in declared else {}
        )
        record = brought_up_to_date(record, live, wanted, fallback)
        record = without_settled_doubts(record, recorded.values(), live)
        if reading and declaration and manager in declared:
            record = record.declared_as(declaration.path, declaration.keep_resources, desired.managed_by)
            claim = _declared(manager, record, declaration, wanted, reading, live, accounts)
        elif desired.release and desired.release.covers(manager):
            account = None if desired.release.as_self else accounts.resolve(record.account)
            # A release changes no value, and is the way out for a bundle whose account is gone.
            account = account if account in accounts.existing else None
            claim = Claim(manager=manager, stance=Stance.RELEASING, record=record, account=account)
        elif reading and (declaration or _in_reach(record, reading)):
            # Whoever reads a repo last manages all of it. An agent's registration stays with its bundles.
            if desired.managed_by in ("", RUN):
                record = replace(record, managed_by=desired.managed_by)
            # The repo's account is the only one that its bundles can have had, unless a Policy lists more.
            sole_account = reading.policy.service_account and not reading.policy.allowed_accounts
            account_known = bool(stored or declaration or (sole_account and fallback is not None))
            claim = _absent(manager, record, declaration, reading, accounts, account_known=account_known)
        else:
            claim = Claim(manager=manager, stance=Stance.FOREIGN, record=record, account=record.account)
        claims.append(claim)
    return claims


def _in_reach(record: Record, reading: Reading) -> bool:
    if reading.location is None:
        return record.managed_by == RUN
    return not reading.scope or (record.path is not None and covers(reading.scope, record.path))


def _declared(
    manager: str,
    record: Record,
    declaration: Declaration,
    wanted: Mapping[Key, str],
    reading: Reading,
    live: LiveNamespace,
    accounts: Accounts,
) -> Claim:
    policy = reading.policy_of(record.bundle)
    account, selector = accounts.resolve(declaration.service_account), policy.namespace_selector
    fault = accounts.fault(account, required=policy.require_service_account) or _mismatch(policy, live)
    return Claim(
        manager=manager,
        stance=Stance.PAUSED if declaration.paused else Stance.ACTIVE,
        record=record,
        account=record.account if declaration.paused and record.keys else account,
        declaration=declaration,
        wanted=wanted,
        may_create=policy.may_create_namespaces and not selector,
        may_leak=reading.may_leak,
        fault=None if declaration.paused else fault,
    )


def _mismatch(policy: RepoPolicy, live: LiveNamespace) -> Problem | None:
    selector = policy.namespace_selector
    if not (selector and live.uid) or selector.matches(live.labels):
        return None
    return Problem(
        message=f"the namespace's labels do not match allowedTargetNamespaceSelector ({selector})",
        remedy="Have an administrator label the namespace, or change the GitRepoRestriction.",
        reason=Reason.POLICY_VIOLATION,
    )


def _absent(
    manager: str,
    record: Record,
    moved: Declaration | None,
    reading: Reading,
    accounts: Accounts,
    *,
    account_known: bool,
) -> Claim:
    """A bundle that has been here, and that nothing read now places here."""
    policy = reading.policy
    account = accounts.resolve(record.account or (moved.service_account if moved else policy.service_account))
    fault = None
    if policy.paused or (moved and moved.paused):
        stance = Stance.PAUSED
    elif not account_known:
        stance = Stance.ORPHANED
    else:
        keep = not moved and (record.keep_resources or policy.keep_resources)
        stance = Stance.RELEASING if keep else Stance.LEAVING
        fault = accounts.fault(account, required=policy.require_service_account)
    gone = PruneKind.DEPARTED if reading.location is None else PruneKind.VANISHED
    return Claim(
        manager=manager,
        stance=stance,
        record=record,
        account=account,
        declaration=moved,
        prune_kind=PruneKind.DROPPED if moved else gone,
        fault=fault,
    )
