"""Stores what a webhook or a poll has reported, so that each event is mailed once."""

from contextlib import suppress
from typing import Final, Literal

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.activity.feeds import TOPICS, has_cursor_for, wants_labellings
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo, can_move_unseen
from mirrorbot.forge_events import Activity, Notification, TopicEvent
from mirrorbot.model import is_announced
from mirrorbot.store import activity, clock, events, feeds, moves, repos, unmatched
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.moves import Move
from mirrorbot.util.logs import printable
from mirrorbot.util.urls import GitUrl, parse_url

_CALLED_PRIVATE = "a webhook has called it private, and the next listing will tell"


class Receipt(Struct, frozen=True):
    """What has become of a webhook."""

    outcome: Literal["recorded", "recorded before", "no mirror has this upstream"]
    repos: list[Repo] = field(default_factory=list)  # those that it was stored for
    made_undecided: bool = False  # one of them is now undecided
    needs_listing: bool = False  # it names an address that no listing has
    may_have_moved: list[Repo] = field(default_factory=list)  # to the address that it names


class Intake:
    """Finds the mirrors that a webhook is about, and stores its event for each of them."""

    def __init__(self, config: Config, ids: dict[str, int]) -> None:
        """Index the repositories by upstream, and by the forge's id.

        `ids` has the record's id for each name. It stays right when a mirror is renamed.
        """
        self._config = config
        self._ids = ids
        self._by_upstream: dict[object, list[Repo]] = {}
        self._by_forge_id: dict[tuple[str, int | None], Repo] = {}
        self._movable: dict[str, Repo] = {}  # by their names
        for repo in config.repos:
            if repo.name not in ids:
                continue
            if can_move_unseen(repo):
                self._movable[repo.name] = repo
            for url in _addresses(repo):
                self._by_upstream.setdefault(url.identity, []).append(repo)
                if isinstance(repo, DiscoveredRepo) and not repo.wiki_of and not repo.by_manifest:
                    self._by_forge_id[url.host, repo.forge_id] = repo

    def receive(self, db: Database, key: str, notification: Notification, now: float) -> Receipt:
        """Put a webhook on disk, whether or not it names a mirror. A redelivery changes nothing."""
        moved = moves.by_name(db)
        matched = self._named_by(notification, moved, now)
        with transaction(db, durable=True):
            if not events.is_first_delivery(db, key, now):
                return Receipt("recorded before")
            if not matched:
                suspects = self._may_have_moved(db, notification)
                moves.add_clue(db, [self._ids[repo.name] for repo in suspects])
                unmatched.add(db, notification, now)
                outcome: Final = "no mirror has this upstream"
                return Receipt(outcome, needs_listing=True, may_have_moved=suspects)
            made_undecided = notification.private and self._make_undecided(db, matched)
            self._store(db, notification, matched, now)
        is_renamed = matched != self._named_by_address(notification, moved, now)
        return Receipt("recorded", matched, made_undecided, needs_listing=is_renamed)

    def take_unmatched(self, db: Database, row_id: int, header: Notification, came: float) -> None:
        """Store a waiting webhook for its mirrors, if it has any by now."""
        matched = self._named_by(header, moves.by_name(db), came)
        if not matched:
            return
        with transaction(db, durable=True):
            taken = unmatched.take(db, row_id, header)
            if taken:
                notification, received = taken
                self._store(db, notification, matched, received)

    def _named_by(
        self, notification: Notification, moved: dict[str, Move], came: float
    ) -> list[Repo]:
        """Find a webhook's repositories. An id outranks an address, which can pass to another."""
        return self._named_by_id(notification) or self._named_by_address(notification, moved, came)

    def _named_by_address(
        self, notification: Notification, moved: dict[str, Move], came: float
    ) -> list[Repo]:
        """Find the repositories whose upstream is one of the webhook's URLs, or redirects to one.

        An old name may have passed to another repository, so it counts only if it was seen to
        redirect after the webhook `came`.
        """
        found = {
            repo.name: repo
            for repo in self._with_upstream(notification)
            if repo.name not in moved or moved[repo.name].seen >= came
        }
        named = {url.identity for url in _urls(notification)}
        for name, move in moved.items():
            if name in self._movable and parse_url(move.address).identity in named:
                found[name] = self._movable[name]
        return list(found.values())

    def _with_upstream(self, notification: Notification) -> list[Repo]:
        identities = dict.fromkeys(url.identity for url in _urls(notification))
        return [repo for each in identities for repo in self._by_upstream.get(each, [])]

    def _may_have_moved(self, db: Database, notification: Notification) -> list[Repo]:
        """Return the repositories whose redirect may show that an unmatched webhook is theirs."""
        under_old_name = self._with_upstream(notification)
        # An organisation's webhook keeps reporting on repositories that are not mirrored.
        if under_old_name or unmatched.has_same_repository(db, notification):
            return under_old_name
        hosts = {url.host for url in _urls(notification)}
        return [repo for repo in self._movable.values() if repo.upstream.host in hosts]

    def _named_by_id(self, notification: Notification) -> list[Repo]:
        """Find the discovered repository that has the webhook's id, on the webhook's host."""
        for url in _urls(notification):
            repo = self._by_forge_id.get((url.host, notification.forge_id))
            if repo:
                return [repo]
        return []

    def _make_undecided(self, db: Database, matched: list[Repo]) -> bool:
        """Stop publishing the repositories whose privacy the forge decides, until it is asked.

        The webhook may be an old one, so it closes nothing for good. Returns whether any
        repository is undecided now.
        """
        doubted = False
        for repo in matched:
            if isinstance(repo, DiscoveredRepo) and not repo.signed_in_will_do:
                doubted |= publication.make_undecided(
                    db, self._ids[repo.name], repo, _CALLED_PRIVATE
                )
        return doubted

    def _store(
        self, db: Database, notification: Notification, matched: list[Repo], now: float
    ) -> None:
        """Store the webhook's event for each repository: activity to be mailed, or a push."""
        event = notification.event
        for repo in matched:
            repo_id = self._ids[repo.name]
            repos.note_webhook(db, repo_id, now)
            if isinstance(event, Activity):
                self._store_activity(db, repo, event, now, calls_repo_private=notification.private)
            elif event and is_announced(event.ref) and (event.old != event.new or not event.new):
                pusher = event.pusher and display_name(self._config, event.pusher)
                events.add(db, repo_id, replace(event, pusher=pusher), now)

    def _store_activity(
        self, db: Database, repo: Repo, event: Activity, came: float, *, calls_repo_private: bool
    ) -> None:
        """Store a webhook's event, as a private one if its repository was private then.

        One from a private time without a mirror is dropped. If the repository opens, the polls
        find it for all readers, unless it has been deleted by then.
        """
        repo_id = self._ids[repo.name]
        is_hidden = calls_repo_private and _is_hidden_with_its_repo(repo, event)
        came_before_opening = publication.has_opened_since(db, repo_id, came)
        if (is_hidden or came_before_opening) and not event.confidential:
            if is_hidden and isinstance(repo, DiscoveredRepo) and not repo.include_private:
                return
            if came_before_opening and has_cursor_for(self._config, db, repo, repo_id, event):
                return
            event = replace(event, confidential=True)
        store_activity(db, self._config, repo, repo_id, event, came)


