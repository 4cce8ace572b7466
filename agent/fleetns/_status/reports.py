"""The status objects, read back and cut down to what `status` needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from sys import intern

from fleetns._kube.client import Json
from fleetns._model.audits import WorkloadViolation
from fleetns._model.declarations import Origin
from fleetns._model.keys import Field, Key, keyed
from fleetns._model.managers import bundle_manager
from fleetns._model.problems import Problem
from fleetns._model.reasons import Reason
from fleetns._status.objects import ready_condition
from fleetns._status.resources import ReportedViolation


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    name: str
    failure: Problem | None
    """Why its Ready condition is not true."""
    reason: str
    message: str
    revision: str
    errors: tuple[str, ...]
    warnings: tuple[str, ...]
    notes: tuple[Problem, ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class RepoReport(Report):
    bundles: int
    managed_by: str
    """`run` or `sync`. Empty where the CRD or the writer is too old to say."""
    dry_run: bool
    omitted_notes: int


@dataclass(frozen=True, slots=True, kw_only=True)
class BundleReport(Report):
    repo: str
    bundle: str
    path: str
    namespace: str
    """Empty if its file has never been readable."""
    identity: str
    declared: Mapping[Key, str]
    origins: Mapping[Key, Origin]
    violations: tuple[WorkloadViolation, ...] = ()
    omitted_violations: int = 0

    @property
    def manager(self) -> str:
        return bundle_manager(self.repo, self.bundle)


def repo_report(obj: Json) -> RepoReport:
    name, status = obj["metadata"]["name"], obj.get("status", {})
    return RepoReport(
        **_common(obj, Problem(message="", repo=name)),
        revision=status.get("revision", ""),
        bundles=status.get("bundles", 0),
        managed_by=status.get("managedBy", ""),
        dry_run=status.get("dryRun", False),
        omitted_notes=status.get("omittedNotes", 0),
    )


def bundle_report(obj: Json, asked_about: str | None) -> BundleReport:
    """Origins are kept only for the namespace that is asked about."""
    spec, status = obj.get("spec", {}), obj.get("status", {})
    repo, bundle, namespace = intern(spec.get("repo", "")), spec.get("bundle", ""), spec.get("namespace", "")
    origins = map(_origin, spec.get("origins", ()) if namespace == asked_about else ())
    current = status if status.get("observedGeneration") == obj["metadata"]["generation"] else {}
    return BundleReport(
        **_common(obj, Problem(message="", repo=repo, bundle=bundle, namespace=namespace or None)),
        revision=intern(status.get("lastAppliedRevision", "")),
        repo=repo,
        bundle=bundle,
        path=spec.get("path", ""),
        namespace=namespace,
        identity=intern(status.get("identity", "")),
        declared=keyed(spec.get("labels", {}), spec.get("annotations", {})),
        origins={Key(origin.field, origin.key): origin for origin in origins},
        violations=tuple(map(_violation, current.get("violations", ()))),
        omitted_violations=current.get("omittedViolations", 0),
    )


def _common(obj: Json, about: Problem) -> Json:
    status = obj.get("status", {})
    ready = ready_condition(status)
    if status.get("observedGeneration") != obj["metadata"]["generation"]:
        status, ready = {}, {"reason": Reason.PROGRESSING, "message": "its status is yet to be written"}
    return {
        "name": obj["metadata"]["name"],
        "failure": None if ready.get("status") == "True" else _problem(ready, about),
        "reason": intern(str(ready.get("reason", ""))),
        "message": intern(ready.get("message", "")),
        "errors": tuple(status.get("errors", ())),
        "warnings": tuple(status.get("warnings", ())),
        "notes": tuple(_problem(note, about) for note in status.get("notes", ())),
    }


def _problem(entry: Json, about: Problem) -> Problem:
    return Problem(
        message=entry.get("message", ""),
        reason=entry.get("reason", ""),
        repo=about.repo,
        bundle=entry.get("bundle") or about.bundle,
        namespace=entry.get("namespace") or about.namespace,
    )


def _violation(entry: Json) -> WorkloadViolation:
    return WorkloadViolation(**dict(ReportedViolation.model_validate(entry)))


def _origin(entry: Json) -> Origin:
    return Origin(
        field=Field.LABEL if entry.get("field") == Field.LABEL else Field.ANNOTATION,
        key=entry.get("key", ""),
        file=entry.get("file"),
        line=entry.get("line"),
        customization=entry.get("customization"),
    )
