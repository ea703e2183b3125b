"""Every config key, with its type and default. docs/configuration.md explains them."""

import re
import socket
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, field

from mirrorbot.config.credentials import Credential
from mirrorbot.config.secrets import check_one_source, read_secret
from mirrorbot.config.values import (
    Address,
    Addresses,
    Command,
    Duration,
    Size,
    Strings,
    Table,
    is_address,
)
from mirrorbot.errors import UsageError
from mirrorbot.model import Detect
from mirrorbot.redact import redact
from mirrorbot.urls import GitUrl

SMALLEST_MAIL_SIZE = 4000
Count = Annotated[int, Meta(ge=0)]


def _local_address() -> Address:
    email = f"mirrorbot@{socket.gethostname()}"
    return Address(email if is_address(email) else "mirrorbot@localhost")


class MailSettings(Table, frozen=True, kw_only=True):
    sender: Address = field(name="from", default_factory=_local_address)
    admin: Addresses = Addresses()
    envelope_from: Address | None = None
    keep_sent_for: Duration = Duration(7 * 86400)


class Smtp(Table, frozen=True, kw_only=True):
    host: str
    port: Annotated[int, Meta(ge=1, le=65535)] | None = None
    security: Literal["starttls", "tls", "none"] = "starttls"
    ca_file: Path | None = None
    max_per_minute: Annotated[int, Meta(ge=1)] | None = None
    username: str | None = None
    password_file: Path | None = None
    password_env: str | None = None

    def __post_init__(self) -> None:
        check_one_source("password", self.password_file, self.password_env)
        if not re.fullmatch(r"[\w.-]+|[0-9A-Fa-f:]*:[0-9A-Fa-f]*:[0-9A-Fa-f:.]*", self.host):
            raise ValueError('host must be a name or an address alone; the port goes in "port"')
        if bool(self.username) != bool(self.password_file or self.password_env):
            raise ValueError("username and password_file (or password_env) go together; set both")
        if self.username and self.security == "none":
            raise ValueError(
                'security = "none" would send the password in clear; use "starttls" or "tls"'
            )

    def password(self) -> str | None:
        return read_secret("password", self.password_file, self.password_env)


class Sendmail(Table, frozen=True, kw_only=True):
    command: Command = Command(["/usr/sbin/sendmail"])


class Maildir(Table, frozen=True, kw_only=True):
    path: Path | None = None


class RepoSettings(Table, frozen=True, kw_only=True):
    """What `[defaults]` may hold."""

    timeout: Duration = Duration(1800)
    refs: Strings = Strings(["refs/heads/**", "refs/tags/**"])
    protect: Strings = Strings()
    keep_for: Duration = Duration(90 * 86400)
    push_to: tuple[GitUrl, ...] = ()
    lfs: bool = False
    lfs_url: GitUrl | None = None
    private: bool | None = None
    notify: bool = True
    to: Addresses = Addresses()
    reply_to: Addresses = Addresses()
    public_url: str | None = None
    site_name: str | None = None
    subject_prefix: str = "[{repo}] "
    abbrev: Annotated[int, Meta(ge=4, le=40)] = 7
    detect: Detect = "copies"
    max_commit_mails: Count = 100
    max_ref_mails: Count = 20
    max_mail_size: Size = Size(100_000)

    def __post_init__(self) -> None:
        if self.max_mail_size < SMALLEST_MAIL_SIZE:
            raise ValueError('max_mail_size leaves no room for a mail; set "4kB" or more')
        if not self.refs:
            raise ValueError('refs is empty; name what to mirror, like "refs/heads/**"')
        _check_ref_patterns("refs", self.refs)
        _check_ref_patterns("protect", self.protect)
        for key in ("subject_prefix", "public_url", "push_to"):
            if unknown := re.search(r"\{(?!repo\})\w+\}", str(getattr(self, key))):
                raise ValueError(f"{key} has {unknown[0]}, but only {{repo}} is filled in")


def _check_ref_patterns(key: str, patterns: Strings) -> None:
    for pattern in patterns:
        if not (name := pattern.removeprefix("!")).startswith(("refs/", "**")):
            raise ValueError(f'{key} takes full names: write "refs/heads/{name}" for "{name}"')


class Repo(RepoSettings, frozen=True, kw_only=True):
    name: str
    upstream: GitUrl

    def __post_init__(self) -> None:
        super().__post_init__()
        check_name(self.name)
        if any(
            url.is_under(self.upstream) and self.upstream.is_under(url) for url in self.downstreams
        ):
            raise ValueError("push_to names the upstream itself; remove that URL")

    @property
    def downstreams(self) -> list[GitUrl]:
        return [url.for_repo(self.name) for url in self.push_to]

    @property
    def shown_url(self) -> str:
        return redact((self.public_url or self.upstream.clean).replace("{repo}", self.name))


def check_name(name: str) -> None:
    """A name is a path under `mirrors/`, and must stay there and out of other mirrors."""
    *folders, last = name.split("/")
    if (
        any(part in ("", ".", "..", "-") or part != part.strip() for part in (*folders, last))
        or any(folder.lower().endswith(".git") for folder in folders)
        or not name.isprintable()
        or "\\" in name
        or len(name.encode()) > 200
    ):
        raise ValueError(
            f'name {name!r} cannot be a folder under mirrors/; set a name like "project" or '
            '"team/project" (at most 200 bytes, no "..", no ".git" before a "/")'
        )


class Config(Table, frozen=True, kw_only=True):
    data_dir: Path
    workers: Annotated[int, Meta(ge=1, le=256)] = 8
    templates: Path | None = None
    mail: MailSettings = field(default_factory=MailSettings)
    smtp: Smtp | None = None
    sendmail: Sendmail | None = None
    maildir: Maildir | None = None
    defaults: RepoSettings = field(default_factory=RepoSettings)
    credentials: tuple[Credential, ...] = field(name="credential", default=())
    repos: tuple[Repo, ...] = field(name="repo", default=())

    @property
    def sends_mail(self) -> bool:
        return bool(self.smtp or self.sendmail)

    @property
    def maildir_path(self) -> Path:
        return (self.maildir and self.maildir.path) or self.data_dir / "maildir"

    def mirror_path(self, name: str) -> Path:
        return self.data_dir / "mirrors" / f"{name}.git"

    def select(self, names: "list[str] | tuple[str, ...]") -> list[Repo]:
        """The repositories of those names, or all of them."""
        by_name = {repo.name: repo for repo in self.repos}
        for name in names:
            if name not in by_name:
                raise UsageError(f"no repository is named {name!r}{suggest(name, list(by_name))}")
        return [by_name[name] for name in dict.fromkeys(names or by_name)]


def suggest(word: str, choices: list[str]) -> str:
    import difflib

    close = difflib.get_close_matches(word.lower(), choices, n=1)
    return f"; did you mean {close[0]!r}?" if close else ""
