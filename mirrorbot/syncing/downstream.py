"""Brings one downstream up to date, without harming work that exists only there.

It runs apart from the sync, so that it delays no mail.
"""

import random
import time
from collections.abc import Callable, Iterator

from msgspec import Struct

from mirrorbot import publication
from mirrorbot.config import Repo
from mirrorbot.errors import OutdatedError
from mirrorbot.history.graph import Graph
from mirrorbot.mirror import lfs
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.plan import loses_history, selected
from mirrorbot.model import BRANCHES, PushNotes, RefResult, Refs, RefUpdate, updates_between
from mirrorbot.remote import Connection, Server
from mirrorbot.remote.lfs import Lfs
from mirrorbot.remote.pushing import MOST_REFUSALS, MOVED, RefPusher
from mirrorbot.store.database import transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.util.logs import printable
from mirrorbot.util.timing import is_recent
from mirrorbot.util.urls import GitUrl

_FAILURES_NAMED = 3  # in an error; the others are only counted
_TRIED_ALONE = 3  # of the refs that were refused before; more go in one push
_MOST_OFFERED_AGAIN = 1000  # in that one push
_SEARCH_AGAIN_AFTER = 3600


class Downstream(Struct, frozen=True):
    """Pushes one repository's refs to one server."""

    server: Server
    repo: Repo
    ledger: Ledger
    mirror: Mirror
    notes: PushNotes
    save_notes: Callable[[], None]  # called as the push goes on, since the worker may be killed

    def run(self) -> Iterator[RefResult]:
        """Push what differs, and yield what becomes of each ref.

        The difference is found anew each time, so a downstream that was down catches up.
        """
        searching = not is_recent(self.notes.searched_at, _SEARCH_AGAIN_AFTER)
        if searching:
            self.notes.hidden.clear()
        listed = self.list_refs()
        with transaction(self.ledger.db, writes=False):  # the refs as of the gate's answer
            self.ask_gate()
            ours = self._followed(self.ledger.refs())
        theirs = self._followed(listed)
        if theirs == ours and not self.notes.lfs_owed:
            self.notes.refused.clear()
            return

        self.server.scratch.borrow(self.mirror)
        graph = Graph(self.server.scratch.objects)
        updates, left_alone = compare(graph, theirs, ours, self.ledger.was_tip)
        yield from left_alone
        if self.repo.lfs:
            self._push_lfs(updates, listed)
        if updates:
            yield from _Round(self, listed, ours, searching=searching).push(updates)

    def ask_gate(self) -> None:
        """Raise OutdatedError if the repository may no longer go there."""
        if not publication.may_push(self.ledger.db, self.ledger.repo_id, self.repo):
            raise OutdatedError("it has turned private or public meanwhile")

    def list_refs(self) -> Refs:
        """Ask the server which refs it has now."""
        connection = Connection(self.server, "auto", self.notes.transport, self.repo.refs)
        return connection.list_refs(for_push=True).refs

    def _followed(self, refs: Refs) -> Refs:
        """Return the refs that the config selects, less those that the server keeps for itself."""
        refs = selected(refs, self.repo.refs)
        hidden = self.notes.hidden
        if not hidden:
            return refs
        return {
            ref: tip
            for ref, tip in refs.items()
            if printable(ref) not in hidden and _folder(ref) not in hidden
        }

    def _push_lfs(self, updates: list[RefUpdate], listed: Refs) -> None:
        """Push the LFS objects that the updates need, and those that are owed from before."""
        objects = self.server.scratch.objects
        wanted = {key: blob for key, blob in self.notes.lfs_owed.items() if blob in objects}
        tips = {update.new for update in updates if update.new}
        if tips:
            their_tips = {tip for tip in listed.values() if tip in objects}
            wanted |= lfs.pointers(objects, tips, their_tips)
        self.notes.lfs_owed = Lfs(self.server, self.mirror).push(wanted)
        self.save_notes()


