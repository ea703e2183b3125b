"""Takes out of addresses and error messages what the public must not read."""

import re
from functools import cached_property
from urllib.parse import unquote

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.store import repos
from mirrorbot.store.database import Database
from mirrorbot.util.redact import redact
from mirrorbot.util.urls import GitUrl, parse_url

_PATH_PART = r"""(?:[^\s'"`,;:()]|[,;:](?=[\w/]))"""  # punctuation only if the path goes on
# A slash starts a path unless it continues a word, a relative path or the `://` of a URL.
_PATH_START = r"(?:file://|(?<![\w/.~*>}\]%+-])(?!(?<=:)//))/"
# A word after a space belongs to the path if it has a slash too, as in `/srv/my data/x`.
_DISK_PATH = re.compile(rf"{_PATH_START}{_PATH_PART}+(?: (?!refs/)[\w.-]+/{_PATH_PART}*)*")
# `user@` after `://` or at the start of a word, but not in a path such as `refs/heads/a@b`.
_LOGIN = re.compile(r"(?:(?<=://)|(?<![\w./%+~-]))[\w.%+~-]+@(?=[\w\[])")
_WORD = re.compile(r"[\w.+~-]+")
_MOST_WORDS_IN_A_NAME = 10

_Words = tuple[str, ...]


def public_address(url: GitUrl) -> str | None:
    """Return an address without its login, or None if it is a path on this machine."""
    if url.scheme == "file":
        return None
    address = redact(url.clean)
    return _LOGIN.sub("", address, count=1) if url.scheme == "ssh" and url.username else address


def censored(text: str, config: Config, repo: Repo | None) -> str:
    """Replace the paths on this machine in a message, and remove the logins from its addresses."""
    return _LOGIN.sub("", without_paths(redact(text), config, repo))


def without_paths(text: str, config: Config, repo: Repo | None) -> str:
    """Replace the paths on this machine. Of one in the data folder, the end stays."""
    urls = [repo.upstream, *repo.downstreams] if repo else []
    # The paths that are known come first, since the pattern cannot tell where each one ends.
    known = {url.path: "<path>" for url in urls if url.scheme == "file"}
    known[str(config.data_dir)] = "<data_dir>"
    for path in sorted(known, key=len, reverse=True):
        text = re.sub(rf"(?<![\w/]){re.escape(path)}(?![\w-])", known[path], text)
    on_servers = {url.path for url in urls if url.scheme != "file"}  # their errors repeat these
    return _DISK_PATH.sub(lambda found: found[0] if found[0] in on_servers else "<path>", text)


class PrivateNames:
    """Tells whether a message names a repository that is not public."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def are_in(self, text: str, repo: Repo | None) -> bool:
        """Whether the text has such a name, other than as a part of what `repo` shows anyway."""
        named = _runs_of_words(text) & self._names
        if named and repo:
            for shown in (repo.name, repo.upstream, *repo.downstreams):
                named -= _runs_of_words(str(shown))
        return bool(named)

    @cached_property
    def _names(self) -> set[_Words]:
        """The names that the public must not read, each split into words.

        Those are the name and the upstream's path of each repository that is not public, and the
        former names of each that has ever been private.
        """
        visibilities = publication.all_visibilities(self._db)
        former_names = repos.former_names(self._db)
        private: set[str] = set()
        for (name, upstream), repo_id in repos.identities(self._db).items():
            visibility = visibilities.get(repo_id)
            if not visibility or not publication.admits(visibility, Outlet.PAGES):
                private |= {name, "/".join(parse_url(upstream).parts)}
            if not visibility or visibility.period:  # it has been private at some time
                private.update(former_names.get(repo_id, ()))
        return {_words(name)[:_MOST_WORDS_IN_A_NAME] for name in private}


def _words(text: str) -> _Words:
    """Split a text as names are compared: in any case, and with or without `.git`."""
    found = _WORD.findall(unquote(text).lower())
    return tuple(word.rstrip(".").removesuffix(".git") for word in found)


def _runs_of_words(text: str) -> set[_Words]:
    """Return each run of a text's words that could be a name."""
    words = _words(text)
    return {
        words[start : start + length]
        for start in range(len(words))
        for length in range(1, _MOST_WORDS_IN_A_NAME + 1)
    }
