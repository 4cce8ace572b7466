"""`fleetns suggest`, for one cluster or many."""

import sys
from functools import partial
from typing import TYPE_CHECKING, Any

import click

from fleetns._cli import flags
from fleetns._cli.commands import DIFFERS, FAILED, OK
from fleetns._cli.contexts import reads_many, side_by_side
from fleetns._model.reasons import Reason
from fleetns._model.text import counted, printable

if TYPE_CHECKING:
    from fleetns._api.suggest import SuggestedPatch


@click.command()
@flags.repos
@click.option("--enforce", is_flag=True, help="Raise enforce, instead of warn and audit.")
@flags.cluster
@flags.contexts
def suggest(enforce: bool, contexts: tuple[str, ...], timeout: float | None, **options: Any) -> int:
    """Print a patch that raises each fleet.yaml to the strictest safe level.

    It judges the clusters' workloads and the bundles' plain manifests, and writes nothing. The patch is for
    `git apply` at the repository's root, and all else, such as why a bundle is skipped, goes to stderr.
    Give the GitRepo or its --name, or the levels that fleetns has set look like another repo's.

    It needs the right to list namespaces, pods and workloads. It takes the shield to be absent unless you
    also have the rights with which doctor checks that.

    Exits 0 if there is nothing to raise, 1 if there is, 2 on an error.
    """
    from fleetns._api import suggest as api
    from fleetns._api.options import flags_of
    from fleetns._cli.output.text import Printer

    printer = Printer()
    if reads_many(contexts, timeout, options):
        connection = {name: options[name] for name in ("kubeconfig", "agent_namespace")}
        read_many = partial(side_by_side, contexts=contexts, timeout=timeout, **connection)
        suggested = api.suggest(flags_of(options), enforce=enforce, read_many=read_many)
    else:
        with printer.progress() as progress:
            suggested = api.suggest(
                flags_of({**options, "progress": progress}), enforce=enforce, read_many=None
            )
    click.echo(_inert(suggested.patch) if sys.stdout.isatty() else suggested.patch, nl=False)
    printer.problems(suggested.warnings, suggested.errors)
    click.echo("\n".join(map(printable, _summary(suggested))), err=True)
    return FAILED if suggested.errors else DIFFERS if suggested.raised else OK


def _inert(patch: bytes) -> str:
    """For a terminal, since its context lines are anybody's text."""
    lines = patch.decode(errors="replace").replace("\r\n", "\n").expandtabs().split("\n")
    return "\n".join(map(printable, lines))


def _summary(suggested: "SuggestedPatch") -> list[str]:
    from fleetns._audit.suggest.namespaces import short
    from fleetns._config.syntax import listed

    lines = []
    for each in suggested.raised:
        labels = ", ".join(f"{short(key)}={level}" for key, level in each.labels.items())
        lines.append(f"raise: {listed(each.namespaces)}: {each.path}: {labels}")
    skipped = {each.file for each in suggested.warnings if each.reason == Reason.NOT_SUGGESTED}
    skipped -= {each.path for each in suggested.raised}
    judged = f"judged on {listed(suggested.clusters)}" if suggested.clusters else "and no cluster was read"
    lines.append(f"{counted(len(suggested.raised), 'file')} to raise, {len(skipped):,} skipped, {judged}.")
    if suggested.raised:
        lines.append(
            "Run `git apply` at the repository's root. Any other cluster with these files is raised too."
        )
    return lines
