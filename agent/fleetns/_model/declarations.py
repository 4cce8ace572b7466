"""What a repo declares for one cluster."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleetns._model.problems import Problem
from fleetns._model.selector import Selector

AGENT_REPO = "fleet-agent"
"""The one repo that all BundleDeployments belong to. The label that names their real one can be forged."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Declaration:
    """One bundle, resolved for one cluster."""

    name: str
    repo: str
    path: str
    """The bundle's directory in the repository, `.` for the root."""
    namespace: str
    service_account: str | None = None
    labels: Mapping[str, str] = field(default_factory=dict)
    annotations: Mapping[str, str] = field(default_factory=dict)
    paused: bool = False
    keep_resources: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Terms:
    """What a GitRepo and the policies over it set for all its bundles, including those that are gone."""

    service_account: str | None = None
    paused: bool = False
    keep_resources: bool = False
    require_service_account: bool = False
    may_create_namespaces: bool = True
    namespace_selector: Selector | None = None


@dataclass(frozen=True, slots=True, kw_only=True)
class Reading:
    """One repo at one revision, as far as it could be read."""

    repo: str
    revision: str | None = None
    terms: Terms = Terms()
    bundles: tuple[Declaration, ...] = ()
    """Every sound bundle for this cluster, also those that declare no keys."""
    broken: Mapping[str, str] = field(default_factory=dict)
    """The path of each bundle that has errors, by name. Its keys stay as they are."""
    complete: bool = True
    """False when an error may hide a bundle, so that one's absence proves nothing."""
    scope: tuple[str, ...] = ()
    """The `--path` globs. Bundles outside them were not read; empty means all were."""
    selectors: Mapping[str, Selector] = field(default_factory=dict)
    """By bundle name: what its namespace must match, besides `terms.namespace_selector`."""
    uncreatable: frozenset[str] = frozenset()
    """The bundles that may not create their namespace, whatever `terms` allows."""
    warnings: tuple[Problem, ...] = ()
    errors: tuple[Problem, ...] = ()
