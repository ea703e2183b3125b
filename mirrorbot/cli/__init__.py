"""The commands: parse, call, print. Each imports its heavy modules only when it runs."""

import gc
import io
import os
import sys

import click

from mirrorbot.cli import daemon, history, outbox, setup, status, syncing, updates
from mirrorbot.errors import MirrorbotError
from mirrorbot.logs import log_to_stderr, printable
from mirrorbot.version import __version__


@click.group(
    commands=[
        *(setup.init, setup.check),
        *(syncing.sync, updates.preview, updates.resend, updates.explain),
        *(history.accept, history.kept, history.maintain),
        *(status.status, outbox.outbox, daemon.daemon),
    ],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(__version__, prog_name="mirrorbot", message="%(prog)s %(version)s")
def mirrorbot() -> None:
    """Mirror Git repositories and mail every push."""


def main() -> None:
    gc.set_threshold(50_000)  # imports make many objects, and no garbage
    log_to_stderr()
    if isinstance(sys.stdout, io.TextIOWrapper):  # a name must not fail a run in an ASCII locale
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        mirrorbot(prog_name="mirrorbot")
    except MirrorbotError as error:
        click.echo(f"error: {printable(error)}", err=True)
        sys.exit(error.exit_status)
    except OSError as error:
        place = f"{os.fsdecode(error.filename)}: " if error.filename else ""
        click.echo(f"error: {printable(place + (error.strerror or str(error)))}", err=True)
        sys.exit(1)
    finally:
        gc.freeze()  # spares the exit a last collection
