"""GitHub, GitLab and Gitea: their webhooks and their listings, behind one protocol."""

from mirrorbot.forges.base import Forge
from mirrorbot.forges.gitea import Gitea
from mirrorbot.forges.github import GitHub
from mirrorbot.forges.gitlab import GitLab

FORGES: dict[str, Forge] = {"github": GitHub(), "gitlab": GitLab(), "gitea": Gitea()}
