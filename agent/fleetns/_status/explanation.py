"""One namespace: where each of its keys comes from, and what keeps any other from it. Pure."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

from fleetns._config.syntax import closest, quoted
from fleetns._model.keys import Key
from fleetns._model.managers import FLEET, PINS, RESTORED, split_manager
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import Reason
from fleetns._model.text import counted
from fleetns._plan.live import LiveNamespace
from fleetns._plan.records import UNKNOWN, Record
from fleetns._status.health import UNSET, count_levels
from fleetns._status.overview import Overview, not_verified, verdict
from fleetns._status.reports import BundleReport
from fleetns._status.rows import KeyStatus, Status

_ROLES = {
    PINS: "pinned by an operator",
    RESTORED: "given back to whoever set it first",
    FLEET: "set by Fleet",
}
_REMEDIES: dict[str, str] = {
    Reason.PAUSED: "Remove `paused` from its fleet.yaml or its GitRepo.",
    Reason.DRY_RUN: "To apply it, end the dry run: drop --dry-run, or set the chart's dryRun to false.",
    Reason.NAMESPACE_MISSING: "Create it, or let Fleet or createNamespaces do so.",
    Reason.PODS_VIOLATE: "Mend or remove those pods, or turn off podSecurity.holdOnViolations.",
    Reason.PROGRESSING: "Look again in a moment.",
}
"""For the reasons whose reports give none."""
_OF_READING = (Reason.INVALID, Reason.UNREADABLE, Reason.TOO_LARGE, Reason.NAME_COLLISION, Reason.SUBMODULE)
"""A bundle that fails for one of these may by now be for any namespace."""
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
        overview, is_declared = self._overview, bool(self._bundles or self._unreported)
        suspects = list(self._suspects())
        if not (self._seen.live or is_declared or self._notes):
            raise FleetnsError(self._no_such_namespace(), *suspects)
        troubles = [
            *(failure for bundle in self._bundles if (failure := overview.failures[bundle.name])),
            *self._lost(),
            *(stopped for repo in self._repos if (stopped := overview.not_running.get(repo))),
            *(error for repo in self._repos for error in overview.repo_errors.get(repo, ())),
        ]
        causes = [
            *troubles,
            *self._notes,
            *(each for b in self._bundles for each in _texts(b)),
            *self._misdirected(),
        ]
        if not (is_declared or self._notes):
            troubles = [*suspects, *(() if overview.leader else overview.silence())]
            causes = [*self._undeclared(), *causes, *suspects, *self._about_whole_repos()]
            suspects = []
        causes = [_with_remedy(each) for each in _distinct(causes)]
        row = overview.namespace_row(self._name)
        if troubles:
            row = replace(row, **verdict([_with_remedy(troubles[0])]))
        declared = {key for b in self._bundles if b.namespace == self._name for key in b.declared}
        wanted = declared.union(*(record.keys for record in self._unreported))
        return Status(
            ready=row.ready,
            reason=row.reason,
            message=row.message,
            dry_run=overview.is_dry_run(self._repos or overview.repo_names),
            leader=overview.leader,
            levels=count_levels([row.enforce or UNSET] * row.exists),
            bundles=tuple(map(overview.bundle_row, self._bundles)),
            namespaces=(row,),
            keys=self._key_rows(self._live.values, causes),
            missing_keys=self._key_rows(wanted - self._live.values.keys(), causes),
            causes=tuple(causes),
            warnings=(
                *overview.silence(),
                *overview.unverified(self._repos),
                *self._blind_spots(),
                *suspects,
            ),
        )

    def _no_such_namespace(self) -> Problem:
        meant = closest(
            self._name, {*self._seen.namespaces, *(each.namespace for each in self._seen.bundles)}, 0.75
        )
        return Problem(
            message=f"the namespace {self._name} does not exist",
            remedy=f"Did you mean {meant}?" if meant else "Check the name.",
            reason=Reason.USAGE,
        )

    def _undeclared(self) -> Iterator[Problem]:
        known = (
            "the ledger has no keys"
            if "NamespaceBundle" in self._seen.unread
            else "no reported bundle has keys"
        )
        yield Problem(
            message=f"{known} for the namespace {self._name}",
            remedy=f"Declare them in a fleet.yaml that has defaultNamespace: {self._name}.\n{_RENDER}",
            reason=Reason.NO_MATCH,
            namespace=self._name,
        )

    def _suspects(self) -> Iterator[Problem]:
        """What is broken or unread elsewhere, and so may have keys for this namespace."""
        overview = self._overview
        found = [
            problem
            for repo in overview.repo_names
            if repo not in self._repos
            for problem in (overview.not_running[repo], *overview.repo_errors.get(repo, ()))
        ]
        found += (
            bundle.failure
            for bundle in self._seen.bundles
            if (bundle.reason in _OF_READING or not bundle.namespace) and bundle not in self._bundles
        )
        for problem in filter(None, found):
            message = f"it may have keys for {self._name} that have not been read: {problem.message}"
            yield replace(problem, message=message, namespace=None)

    def _about_whole_repos(self) -> Iterator[Problem]:
        """Such as targets that leave this cluster out."""
        for repo in self._seen.repos:
            yield from (each for each in repo.notes if not each.namespace and each.message not in repo.errors)

    def _misdirected(self) -> Iterator[Problem]:
        """Bundles that wait for a namespace of nearly this name."""
        for bundle in self._seen.bundles:
            waits = bundle.namespace not in (self._name, *self._seen.namespaces) if self._seen.live else False
            if waits and closest(bundle.namespace, [self._name]):
                yield Problem(
                    message=f"its keys are for the namespace {bundle.namespace}, which does not exist",
                    remedy=f"If {self._name} was meant, correct the fleet.yaml in {bundle.path}.",
                    reason=Reason.NAMESPACE_MISSING,
                    repo=bundle.repo,
                    bundle=bundle.bundle,
                    namespace=bundle.namespace,
                )

    def _lost(self) -> Iterator[Problem]:
        for record in self._unreported:
            if lost := sorted(record.keys - self._live.held_by(record.manager), key=Key.order):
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

    def _key_rows(self, keys: Iterable[Key], causes: Sequence[Problem]) -> tuple[KeyStatus, ...]:
        return tuple(self._key_row(key, causes) for key in sorted(keys, key=Key.order))

    def _key_row(self, key: Key, causes: Sequence[Problem]) -> KeyStatus:
        value, records = self._live.values.get(key), self._seen.records
        managers = tuple(sorted(self._live.holders(key)))
        declaring = [each for each in self._bundles if each.namespace == self._name and key in each.declared]
        unmet = [bundle for bundle in declaring if bundle.declared[key] != value]
        whys = [_holding(key, manager, records.get(manager)) for manager in managers]
        whys += (
            f"bundle {record.bundle} set it, but no longer holds it"
            for manager, record in records.items()
            if key in record.keys and manager not in managers and all(b.manager != manager for b in unmet)
        )
        whys += (
            _declaration(key, bundle, value, len(declaring) > 1 or bundle.manager not in managers)
            for bundle in declaring
        )
        row = KeyStatus(
            field=key.field,
            key=key.name,
            value=value,
            managers=managers,
            why="; ".join(whys) or "nobody holds it",
        )
        if not declaring:
            return replace(row, reason=Reason.DRIFTED.value) if value is None else row
        bundle = (unmet or declaring)[0]
        reason = _obstacle(key, bundle, causes) if unmet else ""
        return replace(
            row,
            bundle=bundle.name,
            declared=bundle.declared[key],
            origin=bundle.origins.get(key),
            reason=reason,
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


def _distinct(problems: Iterable[Problem]) -> list[Problem]:
    """A report has some things twice, and its condition may repeat several."""
    kept: list[Problem] = []
    for each in problems:
        if not any(
            each.message in one.message and (one.repo, one.bundle) == (each.repo, each.bundle) for one in kept
        ):
            kept.append(each)
    return kept


def _with_remedy(problem: Problem) -> Problem:
    return replace(problem, remedy=problem.remedy or _REMEDIES.get(problem.reason, ""))


def _obstacle(key: Key, bundle: BundleReport, causes: Sequence[Problem]) -> str:
    """The reason of the bundle's cause that names the key, or else of one that stops all its keys."""
    own = [each for each in causes if (each.repo, each.bundle) == (bundle.repo, bundle.bundle)]
    naming = (each for each in own if _names(each, key) and each.reason not in ("", Reason.NO_MATCH))
    general = (each for each in own[:1] if not any(_names(each, other) for other in bundle.declared))
    return next((each.reason for each in (*naming, *general)), Reason.DRIFTED.value)


