"""Works out how every repository stands, from the config and the store. It changes nothing."""

from collections.abc import Iterator, Sequence
from functools import cache, partial

from msgspec import Struct, field
from msgspec.structs import replace

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.discover import DiscoveredRepo, split_origin
from mirrorbot.config.loading import is_as_on_disk
from mirrorbot.config.overrides import Statement
from mirrorbot.config.values import Address, Addresses, Strings
from mirrorbot.fleet import discovery, renames, strangers
from mirrorbot.fleet.shared_downstreams import without_shared_downstreams
from mirrorbot.fleet.visibility import Claims, awaits_private_false, decide
from mirrorbot.publication import Visibility
from mirrorbot.store import discovered, repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.repos import RepoRecord

_SAME_UPSTREAM_AS_PRIVATE = (
    "it is private, since the private [[repo]] {} has the same upstream; "
    "state private = true or private = false for it"
)
_NAME_PASSED_ON = (
    "it is private, and its name was another repository's, so it does not get the {} of the "
    "[[override]] for that name; add private = true there if that is meant for it"
)


class Change(Struct, frozen=True):
    """Something in which the store differs from the survey."""

    record: RepoRecord | None  # None: the repository is new
    repo: Repo | None  # None: it has left the config
    before: Visibility | None
    after: Visibility


class Fleet(Struct):
    """All repositories at one moment. The dictionaries go by the names in the config."""

    # With the discovered repositories, and with each one's settings as its visibility has them.
    config: Config
    records: dict[str, RepoRecord]  # a record may still have its old name
    visibilities: dict[str, Visibility] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    orphans: list[RepoRecord] = field(default_factory=list)  # they have left the config
    moving: set[str] = field(default_factory=set)  # the names, old and new, of due renames
    rename_error: str | None = None
    # Why a repository gets less than its settings suggest, and what to write to change that.
    remarks: dict[str, str] = field(default_factory=dict)


def survey(written: Config, db: Database, *, awake_only: bool = False) -> Fleet:
    """Return the fleet as it is once `reconcile` has run. `written` comes from `load_config`.

    `awake_only` leaves out the mirrors that rest, and is for `fleet/resting.py` alone.
    """
    with transaction(db, writes=False):
        return _Surveyor(written, db, awake_only=awake_only).run()


