"""How long a host's wait and a spent allowance last when the clock moves."""

import time

import pytest

from mirrorbot.store import hosts
from mirrorbot.store.database import opened

# By how many seconds the clock moves, and whether a limit of ten minutes holds then.
MOVES = [(0, True), (590, True), (610, False), (-3600, False), (-85000, False)]


@pytest.fixture
def db(tmp_path):
    with opened(tmp_path) as db:
        yield db


def move_clock(monkeypatch, seconds):
    moved = time.time() + seconds
    monkeypatch.setattr(time, "time", lambda: moved)


@pytest.mark.parametrize(("seconds", "holds"), MOVES)
def test_wait_is_never_longer_than_the_host_has_asked(db, monkeypatch, seconds, holds):
    hosts.note_wait(db, "host:443", 600, "has set a rate limit")
    move_clock(monkeypatch, seconds)
    assert bool(hosts.waits(db)) == holds


@pytest.mark.parametrize(("seconds", "holds"), MOVES)
def test_allowance_is_never_spent_for_longer_than_the_forge_said(db, monkeypatch, seconds, holds):
    hosts.note_allowance(db, "token", hosts.Allowance(5000, 0, resets=time.time() + 600))
    move_clock(monkeypatch, seconds)
    assert bool(hosts.spent_allowances(db)) == holds
