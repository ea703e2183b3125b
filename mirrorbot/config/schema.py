"""Defines the whole config. docs/configuration.md explains every key."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated
from urllib.parse import quote

from msgspec import Meta, field
from msgspec.structs import replace

from mirrorbot.config.after_sync import AfterSync
from mirrorbot.config.credentials import Credential
from mirrorbot.config.discover import Discover
from mirrorbot.config.mail import Maildir, MailSettings, Sendmail, Smtp
from mirrorbot.config.overrides import Layers
from mirrorbot.config.repos import Repo, RepoSettings
from mirrorbot.config.routes import Route
from mirrorbot.config.serving import DaemonSettings, Http, Webhook
from mirrorbot.config.values import Strings, Table
from mirrorbot.errors import UsageError


class Config(Table, frozen=True, kw_only=True):
    """All settings, from the main file and those that it includes."""

    data_dir: Path
    workers: Annotated[int, Meta(ge=1, le=256)] = 8
    templates: Path | None = None
    mail: MailSettings = field(default_factory=MailSettings)
    smtp: Smtp | None = None
    sendmail: Sendmail | None = None
    maildir: Maildir | None = None
    defaults: RepoSettings = field(default_factory=RepoSettings)
    daemon: DaemonSettings = field(default_factory=DaemonSettings)
    http: Http | None = None
    pushers: dict[str, str] = field(default_factory=dict)
    webhooks: tuple[Webhook, ...] = field(name="webhook", default=())
    routes: tuple[Route, ...] = field(name="route", default=())
    credentials: tuple[Credential, ...] = field(name="credential", default=())
    repos: tuple[Repo, ...] = field(name="repo", default=())
    discover: tuple[Discover, ...] = ()
    after_sync: tuple[AfterSync, ...] = ()
    include: Strings = Strings()
    layers: Layers = field(name="override", default_factory=Layers)

    @property
    def sends_mail(self) -> bool:
        """Whether mail is sent, and not only written to the Maildir."""
        return bool(self.smtp or self.sendmail)

    @property
    def maildir_path(self) -> Path:
        if self.maildir and self.maildir.path:
            return self.maildir.path
        return self.data_dir / "maildir"

    @property
    def scratch_path(self) -> Path:
        return self.data_dir / "tmp"

    @property
    def mirrors_path(self) -> Path:
        return self.data_dir / "mirrors"

    def for_worker(self) -> "Config":
        """Return a copy without the lists of repositories, which would be pickled for every job."""
        return replace(self, repos=(), discover=(), layers=Layers())

    def mirror_path(self, name: str) -> Path:
        return self.data_dir / f"mirrors/{name}.git"

    def clone_url_of(self, repo: Repo) -> str | None:
        """Return the URL at which mirrorbot serves clones of the repository, if it does."""
        if self.http and self.http.clone and self.http.base_url and not repo.private:
            return f"{self.http.base_url.rstrip('/')}/git/{quote(repo.name)}.git"
        return None

    def page_of(self, repo: Repo) -> str | None:
        """Return the URL of the repository's page, if mirrorbot serves one."""
        if self.http and self.http.pages and self.http.base_url and not repo.private:
            return f"{self.http.base_url.rstrip('/')}/repos/{quote(repo.name)}"
        return None

    def select(self, names: Sequence[str]) -> list[Repo]:
        """Return the repositories of those names, or all for no names. Raises UsageError."""
        by_name = {repo.name: repo for repo in self.repos}
        for name in names:
            if name not in by_name:
                raise UsageError(f"no repository is named {name!r}{suggest(name, list(by_name))}")
        return [by_name[name] for name in dict.fromkeys(names or by_name)]


def suggest(word: str, choices: list[str]) -> str:
    """Return "; did you mean ...?" for the end of an error, or "" if no choice is close."""
    import difflib  # only errors need it

    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
