"""Turns stored activity into mail."""

import math
import time
from collections.abc import Callable

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.activity.feeds import TOPICS
from mirrorbot.activity.gathering import gather
from mirrorbot.activity.masking import places_of_secrets, with_secrets_masked
from mirrorbot.activity.news import News, run_news, topic_news
from mirrorbot.activity.readers import Reader, find_readers
from mirrorbot.config import Config, Repo
from mirrorbot.config.values import Address
from mirrorbot.forge_events import RunEvent, TopicEvent
from mirrorbot.mail.alerts import secret_in_talk_alerts
from mirrorbot.mail.digest_drafts import period_end
from mirrorbot.mail.floods import pause_if_flooding
from mirrorbot.mail.renderer import Draft, Renderer
from mirrorbot.model import About, DigestItem, Mail
from mirrorbot.routing.rules import wants_html
from mirrorbot.store import activity, feeds, followings, outbox
from mirrorbot.store.activity import Waiting
from mirrorbot.store.database import transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.util.timing import is_recent

_AT_A_TIME = 1000  # events in memory
_LONGEST_WAIT_FOR_SYNC = 30  # seconds; then a pull request is mailed without its diffstat
_LONGEST_WAIT_FOR_CATCHING_UP = 10  # seconds; then an event is mailed before those that were missed
_LOOK_AGAIN_IN = 2  # seconds
_FIRST_STEPS = ("opened", "published")


class Mailed(Struct):
    """What one run has done with a repository's waiting events."""

    mails: int = 0
    faults: list[str] = field(default_factory=list)  # what went wrong in rendering
    wants_sync: bool = False  # an event waits for commits to be fetched
    wants_poll: bool = False  # an event waits for what a poll may bring
    again_in: float | None = None  # seconds after which to look at those that still wait


def mail_activity(
    config: Config,
    repo: Repo,
    ledger: Ledger,
    synced_at: float,
    check_privacy: Callable[[list[Waiting]], None],
    polled_at: float = math.inf,
) -> Mailed:
    """Mail a repository's events that are ready. `synced_at` is when its last sync began.

    `polled_at` is when the last poll of its topics began, or 0 if this daemon has made none yet.
    The default lets no event wait for a poll.

    `check_privacy` sees the events before their mail is written. It may make them private, or stop
    the work by raising an error.
    """
    done = Mailed()
    while True:
        waiting = activity.waiting(ledger.db, ledger.repo_id, _AT_A_TIME)
        unfetched = {each.event.topic for each in waiting if _awaits_sync(repo, each, synced_at)}
        unpolled = _topics_awaiting_poll(ledger, waiting, polled_at)
        # All events of such a topic wait, so that they stay in order.
        postponed = unfetched | unpolled
        ready = [each for each in waiting if each.event.topic not in postponed]
        groups = list(gather(ready, time.time()))
        if not groups:
            done.wants_sync = bool(unfetched)
            done.wants_poll = bool(unpolled)
            done.again_in = _LOOK_AGAIN_IN if waiting else None
            return done
        check_privacy([each for group in groups for each in group])
        for group in groups:
            mails = _mail_group(config, repo, ledger, group, done.faults)
            if mails is None:  # the events have changed, so they are read again
                break
            done.mails += mails


def _awaits_sync(repo: Repo, waiting: Waiting, synced_at: float) -> bool:
    """Whether an event's mail needs commits for which no sync has looked since it came."""
    event = waiting.event
    if event.kind != "pull request" or not isinstance(event, TopicEvent):
        return False
    # A comment needs them only to tell whether its file was renamed from a hidden one.
    if event.is_remark and not (event.spot and repo.hide_diff):
        return False
    return synced_at < waiting.received and is_recent(waiting.received, _LONGEST_WAIT_FOR_SYNC)


def _topics_awaiting_poll(ledger: Ledger, waiting: list[Waiting], polled_at: float) -> set[str]:
    """Return the topics whose mail waits for a review's comments, or for what was missed."""
    topics = {each.event.topic for each in waiting if _lacks_comments(each, polled_at)}
    if not polled_at and _has_working_poll(ledger):
        topics |= {each.event.topic for each in waiting if _may_overtake(each)}
    return topics


def _lacks_comments(waiting: Waiting, polled_at: float) -> bool:
    """Whether this is a review for whose comments no poll has looked since its webhook came."""
    event = waiting.event
    if not isinstance(event, TopicEvent) or not event.lacks_comments or event.review is None:
        return False
    return polled_at < waiting.received <= time.time()  # else the clock has been set back


