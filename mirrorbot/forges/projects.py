"""Finds a repository on its forge: the API's address, its path there, and the token to use."""

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.config import Config, Repo
from mirrorbot.config.credentials import Credential, credential_for
from mirrorbot.config.discover import Discover, DiscoveredRepo
from mirrorbot.config.forge_addresses import FORGE_OF_HOST, api_address, site_address
from mirrorbot.config.repos import ForgeName
from mirrorbot.store.hosts import host_key
from mirrorbot.util.placeholders import fill_name
from mirrorbot.util.urls import GitUrl, parse_url


class Api(Struct, frozen=True):
    """A forge's API, and how we log in to it."""

    url: GitUrl
    credential: Credential | None = None
    token_in_url: str | None = None  # of the upstream

    @property
    def logs_in(self) -> bool:
        if self.token_in_url:
            return True
        return self.credential is not None and self.credential.logs_in

    def allowance_key(self, *, with_token: bool, in_graphql: bool = False) -> str:
        """Name the allowance that requests count against. Each token has its own, as has GraphQL.

        The store keeps waits under this name, and `status` and errors show it to the operator.
        """
        api = "the GraphQL API" if in_graphql else "the API"
        login = f"with the token of {self._token_holder}" if with_token else "without a token"
        return f"{api} at {host_key(self.url)} ({login})"

    @property
    def _token_holder(self) -> str:
        """Where the token comes from, in words that do not give it away."""
        if self.credential and not self.token_in_url:
            return str(self.credential.url)
        return "an upstream's URL"


class Project(Struct, frozen=True):
    """A repository as its forge's API knows it."""

    forge: ForgeName
    api: Api
    path: str  # such as "owner/name"
    web_url: str
    forge_id: int | None = None  # known if it is discovered


def forge_of(repo: Repo) -> ForgeName | None:
    """Return the kind of forge that hosts a repository's upstream, if that is known."""
    return repo.forge or FORGE_OF_HOST.get(repo.upstream.host)


def api_of(config: Config, source: Discover) -> Api:
    """Return the API of a `[[discover]]`, with the credential for its owner."""
    return Api(source.api, credential_for(config.credentials, source.home))


def project_of(config: Config, repo: Repo) -> Project | None:
    """Return a repository as its forge's API knows it.

    Returns None if its forge or its path there is unknown, or if it is not to be polled.
    """
    forge = forge_of(repo)
    if not forge or not repo.poll_forge:
        return None
    forge_id = None
    if isinstance(repo, DiscoveredRepo):
        if repo.wiki_of or repo.by_manifest:
            return None
        api = api_address(forge, repo.api_url)
        path = repo.forge_path
        forge_id = repo.forge_id
    else:
        site = repo.api_url or _site_of_upstream(forge, repo.upstream)
        if not site:
            return None
        api = api_address(forge, site)
        path = _path_on(forge, parse_url(site_address(api)), repo)
    if "/" not in path:
        return None

    web_url = f"{site_address(api)}/{path}"
    page = parse_url(web_url)
    credential = credential_for(config.credentials, page) or credential_for(config.credentials, api)
    # A token goes to no other server than the one that it was given for.
    token = repo.upstream.secret if host_key(repo.upstream) == host_key(page) else None
    return Project(forge, Api(api, credential, token), path, web_url, forge_id)


def after_move(config: Config, repo: Repo, project: Project, moved_to: str | None) -> Project:
    """Return a project under the new name that its upstream redirects to, on the same forge.

    The old name may pass to another repository.
    """
    if not moved_to or parse_url(moved_to).host != repo.upstream.host:
        return project
    moved = project_of(config, replace(repo, upstream=parse_url(moved_to), web_url=None))
    return replace(moved, api=project.api) if moved else project


def _site_of_upstream(forge: ForgeName, upstream: GitUrl) -> GitUrl | None:
    """Guess the address of a forge's website from an upstream, or return None."""
    if upstream.scheme in ("http", "https"):
        origin = "/".join(upstream.clean.split("/")[:3])  # such as "https://host:8443"
        # GitLab's groups nest. On the others, all before "owner/name" belongs to the site.
        folders = () if forge == "gitlab" else upstream.parts[:-2]
        return parse_url("/".join([origin, *folders]))
    # An SSH server on another port may be a different site than the host's web server.
    is_guessable = upstream.scheme == "ssh" and upstream.port == 22
    if is_guessable or upstream.host in FORGE_OF_HOST:
        host = f"[{upstream.host}]" if ":" in upstream.host else upstream.host
        return parse_url(f"https://{host}")
    return None


def _path_on(forge: ForgeName, site: GitUrl, repo: Repo) -> str:
    """Return the path of a `[[repo]]` on a site. A `web_url` on that site is preferred."""
    url = repo.upstream
    if repo.web_url:
        page = parse_url(fill_name(repo.web_url, repo.name))
        if page.is_under(site):
            url = page
    if forge == "gitlab" and url.is_under(site):
        return "/".join(url.parts[len(site.parts) :])
    if forge == "gitlab" and url.scheme == "ssh":
        return "/".join(url.parts)
    return "/".join(url.parts[-2:])  # "owner/name"
