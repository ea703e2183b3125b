"""Each fault that a random walk has found, cut down to the steps that matter."""

import select

import pytest

from tests.publication.forge import FLAG, FOUND, LISTED, PUSH, STRANGER, VANISHED
from tests.publication.model import OVERRIDE, REPO
from tests.publication.walk import Walk
from tests.support import wait_for

pytestmark = pytest.mark.slow


@pytest.fixture
def walk(tmp_path, request):
    """Three mirrored forks, and no daemon yet. Each step checks every outlet."""
    walk = Walk(tmp_path, **getattr(request, "param", {}))
    try:
        walk.begin()
        yield walk
    finally:
        walk.world.close()


def test_killed_repack_is_done_again(walk):
    walk.write_private(LISTED, REPO, True)
    walk.sync(kill_after="mirror.packs.pack_all")
    walk.sync()
    assert walk.projects[LISTED].taken_from_forks


def come_back_and_talk(walk):
    """Let the discovered repository, which has vanished, return and get an issue."""
    walk.sync()
    walk.reload()
    walk.show()
    walk.reload()
    walk.unhooked_issue(FOUND)
    walk.finish()


@pytest.mark.long
def test_repository_that_is_back_is_polled_from_then_on(walk):
    walk.hide(VANISHED)
    come_back_and_talk(walk)


@pytest.mark.parametrize("walk", [{"include_private": True}], indirect=True)
@pytest.mark.long
def test_private_repository_that_is_back_is_polled_from_then_on(walk):
    walk.write_private(FOUND, OVERRIDE, True)
    walk.hide(VANISHED)
    come_back_and_talk(walk)


@pytest.mark.long
def test_repository_that_is_back_under_a_new_name_is_polled_once_it_has_moved(walk):
    walk.reload()
    walk.slow_push(FOUND, "fetch")
    walk.hide(VANISHED)
    walk.reload()
    walk.rename(FOUND)
    walk.forge.hidden_by = None  # as `show` does, but while the slow sync still holds the mirror
    walk.forge.update_trackers()
    walk.projects[FOUND].show()
    walk.reload()
    walk.forge.release()
    wait_for(lambda: walk.world.bot.mirror(walk.forge.found_name).path.exists())
    walk.referee.look()
    walk.unhooked_issue(FOUND)
    walk.finish()


@pytest.mark.parametrize("told_by", ["reload", "sync"])
def test_push_that_waits_for_its_downstream_is_cut_off_by_a_closing(walk, told_by):
    downstream = walk.forge.downstreams[LISTED]
    walk.reload()
    before = downstream.refs()
    walk.slow_push(LISTED, PUSH)
    (request,) = walk.forge.held
    walk.write_private(LISTED, REPO, True)
    if told_by == "reload":
        walk.reload()
    else:  # it is killed, or it would wait for the daemon's push
        walk.world.bot.start("sync", kill_after="mirrorbot.fleet.exports.follow").wait()
    hung_up, _, _ = select.select([request.connection], [], [], 20)
    walk.forge.release()
    walk.world.settle()
    assert hung_up
    assert downstream.refs() == before


@pytest.mark.long
def test_comment_is_mailed_although_its_repository_was_not_listed_then(walk):
    walk.hide(VANISHED)
    walk.sync()
    walk.hide(STRANGER)  # the next listing will have it again, as a private one
    walk.unhooked_comment(FOUND)
    walk.finish()


@pytest.mark.parametrize("walk", [{"include_private": False}], indirect=True)
@pytest.mark.long
def test_webhook_closes_a_repository_that_only_a_sync_has_seen_return(walk):
    walk.hide(FLAG)
    walk.reload()
    walk.push(FOUND)  # its webhook makes the daemon list, which it then does not do for a minute
    walk.show()
    walk.sync()
    assert walk.projects[FOUND].is_open
    walk.hide(FLAG)
    walk.push(FOUND)
    mirror = walk.world.bot.mirror(walk.forge.found_name)
    assert not (mirror.path / "git-daemon-export-ok").exists()
