"""The fleetns command."""

import gc
import io
import os
import signal
import sys

import click

from fleetns._cli import approver, audit, commands, demo, doctor, policies, status, suggest
from fleetns._model.problems import FleetnsError
from fleetns._model.version import __version__

_INTERRUPTED = 130

_COMMANDS_BY_JOB = {
    "Try it": (demo.demo, commands.render),
    "Preview and apply changes": (commands.diff, commands.sync, commands.run),
    "Roll out Pod Security": (audit.audit, suggest.suggest),
    "Find out what is wrong": (status.status, doctor.doctor),
    "Install and remove": (
        commands.crds,
        policies.shield,
        policies.guard,
        approver.approver,
        commands.release,
    ),
    "Set up your editor and shell": (commands.schema, commands.completion),
}


class _GroupedByJob(click.Group):
    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, self.commands))
        for job, members in _COMMANDS_BY_JOB.items():
            with formatter.section(job):
                # The whole first sentence, which click would cut to the line.
                formatter.write_dl(
                    [(f"{each.name:{width}}", each.get_short_help_str(sys.maxsize)) for each in members]
                )


@click.group(
    cls=_GroupedByJob,
    commands=[each for members in _COMMANDS_BY_JOB.values() for each in members],
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)
@click.version_option(__version__, prog_name="fleetns", message="%(prog)s %(version)s")
def fleetns() -> None:
    """Keep Kubernetes namespaces labelled and annotated as the fleet.yaml files in git say.

    Start with `fleetns render .`, which needs no cluster, then `fleetns diff .`, which writes nothing.
    Results go to stdout, and errors and progress to stderr. NO_COLOR and FORCE_COLOR are obeyed.
    A command that runs once exits 130 if SIGINT or SIGTERM interrupts it.
    """


def main() -> None:
    """Exit code 1 means "differs" or "not ready", so no failure may end with it."""
    # Nearly all that is allocated stays alive, so looking through it for cycles is wasted time.
    gc.set_threshold(400_000)
    # Like Ctrl-C, so that git's processes end, and clones and clients' keys leave the disk.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A name may not fit the locale's encoding.
    try:
        code = fleetns.main(prog_name="fleetns", standalone_mode=False)
    except click.ClickException as error:
        error.show()
        code = 2
    except click.Abort:
        code = _INTERRUPTED
    except FleetnsError as error:
        from fleetns._cli.output.text import Printer

        Printer().problems(errors=error.problems)
        code = 2
    except SystemExit as exit:
        # This is how click ends on a closed pipe, as after `| head`.
        code = 2 if exit.code == 1 and "_FLEETNS_COMPLETE" not in os.environ else exit.code
    except Exception:
        sys.excepthook(*sys.exc_info())
        code = 2
    gc.freeze()
    sys.exit(code)
