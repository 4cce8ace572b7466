"""One namespace: where each of its keys comes from, and what keeps any other from it. Pure."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import replace

from fleetns._config.syntax import closest
from fleetns._model.keys import Key
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.repos import is_outside_git
from fleetns._model.text import counted
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import Record
from fleetns._status.health import UNSET, count_levels
from fleetns._status.overview import Overview, not_verified, readiness_fields, violation_fields
from fleetns._status.provenance import key_row
from fleetns._status.reports import BundleReport
from fleetns._status.rows import Status
from fleetns._status.states import PINS_REPORT

_REMEDIES: dict[str, str] = {
    Reason.PAUSED: "Remove `paused` from its fleet.yaml or its GitRepo.",
    Reason.DRY_RUN: "To apply it, end the dry run: drop --dry-run, or set the chart's dryRun to false.",
    Reason.NAMESPACE_MISSING: "Create it, or let Fleet or createNamespaces do so.",
    Reason.PODS_VIOLATE: "Mend or remove those pods and workloads, or turn off podSecurity.holdOnViolations.",
    Reason.PROGRESSING: "Look again in a moment.",
}
"""For the reasons whose reports give none."""
_OF_READING = (Reason.INVALID, Reason.UNREADABLE, Reason.TOO_LARGE, Reason.NAME_COLLISION, Reason.SUBMODULE)
"""A bundle that fails for one of these may by now be for any namespace."""
_MOST_IN_AN_ERROR = 5
_RENDER = "`fleetns render`, given the same repos, shows what git declares and what it ignores."


class Explanation:
    def __init__(self, overview: Overview, namespace: str) -> None:
        self._overview = overview
        self._seen = seen = overview.seen
        self._name = namespace
        self._live = seen.live or LiveNamespace(namespace)
        self._bundles = overview.bundles_in(namespace)
        reported = {bundle.manager for bundle in seen.bundles}
        self._unreported = [each for manager, each in seen.records.items() if manager not in reported]
        """What only the ledger knows, as where the CRDs are not installed."""
        notes = (note for report in (*seen.repos, *seen.bundles) for note in report.notes)
        self._notes = [note for note in notes if note.namespace == namespace]
        known: list[BundleReport | Record | Problem] = [*self._bundles, *self._unreported, *self._notes]
        self._repos = sorted({each.repo for each in known if each.repo})

    def status(self) -> Status:
        overview, live = self._overview, self._live
        troubles, causes, suspects = self._causes()
        row = overview.namespace_row(self._name)
        if troubles or self._unreported:
            row = replace(row, **readiness_fields(list(map(_with_remedy, troubles[:1]))))
        declaring = [bundle for bundle in self._bundles if bundle.namespace == self._name]
        keys = set(live.values).union(*(b.declared for b in declaring), *(r.keys for r in self._unreported))
        rows = [
            key_row(key, live, self._seen.records, declaring, causes) for key in sorted(keys, key=Key.order)
        ]
        return Status(
            ready=row.ready,
            reason=row.reason,
            message=row.message,
            dry_run=overview.is_dry_run(self._repos or overview.repo_names),
            leader=overview.leader,
            levels=count_levels([row.enforce or UNSET] * row.exists),
            bundles=tuple(map(overview.bundle_row, self._bundles)),
            namespaces=(row,),
            keys=tuple(each for each in rows if each.value is not None),
            missing_keys=tuple(each for each in rows if each.value is None),
            causes=tuple(causes),
            **violation_fields(self._bundles),
            warnings=(
                *overview.silence(),
                *overview.unverified(self._repos),
                *self._blind_spots(),
                *suspects,
            ),
        )

    def _causes(self) -> tuple[list[Problem], list[Problem], list[Problem]]:
        """Those that make it not ready; all of them; and what is broken elsewhere and is no cause."""
        overview, is_declared = self._overview, bool(self._bundles or self._unreported)
        troubles = [
            *(failure for bundle in self._bundles if (failure := overview.failures[bundle.name])),
            *self._lost(),
            *overview.pin_errors.get(self._name, ()),
            *(stopped for repo in self._repos if (stopped := overview.not_running.get(repo))),
            *(error for repo in self._repos for error in overview.repo_errors.get(repo, ())),
        ]
        texts = (each for bundle in self._bundles for each in _texts(bundle))
        causes = [*troubles, *self._notes, *texts, *self._misdirected()]
        is_known = is_declared or bool(self._notes or troubles)
        suspects = self._suspects()
        if not is_declared:
            # A target that leaves this cluster out may be meant to. A typo is not.
            troubles += (note for note in self._notes if note.reason != Reason.NO_MATCH)
        if not is_known:
            if not self._seen.live:
                raise FleetnsError(self._no_such_namespace(), *suspects[:_MOST_IN_AN_ERROR])
            troubles = [*suspects, *(() if overview.leader else overview.silence())]
            causes = [self._undeclared(), *causes, *suspects, *self._about_whole_repos()]
            suspects = self._may_have_keys(
                each.failure for each in self._seen.bundles if each.namespace and each.reason in _OF_READING
            )
        return troubles, list(map(_with_remedy, _distinct(causes))), suspects

    def _no_such_namespace(self) -> Problem:
        meant = closest(
            self._name, {*self._seen.namespaces, *(each.namespace for each in self._seen.bundles)}, 0.75
        )
        return Problem(
            message=f"the namespace {self._name} does not exist",
            remedy=f"Did you mean {meant}?" if meant else "Check the name.",
            reason=Reason.NAMESPACE_MISSING,
        )

    def _undeclared(self) -> Problem:
        known = "bundle in the ledger" if "NamespaceBundle" in self._seen.unread else "reported bundle"
        return Problem(
            message=f"no {known} has keys for the namespace {self._name}",
            remedy=f"Declare them in a fleet.yaml that has defaultNamespace: {self._name}.\n{_RENDER}",
            reason=Reason.NO_MATCH,
            namespace=self._name,
        )

    def _suspects(self) -> list[Problem]:
        """The repos that are not being read, and the bundles whose namespace has never been known."""
        overview = self._overview
        found = [
            problem
            for repo in overview.repo_names
            if repo not in (*self._repos, PINS_REPORT)
            for problem in (overview.not_running[repo], *overview.repo_errors.get(repo, ()))
        ]
        return self._may_have_keys(
            found + [each.failure for each in self._seen.bundles if not each.namespace]
        )

    def _may_have_keys(self, failures: Iterable[Problem | None]) -> list[Problem]:
        doubt = f"it may have keys for {self._name} that have not been read"
        return [
            replace(each, message=f"{doubt}: {each.message}", namespace=None) for each in failures if each
        ]

    def _about_whole_repos(self) -> Iterator[Problem]:
        """Such as targets that leave this cluster out."""
        for repo in self._seen.repos:
            yield from (each for each in repo.notes if not each.namespace and each.message not in repo.errors)

    def _misdirected(self) -> Iterator[Problem]:
        """Bundles that wait for a namespace of nearly this name."""
        for bundle in self._seen.bundles if self._seen.live else ():
            if bundle.namespace not in self._seen.namespaces and closest(bundle.namespace, [self._name]):
                is_object = is_outside_git(bundle.repo, bundle.bundle)
                place = "its spec" if is_object else f"the fleet.yaml in {bundle.path}"
                yield Problem(
                    message=f"its keys are for the namespace {bundle.namespace}, which does not exist",
                    remedy=f"If {self._name} was meant, correct {place}.",
                    reason=Reason.NAMESPACE_MISSING,
                    repo=bundle.repo,
                    bundle=bundle.bundle,
                    namespace=bundle.namespace,
                )

    def _lost(self) -> Iterator[Problem]:
        for record in self._unreported:
            if lost := sorted(record.lost_in(self._live), key=Key.order):
                yield Problem(
                    message=f"the ledger has {', '.join(map(str, lost))} for it, which it does not hold",
                    remedy="`fleetns diff` says whether that is drift, which `fleetns sync` repairs.",
                    reason=Reason.DRIFTED,
                    repo=record.repo,
                    bundle=record.bundle,
                    namespace=self._name,
                )

    def _blind_spots(self) -> Iterator[Problem]:
        unread = self._seen.unread
        if "NamespaceBundle" in unread:
            yield not_verified("what git declares, or what stands in its way", unread["NamespaceBundle"])
        elif "NamespaceRepo" in unread:
            yield not_verified("that the repos can be read, or what they ignore", unread["NamespaceRepo"])
        if "ledger" in unread:
            yield not_verified("which account set each key, or which value it returns to", unread["ledger"])
        for repo in self._seen.repos:
            if repo.omitted_notes:
                cut = Problem(
                    message=f"it has {counted(repo.omitted_notes, 'note')} more than fit", remedy=_RENDER
                )
                yield not_verified(f"that repo {repo.name} ignores nothing else for {self._name}", cut)
        if any(not repo.managed_by for repo in self._seen.repos):
            old = Problem(
                message="the CRDs, or the fleetns that reports, are too old to say",
                remedy=f"Upgrade fleetns, and run: fleetns crds | kubectl apply -f -\n{_RENDER}",
            )
            yield not_verified(
                "where keys are declared, or that no typo or unmatched target hides others", old
            )


def _texts(bundle: BundleReport) -> Iterator[Problem]:
    """Errors and warnings are stored without their reasons."""
    for texts, reason in ((bundle.errors, Reason.FAILED), (bundle.warnings, "")):
        for text in texts:
            yield Problem(
                message=text,
                reason=reason,
                repo=bundle.repo,
                bundle=bundle.bundle,
                namespace=bundle.namespace,
            )


def _distinct(problems: Iterable[Problem]) -> Iterator[Problem]:
    """A report has some things twice, and a bundle's condition may quote its warnings or its repo's error."""
    said: defaultdict[tuple[str | None, str | None], list[str]] = defaultdict(list)
    for each in problems:
        if not any(each.message in message for message in said[each.repo, each.bundle]):
            for whose in {each.bundle, None}:
                said[each.repo, whose].append(each.message)
            yield each


def _with_remedy(problem: Problem) -> Problem:
    return replace(problem, remedy=problem.remedy or _REMEDIES.get(problem.reason, ""))
