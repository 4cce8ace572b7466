"""An audit with no cluster, which says where a pass may mean less than it seems to."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cache, partial
from typing import BinaryIO

from fleetns._audit.bundles import Placed, audit_manifests
from fleetns._audit.files import read_manifests
from fleetns._audit.manifests import parse_manifests
from fleetns._audit.standards import Standards
from fleetns._config.flags import StrPath
from fleetns._config.syntax import listed
from fleetns._model.audits import Audit
from fleetns._model.problems import Problem, usage
from fleetns._model.readings import Reading
from fleetns._model.reasons import Reason
from fleetns._plan.desired import DesiredState
from fleetns._podsecurity.levels import LEVELS

_OLDEST_SERVER = 30
_NO_BUNDLES = Problem(
    message="SOURCE has no bundle for this cluster, so nothing in it was judged",
    remedy="Check --path, and say which cluster it is with --cluster-name or --cluster-label.",
    reason=Reason.NO_MATCH,
)


def audit_offline(
    standards: Standards, desired: DesiredState, files: Sequence[StrPath | BinaryIO], namespace: str | None
) -> Audit:
    readings = desired.readings
    given = [Placed(each, namespace or "default") for file in files for each in read_manifests(file)]
    judge = partial(
        audit_manifests, readings=readings, pins=desired.pins or (), given=given, parse=cache(parse_manifests)
    )
    result = judge(standards)
    is_known = any(namespace in each.by_namespace for each in readings) or desired.all_errors
    if namespace and readings and not (is_known or (not files and namespace in _names(result))):
        raise usage(f"no bundle deploys to the namespace {namespace}", "Check --namespace.")
    if namespace and not files:
        result = _only(result, namespace)
    warnings = [*result.warnings, *_about_other_clusters(readings)]
    if not standards.version:
        warnings += _about_older_servers(result, judge(replace(standards, server=_OLDEST_SERVER)))
    if not (standards.level or result.errors):
        warnings += _about_levels(result, readings, given)
    is_empty = readings and not any(each.bundles or each.errors for each in readings)
    return replace(result, warnings=tuple(warnings), errors=(*result.errors, *[_NO_BUNDLES] * bool(is_empty)))


def _names(result: Audit) -> set[str]:
    return {each.namespace for each in result.namespaces}


def _only(result: Audit, namespace: str) -> Audit:
    return replace(
        result,
        namespaces=tuple(each for each in result.namespaces if each.namespace == namespace),
        warnings=tuple(each for each in result.warnings if each.namespace in (None, namespace)),
    )


def _about_other_clusters(readings: Sequence[Reading]) -> Iterator[Problem]:
    for reading in readings:
        for file in reading.varying:
            yield Problem(
                message="what this bundle has for particular clusters is not checked",
                remedy="Give --cluster-name or --cluster-label. `fleetns diff --base` judges every cluster.",
                reason=Reason.NOT_CHECKED,
                repo=reading.repo,
                file=file,
            )


def _about_older_servers(result: Audit, older: Audit) -> Iterator[Problem]:
    """Later versions allow more in places, such as root in a user namespace."""
    levels = {(each.namespace, str(w)): w.strictest for each in older.namespaces for w in each.workloads}
    for each in result.namespaces:
        weaker = (w for w in each.workloads if _is_below(levels[each.namespace, str(w)], w.strictest))
        if names := listed(map(str, weaker)):
            yield Problem(
                message=f"by {each.version}, {names} passes a level that an older cluster would refuse",
                remedy="Give --version with your cluster's, such as v1.33.",
                reason=Reason.NEWER_VERSION,
                namespace=each.namespace,
            )


def _is_below(level: str, other: str) -> bool:
    return LEVELS.index(level) < LEVELS.index(other)


def _about_levels(result: Audit, readings: Sequence[Reading], given: Sequence[Placed]) -> Iterator[Problem]:
    """Manifests that land beside the namespace that was meant pass whatever they hold."""
    unheld = {each.namespace for each in result.namespaces if each.required == LEVELS[0]}
    meant = {name for each in readings for name in each.by_namespace}
    meant |= {name for each in given for name in each.manifests.labels}
    if all(each.namespace != "default" for each in given):
        meant.discard("default")  # Where `helm template` puts everything, unless it is given a namespace too.
    strays = {name for each in given for name in each.homes} & unheld - meant
    if names := listed(sorted(unheld if unheld == _names(result) else strays)):
        yield Problem(
            message=f"nothing declares a level for {names} above privileged, so no workload there can fail",
            remedy="Give --level, or declare an enforce level. For -f, check --namespace, and Helm's.",
            reason=Reason.NO_LEVEL,
        )
