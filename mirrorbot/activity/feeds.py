"""Which feeds of its forge a repository is polled for. A feed is one kind of thing to ask."""

import time

from mirrorbot.config import Config, Repo
from mirrorbot.config.routes import EVENTS
from mirrorbot.forge_events import Activity
from mirrorbot.forges.projects import Project, project_of
from mirrorbot.model import AsfSettings
from mirrorbot.routing.rules import asf_events, rules_for
from mirrorbot.store import feeds, repos
from mirrorbot.store.database import Database

TOPICS = "topics"  # issues and pull requests, with their comments and reviews
RUNS = "runs"
_PUSH_EVENTS = ("commits", "tags")

# For each forge: its feeds, and the words of routes' `events` that each one serves.
FEEDS: dict[str, dict[str, tuple[str, ...]]] = {
    "github": {
        TOPICS: ("issues", "pull-requests", "comments"),
        "commit comments": ("comments",),
        "discussions": ("discussions",),
        "releases": ("releases",),
        RUNS: ("jobs",),
    },
    "gitlab": {
        TOPICS: ("issues", "pull-requests", "comments"),
        "releases": ("releases",),
        RUNS: ("jobs",),
    },
    "gitea": {
        TOPICS: ("issues", "pull-requests", "comments"),
        "releases": ("releases",),
        RUNS: ("jobs",),
    },
}


def feed_in_words(name: str) -> str:
    """Return what the operator calls the things in a feed."""
    return {TOPICS: "issues and pull requests", RUNS: "CI runs"}.get(name, name)


def wanted_events(config: Config, repo: Repo, settings: AsfSettings) -> frozenset[str]:
    """Return the kinds of activity that a route or the .asf.yaml asks of a repository."""
    wanted: set[str] = set()
    for rule in rules_for(config, repo):
        if not rule.excluded:
            wanted.update(event for event in EVENTS if rule.route.takes(event))
    wanted.update(asf_events(repo, settings))
    if wants_labellings(config, repo):
        from mirrorbot.forges.polling import LABELLINGS  # slow to import

        wanted.add(LABELLINGS)
    return frozenset(wanted.difference(_PUSH_EVENTS))


def wants_labellings(config: Config, repo: Repo) -> bool:
    """Whether a route with `labels` applies to a repository."""
    return any(rule.route.labels and not rule.excluded for rule in rules_for(config, repo))


def feeds_for(project: Project, wanted: frozenset[str]) -> list[str]:
    """Return the names of the project's feeds that serve any of the wanted words."""
    return [name for name, events in FEEDS[project.forge].items() if not wanted.isdisjoint(events)]


def follow_config(config: Config, db: Database, ids: dict[str, int]) -> dict[str, Project]:
    """Store which feeds are wanted, and return the project of each repository that has any.

    `ids` has the record's id for each name. A repository that has left the config or its forge's
    listing keeps its feeds as long as it has a mirror, so that it catches up if it returns.
    """
    may_be_wanted = any(set(route.events).difference(_PUSH_EVENTS) for route in config.routes)
    candidates = [repo for repo in config.repos if may_be_wanted or repo.asf_yaml]
    asf_settings = repos.asf_settings(db) if candidates else {}
    projects = {}
    wanted = set()
    for repo in candidates:
        project = project_of(config, repo)
        repo_id = ids.get(repo.name)
        if not project or not repo_id:
            continue
        events = wanted_events(config, repo, asf_settings.get(repo_id, AsfSettings()))
        for name in feeds_for(project, events):
            wanted.add((repo_id, name))
            projects[repo.name] = project
    configured = {ids[repo.name] for repo in config.repos if repo.name in ids}
    deleted = {
        repo_id
        for repo_id, name in feeds.repos_with_feeds(db).items()
        if repo_id not in configured and not config.mirror_path(name).exists()
    }
    feeds.set_wanted(db, configured | deleted, wanted, time.time())
    return projects


def has_cursor_for(config: Config, db: Database, repo: Repo, repo_id: int, event: Activity) -> bool:
    """Whether the feed that shows such events has been read before, and so will be read on."""
    project = project_of(config, repo)
    if not project:
        return False
    names = feeds_for(project, frozenset([event.routed_as]))
    return any(feeds.cursor(db, repo_id, name) for name in names)
