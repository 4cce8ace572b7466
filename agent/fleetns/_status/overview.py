"""What the reports are worth, beside the live namespaces and the Lease. Pure."""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from fleetns._config.flags import FLEET_NAMESPACE
from fleetns._config.syntax import quoted
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._model.text import counted
from fleetns._plan.records import RUN
from fleetns._status.health import UNSET, count_levels
from fleetns._status.observation import Difference, Observation
from fleetns._status.reports import BundleReport, RepoReport, Report
from fleetns._status.rows import BundleStatus, NamespaceStatus, RepoStatus, Status
from fleetns._status.states import PINS_REPORT

_SYNC = "sync"
_MOST_NAMED = 5
_NOT_AS_REPORTED = (
    "The bundle wrote that itself: its report is out of date, or a mutating webhook changed the value."
)


class Overview:
    def __init__(self, seen: Observation) -> None:
        self.seen = seen
        self.leader = seen.tenure.holder if seen.tenure and seen.tenure.is_live else None
        self._repos = {repo.name: repo for repo in seen.repos}
        self._of_repo: defaultdict[str, list[BundleReport]] = defaultdict(list)
        self._in_namespace: defaultdict[str, list[BundleReport]] = defaultdict(list)
        for bundle in seen.bundles:
            self._of_repo[bundle.repo].append(bundle)
            self._in_namespace[bundle.namespace].append(bundle)
        self._by_manager = {bundle.manager: bundle for bundle in seen.bundles}
        self.repo_names = sorted(
            {*self._repos, *self._of_repo, *(each.repo for each in seen.records.values())}
        )
        self._managed_by = {name: self._manager_of(name) for name in self.repo_names}
        self.not_running = {name: self._not_running(name) for name in self.repo_names}
        self.repo_errors = {repo.name: self._own_errors(repo) for repo in seen.repos}
        """Those that are no single bundle's, and so put all of the repo in doubt."""
        self.pin_errors: defaultdict[str, list[Problem]] = defaultdict(list)
        """By namespace, which is taken from the text because the CRDs of 0.1.0 keep no notes."""
        listed = self.repo_errors.pop(PINS_REPORT, ())
        for error in (listed and self._repos[PINS_REPORT].notes) or listed:
            about = re.search(r"a pin of (\S+):", error.message)
            self.pin_errors[about[1] if about else ""].append(error)
        self.failures = {bundle.name: self._failure(bundle) for bundle in seen.bundles}
        self._typos = {note.namespace: note for repo in seen.repos for note in _notes(repo, Reason.IGNORED)}
        """By namespace. A bundle whose only keys are misspelt has no object, so its repo's has the note."""

    def of_cluster(self) -> Status:
        repos = tuple(map(self._repo_row, self.seen.repos))
        bundles = tuple(map(self.bundle_row, self.seen.bundles))
        namespaces = tuple(
            map(self.namespace_row, sorted({*self.seen.namespaces, *self._in_namespace} - {""}))
        )
        silence = self.silence()
        troubles = [
            *(problem for problem in self.not_running.values() if problem),
            *(error for errors in self.repo_errors.values() for error in errors),
            *(failure for failure in self.failures.values() if failure),
            *(Problem(message=r.message, reason=r.reason, repo=r.name) for r in repos if not r.ready),
            *(() if self.leader else silence),
        ]
        return Status(
            **readiness_fields(troubles),
            dry_run=self.is_dry_run(self.repo_names),
            leader=self.leader,
            levels=count_levels(each.level for each in self.seen.namespaces.values()),
            repos=repos,
            bundles=bundles,
            namespaces=namespaces,
            **violation_fields(self.seen.bundles),
            warnings=(
                *silence,
                *self.unverified(self.repo_names),
                *self._unreported(),
                *(
                    note
                    for report in (*self.seen.repos, *self.seen.bundles)
                    for note in _notes(report, Reason.IGNORED, Reason.FLEET_NOT_DEPLOYED)
                ),
            ),
        )

    def bundles_in(self, namespace: str) -> list[BundleReport]:
        """Those that are for it, and those that still hold keys in it."""
        live = self.seen.namespaces.get(namespace)
        holders = (self._by_manager.get(manager) for manager in (live.managers if live else ()))
        moved = [bundle for bundle in holders if bundle and bundle.namespace != namespace]
        return [*self._in_namespace.get(namespace, ()), *moved]

    def bundle_row(self, bundle: BundleReport) -> BundleStatus:
        failure = self.failures[bundle.name]
        return BundleStatus(
            name=bundle.name,
            repo=bundle.repo,
            namespace=bundle.namespace,
            ready=not failure,
            reason=failure.reason if failure else bundle.reason,
            message=str(failure) if failure else bundle.message,
            identity=bundle.identity,
            revision=bundle.revision,
        )

    def namespace_row(self, name: str) -> NamespaceStatus:
        bundles, live = self.bundles_in(name), self.seen.namespaces.get(name)
        troubles = [
            *(failure for bundle in bundles if (failure := self.failures[bundle.name])),
            *(error for bundle in bundles for error in self.repo_errors.get(bundle.repo, ())),
            *self.pin_errors.get(name, ()),
        ]
        readiness = readiness_fields(troubles, Reason.APPLIED if bundles else "")
        if not troubles and (typo := self._typos.get(name)):
            readiness = readiness_fields([typo]) | {"ready": True}
        return NamespaceStatus(
            name=name,
            exists=live is not None,
            enforce=live.level if live and live.level != UNSET else None,
            bundles=tuple(bundle.name for bundle in bundles),
            **readiness,
        )

    def is_dry_run(self, repos: Iterable[str]) -> bool:
        return any(
            (name in self._repos and self._repos[name].dry_run)
            or any(bundle.reason == Reason.DRY_RUN for bundle in self._of_repo[name])
            for name in repos
        )

    def silence(self) -> list[Problem]:
        """That nothing at all is reported, if that is so."""
        seen = self.seen
        if seen.repos or seen.bundles or {"NamespaceRepo", "NamespaceBundle"} & seen.unread.keys():
            return []
        message = f"nothing is reported in the namespace {seen.home}"
        if seen.home != seen.agent_namespace:
            message += f", and the agent's namespace, {seen.agent_namespace}, does not exist"
        if self.leader:
            message += f", though the sidecar {self.leader} is running"
            remedy = "If it has been given repos, its log says why it does not report them."
        else:
            remedy = "Check --agent-namespace. If that is right, start the sidecar, or run fleetns sync."
        return [Problem(message=message, remedy=remedy, reason=Reason.NOT_REPORTED)]

    def unverified(self, repos: Sequence[str]) -> Iterator[Problem]:
        """Where it is not known whether anything maintains these repos, or what others there are."""
        for home in self.seen.other_homes:
            other = Problem(message="it was not read", remedy=f"Pass --agent-namespace {home} to see it.")
            yield not_verified(f"how the other installation, in {home}, stands", other)
        unread = self.seen.unread
        unknown = [name for name in repos if not self._managed_by[name] and self._of_repo[name]]
        if "Lease" in unread:
            if doubted := [name for name in repos if self._managed_by[name] == RUN or name in unknown]:
                yield not_verified(f"that a sidecar is running for {_repos(doubted)}", unread["Lease"])
        elif unknown and not self.leader and not any(self.not_running[name] for name in unknown):
            too_old = Problem(
                message="the reports do not say whether run or sync wrote them",
                remedy="Upgrade fleetns, and run: fleetns crds | kubectl apply -f -",
            )
            what = f"that no sidecar is needed for {_repos(unknown)}, and none is running"
            yield not_verified(what, unread.get("ledger", too_old))

    def _manager_of(self, repo: str) -> str:
        """`run`, `sync`, or empty if that is not known."""
        if repo in self._repos and self._repos[repo].managed_by:
            return self._repos[repo].managed_by
        origins = self.seen.origins.get(repo, set())
        if RUN in origins or self.is_dry_run([repo]):
            return RUN
        # With --from-agent the ledger is the same after `run` and `sync`.
        return _SYNC if origins == {""} else ""

    def _not_running(self, repo: str) -> Problem | None:
        seen, managed_by = self.seen, self._managed_by[repo]
        # Only `run` leaves a Lease, which settles a doubt that a readable ledger does not.
        needs_one = managed_by == RUN or (not managed_by and seen.tenure and "ledger" not in seen.unread)
        if self.leader or "Lease" in seen.unread or not needs_one:
            return None
        if seen.tenure is None:
            why = f"there is no Lease fleetns in {seen.home}"
        elif seen.tenure.holder:
            why = f"{seen.tenure.holder} last renewed the Lease {_duration(seen.tenure.age)} ago"
        else:
            why = f"the last one stopped and freed the Lease {_duration(seen.tenure.age)} ago"
        where = (
            "" if seen.agent_namespace == FLEET_NAMESPACE else f" --agent-namespace {seen.agent_namespace}"
        )
        release = f"fleetns release {repo}{where}"
        return Problem(
            message=f"no sidecar is running: {why}",
            remedy=f"Check its pod in {seen.home}. If it was removed on purpose, run: {release}",
            reason=Reason.NOT_RUNNING,
            repo=repo,
        )

    def _own_errors(self, repo: RepoReport) -> list[Problem]:
        of_bundles = {text for bundle in self._of_repo[repo.name] for text in bundle.errors}
        of_bundles.update(note.message for note in repo.notes if note.bundle)
        reasons = {repo.message: repo.reason, **{note.message: note.reason for note in repo.notes}}
        return [
            Problem(message=text, reason=reasons.get(text, Reason.FAILED), repo=repo.name)
            for text in repo.errors
            if text not in of_bundles
        ]

    def _failure(self, bundle: BundleReport) -> Problem | None:
        exists = bundle.namespace in self.seen.namespaces
        if bundle.failure and bundle.reason == Reason.DRY_RUN:
            # The server's warnings about running pods are what a dry run is for. Violations are shown apart.
            apart = {note.message for note in _notes(bundle, Reason.WORKLOAD_REFUSED) if bundle.violations}
            said = [text for text in bundle.warnings if text not in bundle.message and text not in apart]
            return replace(bundle.failure, message="; ".join([bundle.message, *said]))
        if bundle.failure and not (bundle.reason == Reason.NAMESPACE_MISSING and exists):
            return bundle.failure
        if bundle.declared and not exists:
            return self._drift(bundle, f"the namespace {bundle.namespace} has gone")
        if differences := self.seen.differences.get(bundle.name):
            drift = self._drift(bundle, named([_described(bundle, each) for each in differences], "; "))
            is_own_write = all(bundle.manager in each.managers for each in differences)
            return replace(drift, remedy=_NOT_AS_REPORTED) if is_own_write else drift
        if stopped := self.not_running[bundle.repo]:
            return stopped
        return bundle.failure and self._drift(bundle, "the namespace has appeared since the last report")

    def _drift(self, bundle: BundleReport, message: str) -> Problem:
        if self.not_running[bundle.repo]:
            remedy = "No sidecar is running to put that right: start it."
        elif self.leader and self._managed_by[bundle.repo] != _SYNC:
            remedy = (
                f"The sidecar should put that right within seconds. If not, see the log of {self.leader}."
            )
        else:
            remedy = "Run fleetns sync, or check that the sidecar is running."
        return Problem(
            message=message,
            remedy=remedy,
            reason=Reason.DRIFTED,
            repo=bundle.repo,
            bundle=bundle.bundle,
            namespace=bundle.namespace,
        )

    def _repo_row(self, repo: RepoReport) -> RepoStatus:
        bundles = self._of_repo[repo.name]
        failing = [f"{b.name} ({failure.reason})" for b in bundles if (failure := self.failures[b.name])]
        total, ready = max(repo.bundles, len(bundles)), len(bundles) - len(failing)
        stored = None if repo.reason == Reason.BUNDLES_NOT_READY and ready < total else repo.failure
        failure = self.not_running[repo.name] or stored
        if not failure and ready < total:
            unreported = [f"{total - len(bundles):,} with no NamespaceBundle"] * (total > len(bundles))
            message = f"not ready: {named([*unreported, *failing])}"
            failure = Problem(message=message, reason=Reason.BUNDLES_NOT_READY)
        return RepoStatus(
            name=repo.name,
            ready=not failure,
            reason=failure.reason if failure else repo.reason,
            message=str(failure) if failure else repo.message,
            revision=repo.revision,
            bundles=total,
            ready_bundles=ready,
        )

    def _unreported(self) -> Iterator[Problem]:
        if repos := sorted(self.seen.origins.keys() - self._repos.keys()):
            why = Problem(
                message="the ledger has their keys, but no NamespaceRepo reports on them",
                remedy="Sync again, with the right to write status objects, or run fleetns release.",
            )
            yield not_verified(f"that the namespaces of {_repos(repos)} are as git says", why)


