"""Defines the `[[discover]]` table, and the repositories that it finds."""

import re
from functools import cached_property
from typing import Any, Literal

from mirrorbot.config.forge_addresses import api_address, site_address
from mirrorbot.config.repos import ForgeName, Repo, RepoSettings
from mirrorbot.config.values import Addresses, Duration, Strings
from mirrorbot.util.urls import GitUrl, parse_url


class DiscoveredRepo(Repo, frozen=True, kw_only=True):
    """A repository that a `[[discover]]` has found. It is never read from the config."""

    origin: str  # the forge and its id for the repository, which outlive a rename
    source: str  # the key of its `[[discover]]`
    forge_path: str  # its owner and name on the forge
    created: float
    is_new: bool  # it was created after discovery began
    public_at: GitUrl | None = None  # where a stranger must be able to read it, if it is public
    public_by_api: bool = False  # the forge's API tells that, in place of a stranger
    confirmed: float = 0  # when a stranger last could read it
    signed_in_will_do: bool = False  # the forge calls it private, and it counts as public
    signed_in_is_public: bool = False  # as set in its `[[discover]]`
    include_private: bool = False  # likewise
    wiki_of: GitUrl | None = None  # set for a wiki, which does not exist until it has a page
    by_manifest: bool = False  # a manifest tells when it has changed
    family: str | None = None  # the same for all forks of one repository, where the listing tells
    closed_on_forge: str | None = None  # why it is private, whatever the config says
    private_by_config: bool = False
    undecided: bool = False  # the forge is yet to tell whether it is public
    private_to: Addresses = Addresses()  # as set in its `[[discover]]`
    members_only_talk: tuple[str, ...] = ()  # as in ListedRepo
    listed_at: GitUrl | None = None  # the forge's address for it, where `clone_url` replaces that
    address_advice: str | None = None  # what to write if its upstream cannot be reached
    symlinks: tuple[str, ...] = ()  # other names that lead to it, as its manifest says

    @property
    def forge_id(self) -> int:
        _, forge_id = split_origin(self.origin)
        return forge_id


def split_origin(origin: str) -> tuple[str, int]:
    """Return the address of the forge's API, and its id for the repository or a wiki's parent."""
    api, _, forge_id = origin.removesuffix(".wiki").rpartition("#")
    return api, int(forge_id)


def follows_manifest(repo: Repo) -> bool:
    """Whether a grokmirror manifest tells when this repository has changed."""
    return isinstance(repo, DiscoveredRepo) and repo.by_manifest


def can_move_unseen(repo: Repo) -> bool:
    """Whether only a redirect can tell that this repository was renamed: no listing has it."""
    return not isinstance(repo, DiscoveredRepo) and repo.upstream.scheme in ("http", "https")


class Discover(RepoSettings, frozen=True, kw_only=True, dict=True):
    """An owner on a forge, or a grokmirror manifest, whose repositories are all mirrored."""

    forge: ForgeName | Literal["grokmirror"]  # type: ignore[assignment]
    owner: str = ""
    manifest: GitUrl | None = None
    site: GitUrl | None = None
    name: str = "{path}"
    include: Strings = Strings()
    exclude: Strings = Strings()
    include_forks: bool = False
    include_archived: bool = False
    include_wikis: bool = False
    include_private: bool = False
    signed_in_is_public: bool = False
    clone_with: Literal["https", "ssh"] = "https"
    clone_url: GitUrl | None = None  # with `{path}` in it
    refresh: Duration | None = None
    private_to: Addresses = Addresses()

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.require_signed and not (self.allowed_signers or self.gpg_keyring):
            raise ValueError("require_signed needs keys; set allowed_signers or gpg_keyring")
        if not re.fullmatch(r"[^{}]*\{(path|repo)\}[^{}]*", self.name):
            raise ValueError("name must have {path} (with the owner) or {repo} (without) in it")
        if self.forge == "grokmirror":
            self._check_manifest()
        else:
            self._check_forge()

    def _check_forge(self) -> None:
        if self.manifest or self.site:
            raise ValueError('manifest and site go with forge = "grokmirror"')
        if not self.owner:
            raise ValueError('owner is missing; add owner = "..."')
        if not re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)*", self.owner):
            raise ValueError('owner must be a name like "apache", not a URL')
        if self.forge == "gitea" and not self.api_url:
            raise ValueError('api_url is missing; add api_url = "https://HOST/api/v1"')
        if self.clone_url:
            self._check_clone_url(self.clone_url)

    def _check_clone_url(self, url: GitUrl) -> None:
        has_path = re.fullmatch(r"[^{}]*\{path\}[^{}]*", url.clean) and "{path}" in url.path
        if not has_path or not url.host:
            raise ValueError('clone_url must be a URL like "https://git.example.org/{path}.git"')
        if url.scheme != "ssh" and url.username:
            raise ValueError("a login for clone_url goes in a [[credential]]")
        if (url.scheme == "ssh") != (self.clone_with == "ssh"):
            raise ValueError('an SSH clone_url needs clone_with = "ssh", and no other may have it')

    def _check_manifest(self) -> None:
        if not self.manifest or not self.site:
            raise ValueError("manifest and site are both needed, as in grokmirror's [remote]")
        if self.manifest.scheme not in ("http", "https", "file"):
            raise ValueError("manifest must be an https:// URL or a path")
        if self.manifest.username or self.site.secret:
            raise ValueError("a password for manifest or site goes in a [[credential]]")
        if self.site.scheme == "ssh" and not (self.private or self.signed_in_is_public):
            raise ValueError(
                "site cannot be tried as a stranger over SSH; "
                "state private = true, or signed_in_is_public = true"
            )
        if self.owner or self.clone_with == "ssh" or self.clone_url or self.include_wikis:
            raise ValueError(
                "owner, clone_with, clone_url and include_wikis are for other forges; remove them"
            )

    @cached_property
    def shared_settings(self) -> dict[str, Any]:
        """The settings that each repository found here starts with."""
        return {name: getattr(self, name) for name in RepoSettings.__struct_fields__}

    @property
    def label(self) -> str:
        """What messages call this table."""
        return self.owner or self.home.clean

    @property
    def refresh_seconds(self) -> float:
        """The seconds between two listings."""
        if self.refresh:
            return self.refresh
        return 60 if self.manifest else 900

    @cached_property
    def api(self) -> GitUrl:
        """The address of the forge's API, or grokmirror's `site`."""
        if self.site:
            return self.site
        assert self.forge != "grokmirror"
        return api_address(self.forge, self.api_url)

    @cached_property
    def home(self) -> GitUrl:
        """Where the owner's repositories are. The credential for it serves the API too."""
        if self.site:
            return self.site
        return parse_url(f"{site_address(self.api)}/{self.owner}")

    @cached_property
    def key(self) -> str:
        """The id under which this table's listing is stored."""
        key = f"{self.api} {self.manifest or self.owner.lower()}"
        return f"{key} private" if self.include_private else key

    def has_key(self, key: str | None) -> bool:
        """Whether a key is this table's, as it is now or with another `include_private`."""
        return (key or "").removesuffix(" private") == self.key.removesuffix(" private")
