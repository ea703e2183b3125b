"""The program as it is shipped."""

import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import msgspec

import mirrorbot
from mirrorbot.config.repos import RepoSettings
from mirrorbot.config.values import Table

ROOT = Path(__file__).parent.parent


def test_demo_runs_from_the_wheel_alone(tmp_path):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", tmp_path]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    zipfile.ZipFile(next(tmp_path.glob("*.whl"))).extractall(tmp_path / "site")
    environment = os.environ | {
        "PYTHONPATH": str(tmp_path / "site"),
        "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}",
    }

    def output(*command):
        return subprocess.check_output(command, cwd=tmp_path, env=environment, text=True)

    where = output("python", "-c", "from mirrorbot.mail.templates import BUILT_IN; print(BUILT_IN)")
    assert where.startswith(str(tmp_path))
    assert output("mirrorbot", "--version") == f"mirrorbot {mirrorbot.__version__}\n"
    mail = output("sh", ROOT / "docs/demo.sh")
    assert "old mode 100644\nnew mode 100755\n" in mail
    assert " hello.sh => bin/hello | 2 +-\n" in mail


def test_sample_config_is_valid():
    assert mirrorbot.load_config(ROOT / "config/mirrorbot.toml").repos


def test_every_config_key_is_documented():
    tables = [*Table.__subclasses__(), *RepoSettings.__subclasses__()]
    keys = {field.encode_name for table in tables for field in msgspec.structs.fields(table)}
    documented = re.findall(r"`\[*(\w+)\]*`", (ROOT / "docs/configuration.md").read_text())
    assert keys - set(documented) == set()
