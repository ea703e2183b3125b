"""Decides whether a discovered repository is public on its forge.

It is public if a *stranger*, someone who is not logged in, can read it.
"""

import time
import zlib
from collections.abc import Container
from contextlib import suppress

from msgspec.structs import replace

from mirrorbot.config import Config, Repo
from mirrorbot.config.credentials import credential_for
from mirrorbot.config.discover import Discover, DiscoveredRepo
from mirrorbot.errors import NoLongerPublicError, RateLimitedError, RemoteError
from mirrorbot.forges.projects import project_of
from mirrorbot.model import NO_ACCESS, ListedRepo
from mirrorbot.store.database import Database, opened
from mirrorbot.store.hosts import HostWaits
from mirrorbot.util.timing import is_recent
from mirrorbot.util.urls import parse_url

_DAY = 86400
_REFUSAL_KEPT_FOR = 3600
_TRUSTED_FOR = 2 * _DAY  # how long "readable" holds while the forge gives no new answer
_MOST_DAILY_TURNS = 300  # daily checks in one listing; after a long stop, all are due at once
_IDENTITY_WAIT = 3  # seconds for which a sync waits for the API
_ASKED_AT_ONCE = 6
_MOST_UNANSWERED = 12  # after so many checks without an answer, the rest wait for later


def may_see_more(config: Config, source: Discover) -> bool:
    """Whether our login may show more of this source than a stranger sees."""
    if source.manifest:
        servers = (each.url for each in config.credentials if each.logs_in)
        return any(url.host == source.home.host for url in servers)
    return source.clone_with == "ssh" or any(each.logs_in for each in config.credentials)


def needs_asking(config: Config, source: Discover, listed: ListedRepo) -> bool:
    """Whether only a stranger's request can show that a listed repository is public."""
    return not _is_on_github_com(source, listed) and _may_only_seem_public(config, source, listed)


def is_told_by_api(config: Config, source: Discover, listed: ListedRepo) -> bool:
    """Whether the API is asked, in a stranger's place, if a repository is still public."""
    return _is_on_github_com(source, listed) and _may_only_seem_public(config, source, listed)


def _is_on_github_com(source: Discover, listed: ListedRepo) -> bool:
    """Tell whether a repository is on github.com itself.

    There the API is right about what is public, while strangers are refused at random.
    A company's own GitHub differs: it can be closed to strangers as a whole.
    """
    is_its_api = source.forge == "github" and source.api.host == "api.github.com"
    return is_its_api and listed.clone_url.startswith("https://github.com/")


def _may_only_seem_public(config: Config, source: Discover, listed: ListedRepo) -> bool:
    """Whether we may see more of it than a stranger, and the forge does not say so."""
    if listed.private or listed.only_for or source.signed_in_is_public or source.private:
        return False
    if not may_see_more(config, source):
        return False
    places = [source.home]
    with suppress(ValueError):
        places.append(parse_url(listed.clone_url))
    logins = (credential_for(config.credentials, place) for place in places)
    return source.clone_with == "ssh" or any(each and each.logs_in for each in logins)


def is_private(config: Config, source: Discover, listed: ListedRepo) -> bool:
    """Tell whether a repository counts as private, as it does while a needed check is missing."""
    if source.signed_in_is_public and listed.only_for == "signed in":
        return False
    if listed.private or listed.only_for:
        return True
    return needs_asking(config, source, listed) and not listed.readable


def is_unasked(config: Config, source: Discover, listed: ListedRepo) -> bool:
    """Tell whether a repository still waits for its first check as a stranger."""
    return listed.asked is None and needs_asking(config, source, listed)


def due_for_asking(repos: list[ListedRepo], now: float) -> list[ListedRepo]:
    """Choose those that a stranger is to ask about now, the ones without any answer first.

    A public one is asked about once a day, at a time of its own, so that few are due together.
    """
    due = []
    daily = []
    for listed in repos:
        counts_for = _TRUSTED_FOR if listed.readable else _REFUSAL_KEPT_FOR
        if listed.readable is None or not is_recent(listed.asked, counts_for, now):
            due.append(listed)
        elif listed.readable and not is_recent(listed.asked, _since_its_turn(listed, now), now):
            daily.append(listed)
    due.sort(key=lambda each: each.readable is not None)
    daily.sort(key=lambda each: each.asked or 0)
    return due + daily[:_MOST_DAILY_TURNS]


def _since_its_turn(listed: ListedRepo, now: float) -> float:
    """Return the seconds since a repository's own time of day."""
    return (now - zlib.crc32(str(listed.id).encode())) % _DAY


def with_answers(
    config: Config, db: Database, source: Discover, repos: list[ListedRepo], known: Container[int]
) -> list[ListedRepo]:
    """Return `repos`, after checking as a stranger those whose answer is missing or old.

    `known` has the ids of those that an earlier listing had.
    """
    stranger = _Stranger(config, known, is_rehearsal=db.is_in_memory)
    askable = [each for each in repos if needs_asking(config, source, each) and not each.unusable]
    due = due_for_asking(askable, stranger.began)
    answered = stranger.ask_about(due)
    has_one_closed = any(each.readable and not answered[each.id].readable for each in due)
    if has_one_closed:  # then perhaps the whole site has
        other_public = [each for each in askable if each.readable and each.id not in answered]
        answered |= stranger.ask_about(other_public)
    return [answered.get(each.id, each) for each in repos]


