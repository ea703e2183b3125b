"""Tries the servers that the config names: git servers, forges and the mail transport."""

from collections.abc import Iterator, Sequence
from contextlib import closing

from msgspec import Struct

from mirrorbot.config import Config, Repo
from mirrorbot.config.credentials import credential_for
from mirrorbot.config.discover import Discover
from mirrorbot.config.values import Address
from mirrorbot.delivery.rounds import open_transport
from mirrorbot.errors import MirrorbotError, TransportDownError
from mirrorbot.fleet import listings
from mirrorbot.fleet.discovery_preview import Preview, preview
from mirrorbot.fleet.idle_settings import idle_settings
from mirrorbot.fleet.survey import survey
from mirrorbot.mail.renderer import Content, Draft, Renderer
from mirrorbot.store.database import throwaway_copy
from mirrorbot.syncing.downstream_advice import with_advice
from mirrorbot.util.placeholders import has_name_placeholder
from mirrorbot.util.text import count
from mirrorbot.workers.jobs import TryConnecting
from mirrorbot.workers.nursery import Nursery
from mirrorbot.workers.runner import run_all

_MOST_RECIPIENTS = 20  # the mail server is asked about no more than these


class Attempt(Struct, frozen=True):
    """Holds the result of trying one server."""

    name: str
    error: str | None
    details: Sequence[str] = ()  # lines that describe its answer
    warnings: Sequence[str] = ()  # faults of the config that show after the listings


def try_servers(config: Config) -> Iterator[Attempt]:
    """Try each forge, upstream and downstream, and the mail transport. Nothing is sent or stored.

    Of the repositories that a `[[discover]]` finds, the first stands for all.
    """
    with closing(Nursery()) as nursery:  # first, since it forks and a listing starts threads
        listed, samples = _try_discovery(config)
        yield from listed
        yield from _try_git_servers(nursery, config, [*config.repos, *samples])

    with closing(open_transport(config)) as transport:
        try:
            transport.check(_some_recipients(config))
        except TransportDownError as error:
            yield Attempt("mail", str(error))
        else:
            yield Attempt("mail", None)


def _try_discovery(config: Config) -> tuple[list[Attempt], list[Repo]]:
    """List each source as a sync would. Returns how that went, and one repository of each."""
    if not config.discover:
        return [], []
    with throwaway_copy(config.data_dir) as db:
        errors = [listings.try_listing(config, db, source) for source in config.discover]
        fleet = survey(config, db)
        previews = [preview(fleet, db, source) for source in config.discover]
        warnings = idle_settings(fleet, db)
    attempts = []
    for source, error, found in zip(config.discover, errors, previews, strict=True):
        details = list(_describe(config, source, found, is_complete=not error))
        attempts.append(Attempt(f"discovery of {source.label}", error, details, warnings))
        warnings = []  # they are about the whole config, so only the first attempt has them
    return attempts, [found.sample for found in previews if found.sample]


def _describe(
    config: Config, source: Discover, found: Preview, *, is_complete: bool
) -> Iterator[str]:
    """Yield a line for each listed repository, and then the totals."""
    for name in sorted(found.public):
        yield f"public   {name}"
    for name, why in sorted(found.why_private.items()):
        yield f"private  {name}: {why}"
    for path, why in sorted(found.skipped.items()):
        yield f"skipped  {path}: {why}"
    if not is_complete:
        return
    mirrored = count(len(found.public) + len(found.why_private), "repository", "repositories")
    private = len(found.why_private)
    skipped = len(found.skipped)
    yield f"It would mirror {mirrored} ({private:,} private), and skip {skipped:,}."
    credential = credential_for(config.credentials, source.home)
    if not source.manifest and not (credential and credential.logs_in):
        yield f"No [[credential]] covers {source.home}, so private repositories are not listed."


def _try_git_servers(nursery: Nursery, config: Config, repos: list[Repo]) -> Iterator[Attempt]:
    """Try the upstream and the downstreams of each repository."""
    jobs = []
    for repo in repos:
        jobs.append(TryConnecting(repo, None))  # its upstream
        jobs += [TryConnecting(repo, url) for url in repo.downstreams]
    for job, result in zip(jobs, run_all(nursery, config, jobs), strict=True):
        error = result.error
        if job.downstream:
            advised = with_advice(job.repo, job.downstream, error) if error else None
            yield Attempt(f"{result.name} -> {job.downstream}", advised)
        else:
            yield Attempt(result.name, error)


def _some_recipients(config: Config) -> list[str]:
    """Return the first addresses that the config names, without those that are still patterns."""
    addresses = list(config.mail.admin)
    for repo in config.repos:
        addresses += repo.to.for_repo(repo.name)
    for route in config.routes:
        addresses += route.to
    for source in config.discover:
        addresses += [*source.to, *source.private_to]
    emails = [address.email for address in addresses if not has_name_placeholder(address.email)]
    return list(dict.fromkeys(emails))[:_MOST_RECIPIENTS]


def send_test_mail(config: Config, address: Address) -> None:
    """Hand one mail to the transport, past the outbox. Raises MirrorbotError if it is not taken."""
    subject = "[mirrorbot] This is a test mail"
    draft = Draft("test.txt", subject, lambda _: Content({}), {"X-Mirrorbot-Test": "yes"})
    defaults = config.defaults
    mail = Renderer(config, [address], defaults.max_mail_size, html=defaults.html).render(draft)
    with closing(open_transport(config)) as transport:
        refusals = transport.send(mail.data, [address.email])
    if refusals:
        reason = refusals[address.email].reason
        raise MirrorbotError(f"the test mail to {address.email} was refused: {reason}")
