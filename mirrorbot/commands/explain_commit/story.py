"""Gathers what the push log, the decisions and the outbox know of one commit."""

import json
from collections.abc import Iterable, Iterator
from contextlib import ExitStack

from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.commands.explain_commit import wording
from mirrorbot.commands.explain_commit.findings import DIGITS, Finding, Story
from mirrorbot.commands.explain_commit.target import Target, find_target
from mirrorbot.commands.explain_commit.wording import Resend, command
from mirrorbot.config import Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.fleet.survey import Fleet
from mirrorbot.mirror.local import OWN_REFS, Mirror
from mirrorbot.mirror.scratch import temporary_scratch
from mirrorbot.model import ZERO_ID, is_announced, short_name
from mirrorbot.store import decisions, holds, pauses, pushes, receipts
from mirrorbot.store.database import Database, opened, transaction
from mirrorbot.store.decisions import Arrival, Covers, Verdict
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.pushes import LoggedPush
from mirrorbot.store.receipts import Progress
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.text import timestamp
from mirrorbot.views.holds import accept_command, hold_cause

# What to call the mail that tells of a commit, for each form that has one.
_NOUNS = {
    "own mail": "Its mail",
    "combined": "It is a clean merge on top of one commit, and their one mail",
    "summary": "The summary",
    "overview": "The overview",
    "minimal": "The minimal mail",
    "digest": "The digest with this push",
}
# The config key behind each reason for a hold, where it has one.
_HOLD_KEYS = {"protected": "protect", "moved-tags": "max_moved_tags", "unsigned": "require_signed"}
_FORGOTTEN = (
    f"Such records last {decisions.KEPT_FOR // 86400} days. Earlier releases kept none, "
    "and they start afresh when a private repository is made public."
)


def explain_commit(fleet: Fleet, name: str, given: str) -> Story:
    """Tell what became of a commit's mail. Raises UsageError if `given` names no one commit."""
    config = fleet.config
    (repo,) = config.select([name])
    record = fleet.records.get(name) or RepoRecord(name, repo.upstream.clean)
    mirror = Mirror(config.mirror_path(record.name))  # a rename moves it only at the next sync
    with ExitStack() as stack:
        db = stack.enter_context(opened(config.data_dir, read_only=True))
        stack.enter_context(transaction(db, writes=False))
        if record.id and mirror.exists():
            objects = mirror.open()
        else:  # an empty repository stands in
            objects = stack.enter_context(temporary_scratch()).objects
        target = find_target(db, record.id, objects, given)
        is_private = not publication.admits(fleet.visibilities[name], Outlet.MAIL)
        findings = _Inquiry(db, repo, record, target, is_private=is_private).findings()
    tag = short_name(target.tag_ref) if target.tag_ref else target.tag_value
    return Story(name, target.commit, tag, findings)


