"""Queues the digests whose period has ended, with the entries that the gate lets pass."""

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.config.values import Address
from mirrorbot.model import Mail
from mirrorbot.routing.rules import rules_for, wants_html
from mirrorbot.store import digests, outbox
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.digests import Entry
from mirrorbot.util.locks import lock


def queue_digests(config: Config, db: Database, now: float) -> None:
    """Check the queued digests against the gate again, and queue those that are due."""
    for mail_id in digests.waiting_mails(db):
        with lock(config.data_dir, "digests"):
            _take_out_what_must_wait(config, db, mail_id)
    for address in digests.addresses_due(db, now):
        with lock(config.data_dir, "digests"):
            _queue_for(config, db, address, now)


def _queue_for(config: Config, db: Database, address: str, now: float) -> None:
    """Queue the digest of one address. Withheld entries are removed, and those that wait stay."""
    due = digests.due_for(db, address, now)
    passing = []
    withheld = []
    for entry in due:
        verdict = _verdict(db, entry)
        if verdict == "pass":
            passing.append(entry)
        elif verdict == "withhold":
            withheld.append(entry)
    mail = _render(config, passing, now) if passing else None
    with transaction(db, durable=True):
        if digests.due_for(db, address, now) != due:
            return  # such as for an issue that has turned confidential; the next round sees that
        digests.remove_withheld(db, withheld)
        if mail:
            outbox.add_digest(db, mail, passing, now)


def _take_out_what_must_wait(config: Config, db: Database, mail_id: int) -> None:
    """Rewrite a queued digest without the entries that may not leave, so that the others can."""
    entries = digests.in_mail(db, mail_id)
    passing = [entry for entry in entries if _verdict(db, entry) == "pass"]
    if not passing or len(passing) == len(entries):
        return
    # A server may have taken it without saying so, and readers know a repeat by its Message-ID.
    message_id, queued = outbox.message_id_and_time(db, mail_id)
    mail = _render(config, passing, queued, message_id)
    with transaction(db, durable=True):
        if digests.in_mail(db, mail_id) == entries:  # it was not delivered or closed meanwhile
            outbox.replace_digest(db, mail_id, mail, passing)


def _verdict(db: Database, entry: Entry) -> publication.Verdict:
    """Ask the gate whether an entry may leave now. One whose mail is paused waits."""
    if entry.is_paused:
        return "wait"
    (address,) = entry.item.recipients
    return publication.verdict_for_address(db, entry.about, Outlet.DIGESTS, address)


def _render(
    config: Config, entries: list[Entry], date: float, message_id: str | None = None
) -> Mail:
    from mirrorbot.mail.digest_drafts import digest_draft  # both are slow to import
    from mirrorbot.mail.renderer import Renderer

    items = [entry.item for entry in entries]
    address = items[0].recipients[0]  # all entries are for the same one
    names = {item.repo for item in items}
    html = any(_wants_html(config, repo, address) for repo in config.repos if repo.name in names)
    renderer = Renderer(config, [Address(address)], config.defaults.max_mail_size, html=html)
    pages = _page_for(config, names)
    return renderer.render(digest_draft(items, date, pages), date=date, message_id=message_id)


def _wants_html(config: Config, repo: Repo, address: str) -> bool:
    """Whether a route that puts the repository into this address's digest asks for HTML."""
    routes = [rule.route for rule in rules_for(config, repo) if not rule.excluded]
    its_routes = [route for route in routes if Address(address) in route.to]
    return wants_html(repo, [route for route in its_routes if route.style == "digest"])


def _page_for(config: Config, names: set[str]) -> str | None:
    """Return the repository's page, or for several the front page. None if they have no page."""
    pages = [config.page_of(repo) for repo in config.repos if repo.name in names]
    if not config.http or not any(pages):
        return None
    return pages[0] if len(names) == 1 else config.http.base_url