def may_close_something(notification: Notification) -> bool:
    """Whether a webhook calls its repository or its topic private."""
    event = notification.event
    return notification.private or (isinstance(event, Activity) and event.confidential)


def store_activity(
    db: Database, config: Config, repo: Repo, repo_id: int, event: Activity, now: float
) -> bool:
    """Store an event to be mailed, and return True, unless it has been reported before."""
    if isinstance(repo, DiscoveredRepo) and event.kind in repo.members_only_talk:
        event = replace(event, confidential=True)
    if isinstance(event, TopicEvent):
        event = replace(
            event,
            actor=display_name(config, event.actor),
            login=event.actor,
            full_name=_usable_full_name(config, event),
        )
        if event.lacks_comments and TOPICS not in feeds.of_repo(db, repo_id):
            event = replace(event, review=None)  # no poll will bring them, so it does not wait
    # Even an event that is not mailed may tell the gate that its topic is hidden.
    about = publication.describe_event(db, repo_id, event)
    if isinstance(event, TopicEvent) and event.is_labelling and not wants_labellings(config, repo):
        return False
    if not _is_news(db, repo_id, event):
        return False
    activity.add(db, about, event, now)
    return True


def note_as_past(db: Database, repo_id: int, event: Activity) -> None:
    """Note that polls are not to mail an event. A webhook that is on its way still may."""
    identity = _identity(event)
    if identity:
        activity.note_if_new(db, repo_id, *identity)


