"""Seeded histories: what git truly declares, what fleetns gets to see of it, and what befalls the cluster."""

import random
from collections import Counter, defaultdict
from dataclasses import dataclass, replace
from itertools import count

from fleetns._bundle.clusters import TargetCluster
from fleetns._bundle.deployments import AGENT_REPO, read_deployments
from fleetns._bundle.policy import admit
from fleetns._bundle.reader import RepoReader
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._config.fleet import GitRepo
from fleetns._model.holds import PruneKind
from fleetns._model.keys import Field, Key
from fleetns._model.managers import FLEET, RESTORED, bundle_manager, split_manager
from fleetns._model.problems import Problem
from fleetns._model.readings import Location, Reading
from fleetns._plan import doubts
from fleetns._plan.accounts import Accounts
from fleetns._plan.desired import DesiredState
from fleetns._plan.records import RUN
from fleetns._plan.writes import Verb
from fleetns._podsecurity.levels import ENFORCE, LEVELS, WARN
from fleetns._podsecurity.policy import PodSecurity
from fleetns._sources import holds
from fleetns._sources.repo import _finished
from fleetns._sources.specs import RepoSpec
from tests.support.trees import MemoryTree, Submodule
from tests.support.world import LEVEL, Namespace, label

DELAY = 60
FLAGS = Flags(prune_delay=DELAY)
NAMESPACES = ("red", "blue")
KEYS = (LEVEL, label(WARN), label("a"), label("b"), Key(Field.ANNOTATION, "note"))
ACCOUNTS = ("team", "ops")
OUTAGE = [Problem(message="it cannot be reached")]


@dataclass(frozen=True)
class Bundle:
    """What its author means. `flaw` is what keeps fleetns from reading that."""

    namespace: str
    values: dict
    account: str | None = None
    paused: bool = False
    keep: bool = False
    flaw: str | None = None

    def declares(self, namespace, key):
        return namespace == self.namespace and key in self.values

    def options(self):
        maps = {
            f"namespace{field.plural.title()}": {
                k.name: v for k, v in self.values.items() if k.field is field
            }
            for field in Field
        }
        if self.flaw == "invalid":
            maps["namespaceLabels"]["not a key"] = "x"
        account = {"serviceAccount": self.account} if self.account else {}
        return {"namespace": self.namespace, "keepResources": self.keep, **account, **maps}


