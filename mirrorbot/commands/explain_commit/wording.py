"""Puts a sync's verdicts and a mail's progress into words, each with its remedy."""

import shlex
from collections.abc import Sequence

from msgspec import Struct
from msgspec.structs import replace

from mirrorbot.commands.explain_commit.findings import Finding
from mirrorbot.store.decisions import Setting, Verdict
from mirrorbot.store.outbox import MAILDIR
from mirrorbot.store.pauses import Pause
from mirrorbot.store.receipts import Progress
from mirrorbot.util.text import timestamp

# What each key's filter means. `{}` is the key with its value and its table.
_FILTERS = {
    "notify": "The repository had {}.",
    "to": "There was no recipient: neither {} nor a route named one.",
    "private": "The repository was private, so only its private readers could be mailed.",
    "include_private": "The repository was private, and {} was not set.",
    "repos": "{} did not match the repository.",
    "events": "{} did not take this ref's commits.",
    "branches": "{} did not take this ref's commits.",
    "paths": "{} left it out.",
    "skip_clean_merges": "It is a clean merge, which got no mail of its own with {}.",
    "skip_same_patches": "A rebase only repeated it, so it got no mail of its own with {}.",
}
# No remedy is offered for these keys: `resend` would skip the commit again, publish what is
# private, or serve a route that is meant for other repositories or other events.
_WITHOUT_REMEDY = ("skip_clean_merges", "repos", "events", "private", "include_private")


def command(*words: str) -> str:
    """Write a mirrorbot command, quoted for a shell."""
    return shlex.join(["mirrorbot", *words])


class Resend(Struct, frozen=True):
    """Writes the command that mails the commit now."""

    arguments: tuple[str, ...]  # none: it cannot be done
    is_private: bool

    def command_for(self, recipients: Sequence[str] = (), *, by_name: bool = False) -> str | None:
        """Return the `resend` command for these recipients, or None if none would do.

        `by_name` says that their routes would not take the commit, so only `--to` reaches them.
        A private repository's command names nobody, since `--to` overrules the privacy gate.
        """
        if not self.arguments or (by_name and self.is_private):
            return None
        options = []
        if not self.is_private:
            for address in recipients:
                if address != MAILDIR:
                    options += ["--to", address]
        return command("resend", *self.arguments, *options)


def of_verdict(verdict: Verdict, resend: Resend) -> Finding | None:
    """Say why a commit got no mail of its own. Returns None if it got one, or a digest's entry."""
    settings = verdict.settings
    recipients = verdict.recipients
    key = settings[0].key if settings else None
    remedy = resend.command_for(recipients)
    match verdict.form:
        case "summary":
            limit = _spelled(settings[0])
            text = f"The push had more commits than {limit}, so it got only a summary."
            return Finding("capped", text, key, remedy)
        case "overview":
            limit = _spelled(settings[0])
            text = f"The sync had more pushes than {limit}, so this one shared an overview."
            return Finding("capped", text, key, remedy)
        case "minimal":
            text = "The push could not be described or routed, so it got only a minimal mail."
            return Finding("capped", text, remedy=remedy)
        case "known":
            text = "It was known from another branch or tag, so it was no news here."
            return Finding("known", text)
        case "filtered":
            text = " ".join(_FILTERS[each.key].format(_spelled(each)) for each in settings)
            if key in _WITHOUT_REMEDY:
                return Finding("filtered", text, key)
            remedy = resend.command_for(recipients or ["ADDRESS"], by_name=True)
            return Finding("filtered", text, key, remedy)
        case "unrecorded":
            return Finding("unknown", "The push was too large to record each commit's outcome.")
    return None


def _spelled(setting: Setting) -> str:
    """Write a setting as in the config, such as "`paths = [...]` in [[route]] #2" for a route's."""
    value = f" = {setting.value}" if setting.value else ""
    place = f" in {setting.place}" if setting.place else ""
    return f"`{setting.key}{value}`{place}"


def of_progress(
    progress: Progress, noun: str, name: str, pause: Pause | None, resend: Resend
) -> Finding:
    """Say how far a mail has come. `noun` is what to call it, and `name` is its repository's."""
    mail_id = progress.mail_id
    subject = f"{noun} (mail {mail_id})" if mail_id else noun
    retry = command("outbox", "retry", str(mail_id)) if mail_id else None
    when = f" at {timestamp(progress.time)}" if progress.time else ""
    match progress.state:
        case "sent":
            text = f"{subject} was sent{when}"
            if progress.shortened:
                text += ", in its short form since the server refused its size"
            finding = Finding("sent", f"{text}.")
        case "dropped":
            text = f"{subject} was dropped by the operator{when}."
            finding = Finding("dropped", text, remedy=resend.command_for([progress.address]))
        case "withheld":
            text = f"{subject} was withheld, since the repository is or was private."
            remedy = None
            if retry and not progress.is_digest:
                text += " Send it only if this reader may see it."
                remedy = retry
            finding = Finding("withheld", text, "private", remedy)
        case "refused":
            text = f"{subject} failed{when}: {progress.error}"
            finding = Finding("refused", text, remedy=retry)
        case "given up":
            text = f"{subject} kept failing for longer than `give_up_after`: {progress.error}"
            finding = Finding("refused", text, "give_up_after", retry)
        case "waiting":
            finding = _of_waiting(progress, subject, name, pause)
    return replace(finding, time=finding.time or progress.time, mail=mail_id)


def _of_waiting(progress: Progress, subject: str, name: str, pause: Pause | None) -> Finding:
    """Say what a mail or a digest entry waits for."""
    if pause:
        return of_pause(pause, name, f"{subject} waits")
    if not progress.mail_id:
        text = f"The push waits for the digest that is due at {timestamp(progress.due)}."
        return Finding("digest", text, "style", time=progress.due)
    sync = command("sync", name)
    if progress.error:
        text = f"{subject} is waiting, and will be tried again. The last error: {progress.error}"
        return Finding("waiting", text, remedy=sync)
    return Finding("waiting", f"{subject} is waiting for its turn in the outbox.", remedy=sync)


def of_pause(pause: Pause, name: str, what_waits: str) -> Finding:
    """Say which pause holds something up, and how to end it."""
    if pause.cause == "undecided":
        text = f"{what_waits} until it is known whether the repository is public: {pause.why}."
        return Finding("paused", text, remedy=command("sync", name))
    since = timestamp(pause.since)
    resume = command("resume", name)
    if pause.cause == "flood":
        text = f"{what_waits}, since a flood paused the repository's mail at {since}: {pause.why}."
        return Finding("paused", text, "pause_above", resume, pause.since)
    why = f": {pause.why}" if pause.why else ""
    text = f"{what_waits}, since the operator paused the repository at {since}{why}."
    return Finding("paused", text, remedy=resume, time=pause.since)
