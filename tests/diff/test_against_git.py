"""Random tree changes and merges, with the git program as the oracle."""

import random
import re
import subprocess
import sys

import pytest

import mirrorbot
from mirrorbot.diff import renames
from tests.support.mail import Received, read_mbox
from tests.support.repos import EXECUTABLE, FILE, SUBMODULE, SYMLINK, numbered

DETECT = {"renames": ["-M"], "copies": ["-C"], "copies-harder": ["-C", "-C"]}
FOLDERS = ["", "", "src/", "src/deep/er/", "lib/", "a folder/", "long-name/" * 7]
NAMES = ["a.c", "b.c", "c.txt", "Makefile", "with space", 'q"uote', "tab\there", "n" * 60]
GIT_VERSION = [int(number) for number in re.findall(r"\d+", subprocess.getoutput("git --version"))]
# git 2.39 shortens a name by its bytes, and git 2.56 by its columns, as we do.
if GIT_VERSION >= [2, 56]:
    FOLDERS.append("日本語のフォルダ/" * 3)
    NAMES.append("é.py")


def random_text(dice, lines):
    """Make lines of which about half are unique, and the others such as recur in code."""
    words = ["", "}", "    return 0;", "def f():", "x" * 90]
    ending = dice.choice(["\n", "\n", "\n", "\r\n"])
    text = ""
    for _ in range(lines):
        unique = f"word {dice.random()}"
        text += dice.choice(words + [unique] * 6) + ending
    return text


def random_file(dice):
    """Make the mode and content of a link, a submodule, a binary file or, mostly, a text."""
    kind = dice.randrange(12)
    if kind == 0:
        return SYMLINK, dice.choice(NAMES)
    if kind == 1:
        return SUBMODULE, f"{dice.getrandbits(160):040x}"
    if kind == 2:
        return FILE, "\0" + random_text(dice, 9)
    mode = dice.choice([FILE, FILE, EXECUTABLE])
    return mode, random_text(dice, dice.choice([0, 2, 15, 40, 150]))


def edited(dice, file):
    """Replace a few runs of a file's lines, and now and then make it executable."""
    mode, text = file
    if mode not in (FILE, EXECUTABLE):
        return file
    lines = text.splitlines(keepends=True)
    for _ in range(dice.randrange(4)):
        start = dice.randint(0, len(lines))
        replacement = random_text(dice, dice.randrange(4)).splitlines(keepends=True)
        lines[start : start + dice.randrange(4)] = replacement
    return dice.choice([mode] * 5 + [EXECUTABLE]), "".join(lines)


def random_step(dice, tree):
    """Make the files of one addition, edit, replacement, move, copy or deletion."""
    if not tree:
        name = dice.choice(NAMES)
        return {dice.choice(FOLDERS) + name: random_file(dice)}
    old = dice.choice(sorted(tree))
    old_name = old.split("/")[-1]
    name = dice.choice(NAMES + [old_name] * 6)
    new = dice.choice(FOLDERS) + name
    action = dice.choice(["add", "add", "edit", "replace", "move", "copy", "delete"])
    if action == "add":
        return {new: random_file(dice)}
    if action == "replace":
        return {old: random_file(dice)}
    if action == "edit":
        return {old: edited(dice, tree[old])}
    if action == "delete":
        return {old: None}
    step = {old: None} if action == "move" else {}
    targets = [new, dice.choice(FOLDERS) + name]
    for path in targets[: dice.randint(1, 2)]:
        step[path] = edited(dice, tree[old])
    return step


def random_change(dice, tree):
    """Make the files of one commit, and apply them to `tree`. None stands for a deletion."""
    change = {}
    for _ in range(dice.randint(1, 7)):
        change |= random_step(dice, tree)
    for path, file in change.items():
        if file is None:
            del tree[path]
        else:
            tree[path] = file
    return change


def mostly(dice, file):
    """Return the file, or one time in seven None, which deletes it."""
    return dice.choice([file] * 6 + [None])


def mails_of(upstream, old, new, detect="copies"):
    """Preview an update, and return its mails by the commit that each is about."""
    file = upstream.path / "m.toml"
    file.write_text(f'[[repo]]\nupstream = "p"\ndetect = "{detect}"\nmax_mail_size = "1MB"')
    messages = mirrorbot.preview(
        upstream.path, old, new, config=mirrorbot.load_config(file), repo="p"
    )
    return {mail["X-Git-Rev"]: mail for mail in map(Received, messages)}


def without_notices(text):
    return re.sub(r"\n(\[mirrorbot\] .*\n)+", "", text)


