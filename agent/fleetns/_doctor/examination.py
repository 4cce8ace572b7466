"""Every check that needs a cluster. They read, review access and make dry runs, and write nothing."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from functools import partial
from pathlib import Path

from fleetns._doctor.apiserver import AdmissionFlags
from fleetns._doctor.bundles import Inventory
from fleetns._doctor.fleet import check_fleet
from fleetns._doctor.identity import check_identity
from fleetns._doctor.installation import check_crds, check_installation
from fleetns._doctor.podsecurity import check_admission, check_floor, check_keys
from fleetns._doctor.policies import check_guard, check_shield
from fleetns._doctor.remarks import Check, Diagnosis, diagnose
from fleetns._doctor.rights import check_accounts, check_own_rights
from fleetns._doctor.site import Site
from fleetns._engine.links import Links
from fleetns._engine.options import Request
from fleetns._identity.terms import check_user
from fleetns._sources.configuration import load_configuration


def examine(
    request: Request, admission: AdmissionFlags, *, crds: Path, identity: str | None, installed: bool
) -> Diagnosis:
    """`crds` is the directory of this release's CRDs."""
    if identity is not None:
        check_user(identity)
    if request.name or request.branch or request.revision or request.paths or request.service_account:
        request.require_input()
    files = load_configuration([Path(path) for path in request.config])
    with closing(Links(request)) as links, ThreadPoolExecutor(links.kube.concurrency) as pool:
        site = Site(request, files, links, pool, identity=identity, installed=installed)
        inventory = Inventory(site)
        checks: dict[str, Check] = {
            "crds": partial(check_crds, site, crds),
            "installation": partial(check_installation, site),
            "rights": partial(check_own_rights, site, inventory),
            "bundles": inventory.check,
            "accounts": partial(check_accounts, site, inventory),
            "pod-security": partial(check_admission, site, inventory),
            "floor": partial(check_floor, site),
            "keys": partial(check_keys, site),
            "guard": partial(check_guard, site),
            "shield": partial(check_shield, site, inventory),
            "fleet": partial(check_fleet, site),
            "identity": partial(check_identity, site),
        }
        if admission.file or admission.enable or admission.disable:
            checks |= admission.checks(site.kube.request("GET", "/version").body["gitVersion"])
        return diagnose(checks)
