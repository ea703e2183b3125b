"""The commands `outbox list`, `show`, `retry` and `drop`."""

import re
import sys
import time

import click
from msgspec import to_builtins

from mirrorbot.cli import common
from mirrorbot.cli.common import config_option, example, json_option, print_json, print_table, say
from mirrorbot.config import Config, load_config
from mirrorbot.errors import UsageError
from mirrorbot.fleet.survey import survey
from mirrorbot.store import after_sync, outbox_commands, repos
from mirrorbot.store import outbox as stored
from mirrorbot.store.database import Database, opened
from mirrorbot.util.text import count, timestamp

_MAIL_ID = click.IntRange(1, 2**62)
_NEVER_SYNCED = -1  # as a repository's id, it matches no mail

outbox = common.command_group("outbox", "List, show, retry or drop queued mail.")
_repo_option = click.option("--repo", metavar="NAME", help="Take only this repository's mail.")


def _repo_id(config: Config, db: Database, name: str | None) -> int | None:
    """Return the id of the repository that `--repo` names, or None if it names none.

    One that has left the config may still have mail, so its name is accepted too.
    """
    if name is None:
        return None
    fleet = survey(config, db)
    record = fleet.records.get(name) or repos.find(db, name)
    if record:
        return record.id
    fleet.config.select([name])  # raises for a name that is not in the config either
    return _NEVER_SYNCED


@outbox.command("list", epilog=example("outbox list --commit 1a2b3c4"))
@click.option("--all", "with_sent", is_flag=True, help="Include delivered mail.")
@_repo_option
@click.option(
    "--commit", metavar="ID", help="List only the mail that shows this commit, sent or not."
)
@json_option
@config_option
def list_mail(
    with_sent: bool, repo: str | None, commit: str | None, as_json: bool, config_file: str | None
) -> None:
    """List the mail that is waiting or has failed."""
    if commit is not None and not re.fullmatch("[0-9a-fA-F]{4,40}", commit):
        raise UsageError("--commit takes an id of 4 to 40 hex digits")
    if commit:
        with_sent = True
    config = load_config(config_file)
    with opened(config.data_dir, read_only=True) as db:
        repo_id = _repo_id(config, db, repo)
        entries = list(outbox_commands.entries(db, repo_id, commit, with_sent=with_sent))
    if as_json:
        print_json([to_builtins(entry) | {"queued": timestamp(entry.queued)} for entry in entries])
    elif not entries:
        say("No such mail is stored." if with_sent else "No mail is waiting or has failed.")
    else:
        _print_entries(entries, with_sent=with_sent)


def _print_entries(entries: list[outbox_commands.Entry], *, with_sent: bool) -> None:
    """Print a table with a row for each recipient of each mail."""
    rows = []
    for entry in entries:
        queued = timestamp(entry.queued)
        for to in entry.recipients:
            if with_sent or to.state != "sent":
                address = to.address or "(Maildir)"
                rows.append([entry.id, to.state, queued, address, entry.subject, to.error])
    print_table(["ID", "State", "Queued", "To", "Subject", "Error"], rows)


@outbox.command(epilog=example("outbox show 12"))
@click.argument("mail_id", metavar="ID", type=_MAIL_ID)
@config_option
def show(mail_id: int, config_file: str | None) -> None:
    """Print a mail as it is sent.

    `mirrorbot outbox list` shows the IDs.
    """
    with opened(load_config(config_file).data_dir, read_only=True) as db:
        outbox_commands.require(db, [mail_id])
        content = stored.content(db, mail_id)
    if content:
        full, _short = content
        sys.stdout.buffer.write(full)


@outbox.command(epilog=example("outbox retry --repo flask"))
@click.argument("mail_ids", metavar="[ID]...", type=_MAIL_ID, nargs=-1)
@_repo_option
@config_option
def retry(mail_ids: tuple[int, ...], repo: str | None, config_file: str | None) -> None:
    """Queue mail again for the recipients who do not have it.

    Without an ID, it takes all mail that waits or has failed, except what is withheld
    as private. A mail that you name by its ID is sent even if it is withheld.
    """
    if mail_ids and repo is not None:
        raise UsageError("give either IDs or --repo, and not both")
    config = load_config(config_file)
    with opened(config.data_dir) as db:
        if mail_ids:
            mails = outbox_commands.release(db, list(mail_ids))
            events = 0
        else:
            repo_id = _repo_id(config, db, repo)
            mails = outbox_commands.retry(db, repo_id)
            events = after_sync.retry(db, repo_id)
    more = f" and {count(events, 'after_sync event')}" if events else ""
    say(f"{count(mails, 'mail')}{more} queued for the next sync")


@outbox.command(epilog=example("outbox drop 12 13"))
@click.argument("mail_ids", metavar="[ID]...", type=_MAIL_ID, nargs=-1)
@_repo_option
@config_option
def drop(mail_ids: tuple[int, ...], repo: str | None, config_file: str | None) -> None:
    """Delete mail for good.

    Name the mails by their IDs, or use --repo for all of a repository's mail that is
    not yet delivered.
    """
    if mail_ids and repo is not None:
        raise UsageError("give either IDs or --repo, and not both")
    if not mail_ids and not repo:
        raise UsageError("give either IDs or --repo; `mirrorbot outbox list` shows the IDs")
    config = load_config(config_file)
    with opened(config.data_dir) as db:
        repo_id = _repo_id(config, db, repo)
        if repo_id is None:
            outbox_commands.drop(db, list(mail_ids))
            dropped = len(set(mail_ids))
        else:
            dropped = outbox_commands.drop_undelivered(db, repo_id, time.time())
    say(f"{count(dropped, 'mail')} dropped")