def _names(problem: Problem, key: Key) -> bool:
    return bool(re.search(rf"{re.escape(str(key))}(?![-\w/]|\.\w)", problem.message))


def _declaration(key: Key, bundle: BundleReport, value: str | None, by_name: bool) -> str:
    origin = bundle.origins.get(key)
    place = f"the directory {bundle.path}" if bundle.path else "its BundleDeployment"
    if origin and origin.file:
        place = f"{origin.file}:{origin.line}" if origin.line else origin.file
    if origin and origin.customization:
        place += f", customization {origin.customization}"
    if bundle.declared[key] != value:
        return f"bundle {bundle.bundle} declares {quoted(bundle.declared[key])} in {place}"
    return f"declared by bundle {bundle.bundle} in {place}" if by_name else f"declared in {place}"


def _holding(key: Key, manager: str, record: Record | None) -> str:
    names = split_manager(manager)
    if names is None:
        return _ROLES.get(manager, f"set by {manager}")
    repo, bundle = (record.repo, record.bundle) if record else names
    how = "kept, while its prune is held," if record and key in record.last_values else "set"
    why = f"{how} by bundle {bundle} of repo {repo}"
    if record:
        why += f" as {record.account or 'fleetns itself'}"
    if record and record.displaced.get(key, UNKNOWN) != UNKNOWN:
        why += f", and returns to {record.displaced[key]} when dropped"
    return why
