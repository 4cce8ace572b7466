"""The rights of `run`, and of each bundle's account. A test holds the first to the chart's RBAC."""

from collections import defaultdict
from collections.abc import Iterator, Mapping
from contextlib import suppress

from fleetns._bundle.policy import admit
from fleetns._doctor.access import Need, Subject, needs
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import FLEET_AGENT, ExaminedCluster
from fleetns._doctor.remarks import CheckResult, Severity, finding, note, passed, result_of, some, unchecked
from fleetns._kube.client import ApiError
from fleetns._model.keys import Key, keyed
from fleetns._model.managers import PINS, bundle_manager
from fleetns._model.outcomes import DEFAULT_ACCOUNT
from fleetns._model.pins import pinned_labels
from fleetns._model.problems import FleetnsError, Problem
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._model.repos import repo_name
from fleetns._model.text import counted
from fleetns._podsecurity import rancher
from fleetns._podsecurity.workloads import KINDS
from fleetns._status import summary

_NO_SUMMARY = "fleetns fills in no NamespaceSummary"
_ANY_CLUSTER = "fleetns cannot check which of Fleet's Clusters this is"
_BORN_BARE = "a new namespace may be born without its level"
_UNREAD = "fleetns does not read those"
_ONLY_PODS = "a stricter level is checked against existing pods alone"
_MOST_PROVED = 5


