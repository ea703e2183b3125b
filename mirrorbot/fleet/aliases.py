"""Finds the other names that lead to a mirror: its old names, and a manifest's `symlinks`."""

from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo
from mirrorbot.store import old_names
from mirrorbot.store.database import Database


class Names:
    """Finds the repositories of one config by real name or alias, whether public or not."""

    def __init__(self, config: Config) -> None:
        self.real = {repo.name: repo for repo in config.repos}
        self._symlinks: dict[str, Repo] = {}
        for repo in config.repos:
            if isinstance(repo, DiscoveredRepo):
                for name in repo.symlinks:
                    self._add_symlink(name, repo)

    def _add_symlink(self, name: str, repo: Repo) -> None:
        """Note a symlink. If two repositories claim it, the first in the alphabet gets it."""
        rival = self._symlinks.get(name)
        if not rival or repo.name < rival.name:
            self._symlinks[name] = repo

    def aliases(self, db: Database) -> dict[str, Repo]:
        """Return the repository that each alias leads to.

        If names clash, a real name wins over a symlink, and a symlink over an old name.
        """
        found = {}
        for old_name, present_name in old_names.present_names(db).items():
            if present_name in self.real:
                found[old_name] = self.real[present_name]
        found |= self._symlinks
        return {alias: repo for alias, repo in found.items() if alias not in self.real}
