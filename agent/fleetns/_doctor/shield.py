"""The shield, in either of its carriers: there when needed, current, and acting."""

from collections.abc import Iterator

from fleetns._admission.manifests import Manifest
from fleetns._admission.shield import shield
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.policies import GROUP, installed, is_current
from fleetns._doctor.remarks import (
    CannotCheckError,
    CheckResult,
    Severity,
    finding,
    note,
    passed,
    result_of,
    some,
)
from fleetns._doctor.webhook import Webhook
from fleetns._model.declarations import Declaration
from fleetns._model.keys import keyed
from fleetns._model.managers import PINS, RESTORED, bundle_manager, split_manager
from fleetns._model.reasons import DoctorReason
from fleetns._plan.live import LiveNamespace, digest_if_long

_EXPOSED = "the Fleet agent deletes the keys of others wherever a bundle declares some"
_WEBHOOK = "Set the chart's shield.webhook.enabled=true"


def check_shield(cluster: ExaminedCluster, inventory: Inventory, webhook: Webhook) -> Iterator[CheckResult]:
    here, version = cluster.agent_namespace, _policy_version(cluster)
    policy, binding = installed_policy(cluster)
    remedy = (
        f"Set the chart's shield.enabled=true and mutatingPolicyVersion={version}, or run: "
        f"fleetns shield --agent-namespace {here} --api-version {version} | kubectl apply -f -"
    )
    if not (policy or webhook.installed):
        if cluster.fleet_agent is None:
            yield passed("not needed: there is no Fleet agent")
        elif cluster.serves(f"{GROUP}/v1", "validatingadmissionpolicies"):  # As every server does from 1.30.
            remedy = f"{_WEBHOOK}. For the policy instead: {remedy}" if version else f"{_WEBHOOK}."
            yield finding(DoctorReason.NO_SHIELD, f"no shield is installed, so {_EXPOSED}", remedy)
        else:
            message = f"this cluster cannot have a shield, so {_EXPOSED}"
            yield note(DoctorReason.SHIELD_UNAVAILABLE, message, "Upgrade to Kubernetes 1.30 or later.")
        return
    if webhook.installed:
        if not webhook.is_current:
            again = "Upgrade the chart, or apply what `fleetns shield --webhook-url` prints."
            yield finding(
                DoctorReason.SHIELD_OUTDATED, "the webhook's configuration is not that of this release", again
            )
        yield webhook.verdict
    if policy and not binding:
        yield finding(
            DoctorReason.SHIELD_UNBOUND, "the shield's policy has no binding, so it does nothing", remedy
        )
    elif policy and not is_current([policy, binding], shield(here)):
        yield finding(DoctorReason.SHIELD_OUTDATED, "the shield's policy is not that of this release", remedy)
    elif policy:
        yield passed("the policy is installed and current")
    if (policy and binding) or webhook.may_act:
        yield from _check_shut_out(cluster, inventory)


def installed_policy(cluster: ExaminedCluster) -> tuple[Manifest | None, Manifest | None]:
    """With its binding."""
    version = _policy_version(cluster)
    return installed(cluster, "shield", "mutating", version) if version else (None, None)


def _policy_version(cluster: ExaminedCluster) -> str | None:
    return next(
        (v for v in ("v1", "v1beta1") if cluster.serves(f"{GROUP}/{v}", "mutatingadmissionpolicies")), None
    )


def _check_shut_out(cluster: ExaminedCluster, inventory: Inventory) -> Iterator[CheckResult]:
    """The shield stops Fleet writing for every bundle of a namespace, also those that fleetns does not."""
    bundles = [bundle.declared for bundle in inventory.bundles]
    if cluster.fleet_agent:
        try:
            bundles += (bundle for reading in cluster.deployed for bundle in reading.bundles)
        except CannotCheckError as error:
            yield result_of(Severity.UNCHECKED, error.problems[0])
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
    declared = {key: digest_if_long(value) for key, value in keyed(bundle.labels, bundle.annotations).items()}
    return shielded and not managed and not declared.items() <= live.values.items()