def _has_working_poll(ledger: Ledger) -> bool:
    feed = feeds.of_repo(ledger.db, ledger.repo_id).get(TOPICS)
    return bool(feed and not feed.error)


def _may_overtake(waiting: Waiting) -> bool:
    """Whether an event may be later than some that happened while the daemon was down."""
    if waiting.event.is_polled or waiting.event.kind not in ("issue", "pull request"):
        return False
    return is_recent(waiting.received, _LONGEST_WAIT_FOR_CATCHING_UP)


def _mail_group(
    config: Config, repo: Repo, ledger: Ledger, group: list[Waiting], faults: list[str]
) -> int | None:
    """Queue the mail for events that share one, and return how many mails that is.

    Returns None if a webhook has made one of them confidential meanwhile.
    """
    db = ledger.db
    first = group[0]
    now = time.time()
    record, visibility = publication.look_up(db, repo)
    news = _news(config, repo, ledger, group, repo_is_private=visibility.state == "private")
    topic = news.event.topic

    routed = publication.settings_for(repo, visibility, first.period)
    readership = find_readers(
        config,
        routed,
        record.asf_yaml,
        news,
        following_of=lambda address: followings.find(db, record.id, topic, address.email),
    )
    at_once = []
    entries = []
    for reader in readership.readers:
        if reader.route.style == "digest":
            due = period_end(reader.route, now)
            entries.append(DigestItem((reader.address.email,), repo.name, due, news.draft.brief))
        else:
            at_once.append(reader)

    roots: dict[Address, str] = {}
    if not news.starts_new_thread:
        is_new_topic = isinstance(news.event, TopicEvent) and news.event.action in _FIRST_STEPS
        for reader in at_once:
            roots[reader.address] = activity.thread_root(
                db, record.id, topic, reader.address.email, is_new_topic=is_new_topic
            )
    mails = _render(config, repo, news.draft, at_once, roots, faults)
    places = []
    if repo.withhold_secrets and readership.readers:
        # A labelling brings a description again.
        found = places_of_secrets(each.event for each in group)
        places = [each for each in found if not activity.was_reported(db, record.id, each)]
    alerts = secret_in_talk_alerts(config, repo, places)

    with transaction(db, durable=True):
        publication.require_unchanged(db, record.id, visibility)
        if not activity.take(db, group):
            return None
        news.remember()
        for address, following in readership.followings.items():
            followings.save(db, record.id, topic, address.email, following)
        for mail in mails:
            if not roots.get(Address(mail.recipients[0])):
                activity.start_thread(db, record.id, topic, mail)
        about = About(record.id, first.period, first.event.kind, topic)
        queued = outbox.add(db, about, [*entries, *mails], now)
        queued += outbox.add_alerts(db, alerts, now)
        for place in places:
            activity.note_if_new(db, record.id, place)
        pause_if_flooding(db, repo, record.id)
    return queued


def _news(
    config: Config, repo: Repo, ledger: Ledger, group: list[Waiting], *, repo_is_private: bool
) -> News:
    """Make the news of events that share a mail."""
    shown = [each.event for each in group]
    if repo.withhold_secrets:
        shown = [with_secrets_masked(event) for event in shown]
    if isinstance(shown[0], RunEvent):
        return run_news(repo, ledger, shown[0])
    events = [event for event in shown if isinstance(event, TopicEvent)]
    if repo_is_private:  # all of it is confidential, so the mail does not point that out
        events = [replace(event, confidential=False) for event in events]
    return topic_news(config, repo, ledger, events, careful=group[0].suspect)


def _render(
    config: Config,
    repo: Repo,
    draft: Draft,
    readers: list[Reader],
    roots: dict[Address, str],
    faults: list[str],
) -> list[Mail]:
    """Render one mail for each audience, so that nobody sees the addresses of another.

    `roots` has the Message-ID that each address's mail replies to. Faults are added to `faults`.
    """
    audiences: dict[tuple[object, ...], list[Reader]] = {}
    for reader in readers:
        key = (reader.routes, reader.subject, roots.get(reader.address))
        audiences.setdefault(key, []).append(reader)

    mails = []
    for audience in audiences.values():
        first = audience[0]
        addresses = [reader.address for reader in audience]
        html = wants_html(repo, first.routes)
        renderer = Renderer(config, addresses, repo.max_mail_size, html=html)
        its_draft = replace(
            draft, subject=first.subject or draft.subject, with_patches=first.route.style != "stat"
        )
        mails.append(renderer.render(its_draft, roots.get(first.address) or None))
        faults += renderer.faults
    return mails
