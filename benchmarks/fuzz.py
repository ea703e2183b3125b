"""Feeds damaged input to every parser of our own: no traceback, no hang and no illegal mail."""

import argparse
import email
import email.policy
import gzip
import json
import random
import re
import signal
import tempfile
import traceback
from collections import Counter
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec
from fuzz_replies import Replies
from harness import commit, git, new_repo
from msgspec.structs import replace
from multidict import CIMultiDict
from pygit2.enums import ObjectType

import mirrorbot
from mirrorbot.activity.drafts import PullRequestChanges, run_draft, topic_draft
from mirrorbot.activity.markup import tidy
from mirrorbot.commands.revisions import unconfigured
from mirrorbot.config import Config
from mirrorbot.config.repos import RepoSettings
from mirrorbot.forge_events import RunEvent, TopicEvent
from mirrorbot.forges import FORGES
from mirrorbot.mail.renderer import Renderer
from mirrorbot.model import AsfSettings
from mirrorbot.objects import Objects
from mirrorbot.remote import manifest
from mirrorbot.remote.waits import NoWaits
from mirrorbot.routing import asf_routes, asf_yaml
from mirrorbot.routing.asf_subjects import custom_subject
from mirrorbot.util.leaks import mask_leaks
from mirrorbot.util.urls import parse_url
from mirrorbot.web.clones import wants

MOST_FAULTS_SHOWN = 20
PIECES = [
    *(
        piece.encode()
        for piece in [
            "\n",
            "\n\n",
            "\r",
            " ",
            "\x00",
            "<",
            ">",
            "../",
            "%",
            "=?utf-8?q?a?=",
            "\u202e",
            "\u2028",
            "{",
            "[",
            "&a",
        ]
    ),
    *(b"\xff", b"\xed\xa0\x80", b"9" * 30, b"-1", b"\\ud800", b"\nBcc: x@y", b"a" * 3000, b"*a"),
]
VALUES = [None, True, -1, 2**70, 1.5, "", [], {}, "0" * 40, "\r\nBcc: x@y\0\u202e", "é" * 5000]
VALUES += ["0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-12:00"]
PERSON = b"A <a@example.org> 1700000000 +0100"
TOPIC = {"number": 1, "iid": 1, "title": "t", "html_url": "u", "url": "u", "body": "b"}
COMMENT = {"id": 1, "body": "b", "note": "b", "html_url": "u", "url": "u", "path": "p", "line": 1}
RUN = {
    "id": 1,
    "run_number": 1,
    "html_url": "u",
    "head_branch": "b",
    "ref": "b",
    "status": "failed",
}
PUSH = {"ref": "refs/heads/m", "before": "0" * 40, "after": "1" * 40}
WEBHOOKS = [
    ("github", "push", PUSH),
    ("github", "issues", {"action": "opened", "issue": TOPIC}),
    ("gitea", "pull_request", {"action": "closed", "pull_request": TOPIC | {"merged": True}}),
    ("github", "issue_comment", {"action": "created", "issue": TOPIC, "comment": COMMENT}),
    ("github", "workflow_run", {"action": "completed", "workflow_run": RUN}),
    ("gitea", "release", {"action": "published", "release": COMMENT | {"tag_name": "v"}}),
    ("gitlab", "push", PUSH),
    ("gitlab", "issue", {"object_attributes": TOPIC | {"action": "open"}}),
    ("gitlab", "note", {"object_attributes": COMMENT, "issue": TOPIC}),
    ("gitlab", "pipeline", {"object_attributes": RUN}),
]
ASF_YAML = b"""notifications:
  commits: c@example.org
  issues_status_bot_a: [i@example.org]
  commits_by_path: {"docs/*": d@example.org}
github: {custom_subjects: {catchall: "[GH] {title} {user}"}}
"""
MARKDOWN = b"""<!-- hint -->
[a](/attachments/1) ![b](../c.png "t") <img src="/uploads/d"> `<!-- code -->`

```
[e]: f
```
"""
URLS = [b"https://u:p@example.org:8/a/b.git", b"git@[::1]:a/b", b"file:///a%20b", b"ssh://h/~a"]


def assert_legal(data: bytes, largest: int) -> None:
    head = data.partition(b"\n\n")[0]
    assert head.isascii(), "a header that is not ASCII"
    assert not re.search(rb"[\0\r]", data), "an illegal byte"
    assert max(map(len, data.split(b"\n"))) <= 998, "a long line"
    assert len(data) <= largest, "too large"
    message = email.message_from_bytes(data, policy=email.policy.default)
    assert not message.defects, "a broken header"
    assert "Bcc" not in message, "an added header"


