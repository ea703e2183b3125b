"""Keeps the files of `export`, by which cgit, gitweb and `git daemon` know what to serve."""

from datetime import UTC, datetime
from pathlib import Path

from mirrorbot import publication
from mirrorbot.config import Config, Repo
from mirrorbot.config.outlets import Outlet
from mirrorbot.store import repos
from mirrorbot.store.database import Database, transaction
from mirrorbot.store.repos import RepoRecord
from mirrorbot.util.text import one_line

_MARKER = "git-daemon-export-ok"
_CLOSED = ""  # in place of the description of a mirror whose marker we have removed


def _wanted(repo: Repo | None, record: RepoRecord, is_open: bool) -> str | None:
    """Return the description to export, or _CLOSED, or None if the files are not ours."""
    if not repo or not repo.export:
        return None if record.exported is None else _CLOSED
    if not is_open:
        return _CLOSED
    if record.never_synced:
        return None
    return one_line(repo.description or "", 1000) + "\n"


def follow(config: Config, db: Database, ids: dict[str, int]) -> None:
    """Bring the files of all mirrors up to date. `ids` has the id for each configured name."""
    exporting = {ids[repo.name]: repo for repo in config.repos if repo.export and repo.name in ids}
    # If nothing is to be exported, only what was exported before can need a change.
    records = repos.by_name(db) if exporting else repos.exported(db)
    for record in records.values():
        follow_one(config, db, record, exporting.get(record.id))


def follow_one(config: Config, db: Database, record: RepoRecord, repo: Repo | None) -> None:
    """Bring one mirror's files up to date, if its record shows that they are not."""
    is_open = publication.is_open(db, record.id, Outlet.EXPORT)
    if _wanted(repo, record, is_open) != record.exported:
        update(config, db, record.id, repo)


def update(config: Config, db: Database, repo_id: int, repo: Repo | None) -> None:
    """Bring one mirror's files up to date. `repo` is None if it has left the config."""
    with transaction(db):  # so that it cannot close between the question and the files
        record = repos.with_id(db, repo_id)
        path = config.mirror_path(record.name)
        wanted = _wanted(repo, record, publication.is_open(db, repo_id, Outlet.EXPORT))
        if wanted is None:
            return
        if wanted == _CLOSED:
            (path / _MARKER).unlink(missing_ok=True)
            if record.exported and not path.is_dir():  # a killed rename has taken the marker along
                return
        elif path.is_dir():
            _export(path, record, wanted)
        repos.note_exported(db, repo_id, wanted)


def _export(path: Path, record: RepoRecord, description: str) -> None:
    """Write a mirror's time of change, its description and, last, the marker that opens it."""
    modified = datetime.fromtimestamp(record.modified or record.added or 0, UTC)
    _write(path / "info/web/last-modified", f"{modified:%Y-%m-%d %H:%M:%S %z}\n")
    # One that the operator wrote, or that came with an adopted mirror, stays.
    is_ours = description.strip() or (record.exported or "").strip()
    if is_ours or _is_unnamed(path):
        _write(path / "description", description)
    _write(path / _MARKER, "")


def _is_unnamed(path: Path) -> bool:
    """Whether a mirror has no description, or only the one that git gives a new repository."""
    file = path / "description"
    return not file.exists() or file.read_bytes().startswith(b"Unnamed repository")


def _write(file: Path, text: str) -> None:
    """Replace a file in one step, unless it has that text already."""
    if file.exists() and file.read_bytes() == text.encode():
        return
    file.parent.mkdir(parents=True, exist_ok=True)
    new = file.with_name(f"{file.name}.lock")
    new.write_bytes(text.encode())
    new.replace(file)
