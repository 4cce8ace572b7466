"""The guard: there when needed, and as this release and these Settings would make it."""

import secrets
import shlex
from collections.abc import Iterator, Sequence

from fleetns._admission.guard import Guard
from fleetns._admission.manifests import Manifest, policy_name
from fleetns._doctor.access import Subject
from fleetns._doctor.cluster import DRY_RUN, ExaminedCluster
from fleetns._doctor.remarks import CheckResult, Severity, finding, note, passed, result_of, unchecked
from fleetns._doctor.webhook import Webhook
from fleetns._kube.client import ApiError
from fleetns._model.problems import Problem
from fleetns._model.reasons import DoctorReason, Reason
from fleetns._reconcile.cluster import NAMESPACES

GROUP = "admissionregistration.k8s.io"


def check_guard(cluster: ExaminedCluster, webhook: Webhook) -> Iterator[CheckResult]:
    configuration, here = cluster.configuration, cluster.agent_namespace
    pod_security, pins = configuration.pod_security, configuration.pins
    needed = bool(pod_security.floor or pod_security.floor_version or pins)
    if not cluster.serves(f"{GROUP}/v1", "validatingadmissionpolicies"):
        if needed:
            message = "this cluster has no ValidatingAdmissionPolicy, so only fleetns holds floor and pins"
            yield note(DoctorReason.GUARD_UNAVAILABLE, message, "Upgrade to Kubernetes 1.30 or later.")
        return
    policy, binding = installed(cluster, "guard", "validating", "v1")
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
    if not is_current([policy, binding], guard.manifests()):
        yield finding(
            DoctorReason.GUARD_OUTDATED, "the guard is not what these Settings and this release give", remedy
        )
    if guard.audit:
        later = "Once its warnings have stopped, set the chart's guard.audit=false, or drop --audit."
        yield note(DoctorReason.GUARD_AUDITS, "the guard only warns, and refuses nothing", later)
    for warning in guard.warnings():
        if warning.reason == Reason.GUARD_REFUSES_HELM:
            yield _about_helm(cluster, webhook, warning, is_enforced=not guard.audit)
        else:
            yield result_of(Severity.NOTE, warning)
    yield from _check_joining(cluster, remedy)
    yield passed("installed and current")


def guard_refuses(cluster: ExaminedCluster) -> bool:
    """Whether there is a guard, and it does more than warn."""
    policy, binding = installed(cluster, "guard", "validating", "v1")
    return bool(policy and binding and "Deny" in binding["spec"]["validationActions"])


def _about_helm(
    cluster: ExaminedCluster, webhook: Webhook, warning: Problem, *, is_enforced: bool
) -> CheckResult:
    if webhook.may_act:
        message = f"{warning.message}, where the bundle declares no level for the webhook to add"
        return note(
            Reason.GUARD_REFUSES_HELM, message, "Declare one in every bundle that creates a namespace."
        )
    breaks_installs = is_enforced and cluster.fleet_agent is not None
    if cluster.run.from_agent:
        remedy = "Have the shield's webhook give a new namespace its declared level, or raise the default."
        return result_of(Severity.FINDING if breaks_installs else Severity.NOTE, warning, remedy=remedy)
    return result_of(
        Severity.FINDING if breaks_installs and not cluster.creates_namespaces else Severity.NOTE, warning
    )


def _check_joining(cluster: ExaminedCluster, upgrade: str) -> Iterator[CheckResult]:
    """On a management cluster, Fleet's controller makes an unlabelled namespace for each new cluster."""
    if not (controller := cluster.workload("fleet-controller")):
        return
    account = controller["spec"]["template"]["spec"].get("serviceAccountName") or "default"
    body = {"metadata": {"name": f"cluster-fleetns-doctor-{secrets.token_hex(4)}"}}
    user = Subject.account(cluster.agent_namespace, account).user
    try:
        cluster.kube.request("POST", NAMESPACES, body, params=DRY_RUN, as_user=user)
    except ApiError as error:
        if error.status in (0, 401):
            raise
        if policy_name("guard", cluster.agent_namespace) in error.message:
            yield finding(
                DoctorReason.GUARD_STOPS_JOINING,
                f"the guard refuses Fleet's controller, as {account}, the namespace of a cluster "
                "in a new workspace, so none can join",
                f'Add "cluster-*" to podSecurity.exemptNamespaces. {upgrade}',
            )
        else:
            yield unchecked(
                DoctorReason.NO_PROBE,
                f"no dry run could show that the guard lets a cluster join: {error.message}",
                f"Run doctor as a user who may impersonate {account}.",
            )


def installed(
    cluster: ExaminedCluster, policy: str, sort: str, version: str
) -> tuple[Manifest | None, Manifest | None]:
    root, name = f"/apis/{GROUP}/{version}/{sort}admission", policy_name(policy, cluster.agent_namespace)
    return cluster.kube.get(f"{root}policies/{name}"), cluster.kube.get(f"{root}policybindings/{name}")


def is_current(stored: Sequence[Manifest | None], expected: Sequence[Manifest]) -> bool:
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
