"""The steps of a walk. Each acts on the world, tells the model, and checks every outlet."""

import itertools
import json

from tests.publication.forge import FOUND, KEYS, LISTED, VANISHED, name_of
from tests.publication.model import BRANCH, COMMIT, OVERRIDE, REPO, Model
from tests.publication.outlets import Outlets
from tests.publication.referee import Referee
from tests.publication.talk import TalkSteps
from tests.publication.world import World
from tests.support import wait_for

_LAST_SYNCS = 4  # a sync leaves to the daemon what the daemon is doing


class Walk(TalkSteps):
    def __init__(self, folder, include_private=True, api_token=True):
        """Without `api_token`, only the discovered repository's issues are read with a login."""
        self.world = World(folder, include_private, api_token)
        self._api_token = api_token
        self.forge = self.world.forge
        self.model = Model(include_private)
        self.projects = self.model.projects
        self.outlets = Outlets(self.world, self.model)
        self.referee = Referee(self.world, self.model, self.outlets)
        self._versions = itertools.count(2)
        self._paused = False
        self._daemon_is_stale = False  # the config file has changed since the daemon read it

    def begin(self):
        """Make three forks with a commit of their own each, and mirror them."""
        for key in KEYS:
            self.forge.downstreams[key].create()
            self._root = self.forge.upstreams[key].create().write("commit", _ROOT_COMMIT)
            self._commit(key, "main").cancel_dues()  # a first sync is silent
        self.sync()

    # Content

    def push(self, key):
        self._move(key, "main", drop_tip=False)

    def force_push(self, key):
        self._move(key, "main", drop_tip=True)

    def new_branch(self, key):
        marker = self.model.new_marker(key, BRANCH)
        self.projects[key].branches[marker.word] = [marker]
        self._report_push(key, marker.word, None, self._commit(key, marker.word).commit_id)

    def delete_branch(self, key):
        branches = self.projects[key].branches
        branch = list(branches)[-1]
        if branch != "main":
            tip = branches.pop(branch)[-1]
            _note_dropped(tip)
            self.forge.upstreams[key].set(branch, None)
            self._report_push(key, branch, tip.commit_id, None)

    def _move(self, key, branch, drop_tip):
        markers = self.projects[key].branches[branch]
        old = markers[-1].commit_id
        if drop_tip:
            _note_dropped(markers.pop())
        self._report_push(key, branch, old, self._commit(key, branch).commit_id)

    def _commit(self, key, branch):
        markers = self.projects[key].branches[branch]
        parent = markers[-1].commit_id if markers else None
        marker = self.model.new_marker(key, COMMIT)
        marker.commit_id = self.forge.upstreams[key].commit(
            marker.word,
            {marker.word: f"{marker.word}\n"},
            branch=branch,
            parents=[parent or self._root],
        )
        markers.append(marker)
        return marker

    def _report_push(self, key, branch, old, new):
        self._post(key, self.forge.push_event(key, branch, old, new))

    def _sends_webhooks(self, key):
        return self.world.daemon and self.projects[key].hidden_by != VANISHED

    def _post(self, key, event):
        """Send a webhook, if the forge would and the daemon is there to take it."""
        learn = None
        if self._sends_webhooks(key):
            self.world.post(event)
            if self.forge.calls_private(key):
                learn = self.projects[key].doubt
        self.referee.look(learn)

    # The config

    def write_private(self, key, table, private):
        """Write `private` in the [[repo]] or in an [[override]], and remove what contradicts it."""
        project = self.projects[key]
        if key == FOUND:
            table = OVERRIDE
        for other, (said, _) in list(project.words.items()):
            # An override may close a [[repo]] that says `private = false`.
            if said != private and not (private and other == REPO):
                self.remove_private(key, other)
        name = project.known_name if key == FOUND else self.world.current_name(key)
        project.write_word(table, private, name)
        if table == REPO:
            self.world.edit_listed(private=private)
        else:
            self.world.write_override(key, name, private)
        self._daemon_is_stale = True

    def remove_private(self, key, table):
        self.projects[key].words.pop(table, None)
        if table == OVERRIDE:
            self.world.remove_override(key)
        elif key == LISTED:
            self.world.edit_listed(private=None)
        self._daemon_is_stale = True

    def rename(self, key):
        """Rename the [[repo]] in the config, or the discovered repository on the forge."""
        name = name_of(key, next(self._versions))
        if key == FOUND:
            self.forge.found_name = name
            self.forge.update_trackers()
        else:
            self.world.edit_listed(name=name)
            self._daemon_is_stale = True

    # The servers

    def hide(self, how):
        self.referee.catch_up()
        self.forge.hidden_by = how
        self.forge.update_trackers()
        self.forge.told.clear()
        self.projects[FOUND].hide(how)

    def show(self):
        if self.forge.hidden_by:
            self.referee.catch_up()
            self.forge.hidden_by = None
            self.forge.update_trackers()
            self.forge.told.clear()
            self.projects[FOUND].show()

    def old_private_webhook(self):
        """Deliver a webhook from a time when the discovered repository was private."""
        project = self.projects[FOUND]
        tip = project.branches["main"][-1].commit_id
        self._post(FOUND, self.forge.push_event(FOUND, "main", tip, tip, private=True))

    def outage(self, *servers):
        """Make these servers fail, and all others work."""
        self.forge.outages = set(servers)

    def slow_push(self, key, request):
        """Push, and leave the daemon's next request of that kind without an answer."""
        self.forge.slow = (key, request)
        self.push(key)
        self.forge.slow = None

    def answer_slow_requests(self):
        self.forge.release()
        self.referee.look()

    # mirrorbot

    def sync(self, kill_after=None):
        """Run `sync`, and kill it if it ever returns from the function `kill_after`."""
        self.referee.catch_up()
        self.world.run("sync", kill_after=kill_after and f"mirrorbot.{kill_after}")
        self.referee.after_sync(
            was_killed=bool(kill_after), daemon_is_stale=self._daemon_is_stale, paused=self._paused
        )

    def reload(self):
        """Make the daemon read the config: by SIGHUP, or by starting it."""
        self.referee.catch_up()
        if self.world.daemon:
            before = self.world.logged("reloaded")
            self.world.signal_reload()
            if self.forge.held:
                # A rename may wait for a slow upstream, but a closing may not.
                self.referee.look(lambda: self.referee.note_config_read(may_be_undone=True))
                if self.world.logged("reloaded") == before:
                    self.forge.release()
            wait_for(lambda: self.world.logged("reloaded") > before)
            self.referee.look(self.referee.note_config_read)
        else:
            self.referee.note_config_read()
            self.world.start_daemon()
            wait_for(self.world.is_idle)
            self.referee.note_polls()  # it must poll for hidden issues before it sends
            self.referee.look()
        self._daemon_is_stale = False

    def kill_daemon(self):
        if self.world.daemon:
            self.world.kill_daemon()
            self.world.settle()  # what it was told may not be stored
            self.referee.note_polls(surely=False)
            self.referee.look()

    def push_and_kill_daemon(self, key):
        """Kill the daemon in the middle of the work that a push has set off."""
        old = self.projects[key].branches["main"][-1].commit_id
        new = self._commit(key, "main").commit_id
        if self._sends_webhooks(key):
            self.world.post(self.forge.push_event(key, "main", old, new))
            self.referee.note_fetching()
        self.kill_daemon()

    def pause(self, key, *options):
        self._paused = True
        self.command("pause", self.projects[key].known_name, *options)

    def resume(self):
        self._paused = False
        self.command("resume")

    def retry(self, key=None):
        options = ["--repo", self.projects[key].known_name] if key else []
        self.command("outbox", "retry", *options)

    def drop_kept(self, key):
        project = self.projects[key]
        run = self.world.run("kept", "list", project.known_name, "--json")
        refs = [kept["ref"] for kept in json.loads(run.out or "[]")]
        if refs:
            for marker in project.markers:
                if marker.kind == COMMIT and marker not in project.on_refs():
                    marker.cancel_dues()  # its mail is deleted
            self.command("kept", "drop", project.known_name, *refs)

    def end_digest_period(self):
        self.world.bot.backdate("digest_item", "due", days=2)

    def command(self, *arguments):
        self.world.run(*arguments)
        self.referee.look()

    def finish(self):
        """End all trouble, and check that each reader has got what it is owed."""
        self.outage()
        self.forge.release()
        if self._paused:
            self.resume()
        if self.world.daemon:
            self.reload()
        self._sync_until_none(self._undelivered)
        # After an opening, the kept tips of its private time keep a mirror from being exported.
        unexported = self.outlets.not_exported()
        if unexported:
            for key in unexported:
                self.drop_kept(key)
            self._sync_until_none(self._unexported)

    def _sync_until_none(self, find_faults):
        for _ in range(_LAST_SYNCS):
            self.end_digest_period()
            self.sync()
            faults = find_faults()
            if not faults:
                return
        raise AssertionError("\n".join(["Lost:", *faults]))

    def _undelivered(self):
        if self.world.daemon:
            return self.outlets.missing() + self.outlets.not_served()
        return self.outlets.missing()

    def _unexported(self):
        return [f"EXPORT lacks {key}" for key in self.outlets.not_exported()]


# The root commit is the same in all three, so they share objects.
_ROOT_COMMIT = """\
tree 4b825dc642cb6eb9a060e54bf8d69288fbee4904
author Ada Author <ada@example.org> 1600000000 +0000
committer Ada Author <ada@example.org> 1600000000 +0000

Start
"""


def _note_dropped(marker):
    """Note that a commit has left its branch. If no sync saw it there, nobody is owed it."""
    if not marker.surely_fetched:
        marker.cancel_dues()
