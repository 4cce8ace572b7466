"""`fleetns audit`, for one cluster, many, or manifests."""

import sys
from functools import partial
from typing import Any

import click

import fleetns
from fleetns._cli import flags
from fleetns._cli.commands import DIFFERS, FAILED, OK
from fleetns._cli.contexts import reads_many, side_by_side


@click.command()
@flags.repos
@click.option(
    "-f",
    "--filename",
    "files",
    metavar="PATH",
    multiple=True,
    type=click.Path(readable=False, allow_dash=True),
    help="Manifests: a file, a directory, or - for stdin. Repeatable.",
)
@click.option(
    "-n", "--namespace", metavar="NAME", help="Only this one. With -f, that of manifests that name none."
)
@click.option("--level", metavar="LEVEL", help="Hold every namespace to baseline or restricted.")
@click.option("--version", metavar="v1.N", help="Judge by this policy version.")
@flags.cluster
@flags.contexts
@flags.output("text", "json", "markdown", "csv")
def audit(
    files: tuple[str, ...], contexts: tuple[str, ...], timeout: float | None, output: str, **options: Any
) -> int:
    """Show the strictest Pod Security level that each namespace could have.

    It judges the cluster's pods, finished ones too, and the templates of its workloads. It writes nothing,
    and needs only the right to list those and namespaces. With --namespace, the role `view` is enough.

    With -f it judges those manifests instead, against the Namespace manifests among them. With SOURCE it
    judges a repo's plain manifests, against the pins and the levels that its bundles declare. With no
    cluster to ask, `latest` is the newest version that fleetns knows, so give --version with your cluster's.

    Exits 0 if every workload passes its namespace's level, 1 if not, 2 on an error.
    """
    from fleetns._api.audit import check_request
    from fleetns._cli.output import audits
    from fleetns._cli.output.text import Printer

    is_offline = bool(files) or options["source"] is not None
    if is_offline and contexts:
        raise click.UsageError("--contexts reads clusters, and goes with neither SOURCE nor -f.")
    if reads_many(contexts, timeout, options):
        check_request(**options)  # Once, and not for each cluster.
        connection = {name: options.pop(name) for name in ("kubeconfig", "agent_namespace")}
        clusters = side_by_side(partial(fleetns.audit, **options), contexts, timeout, **connection)
        audits.print_clusters(clusters, output)
        results = [audits.audit_of(each) for each in clusters]
    else:
        given = [sys.stdin.buffer if each == "-" else each for each in dict.fromkeys(files)]
        with Printer().progress() as progress:
            results = [fleetns.audit(files=given, progress=progress, **options)]
        audits.print_audit(results[0], output, "" if is_offline or output != "csv" else _context(options))
    if any(each.errors for each in results):
        return FAILED
    return DIFFERS if any(each.passes is False for result in results for each in result.namespaces) else OK


def _context(options: dict[str, Any]) -> str:
    from fleetns._kube.connect import current_context

    return options["context"] or current_context(options["kubeconfig"])
