"""`fleetns doctor`: what is wrong with a set-up, and how to fix it."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fleetns._cli import flags
from fleetns._cli.commands import DIFFERS, OK
from fleetns._cli.output.documents import as_json
from fleetns._model.problems import headline
from fleetns._model.text import counted, printable

if TYPE_CHECKING:
    from fleetns._doctor.remarks import Diagnosis


def _names(_: click.Context, __: click.Parameter, texts: tuple[str, ...]) -> list[str]:
    return [name.strip() for text in texts for name in text.split(",") if name.strip()]


def _plugins(verb: str) -> Callable[[flags.F], flags.F]:
    about = "As the API server's flag: names, with commas. Repeatable."
    flag = f"--{verb}-admission-plugins"
    return click.option(flag, metavar="NAMES", multiple=True, callback=_names, help=about)


@click.command()
@flags.inputs
@click.option("--installed", is_flag=True, help="Check the rights of the installed pod instead of yours.")
@click.option("--identity", metavar="NAME", help="Check the set-up of `run --identity NAME`.")
@click.option("--kubernetes-version", metavar="1.N", help="Use no cluster: check only the next three flags.")
@click.option(
    "--admission-configuration",
    type=click.Path(path_type=Path),
    help="The API server's admission file. Default with --kubernetes-version: the one that Settings names.",
)
@_plugins("enable")
@_plugins("disable")
@flags.output("text", "json")
def doctor(output: str, **options: Any) -> int:
    """Check the set-up, and say how to fix it.

    Looks at the CRDs, RBAC, Pod Security, the guard, the shield and the neighbouring Fleet, and writes
    nothing. With no SOURCE or GitRepo it checks the bundles that the cluster remembers.

    A FINDING is something to fix, and a note may be intended. What you lack the right to check is marked
    unchecked and leaves the exit code alone, so a pipeline should also look at `unchecked` in the JSON.

    Exits 0 if it finds nothing, 1 if it does, 2 on an error.
    """
    from fleetns._api.doctor import doctor
    from fleetns._cli.output.text import Printer

    diagnosis = doctor(**options)
    if output == "json":
        click.echo(as_json(diagnosis))
    else:
        Printer().echo(list(_lines(diagnosis)))
    return DIFFERS if diagnosis.findings else OK


def _lines(diagnosis: "Diagnosis") -> Iterator[str]:
    """The findings come last, where the eye lands."""
    for word, colour, remarks in (
        ("ok", "green", diagnosis.passed),
        ("note", "blue", diagnosis.notes),
        ("unchecked", "yellow", diagnosis.unchecked),
        ("FINDING", "red", diagnosis.findings),
    ):
        mark = click.style(f"{word:10}", fg=colour, bold=True)
        for remark in remarks:
            yield f"{mark}{remark.check}: {printable(headline(remark))}"
            yield from (f"{'':12}{printable(line)}" for line in remark.remedy.split("\n") if line)
    left_out = len({remark.check for remark in diagnosis.unchecked})
    gaps = f", {counted(left_out, 'check')} not made in full" if left_out else ""
    passes = counted(len(diagnosis.passed), "check")
    yield click.style(f"\n{counted(len(diagnosis.findings), 'finding')}, {passes} passed{gaps}.", bold=True)