@pytest.mark.parametrize("detect", DETECT)
@pytest.mark.parametrize("seed", [0, 1])  # with 0, two chunks collide in git's hash
def test_random_changes_are_shown_as_git_shows_them(upstream, detect, seed):
    dice = random.Random(f"{detect}{seed}")
    tree = {}
    commits = upstream.commits([(f"Change {n}", random_change(dice, tree)) for n in range(70)])
    mails = mails_of(upstream, upstream.base, commits[-1], detect)
    for commit in commits:
        assert mails[commit].shown_commit == upstream.show(commit, DETECT[detect])
    for old, new in zip(commits[::5], commits[3::5], strict=True):
        ours = mirrorbot.diffstat(upstream.path, old, new, detect=detect)
        assert ours == upstream.stat(old, new, DETECT[detect])


@pytest.mark.parametrize("seed", range(2))
def test_random_merges_are_shown_as_git_shows_them(upstream, seed):
    dice = random.Random(seed)
    for _ in range(14):
        files = {name: random_file(dice) for name in NAMES[:6]}
        base = upstream.commit(files=files, parents=[upstream.base])
        sides = [
            {name: mostly(dice, edited(dice, file)) for name, file in files.items()}
            for _ in range(dice.choice([2, 2, 3]))
        ]
        parents = [upstream.commit(files=side, parents=[base]) for side in sides]
        result = {}
        for name, file in files.items():
            side = dice.choice(sides)
            result[name] = mostly(dice, edited(dice, side[name] or file))
        result[dice.choice(["new", "b.c"])] = result.pop("a.c")
        merge = upstream.commit("Merge", result, parents=parents)
        shown = mails_of(upstream, parents[0], merge)[merge].shown_commit
        assert without_notices(shown) == upstream.show(merge)


def test_combined_diff_reads_no_freed_memory(upstream, monkeypatch):
    """A long shared end is cut off, and libgit2 compares the copies that remain."""
    text = numbered(400)
    base = upstream.commit(files={"f": text})
    sides = [
        upstream.commit(files={"f": text.replace("line 5\n", f"{word}\n")}, parents=[base])
        for word in ("left", "right")
    ]
    edits = text.replace("line 5\n", "both\n").replace("line 40\n", "by hand\n")
    merge = upstream.commit("Merge", {"f": edits}, parents=sides)
    monkeypatch.setenv("PYTHONMALLOC", "debug")  # overwrites what is freed
    command = [sys.executable, "-m", "mirrorbot", "preview", upstream.path, sides[0], merge]
    mail = read_mbox(subprocess.check_output(command, cwd=upstream.path))[-1]
    assert without_notices(mail.shown_commit) == upstream.show(merge)


def test_each_mailed_text_patch_applies_and_gives_the_tree(bot, upstream, mailed, monkeypatch):
    dice = random.Random(7)
    tree = {}
    changes = [random_change(dice, tree) for _ in range(50)]
    changes += [
        {"crlf": "a\r\nb\r\n", "open": "no newline", "dots": ".\n..\nFrom here\n-- \n", "x": "x\n"},
        {
            "crlf": "a\r\nc\r\nend\r",
            "open": "still none",
            "long": "y" * 50_000,
            "x": (SYMLINK, "open"),
        },
        {
            "dots": (EXECUTABLE, ".\n..\nFrom here\n-- \n"),
            "bom": "\ufeffa\n",
            "ff": "a\f\n",
            "new\nline": "n",
        },
        {"sub": (SUBMODULE, "1" * 40), "cjk": "漢" * 17_000 + "\n", "bom": "\ufeffb\n"},
        {"sub": (SUBMODULE, "2" * 40)},
    ]
    commits = upstream.commits([("diff --git a/x b/x\n--- a/x", change) for change in changes])
    bot.repo["max_mail_size"] = "1MB"
    monkeypatch.setenv("GIT_INDEX_FILE", str(bot.folder / "index"))
    applied = []
    for mail in mailed()[1:]:
        commit = mail["X-Git-Rev"]
        if mail.notices & {"truncated", "altered"} or "\nBinary files " in mail.body:
            continue
        upstream.git("read-tree", f"{commit}~")
        upstream.git("apply", "--cached", "--allow-empty", stdin=mail.body)
        assert upstream.git("write-tree") == upstream.git("rev-parse", f"{commit}^{{tree}}")
        applied.append(commit)
    assert len(applied) > 25
    assert applied[-5:] == commits[-5:]


@pytest.mark.parametrize("detect", DETECT)
def test_many_alike_candidates_are_paired_as_git_pairs_them(upstream, detect):
    dice = random.Random(3)

    def alike():
        return numbered(20) + dice.choice(["", "a\n", "b\n", numbered(9, "other")])

    before = {f"old/{n % 3}/f{n % 7}": alike() for n in range(21)} | {"e1": "", "e2": ""}
    old = upstream.commit(files=before)
    after = {f"new/{n % 4}/f{n % 9}": alike() + dice.choice(["", "c\n"]) for n in range(30)}
    deleted = dict.fromkeys(list(before)[3:])
    new = upstream.commit(files=deleted | after | {"e3": ""})
    ours = mirrorbot.diffstat(upstream.path, old, new, detect=detect)
    assert ours == upstream.stat(old, new, DETECT[detect])