def is_unheard(db: Database, repo_id: int, event: Activity) -> bool:
    """Tell whether an event looks new, without noting it.

    A polled event is compared only with earlier polls, and a webhook's only with webhooks.
    """
    identity = _identity(event)
    if isinstance(event, TopicEvent) and event.only_hides:
        return False
    return not identity or not activity.was_reported(db, repo_id, *identity)


def display_name(config: Config, login: str) -> str:
    """Return the name that the config gives a forge's login, or else the login."""
    return printable(config.pushers.get(login, login))


def _usable_full_name(config: Config, event: TopicEvent) -> str:
    """Return the name that an event's actor has chosen, or "" if mail is not to come from it.

    The config's names go first, and nobody else may have them. Nor may a name pass for an address.
    """
    name = " ".join(event.full_name.split())
    taken = {each.casefold() for pair in config.pushers.items() for each in pair}
    if event.actor in config.pushers or name.casefold() in taken or "@" in name:
        return ""
    return name


def retry_unmatched(db: Database, config: Config, ids: dict[str, int]) -> None:
    """Store the waiting webhooks whose repository is known by now, and drop those that are old."""
    waiting = list(unmatched.waiting(db))
    if not waiting:
        return
    intake = Intake(config, ids)
    for row_id, header, came in waiting:
        intake.take_unmatched(db, row_id, header, came)
    unmatched.prune(db, clock.read(db).earliest)


def _is_hidden_with_its_repo(repo: Repo, event: Activity) -> bool:
    """Whether an event is private if its webhook calls the repository so."""
    if isinstance(repo, DiscoveredRepo):
        return not repo.signed_in_will_do
    # A `[[repo]]`'s config decides on its code, pull requests and runs, but not on other topics.
    return isinstance(event, TopicEvent) and event.routed_as != "pull-requests"


def _addresses(repo: Repo) -> list[GitUrl]:
    """Return a repository's upstream, and the address that its forge gives if that is another."""
    if isinstance(repo, DiscoveredRepo) and repo.listed_at:
        return [repo.upstream, repo.listed_at]
    return [repo.upstream]


def _urls(notification: Notification) -> list[GitUrl]:
    """Parse the webhook's URLs, and leave out those that are not valid."""
    urls = []
    for text in filter(None, notification.urls):
        with suppress(ValueError):
            urls.append(parse_url(text[:2000], remember_secrets=False))
    return urls


def _is_news(db: Database, repo_id: int, event: Activity) -> bool:
    """Whether an event is to be mailed, and has not been reported before in either way."""
    if isinstance(event, TopicEvent) and event.only_hides:
        return False
    identity = _identity(event)
    if identity and not activity.note_if_new(db, repo_id, *identity):
        return False
    if not isinstance(event, TopicEvent):  # a run is mailed only if it changes the outcome
        return True
    if event.is_labelling:  # likewise, it is mailed only to those whose following it changes
        return True
    # Closing and reopening can be repeated, so for those only the time tells which one it is.
    is_repeatable = event.action in ("closed", "reopened", "ready")
    happened = event.happened if is_repeatable else None
    return not activity.pair_up(db, repo_id, _likeness(event), happened, is_polled=event.is_polled)


def _identity(event: Activity) -> tuple[object, ...] | None:
    """Return the key that spots a repeat from poll to poll, or webhook to webhook, if any.

    Windows of polls overlap, and a repository's hook and its organisation's both report each event.
    """
    if not isinstance(event, TopicEvent):
        state = (event.topic, event.number, event.attempt, event.outcome, event.happened)
        return state if event.is_polled else None
    if event.identity is None:
        return None
    head = event.head if event.action == "updated" else None
    identity = (event.topic, event.action, event.identity, head)
    return (*identity, "polled") if event.is_polled else identity


def _likeness(event: TopicEvent) -> tuple[object, ...]:
    """Return the key that matches a webhook's report of an event with a poll's."""
    if event.is_remark:
        return event.topic, event.action, event.likeness or event.identity
    return event.topic, event.action, event.head if event.action == "updated" else None
