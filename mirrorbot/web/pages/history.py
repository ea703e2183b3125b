"""The pages of a history, a tag, a push and several pushes."""

import re
from itertools import chain, islice
from urllib.parse import quote

from mirrorbot.store import pushes
from mirrorbot.util.text import encode
from mirrorbot.views import notices
from mirrorbot.views.links import Links
from mirrorbot.views.values import tag_message
from mirrorbot.web.messages import Reply, not_found
from mirrorbot.web.pages.diffs import links_to_files, stat_of
from mirrorbot.web.pages.notices import laid_out, with_file_links
from mirrorbot.web.pages.rendering import page
from mirrorbot.web.paging import Paging
from mirrorbot.web.reading import files, history, renames, stories
from mirrorbot.web.reading.published import PublicMirror
from mirrorbot.web.reading.stories import Story

_FILES_ON_A_PAGE = 1000
_PUSHES_ON_A_PAGE = 200
_NUMBER = "[0-9]{1,15}"
_RANGE = rf"{_NUMBER}(?:-{_NUMBER})?"


def log_page(mirror: PublicMirror, argument: str) -> Reply:
    """Show the history of `<revision>`, or of `<revision>/<path>`."""
    revision, path = next(mirror.interpretations(argument))
    log = history.log(mirror, revision, path)
    return page(
        mirror,
        "log.html",
        revision=revision,
        path=path,
        place=files.find(mirror, revision, path),
        log=log,
        renames=renames.among(mirror, log.commits, path) if path else {},
    )


def tag_page(mirror: PublicMirror, name: str) -> Reply:
    """Show a tag, and the commits since the one before it."""
    return page(mirror, "tag.html", tag=_tag_variables(mirror, name))


def _tag_variables(mirror: PublicMirror, name: str) -> dict[str, object]:
    facts = history.tag_facts(mirror, name)
    log = None
    if facts.previous and facts.target:
        log = history.between(mirror, facts.previous, facts.target)
    message = tag_message(facts.tag) if facts.tag else None
    return {"name": name, "facts": facts, "message": message, "log": log}


def push_page(mirror: PublicMirror, number: str) -> Reply:
    """Show one push: its commits, its diffstat and what became of its mail."""
    if not re.fullmatch(_NUMBER, number):
        raise not_found("push")
    story = stories.read_story(mirror, int(number))
    changed = story.stat.files
    paging = Paging.of(mirror.request, _FILES_ON_A_PAGE, len(changed), key="files")
    diff_url = None
    if story.old and story.new:
        dots = ".." if story.push.forced else "..."  # either way, the diff starts at the old tip
        diff_url = f"{mirror.home}/-/compare/{story.old}{dots}{story.new}"
    links = links_to_files(diff_url, changed) if diff_url else _links_to_new_files(mirror, story)
    about_files = notices.about_limits(story.stat) + notices.about_files(changed)
    return page(
        mirror,
        "push.html",
        story=story,
        push=story.push,
        tag=_tag_variables(mirror, story.push.name) if story.is_present_tag else None,
        dropped=story.dropped,
        stat=stat_of(changed, changed[paging.window]),
        diff_url=diff_url,
        links=links,
        stat_paging=paging,
        rebase=laid_out(story.rebase) if story.rebase else None,
        notices=with_file_links(about_files, changed, links.get),
        mail=pushes.mail_state(mirror.db, mirror.record.id, story.push),
        compare_url=Links(mirror.repo).compare(story.old, story.new),
    )


def _links_to_new_files(mirror: PublicMirror, story: Story) -> dict[str, str]:
    """Return the address of each changed file as the push left it, for a push with no diff."""
    if not story.new:
        return {}
    return {
        file.path: f"{mirror.home}/-/blob/{story.new}/{quote(encode(file.path))}"
        for file in story.stat.files
        if file.new_mode
    }


def pushes_page(mirror: PublicMirror, argument: str) -> Reply:
    """List the pushes whose numbers are given like `3-5,9`."""
    if not re.fullmatch(rf"{_RANGE}(?:,{_RANGE}){{0,50}}", argument):
        raise not_found("push")
    next_number = pushes.next_number(mirror.db, mirror.record.id)
    ranges = [_parse_range(text, next_number) for text in argument.split(",")]
    paging = Paging.of(mirror.request, _PUSHES_ON_A_PAGE, sum(map(len, ranges)))
    numbers = islice(chain.from_iterable(ranges), paging.window.start, paging.window.stop)
    logged = pushes.numbered(mirror.db, mirror.record.id, list(numbers))
    if not logged:
        raise not_found("push")
    return page(mirror, "pushes.html", pushes=logged, paging=paging)


def _parse_range(text: str, next_number: int) -> range:
    """Read `3-5` or `9`, leaving out the numbers that no push has yet."""
    first, _, last = text.partition("-")
    return range(int(first), min(int(last or first) + 1, next_number))
