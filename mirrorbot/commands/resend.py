"""`resend`: writes the mail for a range of commits anew, and queues it."""

import sys
import time

from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.commands import revisions
from mirrorbot.config.values import Addresses
from mirrorbot.errors import UsageError
from mirrorbot.fleet.survey import Fleet
from mirrorbot.history.graph import Graph
from mirrorbot.mail.announcer import Announcer
from mirrorbot.mail.spool import rendered
from mirrorbot.model import About
from mirrorbot.routing.rules import audiences, own_rule
from mirrorbot.store import outbox, outbox_commands, repos
from mirrorbot.store.database import opened, transaction
from mirrorbot.store.ledger import Ledger


def resend(
    fleet: Fleet, name: str, old_and_new: tuple[str, str], ref: str | None, to: Addresses
) -> int:
    """Queue the mail for a range again, and return how many mails that is.

    If `to` has addresses, they get it in place of the repository's readers.
    """
    config = fleet.config
    (repo,) = config.select([name])
    repo = replace(repo, notify=True, max_commit_mails=sys.maxsize, max_ref_mails=1)
    if to and not (config.sends_mail or config.maildir):
        raise UsageError("--to needs a transport; add [smtp], [sendmail] or [maildir]")
    rules = [own_rule(replace(repo, to=to))] if to else revisions.configured_rules(config, repo)
    if not audiences(rules):
        raise UsageError(f"{name} has no recipients; name one with --to")

    graph = Graph(revisions.open_mirror(config, name))
    ref = revisions.full_name(graph.objects, ref)
    push, known = revisions.range_push(graph, ref, old_and_new)
    mails = revisions.range_mails(Announcer(config, repo, graph), rules, push, known)

    with opened(config.data_dir) as db, rendered(mails, config.data_dir) as finished:
        record = repos.find(db, name)
        ledger = Ledger(db, record.id if record else 0)
        if not ledger.tip(ref) and not ledger.former_tips(ref):
            raise UsageError(f"{name} has never had {ref}; name the right branch or tag with --ref")
        about = About(ledger.repo_id, publication.public_period(fleet.visibilities[name]))
        with transaction(db, durable=True):
            newest_before = outbox.newest_id(db)
            queued = outbox.add(db, about, finished, time.time())
            if to and about.period is None:  # the operator has named them for this private mail
                outbox_commands.release_newer(db, newest_before)
        return queued
