"""Says what discovery does with each repository that a forge has listed, and why."""

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.config import Config
from mirrorbot.config.discover import Discover, DiscoveredRepo
from mirrorbot.config.values import Strings
from mirrorbot.fleet import strangers
from mirrorbot.fleet.discovery import passes_patterns
from mirrorbot.fleet.survey import Fleet
from mirrorbot.model import ListedRepo
from mirrorbot.store import discovered
from mirrorbot.store.database import Database
from mirrorbot.util.urls import parse_url


class Preview(Struct):
    """What becomes of the repositories of one `[[discover]]`."""

    public: list[str] = field(default_factory=list)  # the names of their mirrors
    why_private: dict[str, str] = field(default_factory=dict)  # a private mirror's name -> reason
    skipped: dict[str, str] = field(default_factory=dict)  # path on the forge, or name -> reason
    sample: DiscoveredRepo | None = None  # the first that a sync would fetch


def preview(fleet: Fleet, db: Database, source: Discover) -> Preview:
    """Sort the stored listing of a source by what a sync would do with each repository."""
    result, taken = Preview(), set()
    for repo in fleet.config.repos:
        if not isinstance(repo, DiscoveredRepo) or repo.source != source.key:
            continue
        taken.add(repo.forge_id)
        visibility = fleet.visibilities[repo.name]
        if visibility.state == "undecided":
            result.skipped[repo.name] = "it waits until the forge tells whether it is public"
            continue
        if repo.private:
            result.why_private[repo.name] = visibility.reason or "the config says so"
        else:
            result.public.append(repo.name)
        if not result.sample and not repo.wiki_of:
            result.sample = repo

    names_by_upstream = {repo.upstream.identity: repo.name for repo in fleet.config.repos}
    for found in discovered.all_of(db, source.key):
        listed = found.listed
        if listed.id not in taken:
            why = _why_unwanted(fleet.config, source, listed)
            result.skipped[listed.path] = why or _why_left_over(source, listed, names_by_upstream)
    return result


def _why_unwanted(config: Config, source: Discover, listed: ListedRepo) -> str | None:
    """Name the key that leaves a repository out, or say why the forge cannot hand it out."""
    as_no_fork = replace(listed, fork=False)
    if not passes_patterns(source, as_no_fork):
        is_included = passes_patterns(replace(source, exclude=Strings()), as_no_fork)
        return "exclude matches it" if is_included else "include does not match it"
    if listed.fork and not source.include_forks:
        return "it is a fork, and include_forks is not set"
    if listed.archived and not source.include_archived:
        return "it is archived, and include_archived is not set"
    closed = strangers.why_closed(config, source, listed)
    if closed and not source.include_private:
        return f"{closed}, and include_private is not set"
    return listed.unusable


def _why_left_over(
    source: Discover, listed: ListedRepo, names_by_upstream: dict[tuple[str, tuple[str, ...]], str]
) -> str:
    """Say why a wanted repository has got no mirror from this source."""
    try:
        url = parse_url((listed.ssh_url if source.clone_with == "ssh" else listed.clone_url) or "")
    except ValueError as error:
        return f"its URL {error}"
    other = names_by_upstream.get(url.identity)
    if other:
        return f"another table mirrors it, as {other}"
    return "another repository has its name, or its name or URL cannot be used"