class _Round:
    """Offers a downstream the updates of one run, and notes what that teaches about the server.

    An *alias* is a symbolic ref there, which would move another ref if it were pushed to.
    A *search* splits up the refs that were refused before, to find which of them fail.
    """

    def __init__(
        self, downstream: Downstream, listed: Refs, ours: Refs, *, searching: bool
    ) -> None:
        self._downstream = downstream
        self._notes = downstream.notes
        self._ledger = downstream.ledger
        self._listed = listed  # all of the server's refs, as the run began
        self._ours = ours
        self._searching = searching
        self._pusher = RefPusher(downstream.server, listed, downstream.ledger.note_tip)

    def push(self, updates: list[RefUpdate]) -> Iterator[RefResult]:
        """Push all updates but those of aliases, and yield the results."""
        head = self._downstream.mirror.open().head()
        if any(not update.new or (update.ref == head and not update.old) for update in updates):
            self._notes.head_is_checked = False  # its branch may go, or the repository may be new

        prefixes = sorted({_folder(update.ref) + "/" for update in updates})
        told_aliases = self._pusher.aliases(prefixes)
        self._forget_former_aliases()
        aliases = self._notes.aliases | (told_aliases or {})
        yield from self._report_aliases(updates, aliases)
        updates = [update for update in updates if update.ref not in aliases]
        self._forget_refusals_of_others(updates)

        # A forge takes the first branch that it gets for its default. Deletions come before the
        # rest, so that `a` can make way for `a/b`.
        default_branch = [update for update in updates if update.new and update.ref == head]
        deletions = [update for update in updates if not update.new]
        rest = [update for update in updates if update.new and update.ref != head]
        yield from self._push_group(default_branch)
        for group in (deletions, rest):
            if told_aliases is None and any(update.old for update in group):
                yield from self._push_watching_twins(group)
            else:
                yield from self._push_group(group)

    def _forget_former_aliases(self) -> None:
        """Keep note only of the aliases that are still listed at the tips of their targets."""
        listed = self._listed
        self._notes.aliases = {
            alias: target
            for alias, target in self._notes.aliases.items()
            if alias in listed and listed[alias] == listed.get(target)
        }

    def _report_aliases(
        self, updates: list[RefUpdate], aliases: dict[str, str]
    ) -> Iterator[RefResult]:
        """Yield a result for each alias that its target will not take to the wanted tip."""
        for update in updates:
            if update.ref not in aliases:
                continue
            target = aliases[update.ref]
            detail = f"it is another name for {target} there"
            if not update.new:
                yield RefResult(update.ref, "foreign", detail)
            elif update.new != self._ours.get(target):
                yield RefResult(update.ref, "diverged", detail)

    def _forget_refusals_of_others(self, updates: list[RefUpdate]) -> None:
        names = {printable(update.ref) for update in updates}
        refused = self._notes.refused
        self._notes.refused = {name: tip for name, tip in refused.items() if name in names}

    def _push_group(self, updates: list[RefUpdate]) -> Iterator[RefResult]:
        """Push some updates, and note which of them the server refuses or keeps for itself."""
        self._downstream.ask_gate()
        notes = self._notes
        tips = {update.ref: update.new for update in updates}
        hidden = []
        open_folders = {"refs/heads", "refs/tags", *map(_folder, self._listed)}
        for result in self._offer(updates):
            name = printable(result.ref)
            notes.refused.pop(name, None)
            if result.result == "hidden":
                hidden.append(name)
            elif not result.failed:
                open_folders.add(_folder(name))
            elif result.detail != MOVED:
                notes.refused[name] = tips[result.ref]
            if self._searching and (result.failed or hidden):
                notes.searched_at = time.time()
            if result.failed and len(notes.refused) <= MOST_REFUSALS:
                self._downstream.save_notes()
            yield result
        # A folder in which the server has no ref, and takes none, is hidden as a whole.
        for name in hidden:
            notes.hidden.add(name if _folder(name) in open_folders else _folder(name))

    def _offer(self, updates: list[RefUpdate]) -> Iterator[RefResult]:
        """Offer the updates that were not refused before, and then, apart from them, the others."""
        refused = [update for update in updates if self._was_refused(update)]
        fresh = sorted(set(updates).difference(refused), key=lambda update: update.ref)
        random.shuffle(refused)  # a search may give up, and must not always miss the same refs
        yield from self._pusher.push(fresh)
        if self._searching:
            yield from self._pusher.push(refused)
        elif len(refused) <= _TRIED_ALONE:
            for update in refused:
                yield from self._pusher.push_once([update])
        else:
            yield from self._pusher.push_once(refused[:_MOST_OFFERED_AGAIN])

    def _was_refused(self, update: RefUpdate) -> bool:
        name = printable(update.ref)
        return name in self._notes.refused and self._notes.refused[name] == update.new

    def _push_watching_twins(self, updates: list[RefUpdate]) -> Iterator[RefResult]:
        """Push to a server that does not tell its aliases, and undo what that does to other refs.

        A *twin* is a branch there that has the same tip as an updated ref. That ref may be an
        alias of it, and then takes it along.
        """
        updated = {update.ref for update in updates}
        other_branches = {
            ref: tip
            for ref, tip in self._downstream.list_refs().items()
            if ref not in updated and ref.startswith(BRANCHES)
        }
        risky = self._deletions_with_foreign_twins(updates, other_branches)
        for ref, twin in risky.items():
            yield RefResult(ref, "foreign", f"it may be another name for {twin}, which is not ours")
        results = list(self._push_group([update for update in updates if update.ref not in risky]))

        old_tips = {update.old for update in updates}
        our_twins = {
            ref: tip
            for ref, tip in other_branches.items()
            if tip in old_tips and self._ours.get(ref) == tip
        }
        if our_twins:
            after_push = self._downstream.list_refs()
            for twin, tip in our_twins.items():
                if after_push.get(twin) != tip:
                    yield from self._put_back(twin, tip, updates, after_push)
                    self._note_aliases_of(twin, tip, updates, after_push)
        yield from (result for result in results if result.ref not in self._notes.aliases)

    def _deletions_with_foreign_twins(
        self, updates: list[RefUpdate], other_branches: Refs
    ) -> dict[str, str]:
        """Return each ref whose deletion may take along a branch that is not ours, with that."""
        foreign_by_tip = {
            tip: ref
            for ref, tip in other_branches.items()
            if ref not in self._ours and not self._ledger.was_tip(ref, tip)
        }
        return {
            update.ref: foreign_by_tip[update.old]
            for update in updates
            if not update.new and update.old in foreign_by_tip
        }

    def _put_back(
        self, twin: str, tip: str, updates: list[RefUpdate], after_push: Refs
    ) -> Iterator[RefResult]:
        """Push a twin back to its tip, if it has moved just as one of the updates."""
        moved_to = after_push.get(twin)
        if any(update.old == tip and update.new == moved_to for update in updates):
            self._ledger.note_tip(twin, moved_to or tip)
            yield from self._pusher.push([RefUpdate(twin, moved_to, tip)])

    def _note_aliases_of(
        self, twin: str, tip: str, updates: list[RefUpdate], after_push: Refs
    ) -> None:
        """Note as a twin's aliases the updated refs that have come back to its tip with it."""
        now = self._downstream.list_refs()
        for update in updates:
            had_left = update.old == tip and after_push.get(update.ref) != tip
            if had_left and now.get(update.ref) == tip and update.ref.isprintable():
                self._notes.aliases[update.ref] = twin


