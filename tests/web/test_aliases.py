"""Old names and a manifest's symlinks lead to a mirror, if that gives nothing away."""

import gzip
import json
import urllib.request

import pytest

from tests.web.scenes import text_of


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve repositories that were renamed, and `listed`, whose manifest gives it symlinks."""
    scene = new_scene
    bot = scene.bot
    tables = {
        name: {"upstream": scene.make_repo(name).url}
        for name in ("closing", "codename", "passed-on", "heir", "classified")
    }
    tables["codename"]["private"] = tables["classified"]["private"] = True
    bot.tables["repo"] += tables.values()
    bot.tables["http"] |= {"clone": True, "base_url": None}
    scene.make_repo("listed")
    manifest = bot.folder / "manifest.js"
    symlinks = ["/pub/link.git", "/classified.git"]
    manifest.write_text(json.dumps({"/listed.git": {"symlinks": symlinks}}))
    site = scene.upstream.url.removesuffix("project.git")
    bot.tables["discover"] = [{"forge": "grokmirror", "manifest": manifest, "site": site}]
    bot.sync()

    bot.repo["name"] = "team/renamed"
    tables["closing"]["name"] = "closed"
    tables["codename"] |= {"name": "launched", "private": False}
    tables["passed-on"]["name"] = "retired"
    tables["heir"]["name"] = "passed-on"
    bot.sync()
    tables["closing"]["private"] = True
    scene.daemon.start()
    return scene


def refs_at(scene, name):
    return scene.upstream.git("ls-remote", f"{scene.daemon.url}/git/{name}.git")


class TestAliases:
    @pytest.mark.parametrize(
        ("alias", "name"), [("pub/link", "listed"), ("project", "team/renamed")]
    )
    def test_alias_leads_to_the_page_and_the_clone(self, scene, alias, name):
        assert f"Mirrors / {name} " in text_of(scene.get(f"/repos/{alias}"))
        assert refs_at(scene, alias) == refs_at(scene, name)

    def test_symlink_keeps_the_rest_of_the_address(self, scene):
        assert scene.get("/repos/pub/link/-/raw/main/README") == "Read about listed\n"
        assert "<h1>Branches" in scene.get("/repos/pub/link?all=branches")

    def test_old_name_shadows_no_real_one(self, scene):
        assert scene.get("/repos/passed-on/-/raw/main/README") == "Read about heir\n"

    def test_what_is_or_was_private_looks_like_an_unknown_name(self, scene):
        scene.get("/repos/launched")
        for name in ("closing", "codename", "classified"):
            assert scene.get(f"/repos/{name}", 404) == scene.get("/repos/unknown", 404)
            scene.get(f"/git/{name}.git/info/refs?service=git-upload-pack", 404)

    def test_our_manifest_passes_the_aliases_on(self, scene):
        with urllib.request.urlopen(f"{scene.daemon.url}/manifest.js.gz") as reply:
            entries = json.loads(gzip.decompress(reply.read()))
        assert {path: each["symlinks"] for path, each in entries.items() if "symlinks" in each} == {
            "/listed.git": ["/pub/link.git"],
            "/passed-on.git": ["/heir.git"],
            "/team/renamed.git": ["/project.git"],
        }
