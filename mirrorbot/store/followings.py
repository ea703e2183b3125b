"""Stores which addresses follow an issue or a pull request because of its labels."""

from msgspec import Struct
from msgspec.structs import astuple

from mirrorbot.store.database import Database

# The depths to which an address can follow a topic.
NOT_AT_ALL, BY_DIGEST, BY_MAIL = 0, 1, 2


class Following(Struct, frozen=True):
    """How one address follows one topic. Times are by the forge's clock."""

    depth: int | None = None  # None: neither an opening nor a labelling has shown it
    as_of: float = 0  # when the depth last changed
    introduced: float | None = None  # when the depth last rose, so that the description was due
    # The greatest depth at which it has heard of the topic since that was last closed or merged.
    # The next such ending is sent at this depth, whatever the labels are by then.
    ending_depth: int = NOT_AT_ALL


def find(db: Database, repo_id: int, topic: str, address: str) -> Following:
    """Return how an address follows a topic. If nothing is stored, that is the default value."""
    row = db.row(
        "SELECT depth, as_of, introduced, ending_depth FROM following"
        " WHERE repo_id = ? AND topic = ? AND address = ?",
        [repo_id, topic, address],
    )
    return Following(*row) if row else Following()


def save(db: Database, repo_id: int, topic: str, address: str, following: Following) -> None:
    query = "INSERT OR REPLACE INTO following VALUES (?, ?, ?, ?, ?, ?, ?)"
    db.execute(query, [repo_id, topic, address, *astuple(following)])


def forget_introductions(db: Database, repo_id: int) -> None:
    """Forget whose descriptions were mailed, so that none stands in for a later opening."""
    db.execute("UPDATE following SET introduced = NULL WHERE repo_id = ?", [repo_id])