class Fuzzer:
    def __init__(self, path: Path, seed: int) -> None:
        self.dice, self.path = random.Random(seed), path
        self.base = commit(new_repo(path), [("a", b"a\n"), ("d/b", b"b\n")])
        self.objects, self.config = Objects(path), Config(data_dir=path)
        self.with_html = replace(self.config, defaults=RepoSettings(html=True))
        self.inputs: list[bytes] = []  # of the present round
        self.repo, self.tree = unconfigured(self.config, path), git(path, "rev-parse", "main:")
        self.recorded = Replies(path.parent)

    def damaged(self, data: bytes, kept: int = 0) -> bytes:
        for _ in range(self.dice.randint(1, 4)):
            start = self.dice.randint(kept, len(data))
            end = start + self.dice.choice([0, 0, 1, 5, 40])
            data = data[:start] + self.dice.choice([b"", *PIECES]) + data[end:]
        self.inputs.append(data)
        return data

    def changed(self, value: object) -> object:
        if self.dice.random() < 0.04:
            return self.dice.choice(VALUES)
        if isinstance(value, list):
            return [self.changed(each) for each in value]
        return {k: self.changed(v) for k, v in value.items()} if isinstance(value, dict) else value

    def as_json(self, document: object) -> bytes:
        data = json.dumps(self.changed(document)).encode()
        self.inputs.append(data)
        return self.damaged(data) if self.dice.random() < 0.3 else data

    def write(self, kind: ObjectType, data: bytes) -> str:
        return str(self.objects.repository.odb.write(kind, data))

    def commit_of(self, tree: str, *, damage: bool = False) -> str:
        links = f"tree {tree}\nparent {self.base}\n".encode()
        text = links + b"author %s\ncommitter %s\nencoding latin1\n\nA (#1)\n\nKey: v\n" % (
            PERSON,
            PERSON,
        )
        return self.write(ObjectType.COMMIT, self.damaged(text, len(links)) if damage else text)

    def mail(self, new: str, ref: str = "refs/heads/main") -> None:
        for data in mirrorbot.preview(self.path, self.base, new, ref=ref, config=self.with_html):
            assert_legal(data, self.repo.max_mail_size)
            assert b"\nContent-Type: text/html" in data, "a mail that could not be made whole"

    def commits(self) -> None:
        self.mail(self.commit_of(self.tree, damage=True))

    def tags(self) -> None:
        links = (
            f"object {self.base}\ntype commit\ntag ".encode()
        )  # git fetches none that lacks these
        text = self.damaged(links + b"v1\ntagger %s\n\nA release\n" % PERSON, len(links))
        self.mail(self.write(ObjectType.TAG, text), "refs/tags/v1")

    def trees(self) -> None:
        blob = bytes.fromhex(self.write(ObjectType.BLOB, self.damaged(b"a -diff\n")))
        names = [self.damaged(b"name").replace(b"\0", b"") or b"a", b".gitattributes", b"a", b"d"]
        modes = [b"100644", b"100664", b"120000", b"160000", b"100755", b"644", b"0100644"]
        entries = [
            b"%s %s\0%s" % (self.dice.choice(modes), self.dice.choice(names), blob) for _ in names
        ]
        self.mail(self.commit_of(self.write(ObjectType.TREE, b"".join(entries))))

    def webhooks(self) -> None:
        forge, name, payload = self.dice.choice(WEBHOOKS)
        common = {"repository": {}, "project": {}, "sender": {"login": "a"}, "object_kind": name}
        headers = CIMultiDict({"X-GitHub-Event": name, "X-Gitea-Event": name})
        try:
            found = FORGES[forge].parse(headers, self.as_json(payload | common))
        except (msgspec.DecodeError, ValueError):
            return
        if found and isinstance(found.event, TopicEvent | RunEvent):
            self.mail_event(found.event)

    def api_replies(self) -> None:
        def damage(body: bytes) -> bytes:
            return self.as_json(json.loads(body)) if self.dice.random() < 0.5 else body

        for event in self.recorded.ask_one(self.dice, damage):
            if not (isinstance(event, TopicEvent) and event.only_hides):
                self.mail_event(event)

    def mail_event(self, event: TopicEvent | RunEvent) -> None:
        msgspec.json.decode(msgspec.json.encode(event), type=type(event))  # as it is stored
        if isinstance(event, RunEvent):
            draft = run_draft(self.repo, event)
        else:
            draft = topic_draft(self.repo, [event], PullRequestChanges(), hidden_comments=0)
        for size in (4000, 20_000):
            renderer = Renderer(self.config, (), size, html=True)
            assert_legal(renderer.render(draft).data, size)
            assert not renderer.faults, renderer.faults

    def forge_texts(self) -> None:
        text, page = (self.damaged(each).decode(errors="replace") for each in (MARKDOWN, URLS[0]))
        tidied = tidy(mask_leaks(text), page, bases=None).text
        self.mail_event(
            TopicEvent(action="opened", actor="a", title="t", description=tidied, url=page)
        )

    def manifests(self) -> None:
        name = self.damaged(b"/pub/a.git").decode(errors="replace")
        data = self.as_json({name: {"fingerprint": "f", "head": "ref: refs/heads/m"}})
        data = self.dice.choice([data, gzip.compress(data), self.damaged(gzip.compress(data))])
        (file := self.path / "manifest").write_bytes(data)
        site = parse_url("https://example.org/site")
        for each in manifest.list_repos(parse_url(str(file)), site, (), NoWaits(), None).repos:
            assert each.unusable or parse_url(each.clone_url).is_under(site), each

    def asf_yamls(self) -> None:
        blob = bytes.fromhex(self.write(ObjectType.BLOB, self.damaged(ASF_YAML)))
        tip = self.commit_of(self.write(ObjectType.TREE, b"100644 .asf.yaml\0" + blob))
        settings = asf_yaml.read(self.objects, tip, AsfSettings())
        event = TopicEvent(
            kind="issue", action="opened", actor="a", title="t", description="", url=""
        )
        msgspec.json.encode(settings)
        asf_routes.routes(settings, ("example.org",), event)
        custom_subject(settings, event, "r", "a@example.org")

    def urls(self) -> None:
        text = self.damaged(self.dice.choice(URLS)).decode(errors="surrogateescape")
        try:
            url = parse_url(text, remember_secrets=False)
        except ValueError:
            return
        assert url.is_under(url), text
        assert not url.host.startswith("-"), text
        url.for_repo("a")

    def fetches(self) -> None:
        body = self.damaged(b"0032want %s\n00000009done\n" % self.base.encode())
        with suppress(ValueError):
            wants.parse(self.damaged(gzip.compress(body)), gzipped=True)
        with suppress(ValueError):
            wants.parse(body, gzipped=False)


