"""A mirror's state and problems, as far as anybody may see them."""

import shlex
import time

from msgspec import Struct

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.fleet.liveness import daemon_liveness
from mirrorbot.fleet.problems import (
    HEADLINES,
    Problem,
    general_problems,
    is_overdue,
    repo_problems,
    source_problems,
)
from mirrorbot.fleet.status import RepoStatus, Troubles, repo_status, repo_warnings
from mirrorbot.publication import Visibility
from mirrorbot.store import overviews, repos
from mirrorbot.store.database import Database
from mirrorbot.store.overviews import Overview
from mirrorbot.store.repos import RepoRecord
from mirrorbot.web.pages.censor import PrivateNames, censored, without_paths

# A mirror has one or more of these. "troubled" stands for each problem that has no label.
LABELS = ("failing", "held", "paused", "stale", "troubled", "new", "ok")

# Whether a cause is shown depends on its kind. One that is in none of these lists never is,
# since it may name recipients, quote a program's output, or the like.
_OWN_WORDS = ("stale", "held", "flood", "lfs-off")  # they quote nothing but public refs
# These quote other programs, and so are shown only if they have no private name.
_QUOTING = ("daemon", "discovery", "skipped")
# So are these, and only if the mirror has no objects from a private time.
_QUOTING_THE_MIRROR = ("failing", "damaged", "lfs")
# So are these, and only if the repository has never been private.
_QUOTING_THE_PAST = ("downstream", "forge", "head", "moved", "asf-yaml")
_NOT_MENTIONED = ("mail-withheld", "config")  # they would tell that something has turned private

# A warning of another kind repeats a problem, or is only for private repositories.
_WARNING_HEADLINES = {
    "mail": "Its last mail could not be made as usual",
    "skipped": "Something upstream is not mirrored",
    "moved": "Its upstream has moved",
    "asf-yaml": "Its .asf.yaml is not wholly followed",
    "lfs-off": "Its LFS files are not mirrored",
    "head": "A downstream has no default branch",
    "foreign": "A downstream has refs of its own",
}


class ShownProblem(Struct, frozen=True):
    """A problem, a pause or a warning, with all that could be private taken out."""

    kind: str
    headline: str
    cause: str | None  # None: it could be private
    remedy: str | None = None  # a warning has it in its cause, if it needs one
    command: str | None = None  # what tells all, if something is left out here


class MirrorState(Struct, frozen=True):
    """How one mirror stands, for its page and its row on the front page."""

    labels: list[str]
    status: RepoStatus  # its texts are not for the public
    problems: list[ShownProblem]
    warnings: list[ShownProblem]


