"""An operator finds each mirror in trouble, with cause and remedy. Nothing private shows."""

import json
import re

import pytest

from mirrorbot.store import repos
from mirrorbot.store.database import opened
from tests.support import wait_for
from tests.web.scenes import links_of, text_of

LFS_RULE = "*.psd filter=lfs diff=lfs merge=lfs -text\n"


def damage_packs(mirror):
    for pack in mirror.path.glob("objects/pack/*.pack"):
        data = pack.read_bytes()
        pack.chmod(0o644)
        pack.write_bytes(data[:20] + bytes(20) + data[40:])


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve `project`, which is well but for a warning, and a mirror in each kind of trouble.

    `held` also has a diverged downstream. `unchecked` is damaged, and no check has found that.
    `listed` is from a manifest that has broken since. `opened` was private, and has a kept tip
    from that time.
    """
    scene = new_scene
    bot = scene.bot
    names = "held", "damaged", "unchecked", "paused", "opened", "classified", "listed", "downstream"
    made = {name: scene.make_repo(name) for name in names}
    made["downstream"].set("main", None)
    scene.upstream.commit(files={".gitattributes": LFS_RULE})
    opened_table = {"upstream": made["opened"].url, "private": True}
    bot.tables["defaults"] = {"interval": "9d"}
    bot.tables["http"]["clone"] = True
    bot.tables["repo"] += [
        {"upstream": made["held"].url, "protect": "refs/**", "push_to": made["downstream"].path},
        {"upstream": made["damaged"].url},
        {"upstream": made["unchecked"].url},
        {"upstream": made["paused"].url},
        {"upstream": made["classified"].url, "private": True},
        {"name": "never", "upstream": "nowhere"},
        opened_table,
    ]
    manifest = bot.folder / "manifest.js"
    manifest.write_text(json.dumps({"/listed.git": {}}))
    site = scene.upstream.url.removesuffix("project.git")
    bot.tables["discover"] = [{"forge": "grokmirror", "manifest": manifest, "site": site}]
    bot.sync(status=1)

    made["held"].commit(parents=[])
    made["downstream"].commit()
    made["opened"].commit(parents=[])
    opened_table["private"] = False
    manifest.write_text("<html>")
    bot.sync(status=1)
    damage_packs(bot.mirror("damaged"))
    bot.run("maintain", "damaged", status=1)
    bot.run("pause", "paused", "unchecked", "opened", "--why", "key in 1a2b3c4")
    damage_packs(bot.mirror("unchecked"))
    scene.daemon.start()
    return scene


def names_on(front_page):
    return re.findall(r'class="strong" href="[^"]*repos/(\w+)"', front_page)


def page_with_error(scene, name, error):
    """Return the text of a paused mirror's page, as it is after a sync that failed so."""
    with opened(scene.bot.data) as db:
        record = repos.find(db, name)
        repos.note_failure(db, record.id, record.last_attempt, error)
        page = scene.get(f"/repos/{name}")
        repos.note_held(db, record.id, record.last_attempt)
    return text_of(page)


class TestTroubles:
    def test_mirrors_in_trouble_come_first(self, scene):
        assert names_on(scene.get("/"))[-2:] == ["listed", "project"]

    @pytest.mark.parametrize(
        ("count", "names"),
        [
            ("3 failing", ["damaged", "held", "never"]),
            ("1 held", ["held"]),
            ("2 ok", ["listed", "project"]),
            ("3 paused", ["opened", "paused", "unchecked"]),
        ],
    )
    def test_count_leads_to_its_mirrors(self, scene, count, names):
        assert names_on(scene.get.follow("/", count)) == names

    @pytest.mark.parametrize("path", ["/", "/repos/held"])
    def test_hold_and_diverged_downstream_each_have_cause_and_remedy(self, scene, path):
        text = text_of(scene.get(path))
        assert re.search("protected refs/heads/main rewritten.*run mirrorbot accept held", text)
        assert re.search("refs/heads/main diverged.*delete that ref downstream", text)

    def test_cause_of_a_hold_does_not_repeat_its_headline(self, scene):
        assert "Cause: protected refs/heads/main rewritten" in text_of(scene.get("/repos/held"))

    def test_damaged_mirror_has_cause_and_remedy(self, scene):
        text = text_of(scene.get("/repos/damaged"))
        cause = "(checksum mismatch|is corrupt)"  # in the words of an older or a newer git
        assert re.search(rf"{cause}.*move <data_dir>/mirrors/damaged\.git away", text)

    def test_damage_that_no_check_has_found_is_told(self, scene):
        text = text_of(scene.get("/repos/unchecked"))
        assert re.search("refs/heads/main cannot be read.*mirrorbot maintain unchecked", text)

    def test_page_that_cannot_be_read_leads_to_the_cause(self, scene):
        assert "Cause and remedy" in links_of(scene.get("/repos/damaged/-/tree/main", 503))

    def test_pause_has_its_remedy(self, scene):
        assert "mirrorbot resume paused" in scene.get("/repos/paused")

    @pytest.mark.parametrize("path", ["/", "/repos/listed"])
    def test_failing_discovery_has_its_cause(self, scene, path):
        assert "is no manifest" in scene.get(path)

    def test_warning_is_on_the_page_of_its_mirror(self, scene):
        assert "set lfs = true" in scene.get.follow("/", "1 warning")

    @pytest.mark.parametrize("name", ["paused", "held"])
    def test_file_says_that_it_may_be_stale(self, scene, name):
        assert "may be stale" in scene.get(f"/repos/{name}/-/blob/main/README")

    def test_file_of_a_sound_mirror_does_not(self, scene):
        assert "may be stale" not in scene.get("blob/main/README")

    def test_mirror_that_never_synced_offers_no_clone(self, scene):
        assert "git clone" in scene.get("/repos/project")
        assert "git clone" not in scene.get("/repos/never")

    def test_no_page_has_a_path_a_reason_for_a_pause_or_a_private_name(self, scene):
        paths = ["/", *(f"/repos/{name}" for name in names_on(scene.get("/")))]
        for path in paths:
            assert not re.search(f"{scene.bot.folder.parent}|1a2b3c4|classified", scene.get(path))

    def test_search_does_not_give_a_path_away(self, scene):
        assert names_on(scene.get("/?q=bot/nowhere")) == []

    def test_error_that_names_a_private_repository_is_left_to_status(self, scene):
        assert "to elsewhere" in page_with_error(scene, "paused", "it redirects to elsewhere")
        text = page_with_error(scene, "paused", "it redirects to https://host/Classified.git")
        assert "only mirrorbot status paused shows it" in text
        assert "Classified" not in text

    def test_error_that_may_be_from_a_private_time_is_left_to_status(self, scene):
        text = page_with_error(scene, "opened", "cannot lock refs/heads/codename")
        assert "only mirrorbot status opened shows it" in text
        assert "codename" not in text

    def test_mirror_whose_syncs_have_stopped_is_stale(self, scene):
        def is_shown_as_stale():
            scene.bot.backdate("repo", "last_attempt", days=30)  # again, if a sync came between
            return "project" in names_on(scene.get("/?state=stale"))

        wait_for(is_shown_as_stale)
        assert "Syncs have stopped coming" in scene.get("log/main")
