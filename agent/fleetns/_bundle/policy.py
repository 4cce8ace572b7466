"""Policy and GitRepoRestriction, enforced on a GitRepo before anything is fetched, and on other objects."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic_core import SchemaError, SchemaValidator, core_schema

from fleetns._config.configuration import Configuration
from fleetns._config.fleet import (
    BundleObject,
    ChartSource,
    GitRepo,
    GitRepoRestriction,
    GitRepoRules,
    LabelSelector,
    Policy,
    Resource,
)
from fleetns._config.schema import field_name
from fleetns._config.syntax import Fault, name_fault, quoted
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.readings import RepoPolicy
from fleetns._model.reasons import Reason
from fleetns._model.repos import repo_name
from fleetns._model.selector import Selector

R = TypeVar("R", bound=Resource)


@dataclass(frozen=True, slots=True, kw_only=True)
class AdmittedRepo:
    repo: GitRepo
    """With the default account and secret filled in."""
    policy: RepoPolicy
    mappings: tuple[Selector, ...] | None = None
    """As in `Member`."""

    @property
    def name(self) -> str:
        own = self.repo.metadata
        return repo_name("GitRepo", own.name, "" if self.mappings is None else own.namespace)


def admit(repo: GitRepo, configuration: Configuration) -> AdmittedRepo:
    policies = _over(repo, configuration.policies, configuration)
    restrictions = _over(repo, configuration.restrictions, configuration)
    rules: list[GitRepoRules] = [*restrictions, *(policy.git_repo for policy in policies)]
    defaults = {
        "service_account": _first(repo.spec.service_account, *(r.default_service_account for r in rules)),
        "client_secret_name": _first(
            repo.spec.client_secret_name, *(r.default_client_secret_name for r in rules)
        ),
    }
    filled = repo.model_copy(update={"spec": repo.spec.model_copy(update=defaults)})
    admitted = AdmittedRepo(
        repo=filled,
        policy=replace(
            _for_every_kind(policies),
            service_account=filled.spec.service_account or None,
            paused=repo.spec.paused,
            keep_resources=repo.spec.keep_resources,
            namespace_selector=_merged_selector(restrictions),
        ),
    )
    violations = {
        "spec.serviceAccount": _account_fault(repo.spec.service_account, admitted, restrictions),
        "spec.targetNamespace": _namespace_fault(admitted, restrictions),
        "spec.clientSecretName": unlisted(
            "Secret", repo.spec.client_secret_name, _union(r.allowed_client_secret_names for r in rules)
        ),
        "spec.repo": _url_fault(repo.spec.repo, policies, restrictions),
    }
    problems = [
        _problem(repo, field_name(path), fault, Reason.INVALID) for path, fault in filled.name_faults()
    ]
    problems += (_problem(repo, field, f, Reason.POLICY_VIOLATION) for field, f in violations.items() if f)
    if problems:
        raise FleetnsError(*problems)
    return admitted


def admit_object(
    resource: BundleObject, named: str, imposed: str, chart: ChartSource | None, configuration: Configuration
) -> RepoPolicy:
    """`named` is the spec's account, and `imposed` the operator's. Only a HelmOp has a `chart`.

    As in Fleet, no GitRepoRestriction governs these, and a plain Bundle gets no defaults.
    """
    policies = _over(resource, configuration.policies, configuration)
    rules = [policy.helm_op for policy in policies] if chart else []
    given = imposed or ("" if named else _first(*(each.default_service_account for each in rules)))
    policy = replace(_for_every_kind(policies), service_account=given or None)
    account = given or named
    faults: dict[tuple[str, ...], Fault | None] = {
        ("serviceAccount",): unlisted("service account", account, policy.allowed_accounts)
        or (name_fault(given, "service account") if given else None)
    }
    if policy.require_service_account and not account:
        default = ", or helmOp.defaultServiceAccount in the Policy" if chart else ""
        message = f"a Policy requires a service account, and the {resource.kind} has none"
        faults["serviceAccount",] = Fault(message, f"Set spec.serviceAccount{default}.")
    if chart:
        secret = _first(chart.helm_secret_name, *(each.default_helm_secret_name for each in rules))
        repos = [pattern for each in rules for pattern in each.allowed_helm_repo_patterns]
        charts = [pattern for each in rules for pattern in each.allowed_chart_patterns]
        faults |= {
            ("helmSecretName",): unlisted(
                "Secret", secret, _union(r.allowed_helm_secret_names for r in rules)
            ),
            ("helm", "repo"): _unmatched("repository", chart.helm.repo, "allowedHelmRepoPatterns", repos),
            ("helm", "chart"): _unmatched("chart", chart.helm.chart, "allowedChartPatterns", charts),
        }
    if problems := [resource.spec.problem(path, fault) for path, fault in faults.items() if fault]:
        raise FleetnsError(*(replace(each, reason=Reason.POLICY_VIOLATION) for each in problems))
    return policy


def _for_every_kind(policies: Sequence[Policy]) -> RepoPolicy:
    requires_account = any(policy.require_service_account for policy in policies)
    return RepoPolicy(
        require_service_account=requires_account,
        may_create_namespaces=not requires_account or any(p.allow_namespace_creation for p in policies),
        allowed_accounts=_union(policy.allowed_service_accounts for policy in policies),
    )


def unlisted(what: str, name: str, allowed: frozenset[str]) -> Fault | None:
    """An empty list allows anything, and an empty name passes any list."""
    if not name or not allowed or name in allowed:
        return None
    return Fault(
        f"policy does not allow the {what} {quoted(name)}",
        f"Use one of {', '.join(sorted(allowed))}, or have it added to the list.",
    )


def _account_fault(
    named: str, admitted: AdmittedRepo, restrictions: Sequence[GitRepoRestriction]
) -> Fault | None:
    account = admitted.policy.service_account or ""
    if admitted.policy.require_service_account and not account:
        return Fault(
            "a Policy requires a service account, and the GitRepo has none",
            "Set spec.serviceAccount or --service-account, or gitRepo.defaultServiceAccount in the Policy.",
        )
    # Fleet checks the GitRepo against both kinds, and then each of its bundles against Policy alone.
    listed = admitted.policy.allowed_accounts | _union(each.allowed_service_accounts for each in restrictions)
    return unlisted("service account", account, admitted.policy.allowed_accounts) or unlisted(
        "service account", named, listed
    )


def _namespace_fault(admitted: AdmittedRepo, restrictions: Sequence[GitRepoRestriction]) -> Fault | None:
    namespace = admitted.repo.spec.target_namespace
    allowed = _union(each.allowed_target_namespaces for each in restrictions)
    if not namespace and (allowed or admitted.policy.namespace_selector):
        message = "a GitRepoRestriction limits the namespaces, and the GitRepo names none"
        return Fault(message, "Set spec.targetNamespace.")
    return unlisted("namespace", namespace, allowed)


def _url_fault(
    url: str, policies: Sequence[Policy], restrictions: Sequence[GitRepoRestriction]
) -> Fault | None:
    whole = [pattern for each in policies for pattern in each.git_repo.allowed_repo_patterns]
    partial = [pattern for each in restrictions for pattern in each.allowed_repo_patterns]
    return _unmatched("repository", url, "allowedRepoPatterns", whole, partial)


def _unmatched(
    what: str, url: str, field: str, whole: Sequence[str], partial: Sequence[str] = ()
) -> Fault | None:
    if not url or not (whole or partial):
        return None
    shown = quoted(re.sub(r"(?<=://).*@", "", url, flags=re.DOTALL))
    fault = Fault(f"policy does not allow the {what} {shown}", f"Have it added to {field}.")
    for patterns, form in ((partial, "{}"), (whole, "^(?:{})$")):
        for pattern in patterns:
            try:
                if pattern == url or _finds(form.format(pattern), url):
                    return None
            except SchemaError:
                message = f"{quoted(pattern)} in {field} is not a regular expression"
                fault = Fault(message, "Correct it: the patterns after it are not tried.")
                break
    return fault


def _finds(expression: str, text: str) -> bool:
    # Pydantic's engine has nearly Go's syntax, and its linear time. Python's has neither.
    return SchemaValidator(core_schema.str_schema(pattern=expression)).isinstance_python(text)


def _merged_selector(restrictions: Sequence[GitRepoRestriction]) -> Selector | None:
    selectors = [found for each in restrictions if (found := each.allowed_target_namespace_selector)]
    if not selectors:
        return None
    return LabelSelector.model_construct(
        match_labels={key: value for each in selectors for key, value in each.match_labels.items()},
        match_expressions=tuple(expression for each in selectors for expression in each.match_expressions),
    ).selector


def _over(resource: Resource, candidates: Iterable[R], configuration: Configuration) -> list[R]:
    """Raises for one that is invalid, which is not an absent one."""
    governing = [each for each in candidates if each.governs(resource.metadata.namespace)]
    if problems := configuration.problems_of(*governing):
        raise FleetnsError(*(replace(each, reason=Reason.CONFIGURATION_INVALID) for each in problems))
    return sorted(governing, key=lambda each: each.metadata.name)


def _first(*names: str) -> str:
    return next(filter(None, names), "")


def _union(lists: Iterable[Iterable[str]]) -> frozenset[str]:
    return frozenset(name for names in lists for name in names)


def _problem(repo: GitRepo, field: str, fault: Fault, reason: Reason) -> Problem:
    name = repo.metadata.name
    return Problem(message=fault.message, remedy=fault.remedy, reason=reason, repo=name, field=field)
