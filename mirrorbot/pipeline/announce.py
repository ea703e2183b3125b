"""From pushes to their mail: the part of the pipeline that `preview` and `resend` share."""

import pickle
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field

from mirrorbot.changes.graph import Graph
from mirrorbot.config import Config, Repo
from mirrorbot.mail.compose import compose
from mirrorbot.mail.drafts import Drafts
from mirrorbot.mail.presenter import Presenter
from mirrorbot.mail.writer import Writer
from mirrorbot.model import AsfSettings, Outgoing, Push, Refs, refs_after
from mirrorbot.routing import asf_routes
from mirrorbot.routing.rules import Audience, Rule, all_rules, audiences
from mirrorbot.routing.selection import Selector

_MAIL_IN_MEMORY = 16 << 20


def rules_for(config: Config, repo: Repo, *settings: AsfSettings) -> list[Rule]:
    if not repo.notify:
        return []
    in_use = settings if repo.asf_yaml else ()
    routes = [route for each in in_use for route in asf_routes.routes(each, repo.allowed_domains)]
    return list(all_rules(config, repo, list(dict.fromkeys(routes))))


def has_readers(config: Config, repo: Repo) -> bool:
    return repo.asf_yaml or bool(audiences(rules_for(config, repo)))


class Announcer(Struct):
    config: Config
    repo: Repo
    graph: Graph
    scratch: Path | None = None
    minimal: bool = False
    short_variants: bool = True
    faults: list[str] = field(default_factory=list)

    def mails(
        self, readers: Sequence[Audience], pushes: Sequence[Push], known: Refs, head: str | None
    ) -> Iterator[Outgoing]:
        """`known` are the repository's refs before the pushes."""
        refs = refs_after(known, [push.update for push in pushes])
        with Presenter(
            self.graph, self.repo, refs, self.scratch, careful=self.minimal
        ) as presenter:
            selector = Selector(
                self.graph, known, pushes, head, presenter.paths_of, presenter.is_clean_merge
            )
            drafts = Drafts(presenter, self.config.page_of(self.repo))
            for audience in readers:
                writer = Writer(
                    self.config,
                    audience.addresses,
                    self.repo.max_mail_size,
                    minimal=self.minimal,
                    short_variants=self.short_variants,
                )
                yield from compose(drafts, writer, list(selector.select(audience)), head)
                self.faults += writer.faults


@contextmanager
def rendered(mails: Iterable[Outgoing], folder: Path) -> Iterator[Iterator[Outgoing]]:
    """Render all mail now, before the database is locked for it, and in bounded memory."""
    with tempfile.SpooledTemporaryFile(_MAIL_IN_MEMORY, dir=str(folder)) as spool:
        total = 0
        for mail in mails:
            pickle.dump(mail, spool)
            total += 1
        spool.seek(0)
        yield (pickle.load(spool) for _ in range(total))
