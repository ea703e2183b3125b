"""One sync of one repository. It runs in a worker, under the repository's lock."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path

from mirrorbot.changes.describe import describe
from mirrorbot.changes.graph import Graph
from mirrorbot.config import Config, Repo
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.plan import plan, selected, unusable_names
from mirrorbot.mirror.remote import Listing
from mirrorbot.mirror.upstream import Upstream, scratch_repository
from mirrorbot.model import Batch, Mail, Refs, refs_after
from mirrorbot.objects import Objects
from mirrorbot.pipeline.announce import Announcer, has_readers, rendered
from mirrorbot.store import repos
from mirrorbot.store.database import Database
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.text import encode

# A batch that has cost this many workers gets minimal mail, so that it cannot block the rest.
_CRASHES_BEFORE_MINIMAL = 2


@dataclass(slots=True)
class RepoResult:
    name: str
    error: str | None = None
    first_sync: bool = False
    left_to_another: bool = False  # another process was already waiting to sync it
    worker_lost: bool = False  # killed at its deadline, or by the system
    updates: int = 0
    mails: int = 0
    warnings: list[str] = field(default_factory=list)
    previews: list[Mail] = field(default_factory=list)  # the mail of a dry run


class Pipeline:
    def __init__(
        self, config: Config, repo: Repo, db: Database, record: RepoRecord, scratch: Path
    ) -> None:
        self._config = config
        self._repo = repo
        self._db = db
        self._record = record
        self._scratch = scratch
        self._ledger = Ledger(db, record.id)
        self._mirror = Mirror(config.mirror_path(repo.name))
        self.result = RepoResult(repo.name)

    def run(self) -> None:
        stamp = self._mirror.stamp()
        if not (as_left := stamp == self._record.stamp):
            self._mirror.sweep()
            self._finish_journal()
        with scratch_repository(self._scratch, self._mirror) as objects:
            upstream = Upstream(objects, self._repo.upstream)
            listing = self._digest(upstream.listing)
            if not as_left or listing != self._record.listing:
                known = self._ledger.refs()
                current = known if as_left else self._mirror_refs(known)
                graph = Graph(objects)
                batch, packs = self._fetch_and_plan(upstream, graph, known, current)
                if not as_left:
                    self._mirror.prepare()
                self._mirror.add_packs(packs)
                self._ledger.write_journal(batch)
                self._carry_out(batch, known, crashes=0)
                stamp = self._mirror.stamp()
        repos.note_success(self._db, self._record.id, time.time(), listing, stamp)

    def rehearse(self) -> None:
        """A dry run: the same mail, and no change outside the scratch folder."""
        with scratch_repository(self._scratch, self._mirror) as objects:
            graph = Graph(objects)
            known = self._ledger.refs()
            current = self._mirror_refs(known)
            if (pending := self._ledger.read_journal()) and _is_whole(pending[0], objects):
                self.result.previews += self._mails(graph, pending[0], known, minimal=False)
                known = refs_after(known, pending[0].announced + pending[0].silent)
                current = refs_after(current, pending[0].moves)
            upstream = Upstream(objects, self._repo.upstream)
            batch, _ = self._fetch_and_plan(upstream, graph, known, current)
            self.result.previews += self._mails(graph, batch, known, minimal=False)

    def _digest(self, listing: Listing) -> str:
        lines = [*self._repo.refs, str(listing.head), *listing.refs, *listing.refs.values()]
        return hashlib.sha256(encode("\n".join(lines))).hexdigest()

    def _mirror_refs(self, known: Refs) -> Refs:
        """The refs in the mirror that are ours to move, less any whose object is gone."""
        if not self._mirror.exists():
            return {}
        objects = self._mirror.open()
        refs = objects.refs()
        ours = selected(refs, self._repo.refs) | {ref: refs[ref] for ref in known if ref in refs}
        return {ref: tip for ref, tip in ours.items() if tip in objects}

    def _fetch_and_plan(
        self, upstream: Upstream, graph: Graph, known: Refs, current: Refs
    ) -> tuple[Batch, list[Path]]:
        target = selected(upstream.listing.refs, self._repo.refs)
        for ref in unusable_names(target, current):
            self.result.warnings.append(f"not mirrored, as git cannot store its name: {ref[:200]}")
            del target[ref]
        packs = upstream.fetch(target, current)
        self.result.first_sync = self._record.patterns is None
        batch = plan(
            graph,
            target=replace(upstream.listing, refs=target),
            patterns=tuple(self._repo.refs),
            current=current,
            ledger=known,
            ledger_patterns=self._record.patterns,
            now=time.time(),
        )
        return batch, packs

    def _finish_journal(self) -> None:
        if not (pending := self._ledger.read_journal()):
            return
        batch, crashes = pending
        if self._mirror.exists() and _is_whole(batch, self._mirror.open()):
            self._carry_out(batch, self._ledger.refs(), crashes)
            self._record = replace(self._record, patterns=batch.patterns)
        else:  # the mirror is gone; the ledger against upstream tells what is still to tell
            self._ledger.drop_journal()

    def _carry_out(self, batch: Batch, known: Refs, crashes: int) -> None:
        self._mirror.apply(batch)
        graph = Graph(self._mirror.open())
        mails = self._mails(graph, batch, known, minimal=crashes >= _CRASHES_BEFORE_MINIMAL)
        with rendered(mails, self._scratch.parent) as finished:
            self.result.mails += self._ledger.record(batch, finished, time.time())
        if batch.announced or self.result.warnings:
            repos.note_warning(self._db, self._record.id, next(iter(self.result.warnings), None))

    def _mails(self, graph: Graph, batch: Batch, known: Refs, *, minimal: bool) -> Iterator[Mail]:
        self.result.updates += len(batch.announced) + len(batch.silent)
        if not batch.announced or not has_readers(self._config, self._repo):
            return
        announcer = Announcer(self._config, self._repo, graph, self._scratch, minimal)
        pushes = describe(graph, known, batch.announced, batch.head)
        self._scratch.mkdir(parents=True, exist_ok=True)
        yield from announcer.mails(pushes, refs_after(known, batch.announced), batch.head)
        self.result.warnings += announcer.faults


def _is_whole(batch: Batch, objects: Objects) -> bool:
    return all(update.new in objects for update in batch.moves + batch.announced if update.new)
