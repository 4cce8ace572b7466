"""Every check that needs a cluster. They read, review access and make dry runs, and write nothing."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

from fleetns._config.flags import Flags
from fleetns._doctor.apiserver import AdmissionFlags
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.cluster import ExaminedCluster
from fleetns._doctor.deployments import check_deployments
from fleetns._doctor.fleet import check_fleet
from fleetns._doctor.identity import check_identity
from fleetns._doctor.installation import check_crds, check_installation
from fleetns._doctor.podsecurity import check_admission, check_floor, check_keys
from fleetns._doctor.policies import check_guard
from fleetns._doctor.remarks import Check, Diagnosis, diagnose
from fleetns._doctor.rights import check_accounts, check_own_rights
from fleetns._doctor.shield import check_shield
from fleetns._doctor.webhook import Webhook
from fleetns._identity.grant import check_user
from fleetns._kube.connections import Connections
from fleetns._plan.desired import DesiredState
from fleetns._sources.configuration import load_configuration


def examine(
    flags: Flags,
    connections: Connections,
    read: Callable[[Flags], DesiredState],
    admission: AdmissionFlags,
    *,
    crds: Path,
    identity: str | None,
    installed: bool,
) -> Diagnosis:
    """`crds` is the directory of this release's CRDs."""
    if identity is not None:
        check_user(identity)
    if flags.name or flags.branch or flags.revision or flags.paths or flags.service_account:
        flags.require_input()
    files = load_configuration([Path(path) for path in flags.config])
    with ThreadPoolExecutor(connections.kube.concurrency) as pool:
        cluster = ExaminedCluster(
            flags, files, connections, read, pool, identity=identity, installed=installed
        )
        inventory = Inventory(cluster)
        webhook = Webhook(cluster, inventory)
        checks: dict[str, Check] = {
            "crds": partial(check_crds, cluster, crds),
            "installation": partial(check_installation, cluster),
            "rights": partial(check_own_rights, cluster, inventory),
            "bundles": inventory.check,
            "accounts": partial(check_accounts, cluster, inventory),
            "pod-security": partial(check_admission, cluster, inventory),
            "floor": partial(check_floor, cluster),
            "keys": partial(check_keys, cluster),
            "guard": partial(check_guard, cluster, webhook),
            "shield": partial(check_shield, cluster, inventory, webhook),
            "fleet": partial(check_fleet, cluster),
            "deployments": partial(check_deployments, cluster, inventory, webhook),
            "identity": partial(check_identity, cluster),
        }
        if admission.file or admission.enable or admission.disable:
            checks |= admission.checks(cluster.kube.request("GET", "/version").body["gitVersion"])
        return diagnose(checks)
