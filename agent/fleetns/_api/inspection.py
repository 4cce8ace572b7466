"""The call behind `fleetns status`, which writes nothing."""

from contextlib import closing
from typing import Unpack

from fleetns._api.options import ClusterOptions, flags_of
from fleetns._config.flags import check_name
from fleetns._kube.connections import Connections
from fleetns._status.explanation import Explanation
from fleetns._status.observation import observe
from fleetns._status.overview import Overview
from fleetns._status.rows import Status


def status(namespace: str | None = None, **options: Unpack[ClusterOptions]) -> Status:
    """How the cluster stands: what is reported, checked against the live namespaces and the Lease.

    With `namespace`, only that one, with where each of its keys comes from and what keeps others from it.
    """
    check_name("--namespace", namespace, dots=False)
    flags = flags_of(options)
    with closing(Connections(flags)) as connections:
        overview = Overview(observe(connections.kube, flags.agent_namespace, namespace))
    return Explanation(overview, namespace).status() if namespace else overview.of_cluster()
