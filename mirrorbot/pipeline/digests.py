"""Queues the digests whose period has ended."""

from mirrorbot.config import Config
from mirrorbot.config.values import Address
from mirrorbot.mail.digest import digest_draft
from mirrorbot.mail.writer import Writer
from mirrorbot.store import digests, outbox
from mirrorbot.store.database import Database, transaction


def queue_digests(config: Config, db: Database, now: float) -> None:
    for address in digests.addresses_due(db, now):
        with transaction(db, durable=True):
            if items := digests.take(db, address, now):
                writer = Writer(config, [Address(address)], config.defaults.max_mail_size)
                outbox.add(db, None, [writer.write(digest_draft(items, now))], now)
