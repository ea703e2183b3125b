"""A mirror's own page, and its feed."""

import shlex
import time
import uuid
from urllib.parse import quote

from mirrorbot.fleet.problems import HEADLINES
from mirrorbot.model import BRANCHES, TAGS, short_name
from mirrorbot.store import pushes
from mirrorbot.web.messages import Reply
from mirrorbot.web.pages.censor import public_address
from mirrorbot.web.pages.rendering import page
from mirrorbot.web.pages.states import ShownProblem, States
from mirrorbot.web.paging import Paging
from mirrorbot.web.reading.published import PublicMirror

_PUSHES_ON_A_PAGE = 25
_PUSHES_IN_THE_FEED = 50
_REFS_BESIDE_PUSHES = 10
_REFS_ON_A_PAGE = 200
_REFS_SUGGESTED = 300  # of each kind
_MOST_SORTED_BY_TIME = 2000  # more refs are sorted by name, which reads no object
_DAYS_IN_THE_CHART = 60
_DAY = 86400
_REF_PREFIXES = {"branches": BRANCHES, "tags": TAGS}


def mirror_page(mirror: PublicMirror) -> Reply:
    """Show a mirror's state, pushes and newest refs. `?all=` shows all branches or all tags."""
    kind = mirror.request.query.get("all", "")
    if kind in _REF_PREFIXES:
        return _refs_page(mirror, kind)
    db = mirror.db
    record = mirror.record
    paging = Paging.of(mirror.request, _PUSHES_ON_A_PAGE, pushes.count(db, record.id))
    refs = {kind: _sorted_refs(mirror, kind) for kind in _REF_PREFIXES}
    ref_lists = [_ref_list(mirror, kind, refs[kind], slice(_REFS_BESIDE_PUSHES)) for kind in refs]
    states = States(mirror.config, db)
    state = states.of(mirror.repo, record)
    problems = state.problems + states.discovery_problems(mirror.repo)
    if not record.damage:
        problems += _unchecked_damage(mirror, refs["branches"] + refs["tags"])
    addresses = map(public_address, mirror.repo.downstreams)
    return page(
        mirror,
        "mirror.html",
        state=state,
        problems=problems,
        never_synced=record.never_synced,
        downstreams=list(zip(addresses, state.status.downstreams, strict=True)),
        public_url=mirror.clone_url,
        description=mirror.repo.description,
        default=_default_branch_link(mirror),
        ref_lists=ref_lists,
        pushes=pushes.newest(db, record.id, _PUSHES_ON_A_PAGE, skip=paging.start),
        paging=paging,
        activity=_pushes_per_day(mirror),
    )


def _unchecked_damage(mirror: PublicMirror, refs: list[str]) -> list[ShownProblem]:
    """Tell of refs that cannot be read, which the weekly check has yet to find."""
    unreadable = [ref for ref in refs[:_MOST_SORTED_BY_TIME] if not mirror.is_readable(ref)]
    if not unreadable:
        return []
    more = f" and {len(unreadable) - 1:,} more" if len(unreadable) > 1 else ""
    cause = f"{unreadable[0]}{more} cannot be read"
    command = f"mirrorbot maintain {shlex.quote(mirror.repo.name)}"
    remedy = f"run `{command}`, which checks the mirror and tells what to do"
    return [ShownProblem("damaged", HEADLINES["damaged"], cause, remedy)]


def _refs_page(mirror: PublicMirror, kind: str) -> Reply:
    refs = _sorted_refs(mirror, kind)
    paging = Paging.of(mirror.request, _REFS_ON_A_PAGE, len(refs))
    listed = _ref_list(mirror, kind, refs, paging.window)
    suggestions = suggested_revisions(mirror)
    return page(mirror, "refs.html", refs=listed, paging=paging, suggestions=suggestions)


def suggested_revisions(mirror: PublicMirror) -> list[str]:
    """List the names that a form offers: those of the newest branches and tags."""
    return [
        mirror.link_name(ref)
        for kind in _REF_PREFIXES
        for ref in _sorted_refs(mirror, kind)[:_REFS_SUGGESTED]
    ]


def _pushes_per_day(mirror: PublicMirror) -> list[tuple[int, int]]:
    """Return the start of each day in the chart, and the number of its pushes."""
    today = int(time.time() // _DAY)
    first_day = today - _DAYS_IN_THE_CHART + 1
    per_day = pushes.per_day(mirror.db, mirror.record.id, first_day * _DAY)
    return [(day * _DAY, per_day.get(day, 0)) for day in range(first_day, today + 1)]


def _sorted_refs(mirror: PublicMirror, kind: str) -> list[str]:
    """List the branches or the tags: the default branch first, and then the newest."""
    refs = [ref for ref in mirror.refs if ref.startswith(_REF_PREFIXES[kind])]
    refs.sort(reverse=(kind == "tags"))
    if len(refs) <= _MOST_SORTED_BY_TIME:
        refs.sort(key=lambda ref: mirror.time_of(ref) or 0, reverse=True)
    refs.sort(key=lambda ref: ref != mirror.default_branch)
    return refs


def _ref_list(mirror: PublicMirror, kind: str, refs: list[str], window: slice) -> dict[str, object]:
    """Return what the templates need to list the refs that are in `window`."""
    entries = [
        {
            "name": short_name(ref),
            "link": mirror.link_name(ref),
            "time": mirror.time_of(ref),
            "is_readable": mirror.is_readable(ref),
            "is_default": ref == mirror.default_branch,
        }
        for ref in refs[window]
    ]
    default = _default_branch_link(mirror)
    return {"title": kind, "total": len(refs), "entries": entries, "default": default}


def _default_branch_link(mirror: PublicMirror) -> str | None:
    branch = mirror.default_branch
    return mirror.link_name(branch) if branch and mirror.is_readable(branch) else None


def feed(mirror: PublicMirror) -> Reply:
    """Send the newest pushes as an Atom feed."""
    http = mirror.config.http
    record = mirror.record
    base = f"{http.base_url.rstrip('/')}/" if http and http.base_url else mirror.request.root
    logged = pushes.newest(mirror.db, record.id, _PUSHES_IN_THE_FEED)
    # Readers know an entry by its id, which must not change with the mirror's name or address.
    identity = uuid.uuid5(uuid.NAMESPACE_URL, f"mirrorbot:{record.id}:{record.added}")
    document = page(
        mirror,
        "feed.atom",
        link=f"{base}repos/{quote(mirror.repo.name)}",
        identity=identity.urn,
        entries=[(push, uuid.uuid5(identity, str(push.number)).urn) for push in logged],
        updated=logged[0].time if logged else (record.added or 0),
    )
    return Reply(document.body, "application/atom+xml; charset=utf-8")
