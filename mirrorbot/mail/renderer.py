"""Finishes a message: renders it, cuts it to size and gives it the headers that all mail has."""

import re
import secrets
import socket
from collections.abc import Callable, Iterable, Mapping, Sequence
from email.utils import formatdate
from functools import partial

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot.config import Config
from mirrorbot.config.repos import SMALLEST_MAIL_SIZE
from mirrorbot.config.values import Address
from mirrorbot.mail import templates, wire
from mirrorbot.model import Mail, Mentions
from mirrorbot.util.text import one_line
from mirrorbot.views import notices
from mirrorbot.views.notices import Notice
from mirrorbot.views.size_budget import Patches, SizeBudget

_FITTING_ATTEMPTS = 8
_ROOM_FOR_LISTS = 10_000  # in a smaller mail, the notices could crowd out the message
_ROOM_FOR_HTML = 10_000  # an HTML part that must be cut gets this much, or half of the mail


_Headers = dict[str, wire.HeaderValue]


class Content(Struct, frozen=True):
    """What a mail says, once that is cut to a budget."""

    variables: Mapping[str, object]
    notices: Sequence[Notice] = ()
    has_patch: bool = False
    lists: Iterable[str | None] = ()  # these two as in Mentions
    outline: Iterable[object] = ()


class Draft(Struct, frozen=True):
    """A mail that has no recipients or size yet. `content` may be called with several budgets."""

    template: str
    subject: str
    content: Callable[[SizeBudget], Content]
    headers: Mapping[str, wire.HeaderValue] = field(default_factory=dict)
    where: str = ""  # where to see what the mail leaves out
    sender_name: str | None = None
    pushes: tuple[int, ...] = ()  # the numbers of those that it tells of
    with_patches: bool = True
    is_for_git_am: bool = False  # then it gets no HTML, which would be read as more of the patch
    brief: tuple[str, ...] = ()  # what a digest says in its place
    shows: str | None = None  # as in Mentions
    names: Mapping[str, str] | None = None  # the values of the placeholders in `from_name`


class _Layout(Struct, frozen=True):
    """A draft's content at one budget, with all its notices."""

    content: Content
    notices: list[Notice]
    used: int  # of the budget


_MINIMAL = _Layout(Content({}), [], used=0)  # marks a minimal mail


class _Fitted(Struct, frozen=True):
    """A message that is small enough, and the layout that it was made from."""

    data: bytes
    layout: _Layout