class _Inquiry:
    """Follows one commit through the records. The present config serves only the remedies."""

    def __init__(
        self, db: Database, repo: Repo, record: RepoRecord, target: Target, *, is_private: bool
    ) -> None:
        self._db = db
        self._repo = repo
        self._record = record
        self._target = target
        self._is_private = is_private
        self._pause = pauses.read(db).strongest(record.id)
        self._holds = list(holds.of_repo(db, record.id).values())
        self._told: set[Progress] = set()  # so that no mail is reported twice

    def findings(self) -> list[Finding]:
        """Return how the commit came, what each push made of it, and what still holds it up."""
        all_arrivals = decisions.arrivals(self._db, self._record.id)
        arrivals = [each for each in all_arrivals if self._came_with(each)]
        labels = self._labels(arrivals)
        logged = pushes.numbered(self._db, self._record.id, list(labels))
        obstacles = self._obstacles()

        first_pushes = [push for push in logged if labels[push.number] == "new"]
        found = self._of_silent_arrivals(arrivals, first_pushes)
        is_origin_known = bool(found or first_pushes)
        is_still_on_its_way = bool(obstacles) and not logged
        if not is_origin_known and not is_still_on_its_way:
            found.append(self._without_record())
        for push in logged:
            found += self._of_push(push, labels[push.number])
        found += self._of_tag()
        found += self._of_other_mails()
        return found + obstacles

    def _came_with(self, arrival: Arrival) -> bool:
        """Tell whether the commit is certain to be among those that this arrival brought."""
        target = self._target
        if not target.lies_between(arrival.bases, arrival.tips):
            return False
        # A base that the mirror has lost may have had the commit already.
        return all(base in target.objects for base in arrival.bases)

    def _labels(self, arrivals: Iterable[Arrival]) -> dict[int, Covers]:
        """Return the numbers of the pushes that brought the commit, each with its label there."""
        db = self._db
        repo_id = self._record.id
        commit = self._target.commit
        if len(commit) < len(ZERO_ID):  # the digits that were given match nothing
            return {}
        # Each of these sources knows better than the one before.
        labels: dict[int, Covers] = {}
        for number in self._pushes_that_may_hide_it():
            labels[number] = "unlabelled"
        for number in decisions.pushes_listing(db, repo_id, commit):
            labels[number] = "unlabelled"
        for arrival in arrivals:
            if arrival.push:
                labels[arrival.push] = "new"
        for number, label, _ in pushes.rows_with(db, repo_id, commit):
            if label == "new":
                labels[number] = "new"
            elif label == "add":
                labels[number] = "add"
        return labels

    def _pushes_that_may_hide_it(self) -> Iterator[int]:
        """Yield each push that brought the commit to a ref, and had too many commits to list."""
        numbers = decisions.pushes_with_unlisted_commits(self._db, self._record.id)
        for push in pushes.numbered(self._db, self._record.id, list(numbers)):
            if self._target.lies_between([push.update.old], [push.update.new]):
                yield push.number

    def _of_silent_arrivals(
        self, arrivals: list[Arrival], first_pushes: list[LoggedPush]
    ) -> list[Finding]:
        """Explain the arrivals that caused no mail. The commit was `new` in `first_pushes`."""
        # A repository that is new on its forge has its default branch mailed by the first sync.
        mailed_at = {push.time for push in first_pushes}
        silent = [each for each in arrivals if not each.push and each.time not in mailed_at]
        return [self._of_silent_arrival(each) for each in silent]

    def _of_silent_arrival(self, arrival: Arrival) -> Finding:
        """Explain an arrival that causes no mail: the first sync, or a change of `refs`."""
        when = timestamp(arrival.time)
        remedy = self._resend().command_for()
        if arrival.cause == "first sync":
            text = f"It was there before the first sync, at {when}, which mails no history."
            return Finding("first sync", text, remedy=remedy, time=arrival.time)
        text = (
            f"Its ref was not followed until `refs` changed. The sync at {when} took the ref in, "
            "and mailed none of its history."
        )
        return Finding("filtered", text, "refs", remedy, arrival.time)

    def _of_push(self, push: LoggedPush, label: Covers) -> list[Finding]:
        """Tell what each audience got of the commit, or of the tag, in one push."""
        shown: str | None  # the object whose content a mail of its own has
        if label == "tag":
            shown = push.update.new if push.ref_type == "annotated tag" else None
            resend = self._resend_tag(push)
        else:
            shown = self._target.commit
            resend = self._resend(push.update.ref)
        repo_id = self._record.id
        verdicts = decisions.verdicts(self._db, repo_id, push.number, label, shown or ZERO_ID)
        progress = receipts.of_push(self._db, repo_id, push.number)
        found = []
        for verdict in verdicts:
            finding = wording.of_verdict(verdict, resend)
            if finding:
                found.append(replace(finding, recipients=verdict.recipients, time=push.time))
            if verdict.form in _NOUNS:
                found += self._of_queued(verdict, progress, shown, resend)
        if not verdicts:
            text = f"mirrorbot no longer knows what was decided for this push. {_FORGOTTEN}"
            found.append(Finding("unknown", text))
        return [replace(finding, push=push) for finding in found]

    def _of_queued(
        self, verdict: Verdict, progress: list[Progress], shown: str | None, resend: Resend
    ) -> list[Finding]:
        """Tell how far the mail that a verdict has queued has come, for each of its recipients."""
        mails = [each for each in progress if each.address in verdict.recipients]
        if verdict.form == "own mail":  # in any other form, the push has only one mail
            mails = [each for each in mails if each.shows == shown]
        noun = _NOUNS[verdict.form]
        found = self._of_mails(mails, noun, resend)
        on_record = {each.address for each in mails}
        expired = tuple(each for each in verdict.recipients if each not in on_record)
        if expired:
            text = f"{noun} was sent. The time is no longer known, after `keep_sent_for`."
            found.append(Finding("sent", text, recipients=expired))
        return found

    def _of_mails(self, mails: list[Progress], noun: str, resend: Resend) -> list[Finding]:
        """Tell each mail's progress. Recipients for whom it is the same share a finding."""
        self._told.update(mails)
        recipients: dict[Finding, list[str]] = {}
        for progress in map(self._as_the_gate_sees, mails):
            finding = wording.of_progress(progress, noun, self._repo.name, self._pause, resend)
            recipients.setdefault(finding, []).append(progress.address)
        return [replace(each, recipients=tuple(to)) for each, to in recipients.items()]

    def _as_the_gate_sees(self, progress: Progress) -> Progress:
        """Mark a waiting digest entry as withheld if the privacy gate would withhold it now.

        The entry itself stays in its queue until the digest is due.
        """
        if progress.about and progress.state == "waiting":
            verdict = publication.verdict_for_address(
                self._db, progress.about, Outlet.DIGESTS, progress.address
            )
            if verdict == "withhold":
                return replace(progress, state="withheld", mail_id=None)
        return progress

    def _of_tag(self) -> Iterator[Finding]:
        """Tell of the mail for the tag itself, if the operator has named one."""
        target = self._target
        if not target.tag_value:
            return
        for push in pushes.that_set_tag(self._db, self._record.id, target.tag_value):
            if target.tag_ref in (None, push.update.ref):
                for finding in self._of_push(push, "tag"):
                    yield replace(finding, text=f"For the tag itself: {finding.text}")

    def _of_other_mails(self) -> list[Finding]:
        """Tell of the mails that show the commit and are not told of yet, such as resent ones."""
        showing = receipts.showing(self._db, self._record.id, self._target.commit)
        others = [each for each in showing if each not in self._told]
        return self._of_mails(others, "A mail that shows it", self._resend())

    def _obstacles(self) -> list[Finding]:
        """Tell of the holds, and of the unfinished sync, that keep the commit from readers."""
        target = self._target
        name = self._repo.name
        found = []
        for hold in self._holds:
            if target.lies_between([hold.old], [hold.new]):
                text = f"The change that brings it is held: {hold_cause([hold])}."
                key = _HOLD_KEYS.get(hold.reason)
                found.append(Finding("held", text, key, accept_command(name), hold.since))
        journal = Ledger(self._db, self._record.id).read_journal()
        if journal:
            batch, _crashes = journal
            updates = batch.announced + batch.silent
            old_tips = [update.old for update in updates]
            new_tips = [update.new for update in updates]
            if target.lies_between(old_tips, new_tips):
                text = "The sync that brings it is still at work, or was interrupted."
                found.append(Finding("waiting", text, remedy=command("sync", name)))
        return found

    def _without_record(self) -> Finding:
        """Say what can be said of a commit whose arrival no record tells of."""
        if not self._target.is_in_mirror:
            return self._not_fetched()
        refs = [ref for ref in self._target.refs if not ref.startswith(OWN_REFS)]
        if refs and not any(map(is_announced, refs)):
            text = f"No branch or tag has it, and only those cause mail. It is on {refs[0]}."
            return Finding("filtered", text)
        text = f"mirrorbot no longer knows how it came into the mirror. {_FORGOTTEN}"
        return Finding("unknown", text, remedy=self._resend().command_for())

    def _not_fetched(self) -> Finding:
        """Say that the mirror lacks the commit, and what keeps a sync from bringing it."""
        record = self._record
        name = self._repo.name
        lacks = "This commit is unknown to the mirror."
        if self._pause and self._pause.scope == "all":
            return wording.of_pause(self._pause, name, f"{lacks} Fetching waits")
        if any(hold.holds_whole_repo for hold in self._holds):
            text = f"{lacks} Nothing is fetched while this is held: {hold_cause(self._holds)}."
            return Finding("held", text, remedy=accept_command(name))
        if record.error:
            text = f"{lacks} The last sync failed: {record.error}"
        elif record.last_success is None:
            text = f"{lacks} The repository has not had its first sync."
        else:
            patterns = json.dumps(record.patterns, ensure_ascii=False)
            text = (
                f"{lacks} It may have been pushed after the last sync, at "
                f"{timestamp(record.last_success)}; be on a ref that `refs = {patterns}` does not "
                "follow; have been removed; or belong to another repository."
            )
        return Finding("not fetched", text, remedy=command("sync", name), time=record.last_success)

    def _resend(self, ref: str | None = None) -> Resend:
        """Prepare the command that mails the commit as a push to this ref, or one that has it."""
        target = self._target
        having = [each for each in target.refs if is_announced(each)]
        # A first commit counts as new to `resend` only if no other ref has it.
        if not having or (not target.parents and len(having) > 1):
            return Resend((), self._is_private)
        if ref is None or ref not in having:
            ref = having[0]
        old = target.parents[0][:DIGITS] if target.parents else "0"
        new = target.commit[:DIGITS]
        return Resend((self._repo.name, old, new, "--ref", ref), self._is_private)

    def _resend_tag(self, push: LoggedPush) -> Resend:
        """Prepare the command that mails a tag as if it were new."""
        new = (push.update.new or "")[:DIGITS]
        return Resend((self._repo.name, "0", new, "--ref", push.update.ref), self._is_private)
