"""Takes purged commits out of what is stored: mail, digests, waiting events and the push log."""

import re

from mirrorbot.mail import wire
from mirrorbot.model import Mentions
from mirrorbot.store import activity, digests, outbox, outbox_commands, pushes, receipts, replies
from mirrorbot.store.database import Database, transaction
from mirrorbot.views.notices import PREFIX
from mirrorbot.views.values import ROW

_PURGED = "(purged)"
_CUT_DOWN = f"{PREFIX}This mail was cut down, since the operator purged a commit in it.\n\n"
_ID = re.compile(r"\b[0-9a-f]{4,40}\b")
_KEPT_LEAD = f"{PREFIX}The mirror keeps the old tip as\n"
_SHORTEST_ID_IN_TEXT = 7  # outside a row or headline, a shorter one may be a word or a number
_SHORT_OUTLINE = 1000  # characters of the outline, in the short variant of a mail
_HEADLINE_IDS = re.compile(r"\((?:now |was )?[0-9a-f]{4,40}(?: -> [0-9a-f]{4,40})?\)")


def erase_mentions(db: Database, repo_id: int, objects: set[str], kept_refs: set[str]) -> int:
    """Remove what tells of these objects and kept refs, and return the number of deleted mails.

    Mail that shows one of the objects is deleted. Mail that only names one is cut down to its
    outline. The ids go too, since a server may hand out an object to whoever knows its id.
    """
    eraser = _Eraser(objects, kept_refs)
    deleted = []
    with transaction(db, durable=True):
        for mail_id, subject, mentions in outbox.mentions(db, repo_id):
            if mentions.shows in objects:
                deleted.append(mail_id)
            else:
                _clean_mail(db, mail_id, subject, mentions, eraser)
        outbox_commands.drop(db, deleted)
        receipts.blank_ids(db, repo_id, objects)
        digests.edit(db, repo_id, eraser.clean)
        activity.blank_run_titles(db, repo_id, objects)
        pushes.blank_ids(db, repo_id, objects)
        replies.forget_all(db)  # a forge's replies quote commit messages
    return len(deleted)


class _Eraser:
    """Takes the mentions of some objects and kept refs out of texts."""

    def __init__(self, objects: set[str], kept_refs: set[str]) -> None:
        self.objects = objects
        self.kept_refs = kept_refs
        self._abbreviations = {each[:length] for each in objects for length in range(4, 41)}

    def clean(self, text: str) -> str:
        """Return a text without the objects' ids, their rows' subjects and the kept refs."""
        for ref in self.kept_refs:
            line = f"{PREFIX}  {ref}\n"
            text = text.replace(_KEPT_LEAD + line, "").replace(line, "")
        text = ROW.sub(self._clean_row, text)
        text = _HEADLINE_IDS.sub(lambda ids: self._clean_ids(ids.group(), shortest=0), text)
        return self._clean_ids(text, shortest=_SHORTEST_ID_IN_TEXT)

    def _clean_row(self, row: re.Match[str]) -> str:
        """Replace the id and the subject in a row that lists one of the objects."""
        label_and_id, short_id = row.group(1, 2)
        if short_id not in self._abbreviations:
            return row.group()
        return label_and_id.removesuffix(f"{short_id} ") + _PURGED

    def _clean_ids(self, text: str, *, shortest: int) -> str:
        """Replace each id of one of the objects that has at least `shortest` digits."""

        def cleaned(found: re.Match[str]) -> str:
            digits = found.group()
            if len(digits) >= shortest and digits in self._abbreviations:
                return "purged"
            return digits

        return _ID.sub(cleaned, text)


def _clean_mail(
    db: Database, mail_id: int, subject: str, mentions: Mentions, eraser: _Eraser
) -> None:
    """Rewrite a stored mail, and its short variant, without what the eraser takes out."""
    stored = outbox.content(db, mail_id)
    if not stored:
        return
    outline = eraser.clean(mentions.outline)
    new_subject = eraser.clean(subject)
    lists_one = any(each in eraser.objects or each == outbox.ANY_OBJECT for each in mentions.lists)
    must_be_cut_down = lists_one or outline != mentions.outline

    def cleaned(data: bytes, its_outline: str) -> bytes:
        if must_be_cut_down:
            data = wire.with_body(data, _CUT_DOWN + its_outline)
        else:
            # It may have an id all the same, such as in a link. Then it loses any HTML part too.
            bodies = wire.bodies_of(data)
            if any(eraser.clean(body) != body for body in bodies):
                data = wire.with_body(data, eraser.clean(bodies[0]))
        if new_subject != subject:
            data = wire.with_header(data, "Subject", new_subject)
        return wire.without_headers_that_are(data, eraser.objects)

    full, short = stored
    new_full = cleaned(full, outline)
    new_short = cleaned(short, outline[:_SHORT_OUTLINE]) if short else None
    if new_full != full or new_short != short:
        outbox.rewrite(db, mail_id, new_subject, new_full, new_short, outline)
