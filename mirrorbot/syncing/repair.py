"""Repairs a mirror that is not as the last sync left it."""

from mirrorbot.config import Config
from mirrorbot.mirror.kept import kept_tips
from mirrorbot.mirror.local import Mirror
from mirrorbot.mirror.mending import mend
from mirrorbot.model import RefUpdate
from mirrorbot.store.ledger import Ledger
from mirrorbot.util.text import count


def repair(mirror: Mirror, ledger: Ledger) -> list[str]:
    """Mend a mirror that was disturbed, restore its kept tips, and return in words what was done.

    The sync itself then restores the refs that it follows.
    """
    mirror.check_format()
    mirror.sweep()
    done = mend(mirror)
    if mirror.exists():
        restored = _restore_kept_tips(mirror, ledger)
        if restored:
            done.append(f"{count(restored, 'kept tip')} restored from the database")
    return done


def remove_link_to_neighbour(config: Config, mirror: Mirror) -> list[str]:
    """Remove a link to another mirror that is in a new mirror's place, and say so in words.

    grokmirror leaves such links for old names. A sync through one would overwrite the other mirror.
    A link that leads out of the folder of mirrors stays, and its clone is adopted.
    """
    if not mirror.path.is_symlink():
        return []
    if not mirror.path.resolve().is_relative_to(config.mirrors_path.resolve()):
        return []
    mirror.path.unlink()
    return ["a link to another mirror was in its place, and has been removed"]


def _restore_kept_tips(mirror: Mirror, ledger: Ledger) -> int:
    """Give the mirror and the database each other's kept tips, and count those the mirror got."""
    objects = mirror.open()
    present = {kept.ref: kept.tip for kept in kept_tips(objects.refs())}
    ledger.note_kept(present)
    lost = [
        RefUpdate(ref, None, tip)
        for ref, tip in ledger.kept().items()
        if ref not in present and tip in objects
    ]
    mirror.update_refs(lost)
    return len(lost)