class States:
    """Reads the states of any number of mirrors, at one moment."""

    def __init__(self, config: Config, db: Database) -> None:
        self._config = config
        self._db = db
        self._now = time.time()
        self._daemon = daemon_liveness(config, db)
        self._troubles = Troubles.read(db)
        self._ids_in_trouble = self._troubles.repo_ids()
        self._private_names = PrivateNames(db)

    def labels(self, repo: Repo, overview: Overview) -> list[str]:
        """Return a mirror's labels, the gravest first. That is quick enough for all mirrors."""
        troubles = self._troubles
        may_be_in_trouble = overview.id in self._ids_in_trouble or overview.lacks_lfs_objects
        pause = troubles.pauses.strongest(overview.id)
        is_syncing = not pause or pause.scope != "all"
        labels = []
        if overview.is_failing or (
            may_be_in_trouble and self._has_failing_downstream(repo, overview.id)
        ):
            labels.append("failing")
        if overview.id in troubles.holds:
            labels.append("held")
        if pause:
            labels.append("paused")
        if (
            is_syncing
            and not overview.is_failing
            and is_overdue(repo, overview.last_attempt, self._now)
        ):
            labels.append("stale")
        if labels:
            return labels
        if may_be_in_trouble and self._problems(repo, repos.with_id(self._db, overview.id)):
            return ["troubled"]
        return ["ok" if overview.has_synced else "new"]

    def _has_failing_downstream(self, repo: Repo, repo_id: int) -> bool:
        pushes = (self._troubles.pushes.get((repo_id, url.clean)) for url in repo.downstreams)
        return any(push and push.error for push in pushes)

    def _problems(self, repo: Repo, record: RepoRecord) -> list[Problem]:
        return repo_problems(self._config, repo, record, self._troubles, self._daemon)

    def of(self, repo: Repo, record: RepoRecord) -> MirrorState:
        """Read the whole state of a public mirror."""
        visibility = publication.visibility_of(self._db, record.id)
        problems = [self._shown(each, repo, visibility) for each in self._problems(repo, record)]
        warnings = [
            self._shown(Problem(each.kind, each.text, ""), repo, visibility)
            for each in repo_warnings(repo, record, self._troubles)
            if each.kind in _WARNING_HEADLINES
        ]
        return MirrorState(
            labels=self.labels(repo, overviews.of_record(record)),
            status=repo_status(self._config, repo, record, self._troubles),
            problems=_distinct(problems + self._pauses(repo, record)),
            warnings=_distinct(warnings),
        )

    def _pauses(self, repo: Repo, record: RepoRecord) -> list[ShownProblem]:
        """Tell of the operator's pauses, but never their reasons."""
        remedy = f"run `mirrorbot resume {shlex.quote(repo.name)}`"
        shown = []
        for pause in self._troubles.pauses.of(record.id):
            if pause.cause != "operator":
                continue
            if pause.scope == "all":
                headline, effect = "Paused", "it does not follow upstream"
            else:
                headline, effect = "Mail is paused", "it follows upstream, and its mail waits"
            cause = f"the operator has paused it, so {effect}; the reason is not published"
            shown.append(ShownProblem("paused", headline, cause, remedy, _status_command(repo)))
        return shown

    def discovery_problems(self, repo: Repo) -> list[ShownProblem]:
        """Return the problems of the listing in which a public mirror was found."""
        key = repo.source if isinstance(repo, DiscoveredRepo) else None
        return [
            self._shown(problem)
            for source in self._config.discover
            if source.key == key
            for problem in source_problems(source, self._db, self._daemon)
        ]

    def general_problems(self, public: list[Repo]) -> list[ShownProblem]:
        """Return the problems that are not those of one mirror. `public` are all public mirrors."""
        # An owner with no public mirror may itself be a secret.
        keys = {repo.source for repo in public if isinstance(repo, DiscoveredRepo)}
        of_secret_owners = [
            problem
            for source in self._config.discover
            if source.key not in keys
            for problem in source_problems(source, self._db, self._daemon)
        ]
        shown = [
            self._shown(problem, is_secret=problem in of_secret_owners)
            for problem in general_problems(self._config, self._db, self._daemon)
            if problem.kind not in _NOT_MENTIONED
        ]
        return _distinct(shown)

    def _shown(
        self,
        problem: Problem,
        repo: Repo | None = None,
        visibility: Visibility | None = None,
        *,
        is_secret: bool = False,
    ) -> ShownProblem:
        """Make a problem fit for the public. A general one has no `repo` and no `visibility`."""
        uncensored = problem.cause.removeprefix("held: ")  # the headline says that already
        cause = None
        if not is_secret and self._may_show_cause(problem, repo, visibility):
            cause = censored(uncensored, self._config, repo)
        return ShownProblem(
            kind=problem.kind,
            headline=HEADLINES.get(problem.kind) or _WARNING_HEADLINES[problem.kind],
            cause=cause,
            remedy=without_paths(problem.remedy, self._config, repo) or None,
            command=None if cause == uncensored else _status_command(repo),
        )

    def _may_show_cause(
        self, problem: Problem, repo: Repo | None, visibility: Visibility | None
    ) -> bool:
        """Whether the public may read a problem's cause, once that is censored."""
        if problem.kind in _OWN_WORDS:
            return True
        kinds = [*_QUOTING]
        if visibility and not visibility.has_private_objects:
            kinds += _QUOTING_THE_MIRROR
        if visibility and not visibility.period:  # it has never been private
            kinds += _QUOTING_THE_PAST
        if problem.kind not in kinds:
            return False
        return not self._private_names.are_in(censored(problem.cause, self._config, repo), repo)


def _status_command(repo: Repo | None) -> str:
    return f"mirrorbot status {shlex.quote(repo.name)}" if repo else "mirrorbot status --check"


def _distinct(problems: list[ShownProblem]) -> list[ShownProblem]:
    """Drop the repeats, which arise where the causes are left out."""
    return list(dict.fromkeys(problems))
