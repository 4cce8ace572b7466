"""Reporting to the cluster: a NamespaceBundle for each bundle, a NamespaceRepo for each repo, and Events."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence, Set
from concurrent.futures import Executor
from functools import partial
from hashlib import sha256

from fleetns._config.syntax import name_fault
from fleetns._kube.client import ApiError, Json, Kube
from fleetns._kube.events import Recorder
from fleetns._model.declarations import Declaration
from fleetns._model.globs import covers
from fleetns._model.problems import Problem
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._model.results import Change, Effect
from fleetns._model.text import counted
from fleetns._plan.accounts import Accounts
from fleetns._status.conditions import bundle_spec, bundle_status, repo_status
from fleetns._status.health import Readiness
from fleetns._status.objects import ObjectWriter
from fleetns._status.resources import NamespaceBundleSpec, NamespaceRepoSpec, Status
from fleetns._status.states import PINS_REPORT, BundleId, BundleStates

_AT_A_TIME = 200
# An Event costs the server as much as the change that it tells of.
_MOST_EVENTS = 50
_AWAITED = Readiness("False", Reason.PROGRESSING, "")


class Reporter:
    """A failure to report is returned as a warning: it never fails a sync."""

    def __init__(
        self,
        kube: Kube,
        namespace: str,
        agent_namespace: str,
        managed_by: str = "sync",
        *,
        dry_run: bool = False,
    ) -> None:
        self._command = {"managed_by": managed_by, "dry_run": dry_run}
        self._namespace = namespace
        self._accounts = Accounts(agent_namespace, frozenset())
        self._events = Recorder(kube)
        self.bundles = ObjectWriter(kube, namespace, "NamespaceBundle")
        self.repos = ObjectWriter(kube, namespace, "NamespaceRepo")

    @property
    def enabled(self) -> bool:
        """Whether the CRDs are installed."""
        return self.bundles.mirror.served and self.repos.mirror.served

    def load(self) -> list[Problem]:
        return _attempt(self.bundles.mirror.load) or _attempt(self.repos.mirror.load)

    def knows(self, repo: str, bundle: str | None) -> bool:
        return bool(self._objects_of(repo, bundle) or (bundle is None and self.repos.mirror.get(repo)))

    def publish(
        self,
        readings: Sequence[Reading],
        states: BundleStates,
        pool: Executor,
        only: Set[BundleId] | None = None,
        *,
        settled: bool = True,
        give_way: Callable[[], object] = lambda: None,
    ) -> list[Problem]:
        """Only once the states are `settled` does a bundle's absence from them mean that it is gone.

        `give_way` is called before each bundle is looked at, and may wait.
        """
        repos = {reading.repo: reading for reading in readings if reading.is_tried}
        if only is None:
            only = {
                *states.bundles(),
                *((known.repo, known.bundle) for known in self.bundles.mirror.snapshot().values()),
                *((name, bundle) for name, reading in repos.items() for bundle in reading.broken),
            }

        def publish_bundle(repo: str, bundle: str) -> None:
            give_way()
            self._publish_bundle(repos[repo], bundle, states, settled)

        jobs = [
            partial(publish_bundle, repo, bundle)
            for repo, bundle in sorted(only)
            if repo in repos and not name_fault(bundle, "bundle")
        ]
        awaited = [] if settled else list(self._awaited(repos.values(), states))
        failures = _run(jobs, pool)
        by_repo = defaultdict[str, dict[str, Readiness]](dict)
        for known in self.bundles.mirror.snapshot().values():
            by_repo[known.repo][known.bundle] = known.readiness
        for repo, bundle in awaited:
            by_repo[repo][bundle] = _AWAITED
        # A new leader leaves the last one's report until it has tried the repo. With none, all looks well.
        due = (each for each in readings if each.is_tried or not self.repos.mirror.get(each.repo))
        jobs = [partial(self._publish_repo, each, by_repo[each.repo], settled) for each in due]
        return failures or _run(jobs, pool)

    def withdraw(self, repo: str, bundle: str | None, pool: Executor) -> list[Problem]:
        jobs = [partial(self.bundles.delete, name) for name in self._objects_of(repo, bundle)]
        if bundle is None and self.repos.mirror.get(repo):
            jobs.append(partial(self.repos.delete, repo))
        return _run(jobs, pool)

    def announce(self, changes: Iterable[Change], pool: Executor) -> None:
        """One Event for what each bundle changed in a namespace or, if those are many, for each repo."""
        made: defaultdict[tuple[str, str | None, str | None], list[Change]] = defaultdict(list)
        for change in changes:
            made[change.namespace, change.repo, change.bundle].append(change)
        if len(made) <= _MOST_EVENTS:
            _run([partial(self._announce, group) for group in made.values()], pool)
            return
        by_repo: defaultdict[str | None, list[Change]] = defaultdict(list)
        for (_, repo, _), group in made.items():
            by_repo[repo] += group
        _run([partial(self._announce_in_sum, group) for group in by_repo.values()], pool)

    def warn(self, problem: Problem) -> None:
        about = self._subject(problem.repo, problem.bundle, problem.namespace)
        self._events.record(about, problem.reason, str(problem), warning=True)

    def _announce(self, changes: list[Change]) -> None:
        first = changes[0]
        message = f"namespace {first.namespace}: {'; '.join(map(str, changes))}"
        self._events.record(self._subject(first.repo, first.bundle, first.namespace), Reason.CHANGED, message)

    def _announce_in_sum(self, changes: list[Change]) -> None:
        namespaces = sorted({change.namespace for change in changes})
        weakening = sum(change.pod_security is Effect.WEAKENING for change in changes)
        message = (
            f"{counted(len(changes), 'change')}, {weakening:,} weakening pod security, "
            f"in {counted(len(namespaces), 'namespace')}: {', '.join(namespaces)}"
        )
        self._events.record(self._subject(changes[0].repo, None, None), Reason.CHANGED, message)

    def _subject(self, repo: str | None, bundle: str | None, namespace: str | None) -> Json:
        if repo:
            return (
                self.bundles.reference(self._name_of(repo, bundle)) if bundle else self.repos.reference(repo)
            )
        # Said to be in our namespace, so that the Event may be stored there.
        name = namespace or self._namespace
        return {"apiVersion": "v1", "kind": "Namespace", "name": name, "namespace": self._namespace}

    def _awaited(self, readings: Iterable[Reading], all_states: BundleStates) -> Iterator[BundleId]:
        """The bundles that are new or have changed, and have yet to be tried. Their repo is not ready."""
        for reading in readings:
            for declaration in reading.bundles:
                whose = reading.repo, declaration.name
                if states := all_states.of(whose):
                    seen = (state.declaration for state in states)
                    if any(each is not declaration and each != declaration for each in seen):
                        yield whose
                # A new leader has no states, and goes by the objects until it has.
                elif _declares_keys(declaration) and not self.bundles.mirror.get(self._name_of(*whose)):
                    yield whose

    def _publish_bundle(self, reading: Reading, bundle: str, all_states: BundleStates, settled: bool) -> None:
        name, states = self._name_of(reading.repo, bundle), all_states.of((reading.repo, bundle))
        declaration, known = reading.declaration_of(bundle), self.bundles.mirror.get(name)
        if not reading.is_read:
            if known and known.repo == reading.repo:
                status = bundle_status(reading, bundle, (), known.revision, self._accounts)
                self.bundles.put(
                    name, NamespaceBundleSpec(repo=known.repo, bundle=bundle), status, keep_spec=True
                )
            return
        is_untried = not states and _declares_keys(declaration)
        if is_untried or any(state.declaration != declaration for state in states):
            return  # It is about to be reconciled, and will be reported then.
        if not states and bundle not in reading.broken:
            if known and settled and covers(reading.scope, known.path):
                self.bundles.delete(name)
            return

        if declaration:
            spec = bundle_spec(declaration)
            states.sort(key=lambda state: state.namespace != declaration.namespace)
        else:
            path = reading.broken.get(bundle) or states[0].path or ""
            namespace = states[0].namespace if states else reading.namespace_of(bundle)
            spec = NamespaceBundleSpec(repo=reading.repo, bundle=bundle, path=path, namespace=namespace)
        status = bundle_status(reading, bundle, states, known.revision if known else "", self._accounts)
        # What a bundle last declared is kept while it is broken or gone.
        if self.bundles.put(
            name, spec, status, keep_spec=not declaration and (bool(states) or not spec.namespace)
        ):
            self._announce_failure(self.bundles.reference(name), status)

    def _publish_repo(self, reading: Reading, bundles: dict[str, Readiness], settled: bool) -> None:
        name, location = reading.repo, reading.location
        known = self.repos.mirror.get(name)
        if location is None and not bundles:
            if known and settled:
                self.repos.delete(name)
            return
        status = repo_status(reading, known.revision if known else "", bundles).model_copy(
            update=self._command
        )
        spec = NamespaceRepoSpec(repo=name, **location._asdict() if location else {})
        if self.repos.put(name, spec, status, keep_spec=location is None) and name != PINS_REPORT:
            self._announce_failure(self.repos.reference(name), status)

    def _announce_failure(self, about: Json, status: Status) -> None:
        if status.errors:
            self._events.record(about, status.conditions[0].reason, status.errors[0], warning=True)
        for note in status.notes:
            if note.reason == Reason.UNCHECKED_WEAKENING:
                self._events.record(about, note.reason, note.message, warning=True)

    def _name_of(self, repo: str, bundle: str) -> str:
        """Fleet's name for the bundle, unless a namesake in another repo has taken it."""
        holder = self.bundles.mirror.get(bundle)
        if holder and holder.repo == repo:
            return bundle
        other = f"{bundle[:240].rstrip('.-')}-{sha256(repo.encode()).hexdigest()[:8]}"
        return other if holder or self.bundles.mirror.get(other) else bundle

    def _objects_of(self, repo: str, bundle: str | None) -> list[str]:
        objects = self.bundles.mirror.snapshot().values()
        return [each.name for each in objects if each.repo == repo and bundle in (None, each.bundle)]


def _declares_keys(declaration: Declaration | None) -> bool:
    return bool(declaration and (declaration.labels or declaration.annotations))


def _run(jobs: Sequence[Callable[[], object]], pool: Executor) -> list[Problem]:
    """Gives up after a round in which everything failed, since the rest would fail alike."""
    failures: list[Problem] = []
    for start in range(0, len(jobs), _AT_A_TIME):
        results = list(pool.map(_attempt, jobs[start : start + _AT_A_TIME]))
        failures += (problem for problems in results for problem in problems)
        if all(results):
            break
    return failures[:1]


def _attempt(job: Callable[[], object]) -> list[Problem]:
    try:
        try:
            job()
        except ApiError as error:
            if error.status not in (404, 409):
                raise
            job()  # Our copy was stale, and has been refreshed.
    except ApiError as error:
        message = f"cannot report status: {error.message}"
        return [Problem(message=message, remedy=error.problems[0].remedy, reason=Reason.NOT_REPORTED)]
    return []
