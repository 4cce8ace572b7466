"""`fleetns status`, for one cluster or many."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import click

import fleetns
from fleetns._cli import flags
from fleetns._cli.commands import DIFFERS, FAILED, OK
from fleetns._cli.contexts import reads_many, side_by_side
from fleetns._cli.output.documents import as_json


@click.command()
@click.option(
    "-n", "--namespace", metavar="NAME", help="Show each key of this namespace, who holds it and why."
)
@flags.cluster
@flags.contexts
@flags.output("text", "json", "csv")
def status(
    namespace: str | None, contexts: tuple[str, ...], timeout: float | None, output: str, **options: Any
) -> int:
    """Show whether every namespace is as git declares, and if not, why.

    It checks what run and sync have reported against the live namespaces and the Lease, and does not read
    git. It needs the CRDs; without them only --namespace works. It needs the right to list namespaces and,
    in the agent's namespace, to list the status objects and ConfigMaps and to get the Lease.

    With --namespace, a target that leaves this cluster out may be meant to, so that alone is no failure.

    Exits 0 if all are ready, 1 if not, 2 on an error, such as a cluster that cannot be reached.
    """
    from fleetns._config.flags import check_name

    check_name("--namespace", namespace, dots=False)
    if not reads_many(contexts, timeout, options):
        return _one(namespace, output, options)
    clusters = side_by_side(partial(fleetns.status, namespace), contexts, timeout, **options)
    return _many(clusters, namespace, output)


def _one(namespace: str | None, output: str, options: dict[str, Any]) -> int:
    from fleetns._cli.output.clusters import failed
    from fleetns._cli.output.tables import print_overview

    try:
        overview = fleetns.status(namespace, **options)
    except fleetns.FleetnsError as error:
        if output == "csv":
            _print_csv(failed(error.problems), options)
        raise
    if output == "csv":
        _print_csv(overview, options)
    elif output == "json":
        click.echo(as_json(overview))
    else:
        print_overview(overview, namespace)
    return OK if overview.ready else DIFFERS


def _print_csv(overview: "fleetns.Status", options: dict[str, Any]) -> None:
    from fleetns._cli.output.spreadsheet import as_csv
    from fleetns._cli.output.text import Printer
    from fleetns._kube.connect import current_context

    click.echo(as_csv({options["context"] or current_context(options["kubeconfig"]): overview}), nl=False)
    Printer().problems(overview.warnings)


def _many(
    clusters: Sequence["fleetns.ContextResult[fleetns.Status]"], namespace: str | None, output: str
) -> int:
    from fleetns._cli.output.clusters import clusters_as_json, print_clusters, print_problems, status_of
    from fleetns._cli.output.spreadsheet import as_csv

    if output == "text":
        print_clusters(clusters, namespace)
    elif output == "json":
        click.echo(clusters_as_json(clusters))
    else:
        click.echo(as_csv({each.context: status_of(each) for each in clusters}), nl=False)
    print_problems(clusters, with_causes=output != "text")
    if any(each.errors for each in clusters):
        return FAILED
    return OK if all(status_of(each).ready for each in clusters) else DIFFERS
