"""Time and memory of a sync at the usual size and at ten times that."""

import shutil
from collections.abc import Callable
from pathlib import Path

from bot import Bot
from harness import Cost, Site, commit, measure, new_repo, site, with_tags
from sink import Sink, sink

from mirrorbot.model import Mail
from mirrorbot.store import outbox
from mirrorbot.store.database import opened


def cost(served: Site, smtp: Sink, kind: str, size: int) -> Cost:
    folder: Path = served.root / f"{kind.replace(' ', '-')}{size}"
    upstream = with_tags(folder / "up", size) if kind == "refs" else new_repo(folder / "up")
    commit(upstream, [("README", b"x\n")])
    copies = range(size - 1 if kind == "repositories" else 0)
    others = [Path(shutil.copytree(upstream, folder / f"up{number}")) for number in copies]
    bot = Bot(folder / "bot", smtp.port, map(served.url, [upstream, *others]))
    measure(*bot.sync)

    def fill_outbox() -> None:
        mail = Mail(
            "<a@b>", "s", ("list@example.org",), b"Subject: s\n\n" + b"line of text\n" * 400
        )
        with opened(bot.data) as db:
            outbox.add(db, None, [mail] * size, 0)

    files = [(f"d{number % 100}/f{number}", b"%d\n" % number) for number in range(size)]
    work: dict[str, Callable[[], object]] = {
        "commits": lambda: commit(
            upstream, *([(f"f{len(path)}{text[-2]}", text)] for path, text in files)
        ),
        "files": lambda: commit(upstream, files),
        "waiting mails": fill_outbox,
    }
    work.get(kind, lambda: commit(upstream, files[:1]))()
    return measure(*bot.sync)


def main() -> None:
    sizes = {
        "commits": 500,
        "files": 5000,
        "refs": 5000,
        "repositories": 200,
        "waiting mails": 1000,
    }
    print("| Size | Time | Largest process | At ten times that | Largest process |")
    with site() as served, sink() as smtp:
        for kind, size in sizes.items():
            costs = [cost(served, smtp, kind, size * factor) for factor in (1, 10)]
            cells = [f"{each.seconds:.1f} s | {each.megabytes:.0f} MB" for each in costs]
            print(f"| {size:,} {kind} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
