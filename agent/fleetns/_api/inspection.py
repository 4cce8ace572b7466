"""The calls behind `fleetns status` and `fleetns doctor`, which write nothing."""

from contextlib import closing
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from fleetns._api.assembly import read_once
from fleetns._config.flags import Flags, check_name
from fleetns._kube.connections import Connections
from fleetns._model.problems import usage
from fleetns._reconcile.cluster import ClusterState
from fleetns._status.overview import Overview, bundle_rows, key_rows, repo_rows

if TYPE_CHECKING:
    from fleetns._doctor.apiserver import AdmissionFlags
    from fleetns._doctor.remarks import Diagnosis


def status(flags: Flags, namespace: str | None) -> Overview:
    check_name("--namespace", namespace, dots=False)
    with closing(Connections(flags)) as connections:
        cluster = ClusterState(connections.kube, flags.agent_namespace)
        cluster.namespaces.load()
        cluster.check_home()
        bundles = bundle_rows(cluster.kube, cluster.home, namespace)
        if namespace is None:
            return Overview(repo_rows(cluster.kube, cluster.home), bundles, ())
        live = cluster.namespaces.get(namespace)
        if live is None and not bundles:
            raise usage(f"the namespace {namespace} does not exist", "Check the name.")
        cluster.ledger.mirror.load()
        cluster.ledger.load_fallback()
        records = cluster.ledger.view().records_in(namespace)
        return Overview((), bundles, tuple(key_rows(live, records)) if live else ())


def doctor(
    flags: Flags, admission: "AdmissionFlags", crds: Path, identity: str | None, installed: bool
) -> "Diagnosis":
    from fleetns._doctor.examination import examine

    with closing(Connections(flags)) as connections:
        read = partial(read_once, connections=connections)
        return examine(flags, connections, read, admission, crds=crds, identity=identity, installed=installed)