def readiness_fields(troubles: Sequence[Problem], otherwise: str = Reason.APPLIED) -> dict[str, Any]:
    """The fields `ready`, `reason` and `message`, from the first of the troubles."""
    if not troubles:
        return {"ready": True, "reason": str(otherwise), "message": ""}
    first = troubles[0]
    whose = f"bundle {first.bundle}: " if first.bundle else f"repo {first.repo}: " if first.repo else ""
    return {"ready": False, "reason": first.reason, "message": f"{whose}{first}"}


def violation_fields(bundles: Sequence[BundleReport]) -> dict[str, Any]:
    """The fields `violations` and `omitted_violations`. Bundles that share a namespace report the same."""
    distinct = {bundle.violations: bundle.omitted_violations for bundle in bundles}
    violations = dict.fromkeys(violation for each in distinct for violation in each)
    return {"violations": tuple(violations), "omitted_violations": sum(distinct.values())}


def not_verified(what: str, why: Problem) -> Problem:
    return Problem(
        message=f"it is not verified {what}: {why.message}", remedy=why.remedy, reason=Reason.UNVERIFIED
    )


def named(names: Sequence[str], separator: str = ", ") -> str:
    more = f"{separator}and {len(names) - _MOST_NAMED:,} more" if len(names) > _MOST_NAMED else ""
    return separator.join(names[:_MOST_NAMED]) + more


def _notes(report: Report, *reasons: Reason) -> Iterator[Problem]:
    return (note for note in report.notes if note.reason in reasons and note.namespace)


def _repos(names: Sequence[str]) -> str:
    return f"{'repo' if len(names) == 1 else 'repos'} {named(names)}"


def _described(bundle: BundleReport, difference: Difference) -> str:
    key, value, managers = difference
    found = "is missing" if value is None else f"is {quoted(value)}"
    by = f" (set by {', '.join(managers)})" if managers else ""
    return f"{key} {found}{by}, but git declares {quoted(bundle.declared[key])}"


def _duration(seconds: float) -> str:
    units = (("day", 86_400), ("hour", 3600), ("minute", 60))
    unit, length = next((each for each in units if seconds >= 2 * each[1]), ("second", 1))
    return counted(max(0, int(seconds // length)), unit)
