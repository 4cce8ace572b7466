"""The commands that wrap the library. Heavy imports wait until one runs."""

import gc
import logging
import os
import sys
import threading
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

import click
from click.shell_completion import get_completion_class

import fleetns
from fleetns._api.shipped import shipped
from fleetns._cli import flags
from fleetns._cli.output.documents import as_json
from fleetns._cli.output.summary import summary, warnings_of
from fleetns._cli.process import log_format_option, log_to_stderr, stop_on_signals, use_one_heap
from fleetns._model.reasons import Reason

OK, DIFFERS, FAILED = 0, 1, 2
CONDITIONS = ("change", "weakening", "warning", "never")


@click.command()
@flags.inputs
@click.option("--strict", is_flag=True, help="Exit 2 on a warning too.")
@flags.output("text", "json", "github")
def render(source: str | None, strict: bool, output: str, **options: Any) -> int:
    """Print what git declares for one cluster.

    SOURCE is a directory or a git URL, by default the current directory. It needs no cluster, so it also
    serves as a lint.

    Exits 0, or 2 on an error.
    """
    from fleetns._cli.output.text import Printer

    printer = Printer()
    with _failing_as(output, source), printer.progress() as progress:
        rendering = fleetns.render(_or_here(source, options), progress=progress, **options)
    if output == "github":
        _annotate(fleetns.Result(warnings=rendering.warnings, errors=rendering.errors), source)
    else:
        if output == "json":
            click.echo(as_json(rendering))
        else:
            printer.rendering(rendering)
        printer.problems(rendering.warnings, rendering.errors)
    return FAILED if rendering.errors or (strict and rendering.warnings) else OK


@click.command()
@flags.inputs
@click.option("--base", metavar="REV", help="Compare with the merge base with REV, not with a cluster.")
@click.option(
    "--fail-on",
    type=click.Choice(CONDITIONS),
    multiple=True,
    default=CONDITIONS[:1],
    show_default=True,
    help="What makes it exit 1. Repeatable.",
)
@flags.output("text", "json", "markdown", "github")
def diff(source: str | None, base: str | None, fail_on: tuple[str, ...], output: str, **options: Any) -> int:
    """Show what sync would do, and write nothing.

    The server checks each change as its bundle's account. With --base no cluster is needed: it previews a
    pull request in SOURCE, by default the current directory, for every cluster that the configuration
    gives or that targets imply.

    SOURCE is a directory or a git URL. Given with a GitRepo, it stands in for that GitRepo's remote.

    \b
    + ~ -  a key is added, updated or pruned
    !      a warning, such as a held prune or a workload that a stricter level would refuse
    ?      something has to wait, which is not a difference
    =      a key changes its owner but not its value, which is not a difference

    Exits 0 if nothing differs, 1 if something does (see --fail-on), 2 on an error.
    """
    from fleetns._cli.output.text import Printer

    printer = Printer()
    with _failing_as(output, source), printer.progress() as progress:
        if base is None:
            result: fleetns.Result | fleetns.Comparison = fleetns.diff(source, progress=progress, **options)
        else:
            result = fleetns.compare(_reviewed(source, options), base=base, progress=progress, **options)
    if output == "github":
        _annotate(result, source)
        click.echo(summary(result))
    else:
        _show(result, output)
    return exit_code(result, fail_on)


@click.command()
@flags.inputs
@click.option("--dry-run", "asked_for_dry_run", is_flag=True, hidden=True)
@flags.output("text", "json")
def sync(source: str | None, output: str, asked_for_dry_run: bool, **options: Any) -> int:
    """Make the namespaces as git declares, once.

    SOURCE is a directory or a git URL. Given with a GitRepo, it stands in for that GitRepo's remote, whose
    Secret is then used only if SOURCE is on the same host.

    Exits 2 if anything failed; everything else is applied all the same.
    """
    from fleetns._cli.output.text import Printer

    if asked_for_dry_run:
        raise click.UsageError("The dry run of sync is `fleetns diff`, with the same arguments.")
    try:
        with Printer().progress() as progress:
            result = fleetns.sync(source, progress=progress, **options)
    except KeyboardInterrupt:
        click.echo("Interrupted. Some changes may have been made; `fleetns diff` shows the rest.", err=True)
        raise
    _show(result, output)
    return FAILED if result.errors else OK


@click.command()
@click.argument("repo", required=False)
@click.option("--name", metavar="REPO", help="Another way to give REPO.")
@click.option("--bundle", metavar="NAME", help="Only this bundle of the repo.")
@click.option("--pins", is_flag=True, help="Release every pinned label.")
@click.option("--all", is_flag=True, help="Release every repo of the agent's namespace, and the pins.")
@click.option("--as-self", is_flag=True, help="Write as yourself, not as each bundle's account.")
@click.option("--dry-run", is_flag=True, help="Show what would be released.")
@flags.cluster
@flags.output("text", "json")
def release(repo: str | None, name: str | None, output: str, **options: Any) -> int:
    """Give up a repo's keys, leaving them in place, and forget it.

    Its ledger and status objects are deleted. A sidecar that still reads the repo takes the keys again. The
    writes change no value, and are made as each bundle's account, or as you if that account is gone.

    If the cluster may have a second installation, --all leaves the pins, and the keys that are not on
    record as this one's alone. Add --pins to release the pins regardless.

    Exits 0, or 2 on an error.
    """
    if repo and name and repo != name:
        raise click.UsageError("REPO and --name differ.")
    result = fleetns.release(repo or name, **options)
    _show(result, output)
    return FAILED if result.errors else OK


