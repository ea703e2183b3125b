"""Asks a repository's forge what has happened, and stores that as a webhook's events are stored."""

import time
from collections.abc import Collection

from msgspec import Struct, field, json
from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.activity.access import git_shows_talk_is_open
from mirrorbot.activity.feeds import FEEDS, feed_in_words, wanted_events
from mirrorbot.activity.first_poll import look_back_to
from mirrorbot.activity.intake import is_unheard, note_as_past, store_activity
from mirrorbot.activity.succession import note_project
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.errors import RateLimitedError, RemoteError
from mirrorbot.forge_events import Activity
from mirrorbot.forges.client import Client
from mirrorbot.forges.identity import confirm_identity
from mirrorbot.forges.pollers import POLLERS
from mirrorbot.forges.polling import Access, Cursor, Findings, Question
from mirrorbot.forges.projects import Project, after_move, project_of
from mirrorbot.store import activity, feeds, pauses
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.feeds import FeedRecord
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.logs import printable


class Polled(Struct):
    """What one run of polls has done for a repository."""

    events: int = 0  # that are new, and wait to be mailed
    requests: int = 0
    new_errors: list[str] = field(default_factory=list)


def poll_forge(config: Config, db: Database, repo: Repo, names: Collection[str] = ()) -> Polled:
    """Poll these feeds of a repository, or all. A feed's error is noted, and not raised."""
    record, _ = publication.look_up(db, repo)
    configured = project_of(config, repo)
    if not configured or pauses.stops_syncing(db, record.id):
        return Polled()
    project = after_move(config, repo, configured, record.moved_to)
    note_project(db, record.id, project, configured.path)
    stored = feeds.of_repo(db, record.id).values()
    # Right after a move to another kind of forge, some of the old forge's feeds are still stored.
    due = [feed for feed in stored if feed.name in FEEDS[project.forge]]
    if names:
        due = [feed for feed in due if feed.name in names]
    wanted = wanted_events(config, repo, record.asf_yaml)
    with Client(db, project.api, keeps_reserve=True) as client:
        poll = _RepoPoll(config, db, repo, record, project, client, wanted)
        # The one that has waited longest goes first, in case the allowance ends.
        for feed in sorted(due, key=lambda feed: feed.polled or 0):
            if not poll.run(feed):
                break
    poll.done.requests = client.requests
    return poll.done


class _RepoPoll(Struct):
    """Polls one repository's feeds, one after the other."""

    config: Config
    db: Database
    repo: Repo
    record: RepoRecord
    project: Project
    client: Client
    wanted: frozenset[str]
    done: Polled = field(default_factory=Polled)
    access: dict[str, Access] = field(default_factory=dict)  # by the kind of talk
    is_identified: bool = False  # the forge was asked whether the path is still this repository's

    def run(self, feed: FeedRecord) -> bool:
        """Poll one feed, and return whether the forge may be asked more."""
        feeds.note_poll_begins(self.db, feed.repo_id, feed.name, time.time())
        error = None
        try:
            cursor = self._cursor(feed)
            if cursor and cursor.with_token:
                # Should the token expire, a stranger would pass over what only members can read.
                self._read(feed)
            else:
                self.client.with_any_login(lambda: self._read(feed))
        except RateLimitedError:  # `status` shows the wait, and the feed is next in line
            feeds.note_poll_begins(self.db, feed.repo_id, feed.name, feed.polled)
            feeds.make_urgent(self.db, feed.repo_id, [feed.name])
            return False
        except RemoteError as failure:
            error = printable(f"{self.project.api.url}: {failure}")
        if error != feed.error:
            feeds.note_error(self.db, feed.repo_id, feed.name, error)
        if error and not feed.error:
            things = feed_in_words(feed.name)
            self.done.new_errors.append(f"its forge cannot be asked for {things}: {error}")
        return True

    def _read(self, feed: FeedRecord) -> None:
        """Ask the forge from the feed's cursor on, and store each of its findings at once."""
        cursor = self._cursor(feed)
        poll = POLLERS[self.project.forge].poll_for(feed.name)
        not_before = cursor.not_before if cursor else 0
        unsent = activity.unsent_issues(self.db, feed.repo_id)
        question = Question(self.project, self.wanted, cursor, unsent)
        for findings in poll(self.client, question):
            self._store(feed, findings, not_before, is_first=cursor is None)

    def _cursor(self, feed: FeedRecord) -> Cursor | None:
        """Return where to read on, or None if the present is where the feed starts."""
        stored = feeds.cursor(self.db, feed.repo_id, feed.name)
        if stored:
            return json.decode(stored, type=Cursor)
        start = look_back_to(self.repo, self.record, feed)
        return None if start is None else Cursor(since=start, not_before=start)

    def _store(
        self, feed: FeedRecord, findings: Findings, not_before: float, *, is_first: bool
    ) -> None:
        """Store events together with the cursor that covers them."""
        db = self.db
        now = time.time()
        past = []
        news = []
        for found in findings.events:
            event = replace(found, is_polled=True)
            if is_first or (event.happened and event.happened < not_before):
                past.append(event)
            else:
                news.append(self._with_privacy(feed.repo_id, event))
        if not self.is_identified and any(is_unheard(db, feed.repo_id, each) for each in news):
            confirm_identity(self.client, self.project)
            self.is_identified = True
        cursor = json.encode(
            replace(findings.cursor, not_before=not_before, with_token=self.client.has_token)
        )

        with transaction(db, durable=bool(news)):
            for event in past:
                note_as_past(db, feed.repo_id, event)
            stored = 0
            for event in news:
                if store_activity(db, self.config, self.repo, feed.repo_id, event, now):
                    stored += 1
            feeds.move_cursor(db, feed.repo_id, feed.name, cursor)
            if stored:
                feeds.note_news(db, feed.repo_id, feed.name, now)
            if findings.is_unfinished:
                feeds.make_urgent(db, feed.repo_id, [feed.name])
        self.done.events += stored

    def _with_privacy(self, repo_id: int, event: Activity) -> Activity:
        """Mark an event as confidential if only our token may read it."""
        if not self.client.has_token or event.confidential:
            return event
        if publication.visibility_of(self.db, repo_id).state == "private":
            return replace(event, confidential=True)
        if not is_unheard(self.db, repo_id, event):  # it is dropped, so nobody is asked about it
            return event
        access = self._access_to(repo_id, event)
        signed_in_will_do = isinstance(self.repo, DiscoveredRepo) and self.repo.signed_in_is_public
        is_public = access == "anyone" or (access == "hidden" and signed_in_will_do)
        return event if is_public else replace(event, confidential=True)

    def _access_to(self, repo_id: int, event: Activity) -> Access:
        """Find out, once for each kind, who can read it. A kind for members is closed at once."""
        if event.kind not in self.access:
            access: Access = "anyone"
            if not git_shows_talk_is_open(self.config, self.db, self.project):
                access = POLLERS[self.project.forge].talk_access(self.client, self.project, event)
            self.access[event.kind] = access
            feeds.note_members_only(self.db, repo_id, event.kind, members_only=access == "members")
            if access == "members":
                publication.close_talk(self.db, repo_id, event.kind)
        return self.access[event.kind]
