"""Time and memory of a command, mostly `sync`, at the usual size and at ten times that.

Words on the command line choose the cases that have one of them in their name.
"""

import shutil
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path

from bot import Bot
from harness import (
    MIRRORBOT,
    Cost,
    Site,
    commit,
    git,
    measure,
    new_repo,
    one_commit,
    site,
    text_files,
    with_tags,
)
from sink import Sink, sink

from mirrorbot.forge_events import TopicEvent
from mirrorbot.model import About, Mail
from mirrorbot.store import activity, outbox
from mirrorbot.store.database import opened, transaction

# A case fills the folder with upstreams, gets them mirrored, and then makes the work to measure.
# It returns the command that does that work.
Mirror = Callable[[Path], Bot]
Command = list[str]
Case = Callable[[Path, int, Mirror], Command]

LONG_HISTORY = 20_000  # commits, as many as are searched for backports


def commits(folder: Path, size: int, mirror: Mirror) -> Command:
    upstream = one_commit(folder / "up")
    bot = mirror(folder)
    commit(upstream, *([(f"f{number % 50}", b"%d\n" % number)] for number in range(size)))
    return bot.sync


def changed_files(folder: Path, size: int, mirror: Mirror) -> Command:
    commit(upstream := new_repo(folder / "up"), text_files(size))
    bot = mirror(folder)
    commit(upstream, text_files(size, b"more\n"))
    return bot.sync


def refs_of_which_one_moves(folder: Path, size: int, mirror: Mirror) -> Command:
    upstream = with_tags(folder / "up", size)
    bot = mirror(folder)
    commit(upstream, [("f", b"more\n")])
    return bot.sync


def new_branches(folder: Path, size: int, mirror: Mirror) -> Command:
    upstream = one_commit(folder / "up")
    bot = mirror(folder)
    script = (
        b"commit refs/heads/b%d\ncommitter B <b@example.org> now\ndata 1\nx\nfrom main^0\n"
        b"M 644 inline f\ndata 8\n%07d\n\n" % (number, number)
        for number in range(size)
    )
    git(upstream, "fast-import", "--quiet", "--date-format=now", stdin=b"".join(script))
    git(upstream, "pack-refs", "--all")
    return bot.sync


def repositories_of_which_one_moves(folder: Path, size: int, mirror: Mirror) -> Command:
    upstream = one_commit(folder / "up")
    for number in range(1, size):
        shutil.copytree(upstream, folder / f"up{number}")
    bot = mirror(folder)
    commit(upstream, [("f", b"more\n")])
    return bot.sync


def rewritten_commits_with_a_tag_on_every_tenth(folder: Path, size: int, mirror: Mirror) -> Command:
    def write_history(word: bytes) -> None:
        git(upstream, "update-ref", "refs/heads/main", start)
        commit(upstream, *([("f", b"%s %d\n" % (word, number))] for number in range(size)))
        tips = git(upstream, "rev-list", f"{start}..main").split()[::10]
        tags = "".join(f"update refs/tags/v{number} {tip}\n" for number, tip in enumerate(tips))
        git(upstream, "update-ref", "--stdin", stdin=tags.encode())

    start = git(upstream := one_commit(folder / "up"), "rev-parse", "main")
    write_history(b"old")
    bot = mirror(folder)
    bot.config.write_text(bot.config.read_text().replace("max_commit_mails = 100000", ""))
    write_history(b"new")
    return bot.sync


def rebased_commits(folder: Path, size: int, mirror: Mirror) -> Command:
    start = git(upstream := one_commit(folder / "up"), "rev-parse", "main")
    series = [[(f"d{number % 40}/f{number}", b"%d\n" % number)] for number in range(size)]
    commit(upstream, *series)
    bot = mirror(folder)
    git(upstream, "update-ref", "refs/heads/main", start)
    commit(upstream, [("base", b"new\n")], *series)
    return bot.sync


def routes_for_100_commits(folder: Path, size: int, mirror: Mirror) -> Command:
    commit(upstream := new_repo(folder / "up"), text_files(100))
    bot = mirror(folder)
    routes = (
        f'[[route]]\nto = "r{n}@example.org"\nbranches = ["main", "x{n}"]\n' for n in range(1, size)
    )
    bot.config.write_text(bot.config.read_text() + "".join(routes))
    commit(upstream, *(text_files(100, b"change %d\n" % number) for number in range(100)))
    return bot.sync


def waiting_mails(folder: Path, size: int, mirror: Mirror) -> Command:
    one_commit(folder / "up")
    mail = Mail("<a@b>", "s", ("list@example.org",), b"Subject: s\n\n" + b"line of text\n" * 400)
    bot = mirror(folder)
    with opened(bot.data) as db:
        outbox.add(db, About(1, 0), [mail] * size, 0)
    return bot.sync


def waiting_issues_of_950_kb(folder: Path, size: int, mirror: Mirror) -> Command:
    one_commit(folder / "up")
    bot = mirror(folder)
    route = '[[route]]\nto = "issues@example.org"\nevents = ["issues"]\n'
    bot.config.write_text(bot.config.read_text() + route)
    with opened(bot.data) as db, transaction(db):
        for number in range(1, size + 1):
            issue = TopicEvent(
                kind="issue",
                number=number,
                action="opened",
                actor="Bench",
                title="A long log",
                description="one line of a log.\n" * 50_000,
                url=f"https://forge.example.org/up/issues/{number}",
            )
            activity.add(db, About(1, 0, issue.kind, issue.topic), issue, time.time())
    return bot.sync


