"""A fault campaign: random pushes and talk, while the daemon is killed and servers misbehave."""

import argparse
import json
import random
import re
import statistics
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

from bot import Bot
from faults import Clock, Disk, FlakyGit
from harness import MIRRORBOT, commit, git, new_repo, site
from sink import Sink, sink
from soak_talk import Talk

from tests.support.gitlab_api import MEMBER, Site, running_gitlab

REPOS = 20
TABLES = """
[[override]]
repos = "r*[0-3]"
transport = "git"
[[override]]
repos = "r*[4-6]"
transport = "libgit2"
[[after_sync]]
command = ["dd", "of={events}", "bs=1M", "oflag=append", "conv=notrunc", "status=none"]
"""
REPLICA = """
[[discover]]
forge = "grokmirror"
manifest = "{primary}/manifest.js.gz"
site = "{primary}/git"
refresh = "3s"
interval = "10s"
notify = false
share_objects = true
"""
BRANCHES = [f"refs/heads/{name}" for name in ("main", "a", "b", "c")]


def refs(repo: Path) -> dict[str, str]:
    lines = git(
        repo, "for-each-ref", "--format=%(refname) %(objectname)", "refs/heads", "refs/tags"
    )
    return dict(line.split() for line in lines.splitlines())


class Campaign:
    def __init__(self, root: Path, smtp: Sink, forge: Site, seed: int) -> None:
        self.dice, self.smtp = random.Random(seed), smtp
        self.names = [f"r{number}" for number in range(REPOS)]
        origin = new_repo(root / "origin.git")
        self.first = {commit(origin, [("shared", self.dice.randbytes(20_000))])}
        for name in self.names:
            new_repo(root / "down" / f"{name}.git")
            git(
                fork := new_repo(root / "up" / f"{name}.git"),
                "fetch",
                "-q",
                str(origin),
                "main:main",
            )
            self.first.add(commit(fork, [("f", name.encode())]))
        self.up, self.down = FlakyGit(root / "up"), FlakyGit(root / "down")
        settings = f'interval = "5s"\ntimeout = "8s"\npush_to = "{self.down.url("{repo}")}"'
        self.talk = Talk(forge, {name: self.up.url(name) for name in self.names}, self.dice)
        settings += "\nshare_objects = true\n" + self.talk.settings
        self.events = root / "events"
        tables = TABLES.format(events=self.events) + self.talk.tables
        self.bot = Bot(root / "bot", smtp.port, map(self.up.url, self.names), settings, tables)
        self.bot.config.with_name("token").write_text(MEMBER)
        source = REPLICA.format(primary=f"http://127.0.0.1:{self.bot.port}")
        self.replica = Bot(root / "replica", smtp.port, [], tables=source)
        self.clock, self.disk = Clock(root / "clock"), Disk(self.bot.data)
        self.pushes = 0
        subprocess.run(self.bot.sync, check=True, stdout=subprocess.DEVNULL)

    def run(self, kills: int, minutes: int) -> None:
        self.replica.start()
        try:
            self.kill_again_and_again(kills)
            is_flat = self.run_steadily(minutes)
        finally:
            self.bot.kill()
            self.replica.kill()
        self.verify()
        assert is_flat, "memory or open files grew by over 5%"

    def keep_data(self, root: Path) -> Path:
        """Copy the repositories, databases, logs and received mail to a folder that stays."""
        kept = Path(tempfile.mkdtemp(prefix="mirrorbot-soak-"))
        subprocess.run(["cp", "-a", f"{root}/.", kept])
        (kept / "received").write_bytes(b"".join(self.smtp.mails))
        return kept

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

    def command(self, *arguments: str, seconds: float = 60) -> None:
        """It is killed after that long. It may fail, as on a full disk."""
        with self.bot.log.open("ab") as log, suppress(subprocess.TimeoutExpired):
            command = [MIRRORBOT, *arguments, "-c", self.bot.config]
            subprocess.run(command, stdout=log, stderr=log, timeout=seconds)

    def disturb(self) -> None:
        dice, kind = self.dice, self.dice.randrange(40)
        self.disk.fill(dice.choice([0, 20_000, 300_000])) if kind < 4 else self.disk.free()
        self.clock.shift(dice.choice([-200, -1, 1, 200]) if 4 <= kind < 8 else 0)
        if kind == 8:
            self.command("pause", *dice.sample(self.names, 3), *["--mail"] * dice.randrange(2))
        elif kind == 9:
            self.command("resume")
        elif kind == 10:
            self.command("maintain", *dice.sample(self.names, 4), seconds=0.5 + dice.random())
        elif kind == 11:
            self.replica.kill()
            self.replica.start()

    def change_faults(self) -> None:
        self.smtp.fault = self.dice.choice([None] * 6 + ["down", "stalled", "busy", "forgetful"])
        self.talk.behave(self.dice.choice([None] * 8 + ["down", "limited"]))
        for server in (self.up, self.down):
            server.behave(self.dice.choice([None] * 8 + ["down", "stalled"]))

    def kill_again_and_again(self, kills: int) -> None:
        for done in range(kills):
            if done and done % 100 == 0:
                print(f"{done} kills so far", flush=True)
            self.change_faults()
            self.disk.free()
            self.talk.say(self.bot)  # while the daemon is down
            self.bot.start()
            self.disturb()
            self.talk.say(self.bot)
            for _ in range(self.dice.randint(1, 5)):
                self.push()
                time.sleep(self.dice.random() * 0.3)
            if self.dice.random() < 1 / 3:
                self._wait_for_a_delivery()
            self.bot.kill()
        self.disk.free()

    def _wait_for_a_delivery(self) -> None:
        """Wait until a mail arrives, so that the kill meets a delivery.

        A daemon first polls for hidden issues, and one that is killed sooner delivers nothing.
        """
        if self.smtp.fault in (None, "forgetful"):
            with self.smtp.arrival:
                self.smtp.arrival.wait(timeout=12)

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
                self.disturb()
            if self.dice.random() < 0.5:
                self.talk.say(self.bot)
            self.push()
            time.sleep(1)
        self.disk.free()
        self.bot.get("/metrics")
        self.bot.get(f"/repos/{self.dice.choice(self.names)}")
        return self.bot.footprint()

    def verify(self) -> None:
        self.smtp.fault = None
        for server in (self.up, self.down, self.talk):
            server.behave(None)
        self.clock.shift(0)
        self.command("resume")
        # The short timeout is for stalled servers. A busy machine must not fail the last sync.
        self.bot.config.write_text(self.bot.config.read_text().replace('timeout = "8s"', ""))
        subprocess.run(self.bot.sync, check=True, stdout=subprocess.DEVNULL)
        self.bot.start()
        subprocess.run(self.replica.sync, check=True, stdout=subprocess.DEVNULL)
        self.bot.stop()
        self._verify_events()
        reached = set()
        for name in self.names:
            mirror, copy = self.bot.data / "mirrors" / f"{name}.git", self.down.root / f"{name}.git"
            for repo in (mirror, copy, self.replica.data / "mirrors" / f"{name}.git"):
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
        assert not (unmailed := reached - self.first - shown.keys()), f"lost mail: {unmailed}"
        assert not (gone := shown.keys() - (reached - self.first)), f"lost history: {gone}"
        assert set(shown.values()) == {1}, "a commit was in two different mails"
        talk = self.talk.verify(by_id.values())
        for bot in (self.bot, self.replica):
            bugs = re.findall(r".*(?:Traceback|Error\().*", bot.log.read_text())
            assert not bugs, Counter(bugs).most_common(10)
        repeats = len(self.smtp.mails) - len(by_id)
        print(
            f"{self.pushes} pushes, {len(shown)} commits, {talk}; "
            f"{len(by_id)} mails, {repeats} identical repeats."
        )

    def _verify_events(self) -> None:
        """Played in order, and each once, they lead to the refs of upstream."""
        events = {e["id"]: e for e in map(json.loads, self.events.read_text().splitlines())}
        played: dict[str, dict[str, str]] = {name: {} for name in self.names}
        for event in events.values():
            for update in event["updates"]:
                assert played[event["repo"]].pop(update["ref"], None) == update["old"], event
                played[event["repo"]] |= {update["ref"]: update["new"]} if update["new"] else {}
        assert played == {name: refs(self.up.root / f"{name}.git") for name in self.names}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=1000)
    parser.add_argument("--minutes", type=int, default=60, help="then runs this long, unkilled")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    with site() as served, sink() as smtp, running_gitlab(served.root) as forge:
        campaign = Campaign(served.root, smtp, forge, options.seed)
        with closing(campaign.up), closing(campaign.down), closing(campaign.disk):
            try:
                campaign.run(options.kills, options.minutes)
            except BaseException:
                print(f"The data of this run is kept in {campaign.keep_data(served.root)}")
                raise


if __name__ == "__main__":
    main()
