"""Defines the `[defaults]` and `[[repo]]` tables."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from mirrorbot.config.schedule import Cron
from mirrorbot.config.values import Addresses, Duration, Size, Strings, Table
from mirrorbot.model import Detect, TransportName
from mirrorbot.util.globs import path_matcher
from mirrorbot.util.placeholders import NAME_PLACEHOLDERS, fill_name
from mirrorbot.util.redact import redact
from mirrorbot.util.urls import GitUrl, parse_url

SMALLEST_MAIL_SIZE = 4000
ForgeName = Literal["github", "gitlab", "gitea"]
Count = Annotated[int, Meta(ge=0)]

# The names that each setting may have in braces.
_PLACEHOLDERS = {
    "subject_prefix": NAME_PLACEHOLDERS,
    "public_url": NAME_PLACEHOLDERS,
    "push_to": NAME_PLACEHOLDERS,
    "private_push_to": NAME_PLACEHOLDERS,
    "web_url": NAME_PLACEHOLDERS,
    "commit_url": (*NAME_PLACEHOLDERS, "id"),
    "compare_url": (*NAME_PLACEHOLDERS, "old", "new"),
    "pull_request_url": (*NAME_PLACEHOLDERS, "number"),
}


class RepoSettings(Table, frozen=True, kw_only=True):
    """The settings that `[defaults]` may hold, and that each repository has."""

    interval: Duration = Duration(300)
    cron: Cron | None = None
    stale_after: Duration = Duration(3600)
    timeout: Duration = Duration(1800)
    transport: TransportName = "auto"
    refs: Strings = Strings(["refs/heads/**", "refs/tags/**"])
    protect: Strings = Strings()
    max_moved_tags: Count | None = None
    require_signed: Strings = Strings()
    allowed_signers: Path | None = None
    gpg_keyring: Path | None = None
    keep_for: Duration = Duration(90 * 86400)
    push_to: tuple[GitUrl, ...] = ()
    private_push_to: tuple[GitUrl, ...] | None = None
    share_objects: bool = False
    export: bool = False
    description: str | None = None
    lfs: bool = False
    lfs_url: GitUrl | None = None
    private: bool | None = None
    notify: bool = True
    to: Addresses = Addresses()
    reply_to: Addresses = Addresses()
    public_url: str | None = None
    site_name: str | None = None
    subject_style: Literal["classic", "asf"] = "classic"
    subject_prefix: str | None = None
    abbrev: Annotated[int, Meta(ge=4, le=40)] = 7
    forge: ForgeName | None = None
    api_url: GitUrl | None = None
    poll_forge: bool = True
    web_url: str | None = None
    commit_url: str | None = None
    compare_url: str | None = None
    pull_request_url: str | None = None
    hide_diff: Strings = Strings()
    withhold_secrets: bool = True
    html: bool = False
    skip_clean_merges: bool = False
    skip_same_patches: bool = False
    asf_yaml: bool = False
    allowed_domains: Strings = Strings()
    detect: Detect = "copies"
    max_commit_mails: Count = 100
    pause_above: Count | None = None
    max_ref_mails: Count = 20
    max_mail_size: Size = Size(100_000)

    def __post_init__(self) -> None:
        if self.max_mail_size < SMALLEST_MAIL_SIZE:
            raise ValueError('max_mail_size leaves no room for a mail; set "4kB" or more')
        if not self.refs:
            raise ValueError('refs is empty; name what to mirror, like "refs/heads/**"')
        _check_ref_patterns("refs", self.refs)
        _check_ref_patterns("protect", self.protect)
        _check_ref_patterns("require_signed", self.require_signed)
        for key in _PLACEHOLDERS:
            value = getattr(self, key)
            if value:
                _check_placeholders(key, str(value))
        if self.api_url and (self.api_url.scheme not in ("http", "https") or self.api_url.username):
            raise ValueError("api_url must be an https:// URL; its token goes in a [[credential]]")
        if self.web_url and not parse_url(self.web_url).scheme.startswith("http"):
            raise ValueError("web_url must be the repository's https:// page")
        if self.hide_diff:
            path_matcher(self.hide_diff)  # raises for a bad pattern


def _check_placeholders(key: str, text: str) -> None:
    unknown = set(re.findall(r"\{(\w+)\}", text)).difference(_PLACEHOLDERS[key])
    if unknown:
        known = ", ".join(f"{{{name}}}" for name in _PLACEHOLDERS[key])
        raise ValueError(f"{key} has {{{min(unknown)}}}, but only {known} are filled in")


def _check_ref_patterns(key: str, patterns: Strings) -> None:
    for pattern in patterns:
        name = pattern.removeprefix("!")
        if not name.startswith(("refs/", "**")):
            raise ValueError(f'{key} takes full names: write "refs/heads/{name}" for "{name}"')


class Repo(RepoSettings, frozen=True, kw_only=True):
    """One repository to mirror, with the defaults and overrides already applied."""

    name: str
    upstream: GitUrl

    def __post_init__(self) -> None:
        super().__post_init__()
        _check_name(self.name)
        if self.require_signed and not self.key_files:
            raise ValueError("require_signed needs keys; set allowed_signers or gpg_keyring")
        for url in self.downstreams:
            if url.is_under(self.upstream) and self.upstream.is_under(url):
                raise ValueError("push_to names the upstream itself; remove that URL")

    @property
    def downstreams(self) -> list[GitUrl]:
        """The URLs to push to. A private repository has only those of `private_push_to`."""
        return [url.for_repo(self.name) for url in self.downstream_patterns]

    @property
    def downstream_patterns(self) -> tuple[GitUrl, ...]:
        """The URLs to push to as they are written, with their placeholders."""
        return (self.private_push_to or ()) if self.private else self.push_to

    @property
    def lacks_private_downstream(self) -> bool:
        """Whether `push_to` is left unused, since it is private and has no `private_push_to`."""
        return bool(self.private and self.push_to) and self.private_push_to is None

    @property
    def prefix(self) -> str:
        """The text with which each mail's subject starts."""
        usual = "({repo}) " if self.subject_style == "asf" else "[{repo}] "
        given = usual if self.subject_prefix is None else self.subject_prefix
        return fill_name(given, self.name)

    @property
    def key_files(self) -> list[Path]:
        """The files with the keys whose signatures are trusted."""
        return [file for file in (self.allowed_signers, self.gpg_keyring) if file]

    @property
    def shown_url(self) -> str:
        """The URL that readers are shown, with no secret in it."""
        return redact(fill_name(self.public_url or self.upstream.clean, self.name))


def _check_name(name: str) -> None:
    """Refuse a name that, as a path, would leave `mirrors/` or lead into another mirror."""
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