class _Stranger:
    """Asks, without a login, whether the repositories of one listing can be read."""

    def __init__(self, config: Config, known: Container[int], *, is_rehearsal: bool) -> None:
        self.began = time.time()
        self._config = config
        self._known = known
        self._is_rehearsal = is_rehearsal
        self._unanswered: list[int] = []  # ids; threads can append to a list without a lock
        self._has_met_limit = False

    def ask_about(self, repos: list[ListedRepo]) -> dict[int, ListedRepo]:
        """Ask about several repositories at a time, and return each by its id, with its answer."""
        from concurrent.futures import ThreadPoolExecutor  # slow to import

        with ThreadPoolExecutor(_ASKED_AT_ONCE) as threads:
            return {each.id: each for each in threads.map(self._with_answer, repos)}

    def _with_answer(self, listed: ListedRepo) -> ListedRepo:
        """Return a repository with a new answer. Without a clear one, the last one stands."""
        answer = self._can_read(listed)
        if answer is not None:
            return replace(listed, readable=answer, asked=self.began)
        self._unanswered.append(listed.id)
        # An outage makes no known repository private, even one from before there were answers.
        # A limit makes nothing private at all: a new repository then stays undecided.
        if listed.id in self._known or self._has_met_limit:
            return listed
        # This counts as asked long ago, so it is private and not undecided, and is due again.
        return replace(listed, asked=0)

    def _can_read(self, listed: ListedRepo) -> bool | None:
        """Return the server's answer, or None if it is unclear or too many were."""
        from mirrorbot.remote.stranger import can_read  # slow to import

        if len(self._unanswered) >= _MOST_UNANSWERED:
            return None
        # Each thread needs its own connection. A rehearsal leaves the disk alone.
        with opened(self._config.data_dir, read_only=self._is_rehearsal) as db:
            try:
                url = parse_url(listed.clone_url)
                return can_read(url, self._config.credentials, HostWaits(db))
            except RateLimitedError:
                self._has_met_limit = True
                return None
            except ValueError:  # the forge has listed something that is no URL
                return None


def with_access(
    config: Config, db: Database, source: Discover, listed: ListedRepo, old: ListedRepo | None
) -> ListedRepo:
    """Try a repository that the listing calls closed to our token, which may read it even so.

    Without an answer, what was found for the `old` entry stands.
    """
    if listed.unusable != NO_ACCESS or not source.include_private:
        return listed
    from mirrorbot.remote.stranger import can_read  # slow to import

    answer = None
    with suppress(RateLimitedError):
        url = parse_url(listed.clone_url)
        answer = can_read(url, config.credentials, HostWaits(db), logging_in=True)
    if answer is None:
        answer = not old or old.unusable != NO_ACCESS
    return replace(listed, unusable=None) if answer else listed


def confirm_public(config: Config, db: Database, repo: Repo) -> None:
    """Raise an error unless a stranger can still read a repository that counts as public.

    Call it before anything new is published. It costs two requests for a push, and none for a poll.
    """
    if not isinstance(repo, DiscoveredRepo) or not repo.public_at or repo.private:
        return
    from mirrorbot.remote.stranger import can_read  # slow to import

    answer = None
    with suppress(RateLimitedError):
        answer = can_read(repo.public_at, config.credentials, HostWaits(db))
    if answer is None and time.time() - repo.confirmed > _TRUSTED_FOR:
        raise RemoteError("the forge does not tell whether a stranger can still read it")
    if answer is False:
        raise NoLongerPublicError(
            "a stranger can no longer read it, so it waits for the next listing"
        )


def confirm_public_by_api(config: Config, db: Database, repo: Repo) -> None:
    """Raise NoLongerPublicError if the API, where it speaks for strangers, calls it private."""
    if isinstance(repo, DiscoveredRepo) and repo.public_by_api and not repo.private:
        confirm_same_repository(config, db, repo)


def confirm_same_repository(config: Config, db: Database, repo: Repo) -> None:
    """Raise NoLongerPublicError if a discovered repository's name has passed to another.

    Where the API speaks for strangers, the same request tells whether it has turned private.
    """
    if not isinstance(repo, DiscoveredRepo):
        return
    must_be_public = repo.public_by_api and not repo.private
    if must_be_public:  # no setting turns this off, and a wiki goes by its repository
        repo = replace(repo, poll_forge=True, wiki_of=None)
    project = project_of(config, repo)
    if project:
        from mirrorbot.forges.client import Client  # both are slow to import
        from mirrorbot.forges.identity import confirm_identity

        with Client(db, project.api, seconds=_IDENTITY_WAIT) as client:
            confirm_identity(client, project, must_be_public=must_be_public)


def why_closed(config: Config, source: Discover, listed: ListedRepo) -> str | None:
    """Return why a repository is private on its forge. None if it is public or undecided."""
    if is_private(config, source, listed) and not is_unasked(config, source, listed):
        return why_private(listed)
    return None


def why_private(listed: ListedRepo) -> str:
    """Return the reason to show for a repository that counts as private."""
    if listed.only_for:
        who = "its members" if listed.only_for == "members" else "those who are signed in"
        return f"only {who} can read its code"
    if listed.private:
        return "the forge calls it private"
    if listed.readable is None:
        return "the forge gives no clear answer whether a stranger can read it"
    return "a stranger cannot read its code"
