"""The front page, which lists the public mirrors."""

from collections import Counter

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.store import overviews, pushes, repos
from mirrorbot.store.database import Database
from mirrorbot.web.messages import PageRequest, Reply
from mirrorbot.web.pages.censor import public_address
from mirrorbot.web.pages.rendering import render
from mirrorbot.web.pages.states import LABELS, States
from mirrorbot.web.paging import Paging

_PAGE_SIZE = 50
_LONGEST_SEARCH = 200


def front_page(config: Config, db: Database, request: PageRequest) -> Reply:
    """List the public mirrors that match `?q=` and `?state=`, with those in trouble first."""
    search = request.query.get("q", "").strip()[:_LONGEST_SEARCH]
    chosen_label = request.query.get("state")
    if chosen_label not in LABELS:
        chosen_label = None
    states = States(config, db)
    public = publication.public_repos(db, config, Outlet.PAGES)
    matching = _matching(public, search)
    overview_of = overviews.by_name(db)
    labels = {repo.name: states.labels(repo, overview_of[repo.name]) for repo in matching}
    counts = Counter(label for each in labels.values() for label in each)

    listed = [repo for repo in matching if not chosen_label or chosen_label in labels[repo.name]]
    listed.sort(key=lambda repo: LABELS.index(labels[repo.name][0]))
    paging = Paging.of(request, _PAGE_SIZE, len(listed))
    body = render(
        request,
        "front.html",
        rows=[_row(db, repo, overview_of[repo.name].id, states) for repo in listed[paging.window]],
        paging=paging,
        total=len(matching),
        search=search,
        chosen_label=chosen_label,
        counts={label: counts[label] for label in LABELS if counts[label]},
        problems=states.general_problems(public),
    )
    return Reply(body)


def _matching(public: list[Repo], search: str) -> list[Repo]:
    """Return the mirrors that have each word in their name, or in their upstream as it is shown."""
    words = search.lower().split()
    if not words:
        return public
    found = []
    for repo in public:
        text = f"{repo.name} {public_address(repo.upstream) or ''}".lower()
        if all(word in text for word in words):
            found.append(repo)
    return found


def _row(db: Database, repo: Repo, repo_id: int, states: States) -> dict[str, object]:
    record = repos.with_id(db, repo_id)
    return {
        "name": repo.name,
        "upstream": public_address(repo.upstream),
        "state": states.of(repo, record),
        "synced": record.last_success,
        "pushed": pushes.last_time(db, repo_id),
    }
