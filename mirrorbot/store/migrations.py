"""The schema, as the steps that build it. `PRAGMA user_version` counts the steps taken.

A released step is never edited: add one.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from mirrorbot.store.database import Database


def _describe_stored_things(db: "Database") -> None:
    from mirrorbot.store.step_12 import describe_stored_things  # slow to import

    describe_stored_things(db)


# A step is an SQL script, or a function for what SQL cannot do.
MIGRATIONS: tuple[str | Callable[["Database"], None], ...] = (
    """
    CREATE TABLE repo (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        name TEXT NOT NULL UNIQUE,
        upstream TEXT NOT NULL,
        patterns TEXT,          -- JSON: the `refs` setting of the last sync; NULL before the first
        listing TEXT,           -- digest of the upstream listing that the ledger stands for
        stamp TEXT,             -- the mirror as the last sync left it
        last_attempt REAL,
        last_success REAL,
        error TEXT,
        warning TEXT
    );
    CREATE TABLE ref (
        repo_id INTEGER NOT NULL REFERENCES repo,
        name BLOB NOT NULL,
        tip TEXT NOT NULL,
        PRIMARY KEY (repo_id, name)
    ) WITHOUT ROWID;
    CREATE TABLE journal (
        repo_id INTEGER PRIMARY KEY REFERENCES repo,
        batch TEXT NOT NULL,    -- JSON
        crashes INTEGER NOT NULL DEFAULT 0
    );
    CREATE TABLE mail (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo_id INTEGER REFERENCES repo,
        message_id TEXT NOT NULL,
        subject TEXT NOT NULL,
        queued REAL NOT NULL,
        delivered REAL          -- set once every recipient has it
    );
    CREATE INDEX mail_by_delivered ON mail (delivered);
    CREATE TABLE mail_data (
        mail_id INTEGER PRIMARY KEY REFERENCES mail ON DELETE CASCADE,
        data BLOB NOT NULL,
        short_data BLOB
    );
    CREATE TABLE recipient (
        mail_id INTEGER NOT NULL REFERENCES mail ON DELETE CASCADE,
        address TEXT NOT NULL,  -- empty: the Maildir
        state TEXT NOT NULL DEFAULT 'waiting' CHECK (state IN ('waiting', 'sent', 'failed')),
        shortened INTEGER NOT NULL DEFAULT 0,
        attempts INTEGER NOT NULL DEFAULT 0,
        first_failure REAL,
        next_try REAL NOT NULL DEFAULT 0,
        error TEXT,
        PRIMARY KEY (mail_id, address)
    ) WITHOUT ROWID;
    CREATE INDEX recipient_by_state ON recipient (state, mail_id);
    """,
    """
    ALTER TABLE repo ADD COLUMN oldest_kept REAL;
    ALTER TABLE repo ADD COLUMN next_check REAL;
    ALTER TABLE repo ADD COLUMN damage TEXT;
    ALTER TABLE repo ADD COLUMN uses_lfs INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE repo ADD COLUMN has_lfs_objects INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE former_tip (   -- every value that a ref has had in the mirror, but its present one
        repo_id INTEGER NOT NULL REFERENCES repo,
        ref BLOB NOT NULL,
        tip TEXT NOT NULL,
        PRIMARY KEY (repo_id, ref, tip)
    ) WITHOUT ROWID;
    CREATE TABLE hold (
        repo_id INTEGER NOT NULL REFERENCES repo,
        ref BLOB NOT NULL,
        reason TEXT NOT NULL,
        old TEXT NOT NULL,
        new TEXT,
        since REAL NOT NULL,
        alerted REAL,
        accepted INTEGER NOT NULL,
        PRIMARY KEY (repo_id, ref)
    ) WITHOUT ROWID;
    CREATE TABLE downstream (
        repo_id INTEGER NOT NULL REFERENCES repo,
        url TEXT NOT NULL,
        last_success REAL,
        error TEXT,
        refs TEXT NOT NULL,     -- JSON: the results of the last push
        PRIMARY KEY (repo_id, url)
    ) WITHOUT ROWID;
    """,
    """
    ALTER TABLE repo ADD COLUMN origin TEXT;        -- of a discovered one: its forge and id there
    ALTER TABLE repo ADD COLUMN added REAL;
    ALTER TABLE repo ADD COLUMN last_event REAL;
    ALTER TABLE repo ADD COLUMN stale INTEGER NOT NULL DEFAULT 0;   -- as the admin was last told
    CREATE TABLE delivery (key TEXT PRIMARY KEY, received REAL NOT NULL) WITHOUT ROWID;
    CREATE INDEX delivery_by_received ON delivery (received);
    CREATE TABLE event (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo_id INTEGER NOT NULL REFERENCES repo,
        ref BLOB NOT NULL,
        old TEXT,
        new TEXT,
        pusher TEXT,
        received REAL NOT NULL
    );
    CREATE INDEX event_by_repo ON event (repo_id);
    CREATE TABLE push (
        repo_id INTEGER NOT NULL REFERENCES repo,
        number INTEGER NOT NULL,
        time REAL NOT NULL,
        ref BLOB NOT NULL,
        old TEXT,
        new TEXT,
        ref_type TEXT NOT NULL,
        forced INTEGER NOT NULL,
        pusher TEXT NOT NULL,
        pusher_source TEXT NOT NULL,
        mails INTEGER NOT NULL DEFAULT 0,
        row_count INTEGER NOT NULL,
        rows TEXT NOT NULL,     -- JSON: the last of its [label, id] rows
        PRIMARY KEY (repo_id, number)
    );
    CREATE INDEX push_by_time ON push (repo_id, time);
    CREATE TABLE push_mail (
        mail_id INTEGER NOT NULL REFERENCES mail ON DELETE CASCADE,
        repo_id INTEGER NOT NULL,
        number INTEGER NOT NULL,
        PRIMARY KEY (mail_id, number)
    ) WITHOUT ROWID;
    CREATE INDEX push_mail_by_push ON push_mail (repo_id, number);
    CREATE TABLE source (       -- of discovered repositories
        key TEXT PRIMARY KEY,
        began REAL,
        last_success REAL,
        not_before REAL NOT NULL,
        error TEXT
    );
    CREATE TABLE discovered (
        source TEXT NOT NULL,
        id INTEGER NOT NULL,
        repo BLOB NOT NULL,     -- JSON
        is_new INTEGER NOT NULL,
        PRIMARY KEY (source, id)
    ) WITHOUT ROWID;
    """,
    """
    ALTER TABLE repo ADD COLUMN asf_yaml BLOB;      -- JSON
    CREATE TABLE digest_item (
        id INTEGER PRIMARY KEY,
        repo_id INTEGER NOT NULL REFERENCES repo,
        address TEXT NOT NULL COLLATE NOCASE,
        due REAL NOT NULL,
        lines TEXT NOT NULL     -- JSON
    );
    CREATE INDEX digest_item_by_due ON digest_item (due);
    CREATE TABLE activity (     -- pull-request and CI events
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo_id INTEGER NOT NULL REFERENCES repo,
        kind TEXT NOT NULL,
        event BLOB NOT NULL     -- JSON
    );
    CREATE INDEX activity_by_repo ON activity (repo_id);
    CREATE TABLE thread (
        repo_id INTEGER NOT NULL REFERENCES repo,
        topic TEXT NOT NULL,
        message_id TEXT NOT NULL,
        PRIMARY KEY (repo_id, topic)
    ) WITHOUT ROWID;
    CREATE TABLE pull_request (
        repo_id INTEGER NOT NULL REFERENCES repo,
        number INTEGER NOT NULL,
        step TEXT NOT NULL,     -- the last one mailed
        PRIMARY KEY (repo_id, number)
    ) WITHOUT ROWID;
    CREATE TABLE run (          -- the latest CI run of each workflow and branch
        repo_id INTEGER NOT NULL REFERENCES repo,
        topic TEXT NOT NULL,
        number INTEGER NOT NULL,
        attempt INTEGER NOT NULL,
        failing INTEGER NOT NULL,
        PRIMARY KEY (repo_id, topic)
    ) WITHOUT ROWID;
    """,
    """
    ALTER TABLE mail ADD COLUMN shows TEXT;         -- these three as in model.Mentions
    ALTER TABLE mail_data ADD COLUMN lists TEXT;    -- any text that has the ids
    ALTER TABLE mail_data ADD COLUMN outline TEXT;  -- NULL for mail that is older than this step
    WITH head AS (SELECT mail_id, char(10) || substr(data, 1, instr(data, x'0a0a')) AS text
                  FROM mail_data)
    UPDATE mail SET shows = (SELECT CASE
        WHEN instr(text, char(10) || 'X-Git-Rev: ')
        THEN substr(text, instr(text, char(10) || 'X-Git-Rev: ') + 12, 40)
        WHEN instr(text, char(10) || 'X-Git-Reftype: annotated tag')
        THEN substr(text, instr(text, char(10) || 'X-Git-Newrev: ') + 15, 40)
        END FROM head WHERE mail_id = id);
    UPDATE mail_data SET lists = (
        SELECT group_concat(rows) FROM push_mail JOIN push USING (repo_id, number)
        WHERE push_mail.mail_id = mail_data.mail_id
    ) WHERE NOT instr(substr(data, 1, instr(data, x'0a0a')), CAST('X-Git-Rev: ' AS BLOB));
    """,
    """
    ALTER TABLE repo ADD COLUMN private INTEGER;    -- until a sync has seen it public
    ALTER TABLE repo ADD COLUMN skipped TEXT;       -- why refs of upstream are not mirrored
    ALTER TABLE mail ADD COLUMN is_alert INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE recipient ADD COLUMN last_try REAL;
    ALTER TABLE recipient ADD COLUMN reported INTEGER NOT NULL DEFAULT 0;   -- its failure
    UPDATE recipient SET reported = 1 WHERE state = 'failed';
    CREATE TABLE clock (seen REAL, jumped_from REAL, jumped_to REAL);
    INSERT INTO clock (seen) SELECT max(last_attempt) FROM repo;
    """,
    """
    ALTER TABLE repo ADD COLUMN transport BLOB;     -- JSON
    ALTER TABLE repo ADD COLUMN lfs_missing BLOB;   -- JSON: each object's pointer
    ALTER TABLE downstream ADD COLUMN notes BLOB;   -- JSON
    CREATE TABLE kept (
        repo_id INTEGER NOT NULL REFERENCES repo,
        ref BLOB NOT NULL,
        tip TEXT NOT NULL,
        PRIMARY KEY (repo_id, ref)
    ) WITHOUT ROWID;
    UPDATE repo SET stamp = NULL WHERE oldest_kept;     -- the next sync then fills that table
    CREATE TABLE pause (
        repo_id INTEGER NOT NULL,   -- 0: all
        cause TEXT NOT NULL,
        scope TEXT NOT NULL,
        why TEXT,
        since REAL NOT NULL,
        PRIMARY KEY (repo_id, cause)
    ) WITHOUT ROWID;
    """,
    """
    ALTER TABLE pause ADD COLUMN reported INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE repo ADD COLUMN resumed_at INTEGER NOT NULL DEFAULT 0;  -- the newest mail then
    CREATE INDEX mail_by_repo ON mail (repo_id, queued);
    CREATE TABLE after_sync (
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        repo_id INTEGER NOT NULL REFERENCES repo,
        hook TEXT NOT NULL,
        position INTEGER NOT NULL,  -- of its table, which keeps its events when it is corrected
        tables INTEGER NOT NULL,    -- how many there were
        event BLOB NOT NULL,        -- JSON
        failed INTEGER NOT NULL DEFAULT 0,
        attempts INTEGER NOT NULL DEFAULT 0,
        first_failure REAL,
        next_try REAL NOT NULL DEFAULT 0,
        error TEXT
    );
    CREATE INDEX after_sync_by_repo ON after_sync (hook, repo_id, failed);
    """,
    """
    ALTER TABLE repo ADD COLUMN fingerprint TEXT;   -- of the ledger, when last asked for
    ALTER TABLE repo ADD COLUMN fingerprint_due INTEGER NOT NULL DEFAULT 1;
    ALTER TABLE repo ADD COLUMN head TEXT;
    ALTER TABLE repo ADD COLUMN modified REAL;
    UPDATE repo SET modified = coalesce((SELECT max(time) FROM push WHERE repo_id = id), added);
    ALTER TABLE repo ADD COLUMN upstream_fingerprint TEXT;  -- at the last success
    ALTER TABLE repo ADD COLUMN upstream_head TEXT;
    ALTER TABLE repo ADD COLUMN exported TEXT;      -- what its files for cgit stand for
    ALTER TABLE repo ADD COLUMN pool TEXT;          -- a root commit; empty if it has none
    ALTER TABLE repo ADD COLUMN repack_due INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX repo_by_origin ON repo (origin);
    ALTER TABLE source ADD COLUMN validator TEXT;
    ALTER TABLE source ADD COLUMN version INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE discovered ADD COLUMN fingerprint TEXT;
    ALTER TABLE discovered ADD COLUMN head TEXT;
    CREATE TABLE pool_tip (     -- what a public repository needs of its pool
        repo_id INTEGER NOT NULL REFERENCES repo,
        tip TEXT NOT NULL,
        PRIMARY KEY (repo_id, tip)
    ) WITHOUT ROWID;
    CREATE INDEX pool_tip_by_tip ON pool_tip (tip);
    CREATE INDEX repo_by_pool ON repo (pool);
    CREATE TABLE family (name TEXT PRIMARY KEY, pool TEXT NOT NULL) WITHOUT ROWID;
    """,
    """
    ALTER TABLE activity ADD COLUMN received REAL NOT NULL DEFAULT 0;
    ALTER TABLE activity ADD COLUMN suspect INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE heard (    -- for good, since a forge can deliver an old event again
        repo_id INTEGER NOT NULL REFERENCES repo,
        digest BLOB NOT NULL,
        PRIMARY KEY (repo_id, digest)
    ) WITHOUT ROWID;
    ALTER TABLE pull_request ADD COLUMN branch TEXT;
    UPDATE repo SET listing = NULL,     -- the next sync then reads the further keys
        asf_yaml = CAST(json_remove(CAST(asf_yaml AS TEXT), '$.blob') AS BLOB)
    WHERE json_extract(CAST(asf_yaml AS TEXT), '$.blob') NOTNULL;
    """,
    """
    CREATE TABLE visibility (   -- the columns are explained in store/visibility.py
        repo_id INTEGER PRIMARY KEY REFERENCES repo,
        state TEXT NOT NULL CHECK (state IN ('public', 'private', 'undecided', 'opening')),
        reason TEXT,
        period INTEGER NOT NULL DEFAULT 0,
        has_private_past INTEGER NOT NULL DEFAULT 0,
        has_private_objects INTEGER NOT NULL DEFAULT 0,
        closed_by TEXT,
        old_words TEXT NOT NULL DEFAULT '[]',       -- these three are JSON
        own_readers TEXT NOT NULL DEFAULT '[]',
        route_readers TEXT NOT NULL DEFAULT '[]'
    );
    CREATE INDEX visibility_by_state ON visibility (state);
    INSERT INTO visibility (repo_id, state) SELECT id, 'public' FROM repo;
    UPDATE visibility SET state = 'undecided',
        reason = 'it is not known yet whether a stranger can read it'
    WHERE repo_id IN (SELECT repo_id FROM pause WHERE cause = 'undecided');
    UPDATE visibility SET state = 'private', has_private_past = 1, has_private_objects = 1,
        period = 1, closed_by = 'unknown'
    WHERE repo_id IN (SELECT id FROM repo WHERE private);
    DELETE FROM pause WHERE cause = 'undecided';

    CREATE TABLE former_name (
        repo_id INTEGER NOT NULL REFERENCES repo,
        name TEXT NOT NULL,
        PRIMARY KEY (repo_id, name)
    ) WITHOUT ROWID;
    CREATE TABLE topic_state (  -- of the issues that are or were confidential
        repo_id INTEGER NOT NULL REFERENCES repo,
        topic TEXT NOT NULL,
        confidential INTEGER NOT NULL,
        as_of REAL NOT NULL,
        PRIMARY KEY (repo_id, topic)
    ) WITHOUT ROWID;
    ALTER TABLE repo ADD COLUMN source TEXT;        -- the key of the [[discover]] that found it
    ALTER TABLE repo ADD COLUMN last_push INTEGER NOT NULL DEFAULT 0;
    ALTER TABLE repo ADD COLUMN resumed_alone INTEGER NOT NULL DEFAULT 0;   -- while all are paused
    UPDATE repo SET last_push = (SELECT coalesce(max(number), 0) FROM push WHERE repo_id = id);
    ALTER TABLE discovered ADD COLUMN doubts INTEGER NOT NULL DEFAULT 0;    -- that it is public
    ALTER TABLE kept ADD COLUMN is_private INTEGER NOT NULL DEFAULT 0;

    CREATE TABLE mail_about (   -- as in model.About, like the same columns in other tables
        mail_id INTEGER NOT NULL REFERENCES mail ON DELETE CASCADE,
        repo_id INTEGER NOT NULL REFERENCES repo,
        period INTEGER,
        kind TEXT NOT NULL,
        topic TEXT NOT NULL
    );
    CREATE INDEX mail_about_by_mail ON mail_about (mail_id);
    CREATE INDEX mail_about_by_repo ON mail_about (repo_id, kind);
    CREATE TABLE mail_object (  -- those that a mail lists; an empty one stands for any
        mail_id INTEGER NOT NULL REFERENCES mail ON DELETE CASCADE,
        object TEXT NOT NULL,
        PRIMARY KEY (mail_id, object)
    ) WITHOUT ROWID;
    ALTER TABLE recipient ADD COLUMN withheld INTEGER NOT NULL DEFAULT 0;   -- as the gate last said
    ALTER TABLE recipient ADD COLUMN released INTEGER NOT NULL DEFAULT 0;   -- by the operator
    UPDATE recipient SET withheld = 1
    WHERE error = 'withheld: its repository or issue has turned private';
    ALTER TABLE digest_item ADD COLUMN mail_id INTEGER REFERENCES mail ON DELETE CASCADE;
    CREATE INDEX digest_item_by_mail ON digest_item (mail_id);
    ALTER TABLE digest_item ADD COLUMN period INTEGER;
    ALTER TABLE digest_item ADD COLUMN kind TEXT NOT NULL DEFAULT '';
    ALTER TABLE digest_item ADD COLUMN topic TEXT NOT NULL DEFAULT '';
    ALTER TABLE activity RENAME COLUMN kind TO format;
    ALTER TABLE activity ADD COLUMN period INTEGER;
    ALTER TABLE activity ADD COLUMN kind TEXT NOT NULL DEFAULT '';
    ALTER TABLE activity ADD COLUMN topic TEXT NOT NULL DEFAULT '';
    ALTER TABLE after_sync ADD COLUMN period INTEGER;
    ALTER TABLE journal ADD COLUMN period INTEGER;
    ALTER TABLE push ADD COLUMN period INTEGER;
    UPDATE digest_item SET period = 0 WHERE repo_id NOT IN (SELECT id FROM repo WHERE private);
    UPDATE activity SET period = 0 WHERE repo_id NOT IN (SELECT id FROM repo WHERE private);
    UPDATE after_sync SET period = 0 WHERE repo_id NOT IN (SELECT id FROM repo WHERE private);
    UPDATE journal SET period = 0 WHERE repo_id NOT IN (SELECT id FROM repo WHERE private);
    UPDATE push SET period = 0 WHERE repo_id NOT IN (SELECT id FROM repo WHERE private);

    CREATE TABLE hook (         -- each [[after_sync]] of the last config, or that has events
        key TEXT PRIMARY KEY,
        position INTEGER NOT NULL,
        sketch TEXT NOT NULL
    ) WITHOUT ROWID;
    INSERT OR IGNORE INTO hook SELECT hook, position, '' FROM after_sync;
    ALTER TABLE after_sync DROP COLUMN position;
    ALTER TABLE after_sync DROP COLUMN tables;

    CREATE TABLE unmatched (    -- webhooks that name no mirror yet
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        received REAL NOT NULL,
        format TEXT NOT NULL,
        repository BLOB NOT NULL,   -- these two are JSON
        event BLOB NOT NULL
    );

    CREATE TABLE thread_root (
        repo_id INTEGER NOT NULL REFERENCES repo,
        topic TEXT NOT NULL,
        address TEXT NOT NULL COLLATE NOCASE,   -- empty: all who have no root of their own
        message_id TEXT NOT NULL,
        PRIMARY KEY (repo_id, topic, address)
    ) WITHOUT ROWID;
    INSERT INTO thread_root SELECT repo_id, topic, '', message_id FROM thread;
    DROP TABLE thread;

    CREATE TABLE tainted_pool ( -- those that hold objects of a repository that has closed
        id INTEGER PRIMARY KEY AUTOINCREMENT,
        root TEXT NOT NULL UNIQUE
    );
    INSERT INTO tainted_pool (root)
    SELECT DISTINCT pool FROM repo JOIN pool_tip ON id = repo_id WHERE private AND pool != '';
    UPDATE repo SET repack_due = 1 WHERE pool IN (SELECT root FROM tainted_pool);
    DELETE FROM pool_tip WHERE repo_id IN (SELECT id FROM repo WHERE private);
    ALTER TABLE repo DROP COLUMN private;
    """,
    _describe_stored_things,
    """
    ALTER TABLE digest_item ADD COLUMN added REAL NOT NULL DEFAULT 0;
    """,
    """
    CREATE TABLE host_wait (
        key TEXT PRIMARY KEY,   -- a host and port, or an allowance's key
        until REAL NOT NULL,
        reason TEXT NOT NULL
    ) WITHOUT ROWID;
    CREATE TABLE allowance (    -- of requests to an API, as its last reply has told
        key TEXT PRIMARY KEY,
        total INTEGER NOT NULL,
        remaining INTEGER NOT NULL,
        resets REAL NOT NULL
    ) WITHOUT ROWID;
    ALTER TABLE source DROP COLUMN not_before;
    CREATE TABLE reply (        -- of an API, for a conditional request
        key BLOB PRIMARY KEY,
        url TEXT NOT NULL,
        etag TEXT NOT NULL,
        next_url TEXT,
        stored REAL NOT NULL,
        body BLOB NOT NULL      -- compressed
    );
    CREATE INDEX reply_by_stored ON reply (stored);
    CREATE TABLE feed (         -- the columns are explained in store/feeds.py
        repo_id INTEGER NOT NULL REFERENCES repo,
        name TEXT NOT NULL,
        wanted_since REAL NOT NULL,
        cursor BLOB,
        polled REAL,
        last_news REAL,
        is_urgent INTEGER NOT NULL DEFAULT 0,
        error TEXT,
        PRIMARY KEY (repo_id, name)
    ) WITHOUT ROWID;
    CREATE TABLE unpaired (     -- events that only a webhook, or only a poll, has reported so far
        repo_id INTEGER NOT NULL REFERENCES repo,
        digest BLOB NOT NULL,
        is_polled INTEGER NOT NULL,
        happened REAL
    );
    CREATE INDEX unpaired_by_digest ON unpaired (repo_id, digest);
    CREATE TABLE talk_access (  -- the last answer to whether only members can read a kind of talk
        repo_id INTEGER NOT NULL REFERENCES repo,
        kind TEXT NOT NULL,
        members_only INTEGER NOT NULL,
        PRIMARY KEY (repo_id, kind)
    ) WITHOUT ROWID;
    ALTER TABLE repo ADD COLUMN last_webhook REAL;
    CREATE TABLE config (digest TEXT NOT NULL);     -- of the one that was last reconciled
    INSERT INTO config VALUES ('');
    """,
    """
    CREATE TABLE daemon (       -- one row at most; the columns are explained in store/daemons.py
        pid INTEGER NOT NULL,
        started REAL NOT NULL,
        last_seen REAL NOT NULL,
        stopped REAL,
        config_digest TEXT NOT NULL,
        reload_error TEXT,
        failed_tasks TEXT NOT NULL DEFAULT ''
    );
    CREATE TABLE webhook (      -- the columns are explained in store/webhooks.py
        name TEXT PRIMARY KEY,
        last_accepted REAL,
        last_refused REAL,
        refusal TEXT,
        fault TEXT,
        unproven_tip TEXT,
        unproven_time REAL
    ) WITHOUT ROWID;
    """,
    """
    CREATE TABLE decision (     -- these two tables are explained in store/decisions.py
        repo_id INTEGER NOT NULL REFERENCES repo,
        first_push INTEGER NOT NULL,
        last_push INTEGER NOT NULL,
        time REAL NOT NULL,
        covers TEXT NOT NULL,
        verdict BLOB NOT NULL,  -- JSON
        commits TEXT NOT NULL   -- the starts of their ids
    );
    CREATE INDEX decision_by_push ON decision (repo_id, last_push);
    CREATE INDEX decision_by_time ON decision (time);
    CREATE TABLE arrival (
        repo_id INTEGER NOT NULL REFERENCES repo,
        cause TEXT NOT NULL,
        time REAL NOT NULL,
        tips BLOB NOT NULL,     -- these two have 20 bytes for each id
        bases BLOB NOT NULL,
        push INTEGER
    );
    CREATE INDEX arrival_by_repo ON arrival (repo_id);
    CREATE INDEX arrival_by_time ON arrival (time) WHERE cause != 'first sync';
    CREATE TABLE receipt (      -- of a mail or digest entry that has left its queue
        repo_id INTEGER NOT NULL REFERENCES repo,
        push INTEGER,
        shows TEXT,
        address TEXT NOT NULL,
        is_digest INTEGER NOT NULL,
        state TEXT NOT NULL,
        happened REAL,          -- when it came into that state
        time REAL NOT NULL      -- when it left
    );
    CREATE INDEX receipt_by_push ON receipt (repo_id, push);
    CREATE INDEX receipt_by_time ON receipt (time);
    ALTER TABLE digest_item ADD COLUMN push INTEGER;
    ALTER TABLE recipient ADD COLUMN sent REAL;
    ALTER TABLE recipient ADD COLUMN given_up INTEGER NOT NULL DEFAULT 0;   -- if it has failed
    """,
    """
    ALTER TABLE repo ADD COLUMN moved_to TEXT;  -- the columns are explained in store/moves.py
    ALTER TABLE repo ADD COLUMN move_seen REAL;
    ALTER TABLE repo ADD COLUMN move_doubts INTEGER NOT NULL DEFAULT 0;
    CREATE INDEX repo_that_moved ON repo (moved_to) WHERE moved_to NOTNULL;
    """,
    """
    -- Earlier releases took these names from a commit or tag, where anybody can forge them.
    UPDATE push SET pusher = 'Someone', pusher_source = 'unknown' WHERE pusher_source = 'inferred';
    """,
    """
    CREATE TABLE following (    -- the columns are explained in store/followings.py
        repo_id INTEGER NOT NULL REFERENCES repo,
        topic TEXT NOT NULL,
        address TEXT NOT NULL COLLATE NOCASE,
        depth INTEGER,
        as_of REAL NOT NULL,
        introduced REAL,
        ending_depth INTEGER NOT NULL,
        PRIMARY KEY (repo_id, topic, address)
    ) WITHOUT ROWID;
    ALTER TABLE pull_request ADD COLUMN head TEXT;  -- as of its opening or its last update
    """,
    """
    CREATE TABLE old_name (     -- explained in store/old_names.py
        name TEXT PRIMARY KEY,
        repo_id INTEGER NOT NULL REFERENCES repo
    ) WITHOUT ROWID;
    INSERT OR REPLACE INTO old_name
    SELECT name, repo_id FROM former_name JOIN visibility USING (repo_id)
    WHERE state = 'public' AND period = 0 AND name NOT LIKE '%.replaced-' || repo_id;
    """,
    """
    CREATE TABLE resting (      -- these two tables are explained in store/resting.py
        repo_id INTEGER PRIMARY KEY REFERENCES repo,
        name TEXT NOT NULL,
        position INTEGER NOT NULL,
        source TEXT NOT NULL,
        forge_id INTEGER NOT NULL,
        since REAL NOT NULL,
        until REAL NOT NULL
    );
    CREATE INDEX resting_by_listing ON resting (source, forge_id);
    CREATE TABLE rest_basis (
        digest TEXT NOT NULL,
        size INTEGER NOT NULL,
        fleet_changes INTEGER NOT NULL
    );
    INSERT INTO rest_basis VALUES ('', 0, 0);

    -- Any change of a record wakes it, but for the noting of one more success.
    CREATE TRIGGER record_changed AFTER UPDATE ON repo WHEN new.last_success IS old.last_success
    BEGIN DELETE FROM resting WHERE repo_id = old.id; END;
    CREATE TRIGGER listed_changed AFTER UPDATE ON discovered
    BEGIN DELETE FROM resting WHERE source = old.source AND forge_id = old.id; END;

    CREATE TRIGGER identity_changed AFTER UPDATE OF name, upstream, origin, source ON repo
    BEGIN UPDATE rest_basis SET fleet_changes = fleet_changes + 1; END;
    CREATE TRIGGER visibility_added AFTER INSERT ON visibility
    BEGIN UPDATE rest_basis SET fleet_changes = fleet_changes + 1; END;
    CREATE TRIGGER visibility_changed AFTER UPDATE ON visibility
    BEGIN UPDATE rest_basis SET fleet_changes = fleet_changes + 1; END;
    """,
    """
    ALTER TABLE host_wait ADD COLUMN noted REAL NOT NULL DEFAULT 0;
    UPDATE host_wait SET noted = until - 86400;     -- no wait was longer
    ALTER TABLE allowance ADD COLUMN noted REAL NOT NULL DEFAULT 0;
    """,
    """
    CREATE TABLE polled_project (   -- explained in store/feeds.py
        repo_id INTEGER PRIMARY KEY REFERENCES repo,
        forge TEXT NOT NULL,
        host TEXT NOT NULL,
        path TEXT NOT NULL,
        configured_path TEXT NOT NULL,
        forge_id INTEGER
    );
    ALTER TABLE thread_root ADD COLUMN is_of_old_project INTEGER NOT NULL DEFAULT 0;
    CREATE TABLE last_opening (     -- when a repository last ceased to be private
        repo_id INTEGER PRIMARY KEY REFERENCES repo,
        time REAL NOT NULL
    );
    """,
)
