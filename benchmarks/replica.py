"""mirrorbot beside grokmirror and `git http-backend`.

To spare hours of cloning, all but ten of a replica's repositories are symbolic links to one, on
both sides, and their records are copies of its record.
"""

import argparse
import gzip
import hashlib
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from bot import Bot
from harness import Site, commit, git, measure, medians, one_commit, site

from mirrorbot.remote.manifest import parse
from mirrorbot.util.urls import parse_url

CHANGING = 10  # the first so many repositories; the next one is the model for all the others
GROK_PULL = Path(sys.executable).with_name("grok-pull")


class Files(SimpleHTTPRequestHandler):
    def log_message(self, *_: object) -> None:
        pass

    def do_POST(self) -> None:
        self._run_backend()

    def do_GET(self) -> None:
        self._run_backend() if ".git/" in self.path else super().do_GET()

    def _run_backend(self) -> None:
        path, _, query = self.path.partition("?")
        variables = {
            "GIT_PROJECT_ROOT": self.directory,
            "GIT_HTTP_EXPORT_ALL": "1",
            "REQUEST_METHOD": self.command,
            "PATH_INFO": path,
            "QUERY_STRING": query,
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n")
        backend = ["git", "http-backend"]
        subprocess.run(backend, input=body, stdout=self.connection, env=os.environ | variables)


def serve(root: Path) -> str:
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Files, directory=str(root)))
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"


class Replicas:
    def __init__(self, served: Site, web: str, count: int) -> None:
        self.root, self.grok, self.clock = served.root, served.root / "grok", time.time() - 9000
        self.names = [f"up/{number}" for number in range(CHANGING + 1)]
        for name in self.names:
            one_commit(self.root / f"{name}.git")
        self.publish()
        places = {"site": f"git://127.0.0.1:{served.port}", "manifest": f"{web}/manifest.js.gz"}
        table = "".join(f'{key} = "{value}"\n' for key, value in places.items())
        source = f'[[discover]]\nforge = "grokmirror"\nnotify = false\n{table}'
        self.bot = Bot(self.root / "bot", 1, [], tables=source)
        self.grok.mkdir()
        (settings := self.root / "grok.conf").write_text(
            f"[core]\ntoplevel = {self.grok}\nlog = {self.root}/grok.log\n[pull]\n[remote]\n"
            + table.replace('"', "")
        )
        self.pull = [GROK_PULL, "-c", settings]
        self.race()
        self._multiply(count, places["site"])
        self.race()  # this stores the visibility of the copies
        self.race()  # and this finds that they need nothing

    def publish(self) -> bytes:
        entries = []
        for name in self.names[: CHANGING + 1]:
            refs = git(self.root / f"{name}.git", "show-ref") + "\n"
            digest = hashlib.sha1(refs.encode()).hexdigest()
            entries.append({"fingerprint": digest, "head": "ref: refs/heads/main", "modified": 1})
        document = {f"/{name}.git": entries[min(n, CHANGING)] for n, name in enumerate(self.names)}
        data, self.clock = gzip.compress(json.dumps(document).encode()), self.clock + 10
        (file := self.root / "manifest.js.gz").write_bytes(data)
        os.utime(file, (self.clock, self.clock))
        return data

    def _multiply(self, count: int, url: str) -> None:
        model = self.names[-1]
        self.names += [f"up/{number}" for number in range(CHANGING + 1, count)]
        (self.grok / "manifest.js.gz").write_bytes(data := self.publish())
        with closing(sqlite3.connect(self.bot.data / "mirrorbot.db")) as db, db:
            columns = [row[1] for row in db.execute("PRAGMA table_info(repo)")][1:]
            (row,) = db.execute("SELECT * FROM repo WHERE name = ?", [model])
            for each in parse(data, parse_url(url)).repos[CHANGING + 1 :]:
                for top in (self.root, self.grok, self.bot.data / "mirrors"):
                    (top / f"{each.path}.git").symlink_to(top / f"{model}.git")
                own = {"name": each.path, "upstream": each.clone_url, "origin": f"{url}#{each.id}"}
                values = dict(zip(columns, row[1:], strict=True)) | own
                query = f"INSERT INTO repo VALUES (NULL, {', '.join(f':{c}' for c in columns)})"
                new = db.execute(query, values).lastrowid
                query = "INSERT INTO ref SELECT ?, name, tip FROM ref WHERE repo_id = ?"
                db.execute(query, [new, row[0]])

    def race(self) -> tuple[float, float]:
        return measure(*self.bot.sync).seconds, measure(*self.pull).seconds

    def change(self) -> None:
        for name in self.names[:CHANGING]:
            commit(self.root / f"{name}.git", [("f", b"%f" % time.time())])
        self.publish()

    def change_and_race(self) -> tuple[float, float]:
        self.change()
        times = self.race()
        for top in (self.grok, self.bot.data / "mirrors"):
            assert git(top / "up/0.git", "show-ref") == git(self.root / "up/0.git", "show-ref")
        return times

    def watch_daemon(self, seconds: int) -> None:
        self.bot.start()
        sizes, end = [], time.monotonic() + seconds
        while time.monotonic() < end:
            self.change()
            served = json.loads(gzip.decompress(self.bot.get_bytes("/manifest.js.gz")))
            assert len(served) == len(self.names)
            self.bot.get("/?q=up/1")
            sizes.append(self.bot.footprint()[0])
            time.sleep(15)
        skipped = re.findall(r"\nmirrorbot_skipped_polls_total (\S+)", self.bot.get("/metrics"))[0]
        sizes.append(self.bot.footprint()[0])
        self.bot.stop()
        synced = self.bot.log.read_text().count("ref changed")
        print(f"Daemon: at most {max(sizes):.0f} MB, {synced} syncs, {float(skipped):.0f} skipped")


