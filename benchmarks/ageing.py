"""Whether a mirror slows down: 1,000 syncs of one commit each."""

import statistics
import time

from harness import commit, git, new_repo, site

import mirrorbot

SYNCS = 1000


def main() -> None:
    with site() as served:
        upstream = new_repo(served.root / "up.git")
        file = served.root / "mirrorbot.toml"
        file.write_text(f'[[repo]]\nupstream = "{served.url(upstream)}"\n')
        config = mirrorbot.load_config(file)
        times, packs = [], []
        for number in range(SYNCS + 1):
            commit(upstream, [(f"dir{number % 10}/file{number % 97}", b"%d\n" % number)])
            if number % 50 == 0:
                git(upstream, "repack", "-adq")  # the upstream must not be what slows down
            start = time.perf_counter()
            assert mirrorbot.sync(config).ok
            times.append(time.perf_counter() - start)
            packs.append(len(list(config.mirror_path("up").glob("objects/pack/*.pack"))))
    early, late = (statistics.median(part) * 1000 for part in (times[1:21], times[-20:]))
    print(f"Syncs 1 to 20: {early:.0f} ms. The last 20: {late:.0f} ms. Most packs: {max(packs)}.")


if __name__ == "__main__":
    main()