@click.command()
@flags.inputs
@click.option("--dry-run", is_flag=True, help="Report to status, and write no namespace.")
@click.option(
    "--listen", metavar="HOST:PORT", default=":8090", show_default=True, help="For webhook and probes."
)
@click.option("--shield-listen", metavar="HOST:PORT", help="Serve the shield's webhook here, over TLS.")
@click.option("--shield-certs", metavar="DIR", help="Its tls.crt and tls.key, read again when they change.")
@click.option(
    "--identity",
    metavar="NAME",
    help="Ask for a client certificate, and act as this user. Needs the extra `identity`.",
)
@log_format_option
def run(source: str | None, log_format: str, **options: Any) -> int:
    """Keep the namespaces as git declares, after each push and each edit.

    This is the sidecar. It takes the same input as sync, serves /webhook, /healthz, /readyz and /metrics,
    and runs until SIGTERM.
    """
    use_one_heap()
    stop = stop_on_signals()
    log_to_stderr(log_format)
    with fleetns.Agent(source, **options):
        # A process that stays must collect its garbage promptly, though not look through its imports again.
        gc.freeze()
        gc.set_threshold(2000)
        stop.wait()
    if any(not thread.daemon for thread in threading.enumerate() if thread is not threading.main_thread()):
        # Python would wait for a request that hangs. It can no longer write, and the lease is free.
        logging.shutdown()
        os._exit(OK)
    return OK


@click.command()
def crds() -> None:
    """Print the CRDs of the status objects, for `kubectl apply -f -`."""
    click.echo("---\n".join(path.read_text() for path in sorted(shipped("crds").glob("*.yaml"))), nl=False)


@click.command()
@click.argument("kind", type=click.Choice(["fleet", "settings"]), default="fleet")
def schema(kind: str) -> None:
    """Print a JSON Schema of fleet.yaml, or of Settings, for editors.

    The first allows any field that fleetns does not read, so only render finds a misspelt one. For the YAML
    language server, begin the file with a line such as:

    \b
    # yaml-language-server: $schema=../../fleet.schema.json
    """
    from fleetns._bundle.editors import fleet_file_schema, settings_schema

    click.echo(as_json(fleet_file_schema() if kind == "fleet" else settings_schema()))


@click.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print a shell's completion script.

    For example, in ~/.bashrc: eval "$(fleetns completion bash)"
    """
    script = get_completion_class(shell)
    assert script
    sys.stdout.write(script(context.find_root().command, {}, "fleetns", "_FLEETNS_COMPLETE").source())


def exit_code(result: "fleetns.Result | fleetns.Comparison", fail_on: Collection[str]) -> int:
    gaps = result.unchecked if isinstance(result, fleetns.Comparison) else ()
    indirect = [each for each in gaps if each.reason == Reason.UNCHECKED_WEAKENING]
    found = {
        "change": result.changes or indirect,
        "weakening": [c for c in result.changes if c.pod_security is fleetns.Effect.WEAKENING] or indirect,
        "warning": warnings_of(result),
    }
    return FAILED if result.errors else DIFFERS if any(map(found.get, fail_on)) else OK


def _or_here(source: str | None, options: dict[str, Any]) -> str | None:
    """Commands that cannot write default to the current directory."""
    configured = options["config"] or options["from_fleet"] or options["from_agent"]
    return "." if source is None and not configured else source


def _reviewed(source: str | None, options: dict[str, Any]) -> str | None:
    """The library's default is `.` too, but with these flags it would read each GitRepo's remote."""
    return "." if source is None and (options["branch"] or options["revision"]) else source


def _annotate(result: "fleetns.Result | fleetns.Comparison", source: str | None) -> None:
    from fleetns._cli.output.github import annotations

    for line in annotations(result, source or "."):
        click.echo(line)


@contextmanager
def _failing_as(output: str, source: str | None) -> Iterator[None]:
    """A runner obeys commands anywhere in a plain line, so users' text goes only into annotations."""
    try:
        yield
    except fleetns.FleetnsError as error:
        if output == "markdown":  # Or a job would attach an empty report.
            _show(fleetns.Comparison(errors=error.problems), output)
        elif output == "github":
            _annotate(fleetns.Result(errors=error.problems), source)
        else:
            raise
        raise click.exceptions.Exit(FAILED) from None


def _show(result: "fleetns.Result | fleetns.Comparison", output: str) -> None:
    from fleetns._cli.output.markdown import as_markdown
    from fleetns._cli.output.text import Printer

    if output == "text":
        Printer().result(result)
    else:
        click.echo(as_json(result) if output == "json" else as_markdown(result))
        Printer().problems(errors=result.errors)