def amended_lines_of_a_new_file(folder: Path, size: int, mirror: Mirror) -> Command:
    start = git(upstream := one_commit(folder / "up"), "rev-parse", "main")
    lines = [b"line %d\n" % number for number in range(size)]
    commit(upstream, [("f", b"".join(lines))])
    bot = mirror(folder)
    git(upstream, "update-ref", "refs/heads/main", start)
    lines[::2] = [b"amended " + line for line in lines[::2]]
    commit(upstream, [("f", b"".join(lines))])
    return bot.sync


def long_history(path: Path) -> list[str]:
    """Make a repository with 1,000 files and a long history. Returns its commits, oldest first."""
    files = text_files(1000)
    changes = ([(files[n % len(files)][0], b"change %d\n" % n)] for n in range(LONG_HISTORY))
    commit(new_repo(path), files, *changes)
    return git(path, "rev-list", "--reverse", "main").split()


def branches_behind_main(folder: Path, mirror: Mirror, distances: list[int], size: int) -> Command:
    """Start a branch at each distance behind main, and then push `size` commits to each."""
    upstream = folder / "up"
    history = long_history(upstream)
    for number, distance in enumerate(distances):
        git(upstream, "update-ref", f"refs/heads/b{number}", history[-1 - distance])
    bot = mirror(folder)
    files = text_files(len(distances) * size, b"fix\n")
    for number in range(len(distances)):
        own_files = files[number * size : (number + 1) * size]
        commit(upstream, *([file] for file in own_files), ref=f"refs/heads/b{number}")
    return bot.sync


def branches_far_behind_main(folder: Path, size: int, mirror: Mirror) -> Command:
    return branches_behind_main(folder, mirror, [LONG_HISTORY] * size, 1)


def branches_at_different_distances_behind_main(folder: Path, size: int, mirror: Mirror) -> Command:
    distances = [LONG_HISTORY * number // size for number in range(1, size + 1)]
    return branches_behind_main(folder, mirror, distances, 1)


def commits_on_each_of_4_branches_far_behind(folder: Path, size: int, mirror: Mirror) -> Command:
    return branches_behind_main(folder, mirror, [LONG_HISTORY] * 4, size)


def unsynced_repositories(folder: Path, size: int) -> tuple[list[str], list[str]]:
    """Configure repositories that are never fetched. Returns the config's option and the names."""
    names = [f"r{number}" for number in range(size)]
    folder.mkdir()
    bot = Bot(folder / "bot", smtp_port=1, urls=[f"file://{folder}/{name}" for name in names])
    return ["-c", str(bot.config)], names


def names_to_pause(folder: Path, size: int, _: Mirror) -> Command:
    config, names = unsynced_repositories(folder, size)
    return [MIRRORBOT, "pause", *config, *names]


def paused_repositories_of_which_one_resumes(folder: Path, size: int, _: Mirror) -> Command:
    config, names = unsynced_repositories(folder, size)
    subprocess.run([MIRRORBOT, "pause", *config], check=True, stdout=subprocess.DEVNULL)
    return [MIRRORBOT, "resume", *config, names[0]]


SIZES: dict[Case, int] = {
    commits: 500,
    changed_files: 5000,
    refs_of_which_one_moves: 5000,
    new_branches: 1000,
    repositories_of_which_one_moves: 200,
    waiting_mails: 1000,
    rewritten_commits_with_a_tag_on_every_tenth: 300,
    routes_for_100_commits: 2,
    rebased_commits: 100,
    waiting_issues_of_950_kb: 30,
    amended_lines_of_a_new_file: 1500,
    branches_far_behind_main: 1,
    branches_at_different_distances_behind_main: 2,
    commits_on_each_of_4_branches_far_behind: 10,
    names_to_pause: 1000,
    paused_repositories_of_which_one_resumes: 1000,
}


def cost(served: Site, smtp: Sink, case: Case, size: int) -> Cost:
    """Set a case up at one size, and measure its command."""

    def mirror(folder: Path) -> Bot:
        bot = Bot(folder / "bot", smtp.port, map(served.url, sorted(folder.glob("up*"))))
        measure(*bot.sync)
        return bot

    command = case(served.root / f"{case.__name__}{size}", size, mirror)
    measured = measure(*command)
    if command[1] == "sync":
        smtp.take(1)  # fails if nothing was mailed
    return measured


def main() -> None:
    print("| Size | Time | CPU | Largest process | At ten times that | CPU | Largest process |")
    with site() as served, sink() as smtp:
        for case, size in SIZES.items():
            if not any(word in case.__name__ for word in sys.argv[1:] or [""]):
                continue
            cells = [f"{size:,} {case.__name__.replace('_', ' ')}"]
            for times in (1, 10):
                spent = cost(served, smtp, case, times * size)
                cells += [f"{spent.seconds:.1f} s", f"{spent.cpu:.1f} s"]
                cells.append(f"{spent.megabytes:.0f} MB")
            print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