def check_own_rights(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    if cluster.agent.is_caller and cluster.visible_container:
        message = f"these are the rights of {cluster.agent}, who runs this command"
        yield note(DoctorReason.CALLERS_RIGHTS, message, "Add --installed to check those of the pod.")
    # In two rounds: the second needs reads that the first may show to be refused.
    yield from cluster.reviewer.review(_always_needed(cluster))
    yield from cluster.reviewer.review(_needed_by_configuration(cluster, inventory))
    yield passed(f"{cluster.agent} has the rights that `run` needs")


def check_accounts(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    faults: dict[Problem, list[str]] = defaultdict(list)
    as_agent: list[str] = []
    wanted: list[Need] = []
    for bundle in inventory.bundles:
        declared = bundle.declared
        account = cluster.accounts.resolve(declared.service_account)
        if fault := cluster.accounts.fault(account, required=bundle.needs_account):
            faults[fault].append(declared.name)
            continue
        if account:
            writer = Subject.account(cluster.agent_namespace, account)
            wanted.append(
                Need(cluster.agent, "impersonate", "serviceaccounts", "", cluster.agent_namespace, account)
            )
        else:
            writer = cluster.agent
            as_agent.append(declared.name)
        wanted.append(Need(writer, "patch", "namespaces", name=declared.namespace))
        keys = keyed(declared.labels, declared.annotations)
        wanted += _under_rancher(
            cluster, writer, declared.namespace, bundle_manager(declared.repo, declared.name), keys
        )
        if bundle.may_create and cluster.creates_namespaces and declared.namespace not in cluster.namespaces:
            wanted.append(Need(writer, "create", "namespaces"))
    for fault, names in faults.items():
        yield result_of(
            Severity.FINDING, fault, message=f"{some(names)}: {fault.message}", names=tuple(names)
        )
    if as_agent:
        yield finding(
            DoctorReason.WRITES_AS_AGENT,
            f"{some(as_agent)}: no service account resolves, so a push is written with fleetns's own rights",
            f"Name an account in the GitRepo or with --service-account, or create {DEFAULT_ACCOUNT} in "
            f"{cluster.agent_namespace}, and let it patch only its own namespaces.",
            names=tuple(as_agent),
        )
    accounts = sorted({need.name for need in wanted if need.verb == "impersonate"})
    yield from _check_impersonation(cluster, accounts[:_MOST_PROVED])
    yield from cluster.reviewer.review(wanted)
    if not inventory.is_whole:
        yield unchecked(
            DoctorReason.BUNDLES_UNREAD, "the accounts of the bundles that could not be read are unknown"
        )
    if inventory.bundles:
        yield passed(f"{counted(len(inventory.bundles), 'bundle')} may write, each as a service account")


def _under_rancher(
    cluster: ExaminedCluster, writer: Subject, namespace: str, manager: str, keys: Mapping[Key, str]
) -> Iterator[Need]:
    """Also for keys that are right already, or that the manager only holds: a repair or a prune will come."""
    if not cluster.is_under_rancher:
        return
    live = cluster.namespaces.get(namespace)
    values, own = (live.values, live.held_by(manager).union(keys)) if live else ({}, set(keys))
    others = {key: value for key, value in values.items() if key not in own}
    for right in rancher.rights_needed(others, {**values, **keys}):
        yield Need(writer, right.verb, "projects", rancher.GROUP, right.cluster, right.project)


def _check_impersonation(cluster: ExaminedCluster, accounts: list[str]) -> Iterator[CheckResult]:
    """Of the route that this command takes. Whether it is allowed at all is for the reviews to say."""
    for account in accounts:
        try:
            cluster.kube.prove(cluster.accounts.user(account))
        except ApiError as error:
            problem = error.problems[0]
            if problem.reason == Reason.FORBIDDEN:
                continue
            if problem.reason != Reason.NOT_IMPERSONATED:
                raise
            if cluster.installed:
                message = f"with your kubeconfig, which the pod does not use, {problem.message}"
                yield result_of(Severity.NOTE, problem, message=message)
            else:
                yield result_of(Severity.FINDING, problem)
            return


def _always_needed(cluster: ExaminedCluster) -> Iterator[Need]:
    agent, home = cluster.agent, cluster.home
    yield from needs(agent, "get list watch", "namespaces")
    yield from needs(agent, "list watch", "serviceaccounts", namespace=cluster.agent_namespace)
    yield from needs(agent, "get list watch create update delete", "configmaps", namespace=home)
    yield from needs(agent, "create patch", "events", namespace=home)
    leases = {"group": "coordination.k8s.io", "namespace": home}
    yield from needs(agent, "create", "leases", **leases)
    yield from needs(agent, "get update", "leases", name="fleetns", **leases)
    for kind in ("namespacebundles", "namespacerepos"):
        yield from needs(agent, "list watch create patch delete", kind, group="fleetns.io", namespace=home)
        yield from needs(agent, "patch", f"{kind}/status", group="fleetns.io", namespace=home)
    own = {"group": "fleetns.io", "namespace": home, "name": summary.NAME, "loss": _NO_SUMMARY}
    yield from needs(agent, "list watch", summary.PLURAL, **own)
    yield from needs(agent, "patch", f"{summary.PLURAL}/status", **own)
    if cluster.installed and cluster.container and cluster.container.has("--shield-listen"):
        yield Need(agent, "create", "subjectaccessreviews", "authorization.k8s.io", loss=_BORN_BARE)
        webhooks = "validatingwebhookconfigurations", "admissionregistration.k8s.io"
        yield Need(agent, "get", *webhooks, name=rancher.WEBHOOK_CONFIGURATION, loss=_BORN_BARE)
    if cluster.run.from_agent or cluster.run.from_fleet:
        registration = {"namespace": cluster.agent_namespace, "name": FLEET_AGENT}
        loss = _ANY_CLUSTER if cluster.run.from_fleet else ""
        yield from needs(agent, "list watch", "secrets", **registration, loss=loss)
    if (workspace := cluster.run.from_fleet) and not cluster.run.upstream_kubeconfig:
        yield from needs(agent, "list watch", "secrets", namespace=workspace)
        for kind in ("gitrepos", "policies", "gitreporestrictions", "clusters", "clustergroups"):
            yield from needs(agent, "list watch", kind, group="fleet.cattle.io", namespace=workspace)
        for kind, where in (("helmops", workspace), ("bundles", workspace), ("bundlenamespacemappings", "")):
            yield from needs(
                agent, "list watch", kind, group="fleet.cattle.io", namespace=where, loss=_UNREAD
            )


def _needed_by_configuration(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[Need]:
    configuration = cluster.configuration
    is_dry_run = cluster.installed and cluster.container and cluster.container.has("--dry-run")
    if is_dry_run or configuration.pod_security.hold_on_violations:
        yield from (Need(cluster.agent, "list", k.plural, k.group, loss=_ONLY_PODS) for k in KINDS.values())
    if configuration.pins:
        for name in cluster.namespaces:
            if pinned := keyed(pinned_labels(name, configuration.pins), {}):
                yield Need(cluster.agent, "patch", "namespaces", name=name)
                yield from _under_rancher(cluster, cluster.agent, name, PINS, pinned)
    yield from _named_secrets(cluster, inventory)


def _named_secrets(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[Need]:
    configuration = cluster.files if cluster.files.repos else cluster.configuration
    if cluster.run.upstream_kubeconfig or not configuration.repos:
        return
    followed = inventory.repos
    for repo in configuration.repos:
        own, namespace = repo.metadata.name, repo.metadata.namespace
        if followed.isdisjoint((own, repo_name("GitRepo", own, namespace))):
            continue
        in_files = {secret.metadata.name for secret in configuration.secrets if secret.governs(namespace)}
        with suppress(FleetnsError):  # The check of the bundles reports it.
            repo = admit(repo, configuration).repo
        for name in (repo.spec.client_secret_name, repo.spec.webhook_secret):
            if name and name not in in_files:
                yield Need(cluster.agent, "get", "secrets", "", namespace or cluster.agent_namespace, name)