def test_unfinished_last_line_counts_as_in_git(upstream):
    old = upstream.commit(files={"a": "one\n" + "z" * 60})
    new = upstream.commit(files={"a": None, "b": "two\n" + "z" * 60})
    assert mirrorbot.diffstat(upstream.path, old, new) == upstream.stat(old, new)


HUGE = numbered(200, "huge")  # once the limit is lowered


@pytest.mark.parametrize("detect", DETECT)
def test_huge_file_is_paired_only_with_an_exact_copy(upstream, monkeypatch, detect):
    monkeypatch.setattr(renames, "MAX_FILE_SIZE", 300)
    texts = {"a": numbered(100, "a"), "b": numbered(100, "b"), "small": numbered(20)}
    texts["grows"] = numbered(60, "c")
    moved = {":a*": texts["a"], "b[\n": texts["b"] + "more\n", "tiny": texts["small"] + "more\n"}
    moved["grown"] = numbered(70, "c")
    old, new = upstream.commits([("Add", texts), ("Move", dict.fromkeys(texts) | moved)])
    stat = mirrorbot.diffstat(upstream.path, old, new, detect=detect)
    assert re.findall(r" rename (\S+ => \S+)", stat) == ["a => :a*", "small => tiny"]


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ({"data": HUGE, "small": numbered(20)}, {"data/small": numbered(21)}),
        ({"d/é*/small": numbered(20)}, {"d/é*": HUGE, "small": numbered(21)}),
        ({"data": HUGE, "small": numbered(20)}, {"data/huge": HUGE, "data/small": numbered(20)}),
        ({"small": numbered(20)}, {"small": HUGE, "copy": numbered(20)}),
    ],
    ids=["folder replaces it", "it replaces a folder", "it moves into one", "source grows"],
)
def test_small_file_is_paired_beside_a_huge_one(upstream, monkeypatch, before, after):
    monkeypatch.setattr(renames, "MAX_FILE_SIZE", 300)
    old = upstream.commit(files=before)
    upstream.commit(files=dict.fromkeys(before))
    new = upstream.commit(files=after)
    assert mirrorbot.diffstat(upstream.path, old, new) == upstream.stat(old, new)


def test_file_that_a_merge_renames_by_hand_is_paired(upstream):
    base = upstream.commit(files={"f": numbered(30)})
    ours = upstream.commit(files={"f": "top\n" + numbered(30)})
    theirs = upstream.commit(files={"f": numbered(30) + "end\n"}, parents=[base])
    files = {"f": None, "g": f"top\n{numbered(30)}end\nmore\n"}
    merge = upstream.commit("Merge", files, parents=[ours, theirs])
    assert "| rename from f\n| rename to g\n" in mails_of(upstream, ours, merge)[merge].notice_text


@pytest.fixture
def over_rename_limit(upstream, monkeypatch):
    """Two commits between which one file is moved as it is, and too many are moved and edited."""
    monkeypatch.setattr(renames, "RENAME_LIMIT", 2)
    texts = [numbered(20, f"file{n}") for n in range(4)]
    before = {f"a{n}": text for n, text in enumerate(texts)}
    after = {"b0": texts[0]} | {f"b{n}": texts[n] + "more\n" for n in (1, 2, 3)}
    return upstream.commits([("Add", before), ("Move", dict.fromkeys(before) | after)])


def test_rename_limit_keeps_exact_renames(upstream, over_rename_limit):
    old, new = over_rename_limit
    assert mirrorbot.diffstat(upstream.path, old, new) == upstream.stat(old, new, ["-C", "-l2"])


def test_mail_states_the_rename_limit(upstream, over_rename_limit):
    old, new = over_rename_limit
    mail = mails_of(upstream, old, new)[new]
    assert "may show as deleted and added" in mail.notice_text


def test_wide_names_are_aligned_by_columns(upstream):
    new = upstream.commit(files={"漢字.txt": "a\n", "e\u0301": "a\n", "plain-name.txt": "a\n"})
    ours = mirrorbot.diffstat(upstream.path, upstream.base, new)
    assert ours == upstream.stat(upstream.base, new)


def test_wide_name_is_shortened_by_columns(upstream):
    new = upstream.commit(files={"漢" * 50: "a\n"})
    ours = mirrorbot.diffstat(upstream.path, upstream.base, new)
    assert ours.startswith(f" ...{'漢' * 34}  | 1 +\n")