class Renderer(Struct):
    """Writes the mail for one list of recipients. It never fails; it notes `faults`."""

    config: Config
    recipients: Sequence[Address]
    max_size: int
    html: bool = False  # each mail gets an HTML part too
    minimal: bool = False  # each mail gets only its subject and a notice
    short_variants: bool = True  # a large mail gets a stand-in, for a server that refuses its size
    faults: list[str] = field(default_factory=list)

    @property
    def addresses(self) -> tuple[str, ...]:
        return tuple(recipient.email for recipient in self.recipients)

    def render(
        self,
        draft: Draft,
        parent: str | None = None,
        date: float | None = None,
        message_id: str | None = None,
    ) -> Mail:
        """Turn a draft into a mail, as a reply to the Message-ID `parent` if there is one.

        A mail that cannot be rendered is replaced by a minimal one.
        """
        message_id = message_id or self.new_id()
        headers = {
            "Date": formatdate(date, localtime=True),
            **self._headers(draft, message_id, parent),
        }
        short = None
        content = Content({})
        try:
            if self.minimal:
                raise TimeoutError("its worker died or ran out of time, twice")
            fitted = self._plain(draft, headers, self.max_size, "wanted")
            if self.html and not draft.is_for_git_am:
                fitted = self._with_html(draft, headers, fitted)
            data, content = fitted.data, fitted.layout.content
            is_large = content.has_patch or wire.size_as_sent(data) > SMALLEST_MAIL_SIZE
            if self.short_variants and is_large:
                # Replies name the full mail, so its stand-in refers to it too.
                other = {"Message-ID": self.new_id(), "References": parent or message_id}
                short = self._plain(draft, headers | other, SMALLEST_MAIL_SIZE, "too large").data
        except Exception as error:  # nothing in a repository may block its mail
            self.faults.append(f"a minimal mail replaced {draft.subject!r}: {error}")
            data = _minimal_mail(draft, headers, "the text of this mail, which could not be made")
        outline = "".join(f"{line}\n" for line in content.outline)
        mentions = Mentions(draft.shows, tuple(filter(None, content.lists)), outline)
        subject = one_line(draft.subject)
        return Mail(message_id, subject, self.addresses, data, short, draft.pushes, mentions)

    def new_id(self) -> str:
        """Make a Message-ID. Its domain is cut, so that the header fits on one line."""
        domain = self.config.mail.sender.email.rpartition("@")[2]
        return f"<{secrets.token_hex(12)}@{domain[-38:].lstrip('.-')}>"

    def _headers(self, draft: Draft, message_id: str, parent: str | None) -> _Headers:
        return {
            "From": (self._sender(draft),),
            "To": tuple(self.recipients),
            "Subject": draft.subject,
            "Message-ID": message_id,
            "In-Reply-To": parent,
            "References": parent,
            "Auto-Submitted": "auto-generated",
            "X-Git-Host": socket.gethostname(),
            **draft.headers,
        }

    def _sender(self, draft: Draft) -> Address:
        """Return the From address, with the name that `from_name` or the draft gives it."""
        sender = self.config.mail.sender
        pattern = self.config.mail.from_name
        names = draft.names
        name = draft.sender_name
        if pattern and names:
            name = re.sub(r"\{(\w+)\}", lambda found: one_line(names[found[1]], 60), pattern)
        return Address(sender.email, name or sender.name)

    def _plain(self, draft: Draft, headers: _Headers, size: int, patches: Patches) -> _Fitted:
        """Build a plain-text message of at most `size` bytes."""

        def build(layout: _Layout) -> bytes:
            body = self._from_template(templates.render, draft, layout)
            return wire.build(_with_notices_header(headers, layout.notices), body)

        lay_out = partial(_lay_out, draft, size, patches)
        fitted = _fit(build, lay_out, lay_out(size), size)
        if fitted:
            return fitted
        return _Fitted(_minimal_mail(draft, headers, "the whole text of this mail"), _MINIMAL)

    def _with_html(self, draft: Draft, headers: _Headers, plain: _Fitted) -> _Fitted:
        """Add an HTML part in the room that the text leaves.

        The text is cut further only if it leaves next to none. A mail that has no room for both
        stays as it is.
        """
        if self.max_size < _ROOM_FOR_HTML:  # cutting would leave too little of either part
            return self._add_html(draft, plain, may_cut=False) or plain
        least_room = min(_ROOM_FOR_HTML, self.max_size // 2)
        has_room = self.max_size - _seven_bit_size(plain.data) >= least_room
        both = self._add_html(draft, plain, may_cut=has_room)
        if not both and not has_room:
            shorter = self._plain(draft, headers, self.max_size - least_room, "wanted")
            both = self._add_html(draft, shorter, may_cut=True)
        return both or plain

    def _add_html(self, draft: Draft, plain: _Fitted, *, may_cut: bool) -> _Fitted | None:
        """Add an HTML part that shows what the text does, or less of it if `may_cut`.

        Returns None if no such part fits, or if its template fails.
        """
        if plain.layout is _MINIMAL:
            return None
        (text,) = wire.bodies_of(plain.data)
        render = partial(templates.render_html, subject=draft.subject, text=text)

        def build(layout: _Layout) -> bytes:
            return wire.with_html(plain.data, self._from_template(render, draft, layout))

        cut_draft = replace(draft, where=f"This mail's text part has more. {draft.where}")
        lay_out = partial(_lay_out, cut_draft, self.max_size, "wanted") if may_cut else None
        text_size = wire.size_as_sent(plain.data)
        # The text grows on its way to a 7-bit server, and the HTML must leave room for that.
        size = self.max_size - (_seven_bit_size(plain.data) - text_size)
        try:
            fitted = _fit(build, lay_out, plain.layout, size, fixed=text_size)
        except Exception as error:  # that must not cost the text
            self.faults.append(f"{draft.subject!r} has no HTML part: {templates.explain(error)}")
            return None
        if fitted:
            return _Fitted(fitted.data, plain.layout)
        if may_cut and self.config.templates:
            return self._add_built_in_html(draft, plain)
        return None

    def _add_built_in_html(self, draft: Draft, plain: _Fitted) -> _Fitted | None:
        """Add an HTML part from the built-in templates, since the operator's leave no room."""
        built_in = replace(self, config=replace(self.config, templates=None))
        both = built_in._add_html(draft, plain, may_cut=True)
        if both:
            name = templates.html_name(draft.template)
            self._note_replaced(f"{name}, with all that it includes, exceeds max_mail_size")
        return both

    def _note_replaced(self, cause: str) -> None:
        """Note, once for each cause, that a built-in template has stood in for the operator's."""
        fault = f"the built-in template replaced yours: {cause}"
        if fault not in self.faults:
            self.faults.append(fault)

    def _from_template(self, render: templates.Render, draft: Draft, layout: _Layout) -> str:
        """Render the operator's template, or the built-in one if that fails or there is none."""
        arguments = (draft.template, layout.content.variables, layout.notices)
        if self.config.templates:
            try:
                return render(self.config.templates, *arguments)
            except Exception as error:  # a template can raise anything
                self._note_replaced(templates.explain(error))
        return render(None, *arguments)


def _seven_bit_size(data: bytes) -> int:
    return wire.size_as_sent(wire.to_seven_bit(data))


def _lay_out(draft: Draft, size: int, patches: Patches, allowed: int) -> _Layout:
    """Cut a draft's content to `allowed` characters, for a mail of at most `size` bytes."""
    budget = SizeBudget(allowed, patches if draft.with_patches else "unwanted")
    content = draft.content(budget)
    found = list(content.notices)
    if budget.left_out:
        found.append(notices.truncated(budget.left_out, draft.where))
    if size < _ROOM_FOR_LISTS:
        found = [notice.brief() for notice in found]
    return _Layout(content, found, budget.used)


def _fit(
    build: Callable[[_Layout], bytes],
    lay_out: Callable[[int], _Layout] | None,
    layout: _Layout,
    size: int,
    fixed: int = 0,
) -> _Fitted | None:
    """Build a message from `layout`, and from ever smaller ones until it has at most `size` bytes.

    Only encoding tells a message's size. `fixed` bytes of it do not depend on the layout.
    `lay_out` makes a layout of so many characters; without it, only the first one is tried.
    Returns None if none fits.
    """
    for attempt in range(_FITTING_ATTEMPTS):
        data = build(layout)
        actual = wire.size_as_sent(data)
        if actual <= size:
            return _Fitted(data, layout)
        if not lay_out or not layout.used:
            break
        # Shrink in proportion, and by a margin that doubles with each attempt.
        allowed = layout.used * (size - fixed) // (actual - fixed) - 100 * 2**attempt
        layout = lay_out(max(allowed, 0))
    return None


def _with_notices_header(headers: _Headers, found: Sequence[Notice]) -> _Headers:
    """Add the header that names the kinds of notice in a mail."""
    kinds = ",".join(dict.fromkeys(notice.kind for notice in found))
    return headers | {"X-Mirrorbot-Notices": kinds or None}


def _minimal_mail(draft: Draft, headers: _Headers, missing: str) -> bytes:
    """Build a mail with only its subject, and a notice that says what is `missing`."""
    notice = Notice("truncated", (f"Left out: {missing}.", draft.where))
    lines = [f"    {one_line(draft.subject, 400)}", "", *notices.as_lines([notice])]
    return wire.build(_with_notices_header(headers, [notice]), "\n".join(lines))