class History:
    """Each pass is checked as it is made. `seen` counts what happened, to show that the checks had work."""

    FLAWS = ()

    def __init__(self, seed):
        self.chance, self.seen, self.now = random.Random(seed), Counter(), 1
        self.names = (f"b{number}" for number in count())
        self.namespaces = {name: Namespace(name) for name in NAMESPACES}
        self.accounts, self.allow_empty, self.ledger_lost, self.holders_lost = (
            set(ACCOUNTS),
            False,
            False,
            False,
        )
        self.floor = self.chance.choice([None, None, None, "baseline"])
        self.settings = {
            "pod_security": PodSecurity(floor=self.floor),
            "prune_leftovers": self.chance.random() < 0.3,
        }
        self.given = defaultdict(set)
        """By manager: every account that git has given it."""

    def desired(self):
        raise NotImplementedError

    def protects(self, namespace, key, claim, records):
        """Whether git declares the key in such a way that this claim must not take it away."""
        raise NotImplementedError

    def truth(self):
        """All the bundles, by manager."""
        raise NotImplementedError

    def commit(self, bundles):
        chance = self.chance
        name = chance.choice(sorted(bundles)) if bundles else None
        old = bundles.get(name)
        kinds = [
            "add",
            "edit",
            "rename",
            "move",
            "split",
            "merge",
            "delete",
            "account",
            "switch",
            "flaw",
            "mend",
        ]
        match chance.choice(kinds) if len(bundles) > 1 else chance.choice(["add", "add", "delete"]):
            case "add" if len(bundles) < 5:
                account = chance.choice([None, *ACCOUNTS])
                bundles[next(self.names)] = Bundle(chance.choice(NAMESPACES), self._values(), account)
            case "edit":
                bundles[name] = replace(old, values=self._values())
            case "rename":
                bundles[next(self.names)] = self._perhaps_flawed(bundles.pop(name))
            case "move":
                bundles[name] = replace(old, namespace=chance.choice(NAMESPACES))
            case "split":
                moved = {key: value for key, value in old.values.items() if chance.random() < 0.5}
                bundles[name] = replace(old, values={k: v for k, v in old.values.items() if k not in moved})
                bundles[next(self.names)] = self._perhaps_flawed(replace(old, values=moved))
            case "merge":
                other = chance.choice(sorted(bundles.keys() - {name}))
                values = {**bundles.pop(other).values, **old.values}
                bundles[name] = self._perhaps_flawed(replace(old, values=values))
            case "delete":
                bundles.pop(name, None)
            case "account":
                bundles[name] = replace(old, account=chance.choice([None, *ACCOUNTS, "taem"]))
            case "switch":
                bundles[name] = replace(old, paused=chance.random() < 0.4, keep=chance.random() < 0.4)
            case "flaw":
                bundles[name] = replace(old, flaw=chance.choice(self.FLAWS))
            case "mend":
                bundles.update({name: replace(each, flaw=None) for name, each in bundles.items()})

    def mishap(self):
        chance = self.chance
        namespace, key = self.namespaces[chance.choice(NAMESPACES)], chance.choice([ENFORCE, WARN, "a"])
        match chance.choices(range(7), weights=[6, 6, 2, 2, 2, 0.5, 0.5])[0]:
            case 0:
                namespace.edit("admin", key, chance.choice([*LEVELS, None, None]))
            case 1:
                namespace.edit(FLEET, key, chance.choice([*LEVELS, None]))
            case 2:
                namespace.forbidden = set(chance.sample(ACCOUNTS, chance.randint(0, 1)))
            case 3:
                self.accounts = set(chance.sample(ACCOUNTS, chance.randint(1, 2)))
            case 4:
                self.restart()
            case 5:
                self.ledger_lost = True
                for each in self.namespaces.values():
                    each.ledger = {}
            case 6:
                self.holders_lost = True
                namespace.re_create(namespace.live.values, chance.choice([None, "velero"]))

    def restart(self):
        for each in self.namespaces.values():
            each.clock.restart()

    def reconcile(self, *, may_crash=True):
        """Returns the last plan of each namespace."""
        desired, accounts, plans = self.desired(), Accounts("agent", self.accounts), {}
        self.now += 0.001  # What was read is older than the pass.
        for name, namespace in self.namespaces.items():
            crash_after = self.chance.randint(0, 2) if may_crash and self.chance.random() < 0.02 else None
            records, waited = namespace.ledger, namespace.clock.waited(name, desired.times_read)
            plan = namespace.reconcile(desired, accounts, self.now, crash_after)
            for written in namespace.written:
                self._check(*written, desired, records)
            # A released key has no holder, which is a doubt to a bundle that could not let it go before.
            has_released = any(each.write.verb is Verb.RELEASE for each in namespace.written)
            if has_released:
                self.holders_lost |= plan is None or not all(claim.able for claim in plan.claims)
            if plan is None:
                self.seen["crashes"] += 1
                self.restart()
                break
            self.seen["holds"] += bool(plan.holding)
            # A wait also ends when the repo that was waited for has left.
            is_same_time = namespace.clock.waited(name, desired.times_read) <= waited
            if not may_crash or (is_same_time and (namespace.written or namespace.ledger != records)):
                plans[name] = namespace.reconcile(desired, accounts, self.now)
                # A key that a release has left to Fleet alone is a leftover from then on.
                is_leftover = has_released and desired.prune_leftovers
                assert is_leftover or not namespace.written, "a second plan wrote"
        return plans

    def finish(self):
        """Once all is mended and known, and the delay has passed."""
        self.accounts, self.allow_empty = {*ACCOUNTS, "taem"}, True
        for namespace in self.namespaces.values():
            namespace.forbidden = set()
        for _ in range(3):
            self.read_all()
            plans = self.reconcile(may_crash=False)
            self.now += DELAY
        for name, plan in plans.items():
            self._check_settled(name, plan, self.namespaces[name].live)

    def read_all(self):
        raise NotImplementedError

    def is_forgotten(self, manager):
        return False

    def _values(self):
        keys = self.chance.sample(KEYS, self.chance.randint(0, 3))
        return {key: self.chance.choice([*LEVELS, "restricted", "restricted"]) for key in keys}

    def _perhaps_flawed(self, bundle):
        return replace(bundle, flaw=self.chance.choice(self.FLAWS) if self.chance.random() < 0.3 else None)

    def _check(self, write, before, after, desired, records):
        claim, name = write.claim, before.name
        assert claim.account in self.given[claim.manager], "git never gave the bundle that account"
        assert claim.account is None or claim.account in self.accounts, "the account does not exist"
        read = [each for _, each in desired.declared_in(name) if not each.paused]
        for each in read:
            if bundle_manager(each.repo, each.name) == claim.manager:
                assert claim.account == each.service_account, "it is not the account that is named"
        for key in KEYS:
            old, new = before.values.get(key), after.values.get(key)
            if old == new:
                continue
            if new is None or write.manager == RESTORED:
                self.seen["prunes"] += 1
                assert not self.protects(name, key, claim, records), f"{key} is still declared"
                assert not before.holders(key) & {"admin", "velero"}, f"{key} is somebody else's"
            elif key not in claim.wanted:
                self.seen["repairs"] += 1
                if key.name in (ENFORCE, WARN):
                    assert _level(key, after) >= _level(key, before), f"a repair loosened {key}"
        if self.floor:
            assert _level(LEVEL, after) >= min(_level(LEVEL, before), LEVELS.index(self.floor))

    def _check_settled(self, name, plan, live):
        assert not plan.pending
        truth = {manager: each for manager, each in self.truth().items() if each.namespace == name}
        held = [each.message for each in plan.warnings if each.reason == "PruneHeld"]
        causes = ["may be taking it over"] if plan.errors else []
        causes += [doubts.UNKNOWN_ACCOUNT.cause] * self.ledger_lost + [
            doubts.FROM_BACKUP.cause
        ] * self.holders_lost
        for message in held:
            assert any(cause in message for cause in causes), f"it never lifts: {message}"
        reported = held + [each.message for each in plan.errors]
        for manager, keys in live.holdings.items():
            if split_manager(manager) and not self.is_forgotten(manager):
                # Without the ledger, a bundle that is gone has no account with which to let a shared key go.
                sharers = truth.keys() if self.ledger_lost else truth.keys() & {manager}
                for key in keys.difference(*(truth[each].values for each in sharers)):
                    assert any(str(key) in message for message in reported), f"{manager} keeps {key}"
        for manager, each in truth.items():
            for key, value in each.values.items():
                if live.values.get(key) != value or key not in live.held_by(manager):
                    assert any(str(key) in error.message for error in plan.errors), f"{key} is not applied"


