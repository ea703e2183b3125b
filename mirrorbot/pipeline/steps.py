"""One sync of one repository. It runs in a worker, under the repository's lock."""

import hashlib
import time
from collections.abc import Iterator
from dataclasses import replace

import msgspec

from mirrorbot.changes.describe import describe
from mirrorbot.changes.graph import Graph
from mirrorbot.config import Config, Repo
from mirrorbot.mirror import lfs
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.remote import Listing
from mirrorbot.mirror.scratch import Scratch
from mirrorbot.mirror.upstream import Upstream
from mirrorbot.model import AsfSettings, Batch, Hold, Mail, Outgoing, Push, Refs, refs_after
from mirrorbot.objects import Objects
from mirrorbot.pipeline import attribution
from mirrorbot.pipeline.announce import Announcer, rendered, rules_for
from mirrorbot.pipeline.holds import explain_holds
from mirrorbot.pipeline.proposal import Proposal, mirror_refs, propose
from mirrorbot.pipeline.results import RepoResult
from mirrorbot.routing import asf_yaml
from mirrorbot.routing.rules import audiences
from mirrorbot.store import holds, repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.ledger import Ledger
from mirrorbot.store.repos import RepoRecord
from mirrorbot.text import encode

# A batch that has cost this many workers gets minimal mail, so that it cannot block the rest.
_CRASHES_BEFORE_MINIMAL = 2


