"""From pushes to their mail: the part of the pipeline that `preview` and `resend` share."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from mirrorbot.changes.graph import Graph
from mirrorbot.config import Config, Repo
from mirrorbot.mail import templates
from mirrorbot.mail.compose import compose
from mirrorbot.mail.drafts import Drafts
from mirrorbot.mail.presenter import Presenter
from mirrorbot.mail.writer import Writer
from mirrorbot.model import Outgoing, Push, Refs, refs_after
from mirrorbot.routing.rules import Audience
from mirrorbot.routing.selection import Selector


def warm_up(config: Config) -> None:
    """Compile what most pushes need. A broken template is reported when it is used."""
    with suppress(Exception):
        for name in ("opening", "links", "footer", "combined", "commit"):
            templates.environment(config.templates).get_template(f"{name}.txt")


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