def _level(key, live):
    return LEVELS.index(live.values.get(key) or live.values.get(LEVEL, "privileged"))


def _mended(bundles):
    return {name: replace(each, flaw=None, paused=False) for name, each in bundles.items()}


class Repo:
    """One GitRepo, and what `run` keeps of it."""

    def __init__(self, name, account, bundles):
        self.name, self.account, self.bundles, self.remote = name, account, bundles, None
        spec = {"repo": "https://git.test/r", "serviceAccount": account or ""}
        repo = GitRepo.model_validate({"metadata": {"name": name}, "spec": spec})
        self._admitted = admit(repo, Configuration())
        self.forget()

    def forget(self):
        self._reader = RepoReader()
        self.reading = self._last_good = Reading.unread(self.name, Location())
        self.at_last_try = None

    def known(self):
        """A commit made since the last try to fetch is one that nobody could act on."""
        return self.bundles if self.at_last_try is None else self.at_last_try

    def fail(self):
        self.at_last_try, self.reading = dict(self.bundles), self._last_good.with_failure(OUTAGE)

    def read(self, now, allow_empty):
        self.at_last_try, cluster = dict(self.bundles), TargetCluster()
        reading = self._reader.read(self._tree(), self._admitted, cluster)
        spec = RepoSpec(name=self.name, cluster=cluster, admitted=self._admitted, allow_empty=allow_empty)
        self.reading = self._last_good = _finished(spec, reading).confirmed_at(now)

    def _tree(self):
        files, unreadable = {}, []
        for name, each in self.bundles.items():
            text = "".join(f"{field}: {value}\n" for field, value in each.options().items())
            text += f"paused: {each.paused}\n"
            text = text.replace("True", "true").replace("False", "false")
            if each.flaw == "near miss":
                text = text.replace("namespaceLabels", "namespaceLables")
            if each.flaw == "submodule":
                files[name] = Submodule()
            else:
                files[f"{name}/fleet.yaml"] = text + "}" * (each.flaw == "syntax")
            unreadable += {"file": [f"{name}/fleet.yaml"], "directory": [name]}.get(each.flaw, [])
        # Digests would let the reader pass over what cannot be read.
        return MemoryTree(files, unreadable=unreadable, digests=not unreadable)


