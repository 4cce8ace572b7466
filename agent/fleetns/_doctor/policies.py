"""The guard and the shield: there when needed, and as this release and these Settings would make them."""

import shlex
from collections.abc import Iterator, Sequence

from fleetns._admission.guard import Guard
from fleetns._admission.manifests import Manifest, policy_name
from fleetns._admission.shield import shield
from fleetns._config.flags import Flags
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.remarks import CheckResult, Severity, finding, note, passed, result_of, some, unchecked
from fleetns._model.declarations import Declaration
from fleetns._model.keys import keyed
from fleetns._model.managers import PINS, RESTORED, bundle_manager, split_manager
from fleetns._model.problems import FleetnsError
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._plan.live import LiveNamespace

_GROUP = "admissionregistration.k8s.io"


def check_guard(cluster: ExaminedCluster) -> Iterator[CheckResult]:
    configuration, here = cluster.configuration, cluster.agent_namespace
    pod_security, pins = configuration.pod_security, configuration.pins
    needed = bool(pod_security.floor or pod_security.floor_version or pins)
    if not cluster.serves(f"{_GROUP}/v1", "validatingadmissionpolicies"):
        if needed:
            message = "this cluster has no ValidatingAdmissionPolicy, so only fleetns holds floor and pins"
            yield note(DoctorReason.GUARD_UNAVAILABLE, message, "Upgrade to Kubernetes 1.30 or later.")
        return
    policy, binding = _installed(cluster, "guard", "validating", "v1")
    guard = Guard(pod_security, pins, here)
    guard = guard.with_options_of(policy) if policy else guard
    uncovered = cluster.identity if cluster.identity not in guard.users else None
    remedy = _guard_remedy(cluster, guard, uncovered)
    if policy is None:
        if needed:
            message = f"no guard is installed, so the accounts of {here} can bypass the floor and the pins"
            yield finding(DoctorReason.NO_GUARD, message, remedy)
        else:
            yield passed("not needed: no floor and no pin is set")
        return
    if uncovered:
        yield finding(
            DoctorReason.GUARD_MISSES_IDENTITY, f"the guard does not confine the user {uncovered}", remedy
        )
    if binding is None:
        yield finding(DoctorReason.GUARD_UNBOUND, "the guard has no binding, so it does nothing", remedy)
    if not configuration.has_settings:
        message = "a guard is installed, and there are no Settings to compare it with"
        yield unchecked(DoctorReason.NO_SETTINGS, message, "Pass them with --config.")
        return
    if not _current([policy, binding], guard.manifests()):
        yield finding(
            DoctorReason.GUARD_OUTDATED, "the guard is not what these Settings and this release give", remedy
        )
    if guard.audit:
        remedy = "Once its warnings have stopped, set the chart's guard.audit=false, or drop --audit."
        yield note(DoctorReason.GUARD_AUDITS, "the guard only warns, and refuses nothing", remedy)
    for warning in guard.warnings():
        breaks_installs = (
            warning.reason == Reason.GUARD_REFUSES_HELM
            and not (guard.audit or cluster.creates_namespaces)
            and cluster.fleet_agent is not None
        )
        yield result_of(Severity.FINDING if breaks_installs else Severity.NOTE, warning)
    yield passed("installed and current")


def check_shield(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    here = cluster.agent_namespace
    served = (v for v in ("v1", "v1beta1") if cluster.serves(f"{_GROUP}/{v}", "mutatingadmissionpolicies"))
    version = next(served, None)
    policy, binding = _installed(cluster, "shield", "mutating", version) if version else (None, None)
    remedy = (
        f"Set the chart's shield.enabled=true and mutatingPolicyVersion={version}, or run: "
        f"fleetns shield --agent-namespace {here} --api-version {version} | kubectl apply -f -"
    )
    exposed = "the Fleet agent deletes the keys of others wherever a bundle declares some"
    if policy is None:
        if cluster.fleet_agent is None:
            yield passed("not needed: there is no Fleet agent")
        elif version:
            yield finding(DoctorReason.NO_SHIELD, f"no shield is installed, so {exposed}", remedy)
        else:
            remedy = "The shield needs Kubernetes 1.36, or 1.34 with MutatingAdmissionPolicy switched on."
            yield note(
                DoctorReason.SHIELD_UNAVAILABLE, f"this cluster cannot have a shield, so {exposed}", remedy
            )
        return
    if binding is None:
        yield finding(DoctorReason.SHIELD_UNBOUND, "the shield has no binding, so it does nothing", remedy)
        return
    if not _current([policy, binding], shield(here)):
        yield finding(DoctorReason.SHIELD_OUTDATED, "the shield is not that of this release", remedy)
    yield from _check_shut_out(cluster, inventory)
    yield passed("installed and current")


def _check_shut_out(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    """The shield stops Fleet writing for every bundle of a namespace, also those that fleetns does not."""
    bundles = [bundle.declared for bundle in inventory.bundles]
    if cluster.fleet_agent:
        try:
            deployed = cluster.read(Flags(from_agent=True, agent_namespace=cluster.agent_namespace))
            bundles += (bundle for reading in deployed.readings for bundle in reading.bundles)
        except FleetnsError as error:
            message = (
                f"Fleet's own bundles, which the shield may leave unlabelled: {error.problems[0].message}"
            )
            yield unchecked(DoctorReason.FLEET_UNREAD, message, error.problems[0].remedy)
    names = sorted({b.name for b in bundles if _is_shut_out(b, cluster.namespaces.get(b.namespace))})
    if names:
        yield finding(
            DoctorReason.SHIELD_LEAVES_UNLABELLED,
            f"{some(names)}: the shield stops Fleet writing the declared keys, and fleetns holds none",
            "Give fleetns the bundle's repo, or use --from-agent. If it has the repo, see `fleetns status`.",
            names=tuple(names),
        )


def _is_shut_out(bundle: Declaration, live: LiveNamespace | None) -> bool:
    if live is None or bundle.paused:
        return False
    repos = {names[0] for names in map(split_manager, live.entries) if names}
    shielded = bool(repos) or PINS in live.entries or RESTORED in live.entries
    # Fleet does not say reliably which repo a bundle is from, so any will do.
    managed = any(bundle_manager(repo, bundle.name) in live.entries for repo in repos)
    declared = keyed(bundle.labels, bundle.annotations)
    return shielded and not managed and not declared.items() <= live.values.items()


def _installed(
    cluster: ExaminedCluster, policy: str, sort: str, version: str
) -> tuple[Manifest | None, Manifest | None]:
    root, name = f"/apis/{_GROUP}/{version}/{sort}admission", policy_name(policy, cluster.agent_namespace)
    return cluster.kube.get(f"{root}policies/{name}"), cluster.kube.get(f"{root}policybindings/{name}")


def _current(stored: Sequence[Manifest | None], expected: Sequence[Manifest]) -> bool:
    pairs = zip(stored, expected, strict=True)
    return all(found is None or found["spec"] == wanted["spec"] for found, wanted in pairs)


def _guard_remedy(cluster: ExaminedCluster, guard: Guard, identity: str | None) -> str:
    command = ["fleetns", "guard", "--agent-namespace", cluster.agent_namespace]
    for path in cluster.flags.config or ["SETTINGS_FILE"]:
        command += ["--config", str(path)]
    command += ["--audit"] * guard.audit + ["--allow-unlabelled"] * guard.allow_unlabelled
    for user in [identity] if identity else guard.users[:1]:
        command += ["--identity", user]
    return f"Upgrade the chart with guard.enabled=true, or run: {shlex.join(command)} | kubectl apply -f -"
