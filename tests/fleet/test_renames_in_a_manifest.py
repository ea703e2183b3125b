"""A manifest has no ids, so a replica tells a rename by the old path among the `symlinks`."""

import json

import pytest

from mirrorbot.model import fingerprint
from tests.support.bot import LIST


class Primary:
    """Serves one repository, and lists it in a manifest that the bot follows."""

    def __init__(self, bot, repo):
        self.repo = repo
        self._manifest = repo.path.with_name("manifest.js")
        site = repo.url.removesuffix("/project.git")
        table = {"forge": "grokmirror", "manifest": self._manifest, "site": site, "to": LIST}
        bot.tables |= {"repo": [], "discover": [table | {"export": True}]}
        self.publish("project")

    def publish(self, name, symlinks=()):
        """List the repository under this name alone."""
        path = self.repo.path.with_name(f"{name}.git")
        if not path.exists():
            path.symlink_to(self.repo.path)
        entry = {"fingerprint": fingerprint(self.repo.refs())}
        entry["symlinks"] = [f"/{each}.git" for each in symlinks]
        self._manifest.write_text(json.dumps({f"/{name}.git": entry}))

    def publish_nothing(self):
        self._manifest.write_text("{}")


@pytest.fixture
def primary(new_bot, upstream):
    return Primary(new_bot, upstream)


def mirrors_of(bot):
    return sorted(path.name for path in (bot.data / "mirrors").iterdir())


def test_renamed_repository_keeps_its_mirror_and_loses_no_mail(new_bot, primary, smtp):
    new_bot.sync()
    new_bot.sync()
    new = primary.repo.commit()
    primary.publish("renamed", symlinks=["older", "project"])
    new_bot.sync()
    assert [mail["X-Git-Rev"] for mail in smtp.take()] == [new]
    assert mirrors_of(new_bot) == ["renamed.git"]


def test_repository_can_get_its_old_name_back(new_bot, primary):
    new_bot.sync()
    primary.publish("renamed", symlinks=["project"])
    new_bot.sync()
    primary.publish("project", symlinks=["renamed"])
    new_bot.sync()
    assert mirrors_of(new_bot) == ["project.git"]


@pytest.mark.parametrize("is_away_meanwhile", [False, True])
def test_rename_does_not_undo_private(new_bot, primary, is_away_meanwhile):
    new_bot.tables["override"] = [{"repos": "project", "private": True}]
    new_bot.sync()
    if is_away_meanwhile:
        primary.publish_nothing()
        new_bot.sync()
    primary.publish("renamed", symlinks=["project"])
    new_bot.sync()
    assert new_bot.mirror("renamed").refs() == primary.repo.refs()
    assert not list(new_bot.data.glob("mirrors/*/git-daemon-export-ok"))


def test_rename_does_not_lift_hide_diff(new_bot, primary, smtp):
    new_bot.tables["override"] = [{"repos": "project", "hide_diff": "keys"}]
    new_bot.sync()
    primary.repo.commit(files={"keys": "not for the list\n"})
    primary.publish("renamed", symlinks=["project"])
    new_bot.sync()
    (mail,) = smtp.take()
    assert "not for the list" not in mail.body


def test_entry_without_the_old_path_is_another_repository(new_bot, primary):
    new_bot.sync()
    primary.publish("other")
    new_bot.sync()
    assert mirrors_of(new_bot) == ["other.git", "project.git"]
