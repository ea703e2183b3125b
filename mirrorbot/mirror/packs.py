"""Repacks, prunes and checks a mirror. Packs are made in a scratch, so syncs go on meanwhile."""

import os
import re
import shutil
from pathlib import Path

from mirrorbot.errors import GitError
from mirrorbot.git import as_lines, run_git
from mirrorbot.mirror.local import SHARED, Mirror
from mirrorbot.mirror.scratch import Scratch

_DURABLE = {"core.fsync": "committed,pack-metadata,reference", "pack.useSparse": "false"}
# fsck also objects to the form of commits that upstream has and that we must mirror all the same.
_MERELY_ODD = re.compile(r"(error|warning) in \w+ [0-9a-f]+: \w+: .*|notice: .*|warning: .*")


def pack_all(scratch: Scratch, mirror: Mirror, tips: set[str]) -> None:
    """Less what is in a pack with a .keep file, or in a shared one that the scratch has."""
    scratch.set_refs(tips)
    kept = [keep.stem for keep in mirror.path.glob("objects/pack/*.keep")]
    for file in (file for stem in kept for file in mirror.path.glob(f"objects/pack/{stem}.*")):
        if not (link := scratch.path / "objects/pack" / file.name).exists():
            link.symlink_to(file)
    # git leaves out only packs of the repository that it works in.
    spared = [f"--keep-pack={pack.name}" for pack in scratch.path.glob("objects/pack/*.pack")]
    write_pack(scratch.path, ["--all", *(spared or ["--write-bitmap-index"])], [])


def pack_small(scratch: Scratch, mirror: Mirror) -> list[Path]:
    """Merge packs until each is twice the size of all smaller ones. Returns those merged."""
    packs = sorted(
        (p for p in _unkept(mirror) if not p.name.startswith(SHARED)), key=os.path.getsize
    )
    sizes = list(map(os.path.getsize, packs))
    count = max((n + 1 for n, size in enumerate(sizes) if size < 2 * sum(sizes[:n])), default=0)
    write_pack(scratch.path, ["--stdin-packs"], [pack.name for pack in packs[:count]])
    return packs[:count]


def replace_all(mirror: Mirror, scratch: Scratch, packed: set[str], tips: set[str]) -> None:
    """Leave only what refs or `tips` reach. The scratch has all that `packed` reaches."""
    run_git(mirror.path, "reflog", "expire", "--expire=now", "--all")
    since = write_pack(mirror.path, ["--all"], [*(tips - packed), *(f"^{tip}" for tip in packed)])
    # A commit graph would go on naming the commits that are pruned.
    shutil.rmtree(mirror.path / "objects/info/commit-graphs", ignore_errors=True)
    (mirror.path / "objects/info/commit-graph").unlink(missing_ok=True)
    replace(mirror, scratch, [pack for pack in _unkept(mirror) if pack.stem[5:] not in since])
    for loose in mirror.path.glob("objects/[0-9a-f][0-9a-f]"):
        shutil.rmtree(loose)
    mirror.alternates.unlink(missing_ok=True)  # all that an adopted clone borrowed is here now


def replace(mirror: Mirror, scratch: Scratch, old: list[Path]) -> None:
    """Put the scratch's packs in the place of these."""
    mirror.add_packs(new := scratch.packs())
    for index in mirror.path.glob("objects/pack/multi-pack-index*") if old else ():
        index.unlink()
    for pack in (pack for pack in old if pack.name not in {each.name for each in new}):
        # The pack first: one that lacks its index counts as history to be saved.
        for file in (pack, *pack.parent.glob(f"{pack.stem}.*")):
            file.unlink(missing_ok=True)
    run_git(mirror.path, "pack-refs", "--all", settings=_DURABLE)


def _unkept(mirror: Mirror) -> list[Path]:
    packs = mirror.path.glob("objects/pack/*.pack")
    return [p for p in packs if p.with_suffix(".idx").exists() > p.with_suffix(".keep").exists()]


def write_pack(git_dir: Path, options: list[str], lines: list[str]) -> list[str]:
    """Returns the hashes in the new packs' names."""
    options = ["-q", "--non-empty", "--delta-base-offset", *options, "objects/pack/pack"]
    names = run_git(git_dir, "pack-objects", *options, stdin=as_lines(lines), settings=_DURABLE)
    return names.decode().split()


def find_damage(mirror: Mirror) -> str | None:
    for pack in mirror.path.glob("objects/pack/*.pack"):
        if not pack.with_suffix(".idx").exists():
            return f"{pack.name} has no index"
    try:
        run_git(mirror.path, "fsck", "--no-dangling", "--no-progress")
    except GitError as error:
        faults = [line for line in error.output if not _MERELY_ODD.fullmatch(line)]
        if faults or not error.output:
            return "; ".join(faults[:3]) or str(error)
    return None
