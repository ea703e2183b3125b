"""Lists what `withhold_secrets` finds in real histories, and measures what the search costs."""

import argparse
import time
from contextlib import suppress
from pathlib import Path

from harness import git

from mirrorbot.diff.compare import Differ
from mirrorbot.diff.merges import commit_diff
from mirrorbot.diff.withheld import Withheld
from mirrorbot.errors import GitError
from mirrorbot.objects import Objects

MAIL_SIZE = 100_000


class TimedWithheld(Withheld):
    seconds = 0.0

    def leak_in_patch(self, patch, versions):
        start = time.process_time()
        found = super().leak_in_patch(patch, versions)
        TimedWithheld.seconds += time.process_time() - start
        return found


def search(path: Path, limit: int) -> None:
    objects = Objects(path)
    objects.mask_secrets(True)
    commits = git(path, "rev-list", f"--max-count={limit}", "HEAD").split()
    TimedWithheld.seconds = 0.0
    start = time.process_time()
    for commit in map(objects.commit, commits):
        withheld = TimedWithheld(objects, None, [commit], tree=None, secrets=True)
        leaks = [("(the message)", commit.leak)] if commit.leak else []
        with suppress(GitError):  # a copy that lacks a file
            leaks += commit_diff(Differ(objects, withheld=withheld), commit, MAIL_SIZE).leaks
        for place, kind in leaks:
            print(f"  {commit.id[:10]} {place}: {kind}")
    share = TimedWithheld.seconds / (time.process_time() - start)
    print(f"{path}: {len(commits):,} commits; the search took {share:.1%} of the diffs' time")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repos", type=Path, nargs="+")
    parser.add_argument("--limit", type=int, default=7000, help="commits of each")
    arguments = parser.parse_args()
    for path in arguments.repos:
        search(path, arguments.limit)


if __name__ == "__main__":
    main()
