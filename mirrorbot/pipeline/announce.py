"""From ref updates to their mail: the part of the pipeline that `preview` and `resend` share."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from mirrorbot.changes.graph import Graph
from mirrorbot.config import Config, Repo
from mirrorbot.mail.compose import compose
from mirrorbot.mail.presenter import Presenter
from mirrorbot.mail.writer import Writer
from mirrorbot.model import Mail, Push, Refs

_MAIL_IN_MEMORY = 16 << 20


def has_readers(config: Config, repo: Repo) -> bool:
    """With no recipients, mail is only worth writing for a Maildir."""
    return repo.notify and (bool(repo.to) or not config.sends_mail)


@dataclass(slots=True)
class Announcer:
    config: Config
    repo: Repo
    graph: Graph
    scratch: Path | None = None
    minimal: bool = False
    faults: list[str] = field(default_factory=list)

    def mails(self, pushes: Sequence[Push], refs: Refs, head: str | None) -> Iterator[Mail]:
        """`refs` are the repository's refs after the pushes."""
        writer = Writer(self.config, self.repo.to, self.repo.max_mail_size, minimal=self.minimal)
        with Presenter(self.graph, self.repo, refs, self.scratch) as presenter:
            yield from compose(presenter, writer, pushes, head)
        self.faults += writer.faults


@contextmanager
def rendered(mails: Iterable[Mail], folder: Path) -> Iterator[Iterator[Mail]]:
    """Render all mail now, before the database is locked for it, and in bounded memory."""
    with tempfile.SpooledTemporaryFile(_MAIL_IN_MEMORY, dir=str(folder)) as spool:
        total = 0
        for mail in mails:
            pickle.dump(mail, spool)
            total += 1
        spool.seek(0)
        yield (pickle.load(spool) for _ in range(total))