def _folder(ref: str) -> str:
    """Return the first two parts of a ref's name, such as `refs/heads`."""
    return "/".join(ref.split("/")[:2])


def compare(
    graph: Graph, theirs: Refs, ours: Refs, was_ours: Callable[[str, str], bool]
) -> tuple[list[RefUpdate], list[RefResult]]:
    """Return the updates that are safe to push, and results for the refs that are left alone."""
    updates = []
    left_alone = []
    for update in updates_between(theirs, ours):
        if not update.old or was_ours(update.ref, update.old):
            updates.append(update)
        elif not update.new:
            left_alone.append(RefResult(update.ref, "foreign", "it exists only there"))
        elif update.old in graph.objects and not loses_history(graph, update):
            updates.append(update)
        else:
            detail = f"it is at {update.old[:12]} there, which the mirror's ref never was"
            left_alone.append(RefResult(update.ref, "diverged", detail))
    return updates, left_alone


def explain_failures(url: GitUrl, results: list[RefResult]) -> str | None:
    """Return an error that names the first refs that failed, or None if none did."""
    failed = [f"{each.ref} {each.result}: {each.detail}" for each in results if each.failed]
    if not failed:
        return None
    named = failed[:_FAILURES_NAMED]
    if len(failed) > len(named):
        named.append(f"and {len(failed) - len(named):,} more")
    return f"{url}: {'; '.join(named)}"