def keep(inputs: list[bytes]) -> Path:
    """Write each input to a file in a folder that stays, and return that folder."""
    folder = Path(tempfile.mkdtemp(prefix="mirrorbot-fuzz-"))
    for number, data in enumerate(inputs):
        (folder / str(number)).write_bytes(data)
    return folder


def hangs(*_: object) -> None:
    raise SystemExit("it hangs")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=5000, help="for each parser")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--only", default="", help="a word in the names of the parsers to feed")
    options, faults = parser.parse_args(), Counter[str]()
    signal.signal(signal.SIGALRM, hangs)
    with tempfile.TemporaryDirectory() as folder:
        f = Fuzzer(Path(folder, "fuzz.git"), options.seed)
        parsers: list[Callable[[], None]] = [f.commits, f.tags, f.trees, f.webhooks, f.api_replies]
        parsers += [f.forge_texts, f.manifests, f.asf_yamls, f.urls, f.fetches]
        for one in parsers:
            if options.only not in one.__name__:
                continue
            for _ in range(options.rounds):
                signal.alarm(20)
                f.inputs.clear()
                try:
                    one()
                except Exception as error:
                    place = traceback.extract_tb(error.__traceback__)[-1]
                    where = f"{Path(place.filename).name}:{place.lineno}"
                    fault = f"{one.__name__}: {error!r:.200} at {where}"
                    if fault not in faults and len(faults) < MOST_FAULTS_SHOWN:
                        print(f"{fault}\n  Its inputs are kept in {keep(f.inputs)}", flush=True)
                    faults[fault] += 1
        signal.alarm(0)
    print(f"{options.rounds:,} inputs for each parser: {faults.total()} faults")
    raise SystemExit(
        "\n".join(f"{n} times, {fault}" for fault, n in faults.most_common(MOST_FAULTS_SHOWN)) or 0
    )


if __name__ == "__main__":
    main()
