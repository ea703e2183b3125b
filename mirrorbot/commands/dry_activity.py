"""The part of `sync --dry-run` that shows the mail about issues, pull requests and the like."""

import math

from mirrorbot.activity import feeds
from mirrorbot.config import Config
from mirrorbot.errors import MirrorbotError
from mirrorbot.fleet.reconcile import record_ids, store_changes
from mirrorbot.store import activity, outbox, pauses
from mirrorbot.store.database import Database, throwaway_copy
from mirrorbot.store.ledger import Ledger
from mirrorbot.syncing.results import RepoResult
from mirrorbot.workers.jobs import make_privacy_check


def add_activity_previews(written: Config, results: list[RepoResult]) -> None:
    """Poll and mail in a copy of the database, and add that mail to each repository's result."""
    with throwaway_copy(written.data_dir) as db:
        fleet = store_changes(written, db)
        config, ids = fleet.config, record_ids(fleet)
        concerned = feeds.follow_config(config, db, ids).keys() | activity.repos_waiting(db)
        for result in results:
            if result.name in concerned and result.name not in fleet.moving:
                try:
                    _rehearse(config, db, ids[result.name], result)
                except MirrorbotError as error:
                    result.fail(error)


def _rehearse(config: Config, db: Database, repo_id: int, result: RepoResult) -> None:
    from mirrorbot.activity.mailing import mail_activity  # both are slow to import
    from mirrorbot.activity.polling import poll_forge

    (repo,) = config.select([result.name])
    if pauses.stops_syncing(db, repo_id):
        return
    newest_before = outbox.newest_id(db)
    result.warnings += poll_forge(config, db, repo).new_errors
    check = make_privacy_check(config, db, repo, repo_id)
    mail_activity(config, repo, Ledger(db, repo_id), math.inf, check)
    result.previews += outbox.newer_mails(db, newest_before)
