"""Reads git objects through pygit2.

Commits, tags and trees are parsed here from their bytes: libgit2 refuses some that git accepts
(an author with no address, say), and one of those must not stop a repository's mail.
"""

import codecs
import re
from contextlib import suppress
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import ClassVar, Literal
from weakref import WeakSet

import pygit2
from pygit2.enums import ConfigLevel, ObjectType, RepositoryOpenFlag

from mirrorbot.errors import GitError, TooManyPathsError
from mirrorbot.git import start_of_object
from mirrorbot.model import Commit, Person, Refs, Tag
from mirrorbot.util import parallel
from mirrorbot.util.leaks import kind_of_leak, mask_leaks
from mirrorbot.util.text import decode

LARGEST_COMMIT = 4_000_000  # in bytes, for tags too; the rest is never read
_LARGEST_TREE = 16_000_000
_FIRST_PRIORITY = 1000  # libgit2 writes to the backend that has the highest
_TREE_ENTRY = re.compile(rb"[^\0]+\0.{20}", re.DOTALL)
_PERSON = re.compile(
    rb"(?P<name>[^<]*)(?:<(?P<email>[^>]*)>)?(?:.*>)?"
    rb"\s*(?P<time>\d{1,19})?\d*\s*(?P<zone>[+-]\d{1,6})?"
)
_COMMIT_TIME = re.compile(rb"\ncommitter [^\n]*> *(\d{1,19})")
_INDEX_COUNT_END = 8 + 256 * 4  # a pack index's fan-out table ends with its object count
_TYPE_NAMES = {kind: kind.name.lower() for kind in ObjectType}
_WHITE_SPACE = " \t\r\n"
# Python knows these names too, but they are no character sets.
_NOT_CHARSETS = {"idna", "punycode", "raw-unicode-escape", "unicode-escape", "utf-16", "utf-32"}


def claim_process() -> None:
    """Make the settings that hold for a whole process. Only workers and commands may call this."""
    parallel.allow()
    pygit2.settings.owner_validation = False
    for level in (ConfigLevel.SYSTEM, ConfigLevel.XDG, ConfigLevel.GLOBAL):
        pygit2.settings.search_path[level] = ""
    # Objects are hashed when they are fetched, and again by fsck.
    pygit2.settings.enable_strict_hash_verification(False)
    # With more packs open than the process may have files, objects would seem to be missing.
    pygit2.settings.mwindow_file_limit = 128
    # Mapped packs count towards a process's memory.
    pygit2.settings.mwindow_size = 4 << 20
    # With a lower limit, libgit2 maps the same parts again and again during a large push.
    pygit2.settings.mwindow_mapped_limit = 48 << 20
    pygit2.settings.cache_max_size(32 << 20)


def _open_repository(path: Path, *, search: bool) -> pygit2.Repository:
    flags = RepositoryOpenFlag.DEFAULT if search else RepositoryOpenFlag.NO_SEARCH
    # Every path comes from the operator, and libgit2 runs nothing that a repository configures.
    was_validating = pygit2.settings.owner_validation
    pygit2.settings.owner_validation = False
    try:
        return pygit2.Repository(str(path), flags)
    except pygit2.GitError as error:
        raise GitError(f"cannot open {path} as a git repository: {error}") from None
    finally:
        pygit2.settings.owner_validation = was_validating