class GitHistory(History):
    """`run` with several GitRepos, which come, go and are renamed."""

    FLAWS = ("syntax", "invalid", "near miss", "near miss", "submodule", "file", "directory")

    def __init__(self, seed):
        super().__init__(seed)
        self.repos = {"apps": Repo("apps", None, {}), "infra": Repo("infra", "ops", {})}
        self.configured = set(self.repos)

    def play(self, steps):
        chance = self.chance
        for _ in range(steps):
            self.now += chance.choice([1, 5, DELAY])
            if chance.random() < 0.08 or not self.repos:
                self._reconfigure()
            elif chance.random() < 0.4:
                self.mishap()
            else:
                repo = self.repos[chance.choice(sorted(self.repos))]
                self.commit(repo.bundles)
            self._note_accounts()
            for repo in self.repos.values():
                if repo.remote is None or chance.random() < 0.4:
                    repo.remote = chance.choice(["answers", "answers", "answers", "fails", "hangs"])
                if repo.remote == "fails":
                    repo.fail()
                elif repo.remote == "answers":
                    repo.read(self.now, self.allow_empty)
            self.reconcile()
        for repo in self.repos.values():
            repo.bundles = _mended(repo.bundles)
        self.finish()

    def read_all(self):
        for repo in self.repos.values():
            repo.read(self.now, self.allow_empty)

    def restart(self):
        super().restart()
        for repo in self.repos.values():
            repo.forget()

    def desired(self):
        readings = [repo.reading for repo in self.repos.values()]
        found = [holds.until_fetched(name) for name in self.repos]
        left = ["GitRepo"] if self.repos else []
        found += holds.for_departures(replace(FLAGS, allow_empty=self.allow_empty), left)
        readings += (
            Reading(repo=name, location=None) for name in sorted(self.configured - self.repos.keys())
        )
        return DesiredState(
            readings=tuple(readings), holds=tuple(found), read_at=self.now, managed_by=RUN, **self.settings
        )

    def truth(self):
        return {
            bundle_manager(repo.name, f"{repo.name}-{name}"): each
            for repo in self.repos.values()
            for name, each in repo.bundles.items()
        }

    def is_forgotten(self, manager):
        """Only the ledger says that `run` managed a repo which has left."""
        return self.ledger_lost and split_manager(manager)[0] not in self.repos

    def protects(self, namespace, key, claim, records):
        """Every bundle does, but for the three exceptions here."""
        has_departed = claim.repo not in self.repos and key not in claim.record.dropped
        for repo in self.repos.values():
            for name, each in repo.known().items():
                if not each.declares(namespace, key):
                    continue
                record = records.get(bundle_manager(repo.name, f"{repo.name}-{name}"))
                has_had_it, is_elsewhere = bool(record and key in record.keys), repo.name != claim.repo
                # A submodule holds only the bundles that were at its path.
                if each.flaw == "submodule" and not has_had_it:
                    continue
                # A bundle that may not write holds up only its own repo, and those that have left.
                if is_elsewhere and not has_departed and not self._may_write(repo, each):
                    continue
                # A key waits for another repo's bundle that is unpaused and read, unless ours has left.
                is_read = repo.reading.is_read and not repo.reading.errors and not each.flaw
                is_awaited = has_departed or (is_read and not each.paused)
                if has_had_it or not is_elsewhere or is_awaited:
                    return True
        return False

    def _may_write(self, repo, bundle):
        account, forbidden = repo.account or bundle.account, self.namespaces[bundle.namespace].forbidden
        return account is None or account in self.accounts - forbidden

    def _reconfigure(self):
        old = self.repos.pop(self.chance.choice(sorted(self.repos))) if self.repos else None
        if not old or self.chance.random() < 0.7:
            name = f"repo-{next(self.names)}"
            self.repos[name] = Repo(name, old and old.account, old.bundles if old else {})
            self.configured.add(name)

    def _note_accounts(self):
        for manager, each in self.truth().items():
            self.given[manager].add(self.repos[split_manager(manager)[0]].account or each.account)


