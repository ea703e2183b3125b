"""A few seeded walks. `make soak` takes many."""

import os
import subprocess
import sys

import pytest


@pytest.mark.slow
def test_nothing_private_leaves_and_nothing_public_is_lost(pytestconfig, tmp_path):
    # In a process of its own, whose forkserver has the daemon imported too.
    done = subprocess.run(
        [sys.executable, "-m", "tests.publication", "--walks", "2", "--failures", "1"],
        cwd=pytestconfig.rootpath,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout + done.stderr