class Pipeline:
    def __init__(
        self,
        config: Config,
        repo: Repo,
        db: Database,
        record: RepoRecord,
        scratch: Scratch,
        result: RepoResult,
    ) -> None:
        self._config = config
        self._repo = repo
        self._db = db
        self._record = record
        self._scratch = scratch
        self._ledger = Ledger(db, record.id)
        self._mirror = Mirror(config.mirror_path(record.name))
        self._result = result

    def run(self) -> None:
        stamp = self._mirror.stamp()
        if not (as_left := stamp == self._record.stamp):
            self._mirror.sweep()
            self._finish_journal()
        listed_at = time.time()
        upstream = Upstream(self._scratch.objects, self._repo.upstream, self._config.credentials)
        listing = self._digest(upstream.listing)
        if not as_left or listing != self._record.listing:
            if not self._catch_up(upstream, as_left=as_left):
                return
            stamp = self._mirror.stamp()
        self._report(list(holds.of_repo(self._db, self._record.id).values()))
        attribution.settle(self._ledger, listed_at)
        repos.note_success(self._db, self._record.id, time.time(), listing, stamp)

    def _catch_up(self, upstream: Upstream, *, as_left: bool) -> bool:
        """False if everything is held."""
        self._scratch.borrow(self._mirror)
        known = self._ledger.refs()
        current = known if as_left else mirror_refs(self._mirror, self._repo, known)
        proposal = self._propose(upstream, known, current)
        if batch := proposal.batch:
            arrived = self._arriving(upstream, batch) if as_left else frozenset()
            self._bring_in(proposal, upstream, current, as_left=as_left)
            graph = Graph(self._mirror.open(), arrived)
            batch, used = attribution.attribute(self._db, self._record, graph, batch, wait=True)
            self._ledger.write_journal(batch, used)
            self._carry_out(graph, batch, known, crashes=0)
        else:
            self._report(proposal.holds)
            repos.update(
                self._db, self._record.id, last_attempt=time.time(), error=None, listing=None
            )
        holds.replace(self._db, self._record.id, proposal.holds, time.time())
        return bool(batch)

    def rehearse(self) -> None:
        """A dry run: the same mail, and no change outside the scratch folder."""
        self._scratch.borrow(self._mirror)
        objects = self._scratch.objects
        graph = Graph(objects)
        known = self._ledger.refs()
        current = mirror_refs(self._mirror, self._repo, known)
        if (pending := self._ledger.read_journal()) and _is_whole(pending[0], objects):
            self._result.previews += self._preview(graph, pending[0], known)
            known = refs_after(known, pending[0].announced + pending[0].silent)
            current = refs_after(current, pending[0].moves)
        upstream = Upstream(objects, self._repo.upstream, self._config.credentials)
        proposal = self._propose(upstream, known, current)
        self._report(proposal.holds)
        if proposal.batch:
            batch, _ = attribution.attribute(
                self._db, self._record, graph, proposal.batch, wait=False
            )
            self._result.previews += self._preview(graph, batch, known)

    def _preview(self, graph: Graph, batch: Batch, known: Refs) -> Iterator[Mail]:
        pushes = describe(graph, known, batch.announced, batch.head)
        settings = self._read_asf_yaml(graph, batch, known)
        mails = self._mails(graph, batch, known, pushes, settings, minimal=False)
        return (mail for mail in mails if isinstance(mail, Mail))

    def _digest(self, listing: Listing) -> str:
        """Of all that decides what a sync does."""
        settings = repr(
            (self._repo.refs, self._repo.protect, self._repo.lfs, self._repo.asf_yaml, listing.head)
        )
        lines = [settings, *listing.refs, *listing.refs.values()]
        return hashlib.sha256(encode("\n".join(lines))).hexdigest()

    def _propose(self, upstream: Upstream, known: Refs, current: Refs) -> Proposal:
        earlier = holds.of_repo(self._db, self._record.id)
        proposal = propose(upstream, self._repo, self._record.patterns, known, current, earlier)
        self._result.first_sync = self._record.patterns is None
        self._result.warnings += proposal.warnings
        return proposal

    def _report(self, held: list[Hold]) -> None:
        self._result.held = explain_holds(self._repo.name, held)

    def _arriving(self, upstream: Upstream, batch: Batch) -> frozenset[str]:
        fetched = Graph(upstream.objects)
        tips = fetched.commits_of(update.new for update in batch.announced)
        return fetched.lacking_in(self._mirror.open(), tips)

    def _bring_in(
        self, proposal: Proposal, upstream: Upstream, current: Refs, *, as_left: bool
    ) -> None:
        """Put in the mirror, for good, every object that the refs are about to point at."""
        assert proposal.batch
        if not self._mirror.exists():
            repos.update(self._db, self._record.id, damage=None)
        if not as_left:
            self._mirror.prepare()
        if self._repo.lfs:
            bases = set(current.values() if as_left and self._record.has_lfs_objects else ())
            tips = set(refs_after(current, proposal.batch.moves).values()) - bases
            mover = lfs.Lfs(upstream.objects, self._mirror, upstream.connection, self._repo.lfs_url)
            mover.fetch(lfs.pointers(upstream.objects, tips, bases))
        if self._repo.lfs != self._record.has_lfs_objects:
            repos.update(self._db, self._record.id, has_lfs_objects=self._repo.lfs)
        self._mirror.add_packs(proposal.packs)

    def _finish_journal(self) -> None:
        if not (pending := self._ledger.read_journal()):
            return
        batch, crashes = pending
        if self._mirror.exists() and _is_whole(batch, self._mirror.open()):
            self._carry_out(Graph(self._mirror.open()), batch, self._ledger.refs(), crashes)
            self._record = replace(self._record, patterns=batch.patterns)
        else:  # the mirror is gone; the ledger against upstream tells what is still to tell
            self._ledger.drop_journal()

    def _carry_out(self, graph: Graph, batch: Batch, known: Refs, crashes: int) -> None:
        self._mirror.apply(batch)
        known = known | self._stand_ins(graph, batch)
        pushes = describe(graph, known, batch.announced, batch.head)
        settings = self._read_asf_yaml(graph, batch, known)
        minimal = crashes >= _CRASHES_BEFORE_MINIMAL
        mails = self._mails(graph, batch, known, pushes, settings, minimal=minimal)
        with rendered(mails, self._scratch.path) as finished, transaction(self._db, durable=True):
            self._result.mails += self._ledger.record(batch, pushes, finished, time.time())
            repos.update(self._db, self._record.id, asf_yaml=msgspec.json.encode(settings))
        if batch.announced or self._result.warnings:
            repos.note_warning(self._db, self._record.id, next(iter(self._result.warnings), None))
        self._look_for_lfs(graph, batch)
        if settings != self._record.asf_yaml:
            self._result.warnings += asf_yaml.complaints(settings, self._repo.allowed_domains)
            self._record = replace(self._record, asf_yaml=settings)

    def _read_asf_yaml(self, graph: Graph, batch: Batch, known: Refs) -> AsfSettings:
        if not self._repo.asf_yaml:
            return AsfSettings()
        tip = refs_after(known, batch.announced + batch.silent).get(batch.head or "")
        return asf_yaml.read(graph.objects, graph.peel(tip), self._record.asf_yaml)

    def _look_for_lfs(self, graph: Graph, batch: Batch) -> None:
        for update in batch.announced + batch.silent:
            if update.ref == batch.head and (new := graph.peel(update.new)):
                found = lfs.uses_lfs(graph.objects, graph.peel(update.old), new)
                if found is not None:
                    repos.update(self._db, self._record.id, uses_lfs=found)

    def _mails(
        self,
        graph: Graph,
        batch: Batch,
        known: Refs,
        pushes: list[Push],
        settings: AsfSettings,
        *,
        minimal: bool,
    ) -> Iterator[Outgoing]:
        self._result.updates += len({update.ref for update in batch.announced + batch.silent})
        # The lists that a push takes out of .asf.yaml still get that push.
        readers = audiences(rules_for(self._config, self._repo, self._record.asf_yaml, settings))
        if pushes and readers:
            announcer = Announcer(self._config, self._repo, graph, self._scratch.path, minimal)
            yield from announcer.mails(readers, pushes, known, batch.head)
            self._result.warnings += announcer.faults

    def _stand_ins(self, graph: Graph, batch: Batch) -> Refs:
        """Earlier tips in place of one that was lost with the mirror, so that no mail repeats."""
        return {
            f"{update.ref} {tip}": tip
            for update in batch.announced
            if update.old and update.old not in graph.objects
            for tip in self._ledger.former_tips(update.ref)
        }


def _is_whole(batch: Batch, objects: Objects) -> bool:
    return all(update.new in objects for update in batch.moves + batch.announced if update.new)
