"""A daemon that the tests of one class share, and ways to read its pages."""

import base64
import html
import re
from urllib.parse import urldefrag, urljoin

from tests.support.bot import LIST, Bot
from tests.support.daemon import Daemon, request
from tests.support.mail import MailServer
from tests.support.repos import GitRepo

PAGES_ON = {"pages": True, "base_url": "https://git.example.org/git"}
PNG = base64.b64decode(  # one pixel
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg=="
)


class Scene:
    """What the fixtures `upstream`, `smtp`, `new_bot` and `daemon` give to a single test."""

    def __init__(self, folder, url_of):
        self._folder = folder
        self._url_of = url_of
        self.upstream = self.make_repo("project")
        self.smtp = MailServer()
        self.bot = Bot(folder / "bot")
        self.bot.tables = {
            "mail": {"from": "Git <git@example.org>"},
            "smtp": {"host": "127.0.0.1", "port": self.smtp.port, "security": "none"},
            "repo": [{"upstream": self.upstream.url, "to": LIST}],
        }
        self.daemon = Daemon(self.bot)
        self.bot.tables["http"] |= PAGES_ON
        self.get = PageGetter(self.daemon)

    def make_repo(self, name):
        """Serve a repository with one commit on main, whose id is `.base`."""
        path = self._folder / "served" / f"{name}.git"
        repo = GitRepo(path, self._url_of(path)).create()
        repo.base = repo.commit("Start", {"README": f"Read about {name}\n"})
        return repo

    def mailed(self):
        """Sync, and return the mail that arrived."""
        self.bot.sync()
        return self.smtp.take()


class PageGetter:
    """Returns a page's text and checks its status. A relative path is one of `project`."""

    def __init__(self, daemon):
        self._daemon = daemon
        self.headers = None  # of the last reply
        self._path = None  # of the last request

    def __call__(self, path, status=200):
        if not path.startswith("/"):
            path = f"/repos/project/-/{path}"
        self._path = path
        actual, text, self.headers = request(self._daemon.url + path)
        assert actual == status, text
        return text

    def follow(self, path, link_text):
        """Return the page to which a link on the page at `path` leads."""
        address = links_of(self(path))[link_text]
        return self(urldefrag(urljoin(self._path, address)).url)


def text_of(page):
    """Return what a reader sees of a page, with single spaces."""
    return " ".join(html.unescape(re.sub(r"<[^>]*>", "", page)).split())


def links_of(page):
    """Return the address of each link by its text. Of links with one text, the first counts."""
    found = re.findall(r'<a [^>]*href="([^"]*)"[^>]*>(.*?)</a>', page)
    return {text_of(text): html.unescape(address) for address, text in reversed(found)}


def crawl(start, follows):
    """Follow the links that `follows` accepts, and return the text of each page by its address."""
    pages = {}
    pending = [start]
    while pending:
        url = pending.pop()
        if url in pages:
            continue
        status, text, headers = request(url)
        assert status == 200, url
        pages[url] = text
        if "html" in headers["Content-Type"]:
            for link in re.findall(r'<a [^>]*href="([^"#][^"]*)"', text):
                target = urldefrag(urljoin(url, html.unescape(link))).url
                if follows(target):
                    pending.append(target)
    return pages