class Objects:
    """Reads one repository's objects. Asking for the content of a missing one raises GitError.

    `commit`, `abbreviate` and `tree_entries` are the private methods of those names, with a cache.
    """

    alive: ClassVar[WeakSet["Objects"]] = WeakSet()  # each holds its packs open

    def __init__(self, path: Path, *, search: bool = False) -> None:
        """Open the repository at `path`. With `search`, it may also be in a folder above."""
        self.repository = _open_repository(path, search=search)
        self.alive.add(self)
        self._odb = self.repository.odb
        self.commit = lru_cache(maxsize=2048)(self._commit)
        self.abbreviate = lru_cache(maxsize=256)(self._abbreviate)
        self.tree_entries = lru_cache(maxsize=256)(self._tree_entries)
        self.tree_sizes: dict[str, int] = {}  # a cache that diff/trees.py fills
        self._start_of = lru_cache(maxsize=2)(partial(start_of_object, Path(self.repository.path)))
        self._parsed_bytes = 0  # of commits, since their cache was last emptied
        self._masks_secrets = False
        self.variables_for_git: dict[str, str] = {}  # with which git finds the same objects

    def mask_secrets(self, wanted: bool) -> None:
        """Set whether secrets in the messages of commits and tags are masked from now on.

        Masking here, before a message is cut or quoted, covers every place that shows one.
        """
        if wanted != self._masks_secrets:
            self._masks_secrets = wanted
            self.commit.cache_clear()

    def write_to(self, folder: str) -> None:
        """Have libgit2 store new objects in `folder`, and not in the repository."""
        compression_level = 1
        do_fsync = False
        backend = pygit2.OdbBackendLoose(folder, compression_level, do_fsync)
        self._odb.add_backend(backend, _FIRST_PRIORITY)
        # git splits the value at colons, unless it is in quotes.
        quoted = folder.replace("\\", "\\\\").replace('"', '\\"')
        self.variables_for_git["GIT_ALTERNATE_OBJECT_DIRECTORIES"] = f'"{quoted}"'

    def __contains__(self, object_id: object) -> bool:
        return self._odb.exists(str(object_id))

    def read(self, object_id: str) -> bytes:
        """Return an object's whole content."""
        content: bytes
        try:
            _, content = self._odb.read(object_id)
        except KeyError:
            raise self._missing(object_id) from None
        return content

    def blob(self, object_id: str) -> pygit2.Blob:
        found = self.repository.git_object_lookup_prefix(object_id)
        if not isinstance(found, pygit2.Blob):
            raise self._missing(object_id)
        return found

    def size(self, object_id: str) -> int:
        """Return an object's size in bytes, without reading its content."""
        try:
            _, size = self._odb.read_header(object_id)
        except KeyError:
            raise self._missing(object_id) from None
        return size

    def type_of(self, object_id: str) -> str | None:
        """Return `commit`, `tree`, `blob` or `tag`, or None for an object that is not here."""
        try:
            kind, _ = self._odb.read_header(object_id)
        except KeyError:
            return None
        return _TYPE_NAMES[kind]

    def peel(self, object_id: str | None) -> str | None:
        """Return the commit that a ref with this value leads to, if there is one."""
        while object_id:
            kind = self.type_of(object_id)
            if kind != "tag":
                return object_id if kind == "commit" else None
            raw, _ = self._read_text(object_id)
            object_id = raw[7:47].decode().lower()  # a tag starts with "object <id>"
        return None

    def refs(self) -> Refs:
        """Return every ref with its value, except symbolic refs."""
        refs = {}
        try:
            for reference in self.repository.references.iterator():
                target = reference.raw_target
                if isinstance(target, pygit2.Oid):
                    refs[decode(reference.raw_name)] = str(target)
        except pygit2.GitError as error:
            raise GitError(f"cannot read the refs of {self.repository.path}: {error}") from None
        return refs

    def head(self) -> str | None:
        """Return the ref that HEAD names, or None if it is detached."""
        target = self.repository.lookup_reference("HEAD").raw_target
        return decode(target) if isinstance(target, bytes) else None

    def _abbreviate(self, object_id: str, length: int) -> str:
        """Shorten an id to `length` digits, or to more where another object shares them."""
        for end in range(length, 40):
            try:
                if self.repository.expand_id(object_id[:end]) == object_id:
                    return object_id[:end]
            except KeyError:  # no object here starts like that
                return object_id[:end]
            except ValueError:  # several do
                continue
        return object_id

    @cached_property
    def default_abbrev(self) -> int:
        """The digits that git picks by itself: half the bits of the number of packed objects."""
        own = Path(self.repository.path, "objects")
        folders = [own]
        with suppress(OSError):
            borrowed = decode((own / "info/alternates").read_bytes()).splitlines()
            folders += [own / line for line in borrowed]
        packed = 0
        for folder in folders:
            for index in folder.glob("pack/*.idx"):
                with suppress(OSError), index.open("rb") as file:
                    packed += int.from_bytes(file.read(_INDEX_COUNT_END)[-4:])
        return max(7, (packed.bit_length() + 1) // 2)

    def ancestry(self, commit_id: str) -> tuple[int, tuple[str, ...]]:
        """Return a commit's time and parents, which is all that a walk needs."""
        raw, _ = self._read_text(commit_id)
        found = _COMMIT_TIME.search(raw)
        time = int(found[1]) if found else 0
        return time, _parents(raw)

    def tag(self, tag_id: str) -> Tag:
        """Parse an annotated tag."""
        raw, unread = self._read_text(tag_id)
        headers, body = _split(raw)
        message, leak = self._message(decode(body))
        return Tag(
            id=tag_id,
            target=decode(headers[b"object"]).lower(),
            target_type=decode(headers[b"type"]),
            tagger=_person(headers[b"tagger"], "utf-8") if b"tagger" in headers else None,
            message=message,
            unread=unread,
            leak=leak,
        )

    def _commit(self, commit_id: str) -> Commit:
        """Parse a commit, in the character set that it names."""
        raw, unread = self._read_text(commit_id)
        self._parsed_bytes += len(raw)
        if self._parsed_bytes > 5 * LARGEST_COMMIT:  # the cache counts commits, not their size
            self._parsed_bytes = 0
            self.commit.cache_clear()
        headers, body = _split(raw)
        charset = decode(headers.get(b"encoding", b"utf-8"))
        message, leak = self._message(_decode_as(body, charset))
        return Commit(
            id=commit_id,
            tree=raw[5:45].decode().lower(),  # a commit starts with "tree <id>"
            parents=_parents(raw),
            author=_person(headers.get(b"author", b""), charset),
            committer=_person(headers.get(b"committer", b""), charset),
            subject=message.partition("\n\n")[0].replace("\n", " "),
            message=message,
            unread=unread,
            signature=_signature_kind(headers.get(b"gpgsig")),
            leak=leak,
        )

    def _message(self, text: str) -> tuple[str, str | None]:
        """Return a message as it is shown, and the kind of a secret that is masked in it."""
        leak = kind_of_leak(text) if self._masks_secrets else None
        return _tidy(mask_leaks(text) if leak else text), leak

    def _tree_entries(self, tree_id: str) -> frozenset[bytes]:
        """Return a tree's entries, each as git stores it: mode, space, name, NUL, raw id."""
        raw = self.read(tree_id)
        if len(raw) > _LARGEST_TREE:
            raise TooManyPathsError(f"the folder {tree_id} has too many entries to be read")
        return frozenset(_TREE_ENTRY.findall(raw))

    def _read_text(self, object_id: str) -> tuple[bytes, int]:
        """Return a commit or tag up to the limit, and the number of bytes that are left."""
        unread = self.size(object_id) - LARGEST_COMMIT
        if unread > 0:
            return self._start_of(object_id, LARGEST_COMMIT), unread
        return self.read(object_id), 0

    def _missing(self, object_id: str) -> GitError:
        return GitError(f"object {object_id} is missing from {self.repository.path}")


def _signature_kind(first_line: bytes | None) -> Literal["ssh", "other"] | None:
    if first_line is None:
        return None
    return "ssh" if b"SSH" in first_line else "other"


def _parents(raw: bytes) -> tuple[str, ...]:
    """Read the "parent <id>" lines, by their offsets since a walk does it for every commit."""
    parents = []
    position = 46  # after the line "tree <id>"
    while raw.startswith(b"parent ", position):
        parents.append(raw[position + 7 : position + 47].decode().lower())
        position += 48
    return tuple(parents)


def _split(raw: bytes) -> tuple[dict[bytes, bytes], bytes]:
    """Split a commit or tag into the first line of each header, and the message."""
    head, _, message = raw.partition(b"\n\n")
    fields = (line.partition(b" ") for line in head.split(b"\n"))
    return {name: value for name, _, value in fields}, message


def _decode_as(raw: bytes, charset: str) -> str:
    """Decode by the character set that a commit names, or as UTF-8 if that cannot be used."""
    try:
        if charset.isascii() and codecs.lookup(charset).name not in _NOT_CHARSETS:
            text = raw.decode(charset, "surrogateescape")
            text.encode("utf-8", "surrogateescape")  # UTF-7 can spell half a surrogate pair
            return text
    except (LookupError, ValueError):
        pass
    return decode(raw)


def _person(line: bytes, charset: str) -> Person:
    """Parse "Name <address> time zone", any part of which may be missing."""
    found = _PERSON.match(line)
    assert found, "every part of the pattern is optional"
    name = _decode_as(found["name"], charset).replace("\n", " ")
    email = _decode_as(found["email"] or b"", charset).replace("\n", " ")
    time = int(found["time"] or 0)
    zone = int(found["zone"] or 0)
    return Person(name.rstrip(_WHITE_SPACE), email, time, zone)


def _tidy(message: str) -> str:
    """Strip white space from line ends, and blank lines from around the text, as `git log` does."""
    return "\n".join([line.rstrip(_WHITE_SPACE) for line in message.split("\n")]).strip("\n")
