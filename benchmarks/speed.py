"""mirrorbot and its peers side by side, over `git daemon` and an SMTP sink on loopback.

    python benchmarks/speed.py --flask REPO --multimail git_multimail.py [CASE...]

Each figure is the median of several rounds, in each of which both sides run.
"""

import argparse
import itertools
import os
import re
import shutil
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from bot import Bot
from harness import Site, commit, git, measure, medians, one_commit, site, with_tags
from sink import Sink, sink

Row = tuple[str, float, float, float]  # the work, our time, the peer's, and the ratio allowed
_numbers = itertools.count()


@dataclass
class Bench:
    served: Site
    smtp: Sink
    flask: Path
    multimail: Path
    others: list[Path]

    def folder(self) -> Path:
        return self.served.root / f"n{next(_numbers)}"

    def bot(self, *upstreams: Path) -> Bot:
        bot = Bot(self.folder(), self.smtp.port, map(self.served.url, upstreams))
        measure(*bot.sync)
        return bot

    def copy_of(self, history: Path, *options: str) -> Path:
        path = self.folder()
        git(history, "clone", "-q", "--bare", "--no-local", *options, ".", str(path))
        return path

    def real_upstream(self, commits: int, history: Path | None = None) -> tuple[Path, list[str]]:
        """Copy a history with main that many first parents back. Return the tips from there on."""
        path = self.copy_of(history or self.flask, "--no-tags", "--single-branch")
        tips = git(path, "rev-list", "--first-parent", "HEAD").split()
        git(path, "update-ref", "-d", git(path, "symbolic-ref", "HEAD"))
        git(path, "update-ref", "refs/heads/main", tips[commits])
        git(path, "symbolic-ref", "HEAD", "refs/heads/main")
        return path, tips[commits::-1]

    def peer(self, upstream: Path) -> Callable[[str, str], float]:
        """`git fetch`, then git-multimail as a post-receive hook would run it."""
        clone = self.folder()
        git(self.served.root, "clone", "-q", "--mirror", self.served.url(upstream), str(clone))
        settings = {
            "mailer": "smtp",
            "smtpServer": f"127.0.0.1:{self.smtp.port}",
            "maxCommitEmails": "0",
        }
        settings |= {"mailingList": "list@example.org", "from": "git@example.org", "quiet": "true"}
        for key, value in settings.items():
            git(clone, "config", f"multimailhook.{key}", value)
        script = 'cd "$0" && git fetch -q && exec "$1" "$2" 2>/dev/null'
        command = ["sh", "-c", script, clone, sys.executable, self.multimail]
        return lambda old, new: (
            measure(*command, stdin=f"{old} {new} refs/heads/main\n".encode()).seconds
        )

    def git_alone(self, upstream: Path) -> Callable[[str, str], float]:
        """`git fetch`, then `git log` of the new commits with all that their mail shows."""
        clone = self.folder()
        git(self.served.root, "clone", "-q", "--mirror", self.served.url(upstream), str(clone))

        def fetch_and_log(old: str, new: str) -> float:
            fetch = measure("git", "-C", clone, "fetch", "-q")
            log = measure("git", "-C", clone, "log", "-C", "--stat", "-p", "--cc", f"{old}..{new}")
            return fetch.seconds + log.seconds

        return fetch_and_log

    def push(self) -> Iterator[Row]:
        yield *self._push(self.flask, self.git_alone, rounds=5), 2
        for history in self.others:
            yield *self._push(history, self.git_alone, rounds=5), 1.1

    def multimail_push(self) -> Iterator[Row]:
        for history in [self.flask, *self.others]:
            yield *self._push(history, self.peer, rounds=1), 1

    def _push(
        self, history: Path, make_peer: Callable[[Path], Callable[[str, str], float]], rounds: int
    ) -> tuple[str, float, float]:
        upstream, (old, *_, new) = self.real_upstream(500, history)
        count = int(git(upstream, "rev-list", "--count", f"{old}..{new}"))

        def one_round() -> tuple[float, float]:
            git(upstream, "update-ref", "refs/heads/main", old)
            bot, peer = self.bot(upstream), make_peer(upstream)
            git(upstream, "update-ref", "refs/heads/main", new)
            os.sync()  # or the first to flush would pay for writing the setup
            ours = measure(*bot.sync).seconds
            assert len(self.smtp.take(0)) == count + 1
            theirs = peer(old, new)
            self.smtp.take(0)
            return ours, theirs

        return f"A push of {count} commits of {history.stem}", *medians(rounds, one_round)

    def latency(self, bot: Bot, upstream: Path) -> tuple[float, str, str]:
        old = git(upstream, "rev-parse", "main")
        new = commit(upstream, [("src/flask/news.py", f"# {old}\n".encode())])
        start = time.perf_counter()
        bot.report(self.served.url(upstream), old, new)
        self.smtp.take(1)
        return time.perf_counter() - start, old, new

    def one(self) -> Iterator[Row]:
        upstream, _ = self.real_upstream(1)
        daemon, one_shot, peer = self.bot(upstream), self.bot(upstream), self.peer(upstream)
        daemon.start()
        time.sleep(2)

        def one_round() -> tuple[float, float, float]:
            latency, old, new = self.latency(daemon, upstream)
            time.sleep(0.1)
            times = latency, measure(*one_shot.sync).seconds, peer(old, new)
            self.smtp.take(2)
            return times

        latency, whole, theirs = medians(13, one_round)
        daemon.stop()
        yield "One commit, daemon, webhook to SMTP", latency, theirs, 0.5
        yield "One commit, one-shot `sync`", whole, theirs, 1

    def many_upstreams(self, count: int) -> list[Path]:
        model = one_commit(self.folder())
        return [Path(shutil.copytree(model, self.folder())) for _ in range(count)]

    def idle(self) -> Iterator[Row]:
        upstreams = self.many_upstreams(1000)
        bot, urls = self.bot(*upstreams), "\n".join(map(self.served.url, upstreams)).encode()
        peer = ["xargs", "-n1", "-P8", "git", "-c", "protocol.version=0", "ls-remote"]
        times = medians(7, lambda: (measure(*bot.sync).seconds, measure(*peer, stdin=urls).seconds))
        yield "No-change `sync` of 1,000 repositories", *times, 1

    def refs(self) -> Iterator[Row]:
        upstream, clone = with_tags(self.folder(), 50_000), self.folder()
        git(self.served.root, "clone", "-q", "--mirror", self.served.url(upstream), str(clone))
        bot = self.bot(upstream)

        def one_round() -> tuple[float, float]:
            commit(upstream, [("f", b"%d\n" % next(_numbers))])
            times = measure(*bot.sync).seconds, measure("git", "-C", clone, "fetch", "-q").seconds
            self.smtp.take(1)
            return times

        yield "One commit among 50,000 refs", *medians(5, one_round), 1

    def clone(self) -> Iterator[Row]:
        url = self.served.url(self.copy_of(self.flask))

        def one_round() -> tuple[float, float]:
            ours = measure(*Bot(self.folder(), self.smtp.port, [url]).sync).seconds
            return ours, measure("git", "clone", "-q", "--mirror", url, self.folder()).seconds

        yield "First mirror", *medians(13, one_round), 1.3

    def fleet(self) -> Iterator[Row]:
        """Over a whole interval and a little more, so that every repository is polled."""
        upstream, _ = self.real_upstream(1)
        latencies = []
        for others, seconds in ((self.many_upstreams(9999), 320), ([], 15)):
            bot = self.bot(upstream, *others)
            bot.start()
            time.sleep(5)
            times, sizes, pages, end = [], [], [], time.monotonic() + seconds
            while time.monotonic() < end:
                times.append(self.latency(bot, upstream)[0])
                start = time.perf_counter()
                bot.get("/?q=n1")
                pages.append(time.perf_counter() - start)
                sizes.append(bot.footprint()[0])
                time.sleep(seconds / 30)
            metrics = bot.get("/metrics")
            bot.stop()
            latencies.append(statistics.median(times))
            skipped = re.findall(r"\nmirrorbot_skipped_polls_total (\S+)", metrics)[0]
            oldest = min(map(float, re.findall(r"_last_success\w+\{.*\} (\S+)", metrics)))
            print(
                f"A fleet of {len(others) + 1:,}: {float(skipped):.0f} polls skipped, "
                f"all synced within {time.time() - oldest:.0f} s, at most {max(sizes):.0f} MB, "
                f"a search in {statistics.median(pages) * 1000:.0f} ms"
            )
        yield "Webhook to SMTP among 10,000 repositories, against one", *latencies, 2


CASES = ["push", "multimail_push", "one", "idle", "refs", "clone", "fleet"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flask", type=Path, required=True, help="a clone of pallets/flask")
    parser.add_argument("--multimail", type=Path, required=True, help="git_multimail.py")
    parser.add_argument("--also", type=Path, action="append", default=[], help="another history")
    parser.add_argument("cases", nargs="*", default=CASES, help=f"any of {', '.join(CASES)}")
    options = parser.parse_args()
    print("| Work | mirrorbot | Peer | Ratio | Target |")
    with site() as served, sink() as smtp:
        bench = Bench(
            served,
            smtp,
            options.flask.resolve(),
            options.multimail.resolve(),
            [each.resolve() for each in options.also],
        )
        for case in options.cases:
            for work, ours, theirs, allowed in getattr(bench, case)():
                verdict = "met" if ours <= theirs * allowed else "missed"
                cells = [work, f"{ours:.3f} s", f"{theirs:.3f} s", f"{ours / theirs:.2f}"]
                print(f"| {' | '.join(cells)} | {allowed:g}: {verdict} |", flush=True)


if __name__ == "__main__":
    main()
