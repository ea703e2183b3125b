"""Finds which of many commits change a file, without making a whole diff of each."""

from functools import lru_cache

from mirrorbot.diff.trees import TREE, parse_entry
from mirrorbot.errors import TooManyPathsError
from mirrorbot.objects import Objects

_FolderChange = tuple[str, str | None, str | None]  # a commit, and a folder's old and new tree


class FileIndex:
    """Lists commits by the files that they change.

    A commit's change to a folder is read only when a file under that folder is asked for, and
    then only once.
    """

    def __init__(self, objects: Objects) -> None:
        # This bypasses the cache of `objects`, which takes much memory for wide folders. Only
        # neighbouring commits share a tree, so a small one will do.
        self._entries = lru_cache(maxsize=4)(objects.tree_entries.__wrapped__)
        self._by_file: dict[bytes, list[str]] = {}
        # By the folder's path, which is empty for the root and else ends in a slash.
        self._unread: dict[bytes, list[_FolderChange]] = {}

    def add(self, commit: str, old_tree: str, new_tree: str) -> None:
        """Add a commit, given the trees before and after it."""
        self._unread.setdefault(b"", []).append((commit, old_tree, new_tree))

    def commits_changing(self, path: bytes) -> list[str]:
        """List the commits that change a file, in no particular order."""
        folder = b""
        for name in path.split(b"/"):
            for commit, old_tree, new_tree in self._unread.pop(folder, []):
                self._read_change(commit, folder, old_tree, new_tree)
            folder += name + b"/"
        return self._by_file.get(path, [])

    def _read_change(
        self, commit: str, folder: bytes, old_tree: str | None, new_tree: str | None
    ) -> None:
        """Note the files that a commit changes in a folder, and leave its subfolders for later."""
        try:
            # The old tree comes last, so that it is still cached for the commit's parent.
            new = self._entries(new_tree) if new_tree else frozenset()
            old = self._entries(old_tree) if old_tree else frozenset()
        except TooManyPathsError:  # such a commit cannot be compared anyway
            return
        files = set()
        subfolders: dict[bytes, list[str | None]] = {}  # the old and the new tree of each
        for side, differing in enumerate((old - new, new - old)):
            for raw in differing:
                entry = parse_entry(folder, raw)
                if entry.mode == TREE:
                    subfolders.setdefault(entry.path + b"/", [None, None])[side] = entry.id
                else:
                    files.add(entry.path)
        for path in files:
            self._by_file.setdefault(path, []).append(commit)
        for subfolder, (before, after) in subfolders.items():
            self._unread.setdefault(subfolder, []).append((commit, before, after))
