"""Drafts the four kinds of push mail: summary, commit, combined and overview."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

from msgspec import Struct
from msgspec.structs import asdict, replace

from mirrorbot.history.rebases import Rebase
from mirrorbot.mail import patch_style
from mirrorbot.mail.page_links import page_of_pushes, push_numbers, where_to_see
from mirrorbot.mail.push_fields import (
    compare_url,
    headline,
    headline_with_pusher,
    push_headers,
    push_variables,
    ref_name,
    summary_subject,
)
from mirrorbot.mail.renderer import Content, Draft
from mirrorbot.mail.repo_fields import repo_variables, sender_names
from mirrorbot.model import Commit, Push
from mirrorbot.routing.selection import Selection
from mirrorbot.util.text import count
from mirrorbot.views import notices
from mirrorbot.views.builder import ViewBuilder
from mirrorbot.views.notices import Notice
from mirrorbot.views.reviews import Reviews
from mirrorbot.views.size_budget import SizeBudget
from mirrorbot.views.values import more_rows, subject_of, with_author

_MOST_DIGEST_ROWS = 100
_DIFFSTAT_ROOM = 20_000  # kept free of rows, in a summary that has too many


class PushDrafts(Struct, frozen=True):
    """Makes the drafts for one repository's pushes. A Renderer turns them into mail."""

    views: ViewBuilder
    reviews: Reviews
    repo_page: str | None = None  # its address, if the repository has a page

    def summary(self, selection: Selection, rebase: Rebase | None, *, capped: bool) -> Draft:
        """Draft the mail that tells of a push as a whole. If `capped`, no commit mails follow."""
        push = selection.push
        page = page_of_pushes(self.repo_page, [push])
        off_branch = self.reviews.off_branch([push])
        about_push = [notices.forced(push)] if push.forced else []
        about_push += notices.off_branch(off_branch)
        if capped:
            limit = self.views.repo.max_commit_mails
            reason = f"an update gets at most {limit:,}, so its commit mails are left out."
            about_push.append(notices.capped(len(selection.commits), reason, page))

        def content(budget: SizeBudget) -> Content:
            variables = {"capped": capped, "off_branch": bool(off_branch), "page": page}
            return self._summary_content(selection, rebase, about_push, variables, budget)

        subject = summary_subject(self.views, push)
        if selection.style == "patch" and selection.commits and not capped:
            subject = f"[PATCH 0/{len(selection.commits)}] {subject}"
        old, new = push.update.old, push.update.new
        revisions = f"{old}...{new}" if old and new else (new or old)
        where = where_to_see(page, f"log --stat {revisions}")
        draft = self._draft("summary", subject, content, where, push)
        return _in_style(draft, selection)

    def _summary_content(
        self,
        selection: Selection,
        rebase: Rebase | None,
        about_push: list[Notice],
        more_variables: dict[str, Any],
        budget: SizeBudget,
    ) -> Content:
        """Fill a summary. The budget goes to its tag, rebase, rows and diffstat, in that order."""
        push = selection.push
        diff = self.views.push_diff(push)
        files = diff.files if diff else ()
        if push.brief:
            budget.left_out.append("  rows for commits that other refs have or list")
        tag, in_shortlog = self.views.tag(push, budget)
        total = len(push.new_commits)
        same_skipped = 0
        about_rebase = []
        if rebase:
            if selection.skips_same:
                same_skipped = len(rebase.same.keys() - selection.commits)
            about_rebase.append(self.reviews.about_rebase(rebase, total, same_skipped > 0, budget))
        rows = self.views.rows(push, budget, spare=_DIFFSTAT_ROOM if diff else 0)
        variables = self._push_variables(push) | more_variables
        variables |= {
            "tag": tag,
            "rows": rows,
            "new_commits": total,
            "labels": {label for label, _ in push.rows},
            "partial": selection.partial,
            "knows_tags": selection.knows_tags,
            "merges_skipped": len(selection.commits) + same_skipped < total,
            "same_skipped": same_skipped,
            "rebase": rebase,
            "files": files,
            "diffstat": budget.diffstat(diff, summary=True) if diff else None,
        }
        peel = self.views.objects.peel
        listed = [peel(push.update.old), peel(push.update.new), *in_shortlog]
        listed += [row.id for row in rows]
        if rebase:
            listed += [*rebase.changed.values(), *rebase.left_out, *rebase.unmatched_dropped]
        first_line = headline_with_pusher(self.views, push)
        return Content(
            variables,
            notices=about_push + about_rebase + notices.about_files(files),
            has_patch=any(notice.patch for notice in about_rebase),
            lists=listed,
            outline=[first_line, *notices.as_lines(about_push), "", *rows],
        )

    def commit(self, selection: Selection, rebase: Rebase | None, number: int) -> Draft:
        """Draft the reply to a summary that shows one commit. `number` counts from 1."""
        commit = self.views.objects.commit(selection.commits[number - 1])
        total = len(selection.commits)
        if selection.style == "patch":
            subject = f"[PATCH {number}/{total}] {subject_of(commit)}"
        else:
            subject = f"{number:02}/{total:02}: {subject_of(commit)}"
        variables = {"number": number, "total": total}
        return self._draft_with_commit("commit", subject, selection, commit, rebase, variables)

    def combined(self, selection: Selection) -> Draft:
        """Draft the one mail for a push of one commit, which may have a clean merge on top."""
        push = selection.push
        commit = self.views.objects.commit(push.new_commits[0])
        if selection.style == "patch":
            subject = f"[PATCH] {subject_of(commit)}"
        else:
            subject = f"branch {ref_name(push)} updated: {subject_of(commit)}"
        variables = {"rows": [self.views.row("new", added) for added in push.new_commits]}
        return self._draft_with_commit("combined", subject, selection, commit, None, variables)

    def _draft_with_commit(
        self,
        kind: str,
        subject: str,
        selection: Selection,
        commit: Commit,
        rebase: Rebase | None,
        more_variables: dict[str, Any],
    ) -> Draft:
        """Draft a mail that shows a commit's message and patch."""
        push = selection.push
        is_patch_style = selection.style == "patch"
        facts = self.reviews.facts(push, rebase, commit.id)
        merges_on_top = more_variables.get("rows", [])[1:]

        def content(budget: SizeBudget) -> Content:
            about_review = self.reviews.about_commit(facts, commit.id, budget)
            view, found = self.views.commit(commit, budget, with_patch=not is_patch_style)
            variables = self._push_variables(push) | more_variables | asdict(facts)
            variables["commit"] = view
            patch = view.patch
            if is_patch_style:
                patch, about_missing = self.views.appliable(commit, budget)
                preamble, was_altered = patch_style.preamble(commit.author, view.message)
                variables |= {"patch": patch, "preamble": preamble}
                found += about_missing
                if was_altered:
                    found.append(notices.indented_message())
            # The commit may outlive a merge on top of it, and one that it repeats.
            listed = [merge.id for merge in merges_on_top]
            if facts.backport_of:
                listed.append(facts.backport_of)
            outline = [*notices.as_lines(found), *merges_on_top, "", view.text] if listed else []
            return Content(
                variables,
                notices=about_review + found,
                has_patch=bool(patch),
                lists=listed,
                outline=outline,
            )

        where = where_to_see(self._page_of_commit(commit.id), f"show {commit.id}")
        draft = self._draft(kind, subject, content, where, push, commit)
        repeats = {
            "X-Mirrorbot-Same-As": facts.same_as,
            "X-Mirrorbot-Differs-From": facts.differs_from,
        }
        template = "patch.txt" if is_patch_style else draft.template
        draft = replace(draft, template=template, headers={**draft.headers, **repeats})
        return _in_style(draft, selection)

    def _push_variables(self, push: Push) -> dict[str, object]:
        return push_variables(self.views, push) | {"commit_url": self._commit_url}

    def _commit_url(self, commit_id: str) -> str | None:
        """Return the address of a commit at its forge, or else on our pages."""
        return self.views.links.commit(commit_id) or self._page_of_commit(commit_id)

    def _page_of_commit(self, commit_id: str) -> str | None:
        return f"{self.repo_page}/-/commit/{commit_id}" if self.repo_page else None

    def overview(self, pushes: Sequence[Push]) -> Draft:
        """Draft the one mail for the pushes that are too many to get mail of their own."""
        page = page_of_pushes(self.repo_page, pushes)
        found = notices.off_branch(self.reviews.off_branch(pushes))
        forced = [push for push in pushes if push.forced]
        if forced:
            found.append(notices.forced_in_overview(forced))
        new_commits = [commit for push in pushes for commit in push.new_commits]
        if new_commits:
            found.append(notices.capped(len(new_commits), "they came with the refs below.", page))

        def lines() -> Iterator[str]:
            # What brings commits comes first, in case the list is cut.
            for push in sorted(pushes, key=lambda push: not (push.new_commits or push.forced)):
                yield f"  {headline(self.views, push)}"
                yield from (str(self.views.row("new", new)) for new in push.new_commits)

        def content(budget: SizeBudget) -> Content:
            taken = budget.take(lines(), len(pushes) + len(new_commits), "line")
            variables = repo_variables(self.views.repo) | {"total": len(pushes), "lines": taken}
            return Content(variables, found, lists=new_commits, outline=taken)

        where = where_to_see(page, "ls-remote")
        draft = self._draft("overview", _overview_subject(pushes), content, where)
        return replace(draft, pushes=push_numbers(pushes))

    def bare(self, pushes: Sequence[Push]) -> Draft:
        """Draft a summary, or for several pushes an overview, with no text. It reads no object."""
        where = where_to_see(page_of_pushes(self.repo_page, pushes), "log")
        if len(pushes) == 1:
            subject = summary_subject(self.views, pushes[0], bare=True)
            return self._draft("summary", subject, _no_content, where, pushes[0])
        draft = self._draft("overview", _overview_subject(pushes), _no_content, where)
        return replace(draft, pushes=push_numbers(pushes))

    def digest_lines(self, push: Push) -> tuple[str, ...]:
        """Tell a push as a digest lists it: a headline, and its new and dropped commits."""
        rows = [(label, commit) for label, commit in push.rows if label in ("new", "discard")]
        lines = [headline_with_pusher(self.views, push)]
        for label, commit in rows[:_MOST_DIGEST_ROWS]:
            lines.append(with_author(self.views.row(label, commit), self._author_of(commit)))
        if len(rows) > _MOST_DIGEST_ROWS:
            more = more_rows(len(rows) - _MOST_DIGEST_ROWS)
            page = page_of_pushes(self.repo_page, [push])
            lines.append(f"{more}: {page}" if page else more)
        link = compare_url(self.views, push)
        if link:
            lines.append(f"  {link}")
        return tuple(lines)

    def _author_of(self, commit: str) -> str:
        """Return the name of a commit's author, or "" if the commit is no longer there."""
        objects = self.views.objects
        return objects.commit(commit).author.name if objects.type_of(commit) == "commit" else ""

    def _draft(
        self,
        kind: str,
        subject: str,
        content: Callable[[SizeBudget], Content],
        where: str,
        push: Push | None = None,
        commit: Commit | None = None,
    ) -> Draft:
        """Make a draft with the template, subject prefix, headers and sender of its kind."""
        repo = self.views.repo
        pusher = push.pusher.name if push and push.pusher.source == "reported" else None
        shown_object = None
        if commit:
            shown_object = commit.id
        elif push and push.ref_type == "annotated tag":
            shown_object = push.update.new
        return Draft(
            f"{kind}.txt",
            repo.prefix + subject,
            content,
            push_headers(repo, kind, push, commit),
            where,
            sender_name=pusher,
            pushes=push_numbers([push]) if push else (),
            names=sender_names(repo, pusher, commit),
            shows=shown_object,
        )


def _in_style(draft: Draft, selection: Selection) -> Draft:
    style = selection.style
    return replace(draft, with_patches=style != "stat", is_for_git_am=style == "patch")


def _overview_subject(pushes: Sequence[Push]) -> str:
    return f"{count(len(pushes), 'more ref')} changed"


def _no_content(_: SizeBudget) -> Content:
    return Content({})
