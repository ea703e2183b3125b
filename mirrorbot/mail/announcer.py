"""Turns pushes into their mail: the part of a sync that `preview` and `resend` share."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from mirrorbot.config import Config, Repo
from mirrorbot.history.graph import Graph
from mirrorbot.mail import templates
from mirrorbot.mail.compose import compose
from mirrorbot.mail.decisions import Recorder, Treatment
from mirrorbot.mail.push_drafts import PushDrafts
from mirrorbot.mail.renderer import Renderer
from mirrorbot.model import FoundSecret, Outgoing, Push, Refs, refs_after
from mirrorbot.routing.rules import Audience, wants_html
from mirrorbot.routing.selection import Selector
from mirrorbot.views.builder import ViewBuilder
from mirrorbot.views.reviews import Reviews


def warm_up(config: Config) -> None:
    """Compile what most pushes need. A broken template is reported when it is used."""
    with suppress(Exception):
        for name in ("opening", "links", "footer", "combined", "commit"):
            templates.environment(config.templates).get_template(f"{name}.txt")


class Announcer(Struct):
    """Writes the mail of one repository's pushes, and collects the `faults` that it meets."""

    config: Config
    repo: Repo
    graph: Graph
    scratch: Path | None = None
    minimal: bool = False  # these two as in Renderer
    short_variants: bool = True
    faults: list[str] = field(default_factory=list)
    secrets: dict[FoundSecret, None] = field(default_factory=dict)  # kept out of the mail
    surroundings: tuple[Refs, str | None] | None = None  # all refs and HEAD, if readers know fewer
    recorder: Recorder | None = None  # a sync has one
    served: int = 0  # audiences that have got all their mail

    def mails(
        self, readers: list[Audience], pushes: list[Push], announced_refs: Refs, head: str | None
    ) -> Iterator[Outgoing]:
        """Yield the mails and digest entries of each audience in turn.

        `announced_refs` are the refs before the pushes, and `head` is the default branch.
        """
        refs = refs_after(announced_refs, [push.update for push in pushes])
        with ViewBuilder(self.graph, self.repo, refs, self.scratch, careful=self.minimal) as views:
            if len(readers) > 1:
                views.share_diffs()
            selector = Selector(
                self.graph, announced_refs, pushes, head, views.paths_of, views.is_clean_merge
            )
            all_refs, default_branch = self.surroundings or (refs, head)
            reviews = Reviews(views, self.graph, all_refs, default_branch, is_off=self.minimal)
            drafts = PushDrafts(views, reviews, self.config.page_of(self.repo))
            for audience in readers:
                renderer = Renderer(
                    self.config,
                    audience.addresses,
                    self.repo.max_mail_size,
                    html=wants_html(self.repo, audience.routes),
                    minimal=self.minimal,
                    short_variants=self.short_variants,
                )
                selections = list(selector.select(audience))
                treatments = yield from compose(drafts, renderer, selections, head)
                self.faults += renderer.faults
                self.secrets.update(views.secrets)
                self.served += 1
                self._record(audience, selector, treatments)

    def _record(self, audience: Audience, selector: Selector, treated: list[Treatment]) -> None:
        if not self.recorder:
            return
        try:
            self.recorder.note(audience, selector, treated)
        except Exception as error:  # that must not cost another audience its mail
            self.faults.append(f"the reasons for a push's mail were not recorded: {error}")

    def bare_mails(self, readers: list[Audience], pushes: list[Push]) -> Iterator[Outgoing]:
        """Yield minimal mails for pushes that cannot be described or routed.

        They go to all who might want to hear of them, judged by nothing but the refs' names.
        """
        limit = self.repo.max_ref_mails
        for audience in readers:
            renderer = Renderer(
                self.config, audience.addresses, self.repo.max_mail_size, minimal=True
            )
            if self.recorder:
                self.recorder.note_bare(audience)
            taken = [push for push in pushes if audience.routes_taking(push.update.ref)]
            with ViewBuilder(self.graph, self.repo, {}, self.scratch) as views:
                reviews = Reviews(views, self.graph, refs={}, default_branch=None, is_off=True)
                drafts = PushDrafts(views, reviews, self.config.page_of(self.repo))
                for push in taken[:limit]:
                    yield renderer.render(drafts.bare([push]))
                if len(taken) > limit:
                    yield renderer.render(drafts.bare(taken[limit:]))