class AgentHistory(History):
    """`run --from-agent`. Fleet delivers each commit within the delay, one BundleDeployment at a time."""

    FLAWS = ("invalid", "wrong type")

    def __init__(self, seed):
        super().__init__(seed)
        self.bundles, self.before, self.deployments = {}, {}, {}
        self.reading = self._last_good = Reading.unread(AGENT_REPO, Location())

    def play(self, steps):
        chance = self.chance
        for _ in range(steps):
            self.before = dict(self.bundles)
            if (roll := chance.random()) < 0.05:
                self._deliver([(name, None) for name in self.deployments])
                self._wait(3 * DELAY)
            elif roll < 0.7:
                for _ in range(chance.randint(1, 3)):
                    self.commit(self.bundles)
            for manager, each in self.truth().items():
                self.given[manager].add(each.account)
            gone = [(name, None) for name in self.deployments if name not in self.bundles]
            changed = [
                (name, self._spec(name, staged=chance.random() < 0.4))
                for name in self.bundles
                if self.deployments.get(name) != self._spec(name)
            ]
            self._deliver(gone, changed)
            self.before = self.bundles
            self._wait(chance.choice([1, DELAY / 2, DELAY, DELAY]))
        self.bundles = self.before = _mended(self.bundles)
        self.deployments = {name: self._spec(name) for name in self.bundles}
        self.finish()

    def read_all(self):
        objects = [{"metadata": {"name": name}, "spec": spec} for name, spec in self.deployments.items()]
        objects.append({"metadata": {"name": "fleet-agent-local"}})
        reading = read_deployments(objects, reserved_accounts=frozenset())
        found = [*reading.holds, holds.for_delay("Fleet may be delivering", PruneKind.ANY, AGENT_REPO, FLAGS)]
        if not (self.allow_empty or any(each.labels or each.annotations for each in reading.bundles)):
            found.append(holds.for_emptiness("no key is left", PruneKind.VANISHED, AGENT_REPO))
        self.reading = self._last_good = replace(reading, read_at=self.now, holds=tuple(found))

    def desired(self):
        return DesiredState(readings=(self.reading,), managed_by="agent/cluster", **self.settings)

    def truth(self):
        return {bundle_manager(AGENT_REPO, name): each for name, each in self.bundles.items()}

    def protects(self, namespace, key, claim, records):
        """Whatever is declared both before and after the commit that is on its way."""
        sides = self.before, self.bundles
        return all(any(each.declares(namespace, key) for each in side.values()) for side in sides)

    def _spec(self, name, *, staged=False):
        each = self.bundles[name]
        options = each.options() | ({"keepResources": "yes"} if each.flaw == "wrong type" else {})
        if not staged:
            return {"options": options, "deploymentID": "a", "paused": each.paused}
        return {**self.deployments.get(name, {}), "stagedOptions": options, "stagedDeploymentID": "b"}

    def _deliver(self, *phases):
        events = [event for phase in phases for event in self.chance.sample(phase, len(phase))]
        for name, spec in events:
            if spec is None:
                del self.deployments[name]
            else:
                self.deployments[name] = spec
            self._wait((DELAY - 1) / len(events))

    def _wait(self, seconds):
        """A look at once, and another after that long."""
        for pause in (0, seconds):
            self.now += pause
            if self.chance.random() < 0.15:
                self.mishap()
            if self.chance.random() < 0.05:
                self.reading = self._last_good.with_failure(OUTAGE)
            else:
                self.read_all()
            self.reconcile()
