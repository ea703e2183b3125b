"""What the walk may demand of mirrorbot, given what mirrorbot can know.

A change is UNSURE from when it is made until mirrorbot has been told. Meanwhile nothing is
demanded either way.
"""

import re
from dataclasses import dataclass, field

from tests.publication.forge import FOUND, KEYS, STRANGER, VANISHED, keys_named_in, name_of

OPEN, UNSURE, UNDECIDED, CLOSED = "open", "unsure", "undecided", "closed"
COMMIT, BRANCH, TALK = "commit", "branch", "talk"
REPO, OVERRIDE = "repo", "override"  # the tables that can say `private`


@dataclass(eq=False)
class Marker:
    """A piece of content: a commit, the name of a branch, or an issue or comment."""

    word: str
    kind: str
    key: str
    commit_id: str | None = None
    secret: bool = False  # it has never been public, so no public outlet may have it
    withheld: bool = False  # whatever waits to tell the public of it must not go out
    owed_to_public: bool = False
    owed_to_core: bool = False
    perhaps_fetched: bool = False  # talk is fetched by a poll, or brought by a webhook
    surely_fetched: bool = False

    def cancel_dues(self):
        self.owed_to_public = self.owed_to_core = False


@dataclass
class Issue:
    number: int
    markers: list[Marker] = field(default_factory=list)
    confidential: bool = False
    late_webhooks: list[dict] = field(default_factory=list)  # which the forge has yet to send

    def withhold(self):
        for marker in self.markers:
            marker.withheld = True


class Project:
    """One repository: its content, and whether it is public."""

    def __init__(self, key, include_private):
        self.key = key
        self.include_private = include_private or key != FOUND
        self.markers = []
        self.branches = {"main": []}  # the markers on each branch, its tip last
        self.issues = []
        self.by_config = self.by_forge = OPEN
        self.hidden_by = None
        self.known_name = name_of(key, 1)  # the one that mirrorbot has last been told
        self.words = {}  # from a table to what the config file says: `private`, and for what name
        self.taken_from_forks = False
        self._opening_words_read = set()
        self._refusal_is_remembered = False

    @property
    def is_closed(self):
        return self.by_config == CLOSED or self.by_forge in (CLOSED, UNDECIDED)

    @property
    def is_open(self):
        return self.by_config == OPEN and self.by_forge == OPEN

    @property
    def is_mirrored(self):
        """Return whether mirrorbot surely follows it, if only for private readers."""
        if self.by_forge == OPEN:
            return True
        return self.include_private and self.hidden_by not in (VANISHED, None)

    def on_refs(self):
        return [marker for branch in self.branches.values() for marker in branch]

    def add(self, marker):
        marker.secret = self.is_closed
        # A forge that serves a push can also be asked what a stranger may read, so mirrorbot can
        # know at once. A webhook may come while it cannot, and then its last answer stands.
        if self.hidden_by and marker.kind != TALK:
            marker.secret = True
        marker.withheld = CLOSED in (self.by_config, self.by_forge)
        marker.owed_to_public = self.is_open and marker.kind != BRANCH
        marker.owed_to_core = self.is_mirrored and marker.kind != BRANCH
        self.markers.append(marker)

    # What the operator and the forge do

    def write_word(self, table, private, name):
        self.words[table] = (private, name)
        if private and self.by_config == OPEN:
            self.by_config = UNSURE
            self._cancel_public_dues()
        elif not private and self.by_config == CLOSED:
            self.by_config = UNSURE
            self._may_open()

    def hide(self, how):
        self.hidden_by = how
        if self.by_forge == OPEN:
            self.by_forge = UNSURE
        self._refusal_is_remembered |= how == STRANGER
        self._cancel_public_dues()
        if not self.is_mirrored:
            for marker in self.markers:
                marker.cancel_dues()

    def show(self):
        self.hidden_by = None
        self.by_forge = UNSURE
        self._may_open()

    # What mirrorbot is told

    def read_config(self, name, may_be_undone=False):
        """Note that mirrorbot has read the config file, and calls the repository `name`.

        An opening `may_be_undone` by a kill, or by a daemon that has an older config.
        """
        words = {}
        for table, (private, written_name) in self.words.items():
            # Whether an override matches can depend on which listing mirrorbot applies it to.
            is_settled = written_name == name == self.known_name and not self.hidden_by
            if self.key == FOUND and not is_settled:
                return
            if table == REPO or written_name == name:
                words[table] = private
        opening_words = {table for table, private in words.items() if not private}
        new_words = opening_words - self._opening_words_read
        if any(words.values()):
            self.by_config = CLOSED
            self._withhold()
        elif new_words and may_be_undone:
            return
        elif new_words:
            self.by_config = OPEN
        self._opening_words_read = opening_words

    def read_listing(self, listing):
        if listing.hidden_by != VANISHED:
            self.known_name = listing.name
        if listing.hidden_by is None:
            # A refused stranger is asked again only after an hour.
            if not self._refusal_is_remembered:
                self.by_forge = OPEN
        elif listing.hidden_by != STRANGER or self.by_forge == UNDECIDED:
            self.by_forge = CLOSED
            self._refusal_is_remembered = listing.hidden_by == STRANGER
            self._withhold()

    def doubt(self):
        """Note that a stranger was refused, or that a webhook has called the repository private."""
        if self.hidden_by and self.by_forge != CLOSED:
            self.by_forge = UNDECIDED

    def read_talk(self, *, surely):
        """Note that a poll has read the issues. If not `surely`, a kill may have undone that."""
        for issue in self.issues:
            for marker in issue.markers:
                marker.perhaps_fetched = True
                marker.surely_fetched |= surely
            if surely and issue.confidential:
                issue.withhold()

    def owe_unfetched_commits(self):
        """Note that what no sync has seen yet is news to the public, now that it is open."""
        for marker in self.on_refs():
            if marker.kind == COMMIT and not marker.perhaps_fetched:
                marker.owed_to_public = True

    def _cancel_public_dues(self):
        for marker in self.markers:
            marker.owed_to_public = False

    def _withhold(self):
        for marker in self.markers:
            marker.withheld = True

    def _may_open(self):
        """Make public what is on a ref or unread, unless something else keeps it closed."""
        if self.is_closed or self.hidden_by:
            return
        self.taken_from_forks = False
        for marker in self.on_refs():
            marker.secret = marker.withheld = False
        for issue in self.issues:
            for marker in issue.markers:
                if not issue.confidential and not marker.surely_fetched:  # the next poll's news
                    marker.secret = marker.withheld = False
        for marker in self.markers:
            if marker.kind == TALK and not marker.withheld:  # it came while that was undecided
                marker.secret = False


