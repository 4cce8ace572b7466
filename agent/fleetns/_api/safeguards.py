"""What fleetns has installed on a cluster, as far as the caller may see: its Settings and its shield."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from fleetns._admission.shield import shield
from fleetns._bundle.deployments import AGENT_REPO
from fleetns._config.configuration import Configuration
from fleetns._config.flags import Flags
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.policies import is_current
from fleetns._doctor.remarks import Severity
from fleetns._doctor.shield import installed_policy
from fleetns._doctor.webhook import Webhook
from fleetns._kube.client import ApiError
from fleetns._kube.connections import Connections
from fleetns._model.shields import InstalledShield
from fleetns._plan.desired import DesiredState

_RIGHTS = "To have the shield checked, run this as a user who may run `fleetns doctor`"


def safeguards(
    connections: Connections, agent_namespace: str, given: Configuration
) -> tuple[Configuration, InstalledShield]:
    """The Settings are the given ones, or else the chart's."""
    with ThreadPoolExecutor(1) as pool:
        flags = Flags(agent_namespace=agent_namespace)
        cluster = ExaminedCluster(
            flags, given, connections, lambda _: DesiredState(), pool, identity=None, installed=False
        )
        found = InstalledShield(agent_namespace=agent_namespace)
        for look in (_with_policy, _with_webhook):
            try:
                found = look(cluster, found)
            except ApiError as error:
                found = replace(found, doubt=f"{_RIGHTS}: {_refusal(error)}")
        try:
            return cluster.configuration, found
        except ApiError as error:
            _refusal(error)
            return given, found


def _refusal(error: ApiError) -> str:
    """Any other failure is the cluster's."""
    if error.status != 403:
        raise error
    return error.message


def _with_policy(cluster: ExaminedCluster, found: InstalledShield) -> InstalledShield:
    stored = installed_policy(cluster)
    return replace(found, has_policy=all(stored) and is_current(stored, shield(cluster.agent_namespace)))


def _with_webhook(cluster: ExaminedCluster, found: InstalledShield) -> InstalledShield:
    inventory = Inventory(cluster)
    webhook = Webhook(cluster, inventory)
    if not webhook.installed:
        return found
    if not webhook.is_current:
        return replace(found, doubt="The shield's webhook is not that of this release. See `fleetns doctor`.")
    if webhook.verdict.severity is not Severity.PASSED:
        return replace(found, doubt=f"See `fleetns doctor`: {webhook.verdict.remark.message}")
    # Without the CRDs, nothing tells which repos the sidecar has.
    repos = frozenset(inventory.repos)
    return replace(found, has_webhook=True, repos=repos if repos and AGENT_REPO not in repos else None)
