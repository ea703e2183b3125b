"""Defines what a job in a worker hands back. A job reports its failure and does not raise it."""

import logging
import traceback
from dataclasses import dataclass, field
from pathlib import Path

import pygit2

from mirrorbot.errors import (
    DistrustError,
    MirrorbotError,
    NoLongerPublicError,
    OutdatedError,
    RateLimitedError,
)
from mirrorbot.model import Mail
from mirrorbot.util.logs import printable
from mirrorbot.util.text import count

log = logging.getLogger(__name__)


@dataclass(slots=True)
class RepoResult:
    """What one job did for one repository. `mirrorbot.sync` returns these."""

    name: str
    error: str | None = None
    held: str | None = None  # what is held, and why
    downstream: str | None = None  # set if this is about a push to that URL
    first_sync: bool = False
    left_to_another: bool = False  # another process was already waiting to do it
    worker_lost: bool = False  # killed at its deadline, or by the system
    mostly_done: bool = False  # the error is no reason to try less often
    distrusted: bool = False  # a server refused its password, or the like
    paused: bool = False
    stranger_refused: bool = False  # so it may have turned private
    outdated: bool = False  # its name or visibility has changed since the job was made
    upkeep_due: bool = False
    activity_waits: bool = False  # events of its forge are stored, and not yet mailed
    wants_sync: bool = False  # one of them needs commits that may not be fetched yet
    wants_poll: bool = False  # one of them waits for a poll of its topics
    again_in: float | None = None  # seconds after which the job has more to do
    requests: int = 0  # to a forge's API
    updates: int = 0
    mails: int = 0
    expired: int = 0  # kept tips
    warnings: list[str] = field(default_factory=list)
    previews: list[Mail] = field(default_factory=list)  # the mail of a dry run
    forks_due: list[str] = field(default_factory=list)  # for upkeep, since their pool is rebuilt

    def fail(self, error: Exception) -> None:
        """Note the error that has ended the job."""
        if isinstance(error, OutdatedError):
            self.outdated = True
            return
        self.error = in_words(error)
        self.stranger_refused = isinstance(error, NoLongerPublicError)
        self.distrusted = isinstance(error, DistrustError)
        self.mostly_done |= isinstance(error, RateLimitedError)  # the host's wait is the back-off

    def include(self, other: "RepoResult") -> None:
        """Add what another job did for the same repository, as far as reports show it."""
        self.error = self.error or other.error
        self.held = self.held or other.held
        self.mails += other.mails
        self.warnings += other.warnings
        self.previews += other.previews

    @property
    def ok(self) -> bool:
        """Whether nothing has failed and nothing is held."""
        return not self.error and not self.held

    @property
    def news(self) -> str | None:
        """Say in one line what was done, or return None if nothing was."""
        refs = count(self.updates, "ref")
        if self.left_to_another:
            return f"{self.name}: left to another run, which is already waiting for it"
        if self.outdated:
            return f"{self.name}: left to the next run, since its name or privacy has just changed"
        if self.first_sync and self.ok and not self.mails:
            return f"{self.name}: mirrored {refs}; the first sync sends no mail"
        if self.updates and self.downstream:
            return f"{self.name}: {refs} pushed to {self.downstream}"
        if self.updates:
            return f"{self.name}: {refs} changed, {count(self.mails, 'mail')}"
        if self.expired:
            return f"{self.name}: {count(self.expired, 'kept tip')} expired"
        return None

    def log(self) -> "RepoResult":
        """Log the warnings, the hold and the error, and return the result itself."""
        about = {"repo": self.name}
        for warning in self.warnings:
            log.warning("%s: %s", self.name, warning, extra=about | {"event": "warning"})
        if self.held:
            log.error("%s: %s", self.name, self.held, extra=about | {"event": "held"})
        if self.error:
            log.error("%s: %s", self.name, self.error, extra=about | {"event": "failed"})
        return self


def in_words(error: Exception) -> str:
    """Return an error's text for the operator. An unexpected one also says where it arose."""
    if isinstance(error, MirrorbotError | OSError | pygit2.GitError):
        return printable(error)
    place = traceback.extract_tb(error.__traceback__)[-1]  # a bug
    return printable(f"{error!r} in {Path(place.filename).name}:{place.lineno}")
