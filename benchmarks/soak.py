"""A fault campaign: random pushes while the daemon is killed and every server misbehaves."""

import argparse
import random
import re
import signal
import statistics
import subprocess
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from bot import Bot
from harness import commit, free_port, git, new_repo, site, start_git_daemon
from sink import Sink, sink

REPOS = 20
BRANCHES = [f"refs/heads/{name}" for name in ("main", "a", "b", "c")]


class FlakyGit:
    """A `git daemon` that can stall, go away and come back."""

    def __init__(self, root: Path) -> None:
        self.root, self.port = root, free_port()
        self._daemon = start_git_daemon(root, self.port)

    def url(self, name: str) -> str:
        return f"git://127.0.0.1:{self.port}/{name}.git"

    def behave(self, fault: str | None) -> None:
        if fault == "down":
            self.close()
        elif self._daemon.poll() is not None:
            self._daemon = start_git_daemon(self.root, self.port)
        else:
            self._daemon.send_signal(signal.SIGSTOP if fault else signal.SIGCONT)

    def close(self) -> None:
        self._daemon.kill()
        self._daemon.wait()


def refs(repo: Path) -> dict[str, str]:
    lines = git(
        repo, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"
    )
    return dict(line.split() for line in lines.splitlines())


class Campaign:
    def __init__(self, root: Path, smtp: Sink, seed: int) -> None:
        self.dice, self.smtp = random.Random(seed), smtp
        self.names = [f"r{number}" for number in range(REPOS)]
        self.first = set()
        for name in self.names:
            new_repo(root / "down" / f"{name}.git")
            self.first.add(commit(new_repo(root / "up" / f"{name}.git"), [("f", name.encode())]))
        self.up, self.down = FlakyGit(root / "up"), FlakyGit(root / "down")
        settings = f'interval = "5s"\ntimeout = "8s"\npush_to = "{self.down.url("{repo}")}"'
        self.bot = Bot(root / "bot", smtp.port, map(self.up.url, self.names), settings)
        self.pushes = 0
        subprocess.run(self.bot.sync, check=True, stdout=subprocess.DEVNULL)

    def push(self) -> None:
        dice = self.dice
        name = dice.choice(self.names)
        repo = self.up.root / f"{name}.git"
        before, ref = refs(repo), dice.choice([*BRANCHES, "refs/tags/t"])
        action = dice.choice(["grow"] * 4 + ["rewrite", "delete"])
        if action == "delete" and ref != BRANCHES[0]:
            git(repo, "update-ref", "-d", ref)
        else:
            recent = git(repo, "rev-list", "--all", "-9").split()
            start = (action == "grow" and before.get(ref)) or dice.choice(recent)
            files = [
                [(f"f{dice.randrange(9)}", b"%f\n" % dice.random())]
                for _ in range(dice.randint(1, 3))
            ]
            git(repo, "update-ref", "refs/work", start)
            git(repo, "update-ref", ref, commit(repo, *files, ref="refs/work"))
            git(repo, "update-ref", "-d", "refs/work")
        self.pushes += 1
        if name < "r2" and dice.random() < 0.95:  # the others have no webhook
            with suppress(OSError):
                self.bot.report(self.up.url(name), before.get(ref), refs(repo).get(ref), ref)

    def change_faults(self) -> None:
        self.smtp.fault = self.dice.choice([None] * 6 + ["down", "stalled", "busy", "forgetful"])
        for server in (self.up, self.down):
            server.behave(self.dice.choice([None] * 8 + ["down", "stalled"]))

    def kill_again_and_again(self, kills: int) -> None:
        for _ in range(kills):
            self.change_faults()
            self.bot.start()
            for _ in range(self.dice.randint(1, 5)):
                self.push()
                time.sleep(self.dice.random() * 0.25)
            self.bot.daemon.kill()
            self.bot.daemon.wait()

    def run_steadily(self, minutes: int) -> bool:
        """Whether memory and open files stayed flat."""
        self.bot.start()
        medians = []
        for start in range(0, minutes, 10):
            samples = [self._run_a_minute() for _ in range(start, min(start + 10, minutes))]
            megabytes, files = map(statistics.median, zip(*samples, strict=True))
            medians.append((megabytes, files))
            last = start + len(samples)
            print(f"Up to minute {last}: {megabytes:.0f} MB, {files:.0f} open files", flush=True)
        self.bot.stop()
        # In the first ten minutes the workers start, and their caches fill.
        return len(medians) < 2 or all(
            b <= a * 1.05 for a, b in zip(medians[1], medians[-1], strict=True)
        )

    def _run_a_minute(self) -> tuple[float, int]:
        end = time.monotonic() + 60
        while time.monotonic() < end:
            if self.dice.random() < 0.2:
                self.change_faults()
            self.push()
            time.sleep(1)
        self.bot.get("/metrics")
        self.bot.get(f"/repos/{self.dice.choice(self.names)}")
        return self.bot.footprint()

    def verify(self) -> None:
        self.smtp.fault = None
        for server in (self.up, self.down):
            server.behave(None)
        subprocess.run(self.bot.sync, check=True, stdout=subprocess.DEVNULL)
        reached = set()
        for name in self.names:
            mirror, copy = self.bot.data / "mirrors" / f"{name}.git", self.down.root / f"{name}.git"
            for repo in (mirror, copy):
                assert refs(repo) == refs(self.up.root / f"{name}.git"), repo
                assert git(repo, "fsck", "--no-dangling") == ""
            reached.update(git(mirror, "rev-list", "--all").split())  # with the kept tips
        by_id: dict[bytes, bytes] = {}
        for mail in self.smtp.mails:
            message_id = re.findall(rb"\nMessage-ID: (\S+)", mail)[0]
            assert by_id.setdefault(message_id, mail) == mail, "a repeat differs"
        shown = Counter(
            c.decode() for mail in by_id.values() for c in re.findall(rb"\nX-Git-Rev: (\w+)", mail)
        )
        assert shown.keys() == reached - self.first, shown.keys() ^ (reached - self.first)
        assert set(shown.values()) == {1}, "a commit was in two different mails"
        assert not re.search(r"Traceback|Error\(", self.bot.log.read_text()), (
            self.bot.log.read_text()
        )
        repeats = len(self.smtp.mails) - len(by_id)
        print(
            f"{self.pushes} pushes, {len(shown)} commits mailed, "
            f"{len(by_id)} mails, {repeats} identical repeats."
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--minutes", type=int, default=60, help="then runs this long, unkilled")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with site() as served, sink() as smtp:
        campaign = Campaign(served.root, smtp, options.seed)
        with closing(campaign.up), closing(campaign.down):
            try:
                campaign.kill_again_and_again(options.kills)
                flat = campaign.run_steadily(options.minutes)
            finally:
                campaign.bot.daemon.kill()
            campaign.verify()
            assert flat, "memory or open files grew by over 5%"


if __name__ == "__main__":
    main()
