"""Pages withhold secrets as mail does, and a `.patch` that withholds nothing applies."""

import subprocess

import pytest

from tests.support.leaks import key_lines, private_key, token
from tests.support.repos import GitRepo, numbered

ATTRIBUTES = "*.png binary\n*.gen linguist-generated\n"


@pytest.fixture(scope="class")
def scene(new_scene):
    scene = new_scene
    scene.mailed()
    before = {".gitattributes": ATTRIBUTES, "a.png": "\0old", "a.gen": "1\n", "crlf": "a\r\nb\r\n"}
    changes = {
        "before": before | {"mixed": numbered(9)},
        "whole": {"a.png": "\0new", "a.gen": "2\n", "crlf": "a\r\nc\r\n", "mixed": "x\r\ny\n"},
        f"leak {token()}": {"id": private_key(), "db": f"\0{token()}", "shown": "visible\n"},
    }
    scene.before, scene.whole, scene.leak = scene.upstream.commits(list(changes.items()))
    scene.mailed()
    scene.daemon.start()
    return scene


class TestSecretsAndPatches:
    @pytest.mark.parametrize(
        "path", ["commit/{leak}", "commit/{leak}.patch", "compare/{whole}...main", "log/main"]
    )
    def test_no_page_shows_a_secret(self, scene, path):
        text = scene.get(path.format(leak=scene.leak, whole=scene.whole))
        assert "leak ***" in text
        assert key_lines()[0][:9] not in text
        assert "ghp_" not in text

    @pytest.mark.parametrize("name", ["id", "db"])
    def test_file_with_a_secret_is_withheld(self, scene, name):
        assert "The content of this file is withheld." in scene.get(f"blob/main/{name}")
        scene.get(f"raw/main/{name}", 403)

    def test_patch_names_what_it_lacks(self, scene):
        patch = scene.get(f"commit/{scene.leak}.patch")
        for name in ("db", "id"):
            assert f"\nLeft out: {name}, since the content of a file is withheld.\n" in patch
        assert "+visible\n" in patch

    def test_patch_of_marked_and_crlf_files_applies(self, scene, tmp_path):
        subprocess.run(["git", "clone", "-q", scene.upstream.path, tmp_path / "clone"], check=True)
        git = ["git", "-C", tmp_path / "clone", "-c", "user.name=A", "-c", "user.email=a@b"]
        subprocess.run([*git, "checkout", "-q", scene.before], check=True)
        patch = scene.get(f"commit/{scene.whole}.patch")
        subprocess.run([*git, "am"], input=patch.encode(), check=True)
        tree = GitRepo(tmp_path / "clone").git("rev-parse", "HEAD^{tree}")
        assert tree == scene.upstream.git("rev-parse", f"{scene.whole}^{{tree}}")
