"""Pages of files that are too large, of many mirrors, and from workers that hang."""

import os
import re
import signal
from pathlib import Path

import pytest

from tests.support import wait_for
from tests.support.repos import numbered


@pytest.fixture(scope="class")
def scene(new_scene):
    """Serve `project` with large files, `zebra` whose sync fails, and 60 that never synced."""
    scene = new_scene
    bot = scene.bot
    bot.sync()
    files = {
        "long": "x\n" * 30_000,
        "longer": numbered(110_000),
        "huge": "y" * (17 * 1024 * 1024),
        "small": "s\n",
        "wide.c": f"// {'x' * 1000}\n" * 1100,
    }
    scene.commit = scene.upstream.commit(files=files)
    bot.tables["repo"].append({"name": "zebra", "upstream": "nowhere"})
    bot.sync(status=1)
    scene.smtp.take()
    bot.tables["repo"] += [
        {"name": f"a{n:02}", "upstream": f"a{n}", "interval": "9d"} for n in range(60)
    ]
    scene.daemon.start()
    return scene


def descendants(pid):
    for task in Path(f"/proc/{pid}/task").iterdir():
        for child in map(int, (task / "children").read_text().split()):
            yield child
            yield from descendants(child)


def page_workers(daemon):
    """Find them by their priority, which is lower than that of the daemon's other processes."""
    ours = os.nice(0)
    processes = descendants(daemon.process.pid)
    return [pid for pid in processes if os.getpriority(os.PRIO_PROCESS, pid) > ours]


@pytest.mark.long
class TestPageLimits:
    def test_commit_says_that_a_file_is_too_large_to_compare(self, scene):
        assert "Too large to compare" in scene.get(f"commit/{scene.commit}")

    def test_long_file_fits_on_one_page(self, scene):
        assert 'id="L25000"' in scene.get("blob/main/long")

    def test_line_numbers_go_on_in_the_second_page(self, scene):
        assert 'id="L100001"' in scene.get("blob/main/longer?page=2")

    def test_huge_file_is_neither_shown_nor_served(self, scene):
        assert "too large to show" in scene.get("blob/main/huge")
        assert "16 MiB" in scene.get("raw/main/huge", 403)

    def test_large_file_is_highlighted_up_to_a_line_that_the_page_names(self, scene):
        page = scene.get("blob/main/wide.c")
        assert page.count('class="t-c1"') == 997
        assert re.search("too large to highlight it all.*line 998<", page)

    def test_search_leaves_out_other_mirrors(self, scene):
        assert "/repos/project" not in scene.get("/?q=a0")

    def test_healthy_mirror_comes_last_on_the_last_page(self, scene):
        assert re.findall(r'repos/(\w+)"', scene.get("/?page=999"))[-1] == "project"

    def test_failing_mirror_shows_its_error(self, scene):
        assert "no such folder" in scene.get("/?q=zebra")

    def test_stuck_page_workers_delay_no_mail(self, scene):
        scene.get("/")  # the first page starts them
        workers = page_workers(scene.daemon)
        assert workers
        for pid in workers:
            os.kill(pid, signal.SIGSTOP)
        try:
            new = scene.upstream.commit()
            scene.daemon.report(scene.upstream, scene.commit, new, "ann")
            assert wait_for(scene.smtp.take)[0]["X-Git-Rev"] == new
        finally:
            for pid in workers:
                os.kill(pid, signal.SIGCONT)