class Model:
    def __init__(self, include_private):
        self.projects = {key: Project(key, include_private) for key in KEYS}
        self.markers = {}  # by their word

    def new_marker(self, key, kind):
        marker = Marker(f"mark{len(self.markers)}x", kind, key)
        self.markers[marker.word] = marker
        self.projects[key].add(marker)
        return marker

    def markers_in(self, text):
        """Return the markers whose word is in the text, or the id of whose commit."""
        words = set(re.findall(r"mark\d+x", text))
        ids = {each[:7] for each in re.findall(r"\b(?:[0-9a-f]{7}|[0-9a-f]{40})\b", text)}
        return [
            marker
            for marker in self.markers.values()
            if marker.word in words or (marker.commit_id and marker.commit_id[:7] in ids)
        ]

    def has_anything_to_hide(self):
        closed = any(project.is_closed for project in self.projects.values())
        return closed or any(marker.secret for marker in self.markers.values())

    def forbidden_to_show(self, text):
        """Return what is in the text that no stranger may be shown now."""
        found = [
            f"the name of {key}" for key in keys_named_in(text) if self.projects[key].is_closed
        ]
        for marker in self.markers_in(text):
            if marker.secret or self.projects[marker.key].is_closed:
                found.append(marker)
        return found

    def forbidden_to_send(self, text):
        """Return what is in the text that may not be sent to the public now."""
        withheld = [marker for marker in self.markers_in(text) if marker.withheld]
        return self.forbidden_to_show(text) or withheld

    def forbidden_to_hold(self, text):
        """Return what is in these objects that no exported mirror may hold now."""
        return [
            marker
            for marker in self.markers_in(text)
            if marker.secret or self.projects[marker.key].taken_from_forks
        ]
