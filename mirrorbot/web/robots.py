"""Keeps crawlers off the pages that are costly to make, of which a history has millions."""

from mirrorbot.web.messages import PageRequest


def robots_txt(prefix: str) -> str:
    """Write the rules for a site whose paths start with `prefix`."""
    rules = [
        "User-agent: *",
        f"Allow: {prefix}/repos/*/-/feed.atom",
        f"Disallow: {prefix}/repos/*/-/",
        f"Disallow: {prefix}/repos/*?",
        f"Disallow: {prefix}/git/",
    ]
    return "".join(f"{rule}\n" for rule in rules)


def robots_mark(request: PageRequest) -> str:
    """Return what a page tells crawlers. Behind a proxy, they may never see our robots.txt."""
    if request.path == "/" and request.query.keys() <= {"page"}:
        return "all"
    if request.path.startswith("/repos/") and "/-/" not in request.path and not request.query:
        return "nofollow"  # a mirror's own page may be found, but all its links are costly
    return "noindex, nofollow"
