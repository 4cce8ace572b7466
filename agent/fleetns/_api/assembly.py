"""Which source the flags mean. Nothing else knows that there are several kinds."""

from contextlib import closing

from fleetns._config.flags import Flags
from fleetns._kube.connections import Connections
from fleetns._plan.desired import DesiredState
from fleetns._sources.gitrepos import GitRepoSource
from fleetns._sources.source import Source


def open_source(flags: Flags, connections: Connections) -> Source:
    """Raises `FleetnsError` for configuration files that cannot be run on."""
    if not flags.from_agent:
        return GitRepoSource(flags, connections)
    from fleetns._sources.deployments import DeploymentSource  # It imports the Kubernetes client.

    return DeploymentSource(flags, connections)


def read_once(flags: Flags, connections: Connections) -> DesiredState:
    with closing(open_source(flags, connections)) as source:
        return source.read()