class _Surveyor:
    """Makes one survey. An *orphan* is a stored repository that has left the config."""

    def __init__(self, written: Config, db: Database, *, awake_only: bool) -> None:
        self._db = db
        self._config = discovery.with_discovered(written, db, awake_only=awake_only)
        self._by_name = repos.awake(db) if awake_only else repos.by_name(db)
        self._stored = publication.all_visibilities(db, awake_only=awake_only)
        self._former_names = repos.former_names(db)
        self._private_routes = [route for route in written.routes if route.include_private]
        self._config_is_current = cache(partial(is_as_on_disk, written))
        self._private_upstreams: set[object] = set()  # of the repositories surveyed so far
        # The name of a `[[repo]]` that the config makes private, by its upstream.
        self._private_twins = {
            repo.upstream.identity: repo.name for repo in written.repos if repo.private
        }
        self._holders: dict[str, set[int]] = {}  # the records that have, or have had, each name

    def run(self) -> Fleet:
        """Survey the repositories of the config, and then the orphans."""
        config = self._config
        by_name = self._by_name
        records = renames.match(self._db, config.repos, by_name.values())
        fleet = Fleet(config, records, moving=renames.moving(config.repos, records, by_name))
        if config.layers.overrides:  # nothing else asks who has had a name
            self._holders = {name: {record.id} for name, record in by_name.items()}
            for repo_id, names in self._former_names.items():
                for name in names:
                    self._holders.setdefault(name, set()).add(repo_id)

        # A wiki comes after its repository, whose privacy it inherits.
        settings = tuple(self._survey(fleet, repo) for repo in config.repos)
        fleet.config = replace(config, repos=without_shared_downstreams(settings, fleet.remarks))

        in_config = {record.id for record in records.values()}
        fleet.orphans = [record for record in by_name.values() if record.id not in in_config]
        fleet.changes += self._changes_of_orphans(fleet.orphans)
        return fleet

    def _survey(self, fleet: Fleet, repo: Repo) -> Repo:
        """Note one repository's visibility in the fleet, and return the settings that follow."""
        record = fleet.records.get(repo.name)
        before = self._stored.get(record.id) if record else None
        names = self._names(repo.name, record)

        after = decide(before, self._claims(repo), self._config_is_current)
        if after.state == "private":  # otherwise its own readers stay those of that time
            repo = self._remark_on_private(fleet, repo, after)
            repo = publication.as_private(repo, after)
            self._private_upstreams.add(repo.upstream.identity)
            own = tuple(each.email.lower() for each in repo.to.for_repo(repo.name))
            after = replace(after, own_readers=own)
        after = self._with_route_readers(after, names)
        repo = self._hiding_as_before(repo, names[1:])

        fleet.visibilities[repo.name] = after
        if after != before or not record or not repos.has_address_of(record, repo):
            fleet.changes.append(Change(record, repo, before, after))
        return repo

    def _remark_on_private(self, fleet: Fleet, repo: Repo, visibility: Visibility) -> Repo:
        """Note why a private repository gets less than its settings suggest, if it does.

        Returns its settings without those that were meant for another repository.
        """
        if awaits_private_false(visibility):
            fleet.remarks[repo.name] = visibility.reason or ""
            return repo
        twin = self._private_twin(repo)
        if twin:
            fleet.remarks[repo.name] = _SAME_UPSTREAM_AS_PRIVATE.format(twin)
            return repo
        keys = self._keys_meant_for_another(repo, fleet.records.get(repo.name))
        if keys:
            fleet.remarks[repo.name] = _NAME_PASSED_ON.format(" and ".join(keys))
            return _without(keys, repo, visibility)
        return repo

    def _names(self, name: str, record: RepoRecord | None) -> list[str]:
        """Return a repository's name, and then all that it has had."""
        if not record:
            return [name]
        return list(dict.fromkeys([name, record.name, *self._former_names.get(record.id, ())]))

    def _private_twin(self, repo: Repo) -> str | None:
        """Return the private `[[repo]]` whose upstream this one has without stating `private`."""
        return self._private_twins.get(repo.upstream.identity) if repo.private is None else None

    def _keys_meant_for_another(self, repo: Repo, record: RepoRecord | None) -> list[str]:
        """Return what overrides give a `[[repo]]` only for a name that was another's before."""
        own_id = record.id if record else None
        has_other_holder = any(holder != own_id for holder in self._holders.get(repo.name, ()))
        if not has_other_holder or isinstance(repo, DiscoveredRepo):
            return []
        by_name_alone = [
            layer
            for layer, table in self._config.layers.matching(repo.name)
            if table.repos == (repo.name,) and not table.private
        ]
        keys: list[str] = []
        for key in ("to", "push_to"):
            for layer in by_name_alone:
                if key in layer.keys and f"private_{key}" not in layer.keys:
                    keys.append(key)
        return keys

    def _claims(self, repo: Repo) -> Claims:
        """Gather what the config and the forge say of a repository's privacy."""
        layers = self._config.layers
        twin = self._private_twin(repo)
        if twin:
            table = f"the [[repo]] {twin}, which had its upstream,"
            statement = Statement(table, private=True, names_it=False)
            return Claims(repo.name, is_listed=True, private_by_config=True, statements=[statement])
        if not isinstance(repo, DiscoveredRepo):
            return Claims(
                repo.name,
                is_listed=True,
                private_by_config=bool(repo.private),
                statements=layers.statements(repo.name, None),
            )
        closed = repo.closed_on_forge
        if not closed and repo.wiki_of and repo.wiki_of.identity in self._private_upstreams:
            closed = "its repository is private"
        return Claims(
            repo.name,
            private_by_config=repo.private_by_config,
            statements=layers.statements(repo.name, repo.source),
            closed_on_forge=closed,
            undecided=repo.undecided,
        )

    def _with_route_readers(self, visibility: Visibility, names: Sequence[str]) -> Visibility:
        """Add the routes' readers. Former names count, so that a rename loses no waiting mail."""
        readers = set()
        for route in self._private_routes:
            for name in names:
                if route.covers_repo(name):
                    readers |= {address.email.lower() for address in route.to.for_repo(name)}
        if not readers and not visibility.route_readers:
            return visibility
        return replace(visibility, route_readers=tuple(sorted(readers)))

    def _hiding_as_before(self, repo: Repo, former_names: Sequence[str]) -> Repo:
        """Add the `hide_diff` of each override that a rename has left behind."""
        layers = self._config.layers
        for name in former_names:
            still_matching = layers.matching(repo.name)
            for layer, table in layers.matching(name):
                if table.hide_diff and (layer, table) not in still_matching:
                    repo = replace(repo, hide_diff=Strings([*repo.hide_diff, *table.hide_diff]))
        return repo

    def _changes_of_orphans(self, orphans: list[RepoRecord]) -> Iterator[Change]:
        """Yield the changes of those that have left the config. They may still have mail."""
        for record in orphans:
            before = self._stored.get(record.id)
            if not before:
                continue
            after = before
            if before.state != "private":
                after = decide(before, self._orphan_claims(record, before), self._config_is_current)
            after = self._with_route_readers(after, self._names(record.name, record))
            if after != before:
                yield Change(record, None, before, after)

    def _orphan_claims(self, record: RepoRecord, before: Visibility) -> Claims:
        """Gather what the overrides and the listings still say of an orphan's privacy."""
        layers = self._config.layers
        if layers.makes_private(record.name, None):
            statements = layers.override_statements(record.name)
            return Claims(record.name, private_by_config=True, statements=statements)
        claims = self._claims_by_listings(record, record.origin) if record.origin else None
        if claims:
            return claims
        if before.state == "undecided":  # and no listing will ever decide it
            return Claims(record.name, closed_on_forge="it left the config while it was undecided")
        return Claims(record.name)

    def _claims_by_listings(self, record: RepoRecord, origin: str) -> Claims | None:
        """Return what the listings say of an orphan, or None if none of them is about it."""
        config = self._config
        api, forge_id = split_origin(origin)
        sources = [source for source in config.discover if source.api.clean == api]
        for source in sources:
            found = discovered.find(self._db, source.key, forge_id)
            if found:
                closed = strangers.why_closed(config, source, found.listed)
                if origin.endswith(".wiki") and found.listed.wiki == "members":
                    closed = discovery.MEMBERS_ONLY_WIKI
                undecided = found.is_doubted or strangers.is_unasked(config, source, found.listed)
                return Claims(record.name, closed_on_forge=closed, undecided=undecided)
        for source in sources:
            # To a stranger, one that has turned private looks like one that is deleted.
            if source.has_key(record.source) and discovered.source(self._db, source.key).began:
                return Claims(record.name, closed_on_forge="the forge no longer lists it")
        return None


def _without(keys: list[str], repo: Repo, visibility: Visibility) -> Repo:
    """Return a private repository's settings with the readers that it had, and no downstream."""
    if "to" in keys:
        repo = replace(repo, to=Addresses(map(Address, visibility.own_readers)))
    if "push_to" in keys:
        repo = replace(repo, private_push_to=None)
    return repo