def disk(path: Path) -> int:
    return int(subprocess.check_output(["du", "-sk", path]).split()[0])


def forks(served: Site, flask: Path) -> None:
    paths = [served.root / f"fork{number}/flask.git" for number in range(20)]
    for number, path in enumerate(paths):
        git(served.root, "clone", "-q", "--bare", "--shared", str(flask), str(path))
        commit(path, *([(f"own{n}", b"%d\n" % number)] for n in range(5)))
    tables = "".join(
        f'[[repo]]\nname = "{path.parent.name}"\nupstream = "{served.url(path)}"\n'
        for path in paths
    )
    one = Bot(served.root / "one", 1, [served.url(paths[0])])
    many = Bot(served.root / "many", 1, [], "share_objects = true", tables)
    times = [measure(*bot.sync).seconds for bot in (one, many)]
    sizes = [disk(bot.data) for bot in (one, many)]
    print(
        f"20 forks: {sizes[1]:,} kB in {times[1]:.1f} s; one: {sizes[0]:,} kB in {times[0]:.1f} s"
    )


def clone(served: Site, web: str, flask: Path) -> None:
    bot = Bot(served.root / "serving", 1, [served.url(flask)])
    measure(*bot.sync)
    bot.start()

    def timed(url: str) -> float:
        shutil.rmtree(target := served.root / "clone", ignore_errors=True)
        return measure("git", "clone", "-q", "--bare", url, target).seconds

    urls = (
        f"http://127.0.0.1:{bot.port}/git/flask.git",
        f"{web}/serving/mirrorbot-data/mirrors/flask.git",
    )
    ours, theirs = medians(9, lambda: tuple(map(timed, urls)))
    bot.stop()
    print(f"A clone: {ours:.2f} s; git http-backend: {theirs:.2f} s")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--flask", type=Path, required=True, help="a clone of pallets/flask")
    parser.add_argument("--repos", type=int, default=32_500)
    parser.add_argument("--seconds", type=int, default=320, help="to watch the daemon")
    options = parser.parse_args()
    with site() as served:
        web, flask = serve(served.root), served.root / "flask.git"
        git(options.flask, "clone", "-q", "--bare", "--no-local", ".", str(flask))
        clone(served, web, flask)
        forks(served, flask)
        replicas = Replicas(served, web, options.repos)
        for work, race in (("Nothing", replicas.race), ("Ten", replicas.change_and_race)):
            print("{} changed: {:.2f} s; grok-pull: {:.2f} s".format(work, *medians(3, race)))
        replicas.watch_daemon(options.seconds)


if __name__ == "__main__":
    main()
