"""Finds faults in the operator's own templates, before any mail needs them."""

import tempfile
from pathlib import Path

import pygit2
from msgspec.structs import replace
from pygit2.enums import FileMode, ObjectType

from mirrorbot.commands.revisions import unconfigured
from mirrorbot.config import Config
from mirrorbot.config.schema import suggest
from mirrorbot.errors import ConfigError
from mirrorbot.history.describe import describe
from mirrorbot.history.graph import Graph
from mirrorbot.mail import templates
from mirrorbot.mail.announcer import Announcer
from mirrorbot.model import RefUpdate, refs_after
from mirrorbot.objects import Objects
from mirrorbot.routing.rules import audiences, own_rule

# Limits that no sample reaches.
_ENOUGH_MAILS = 9
_ENOUGH_BYTES = 10_000_000


def check_templates(config: Config, folder: Path) -> list[str]:
    """Compile and try the templates in a folder, and return a warning for each unused file.

    Raises ConfigError for a template that fails.
    """
    warnings = []
    built_in = templates.environment(None).list_templates()
    # A mail that has no HTML template of its own may be given one.
    built_in += [templates.html_name(name) for name in built_in if name.endswith(".txt")]
    for file in sorted([*folder.glob("*.*"), *folder.glob("mail/*.*")]):
        if file.name not in built_in:
            warnings.append(f"{file} replaces no built-in template{suggest(file.name, built_in)}")
            continue
        try:
            templates.environment(folder).get_template(file.name)
        except Exception as error:  # a syntax error, or a file that is not text
            raise ConfigError(f"template {file.name}: {templates.explain(error)}") from None
    faults = _render_samples(config)
    if faults:
        # A fault first says what was sent instead, and nothing is sent here.
        _, _, cause = faults[0].partition(": ")
        raise ConfigError(f"template {cause}")
    return warnings


def _render_samples(config: Config) -> list[str]:
    """Render every kind of push mail, and return the faults.

    A misspelt variable shows only in rendering.
    """
    with tempfile.TemporaryDirectory(prefix="mirrorbot-") as name:
        folder = Path(name)
        updates = _make_sample_repository(folder)
        graph = Graph(Objects(folder))
        repo = replace(
            unconfigured(config, folder),
            max_commit_mails=_ENOUGH_MAILS,
            max_mail_size=_ENOUGH_BYTES,
            html=True,
        )
        readers = audiences([own_rule(repo)])
        faults = []
        for max_ref_mails in (_ENOUGH_MAILS, 0):  # with 0, each push gets an overview
            announcer = Announcer(config, replace(repo, max_ref_mails=max_ref_mails), graph)
            for update in updates:
                known = refs_after({}, [RefUpdate(update.ref, None, update.old)])
                pushes = describe(graph, known, [update], None)
                list(announcer.mails(readers, pushes, known, None))
            faults += announcer.faults
    return faults


def _make_sample_repository(folder: Path) -> list[RefUpdate]:
    """Make a small repository, and return one update of each kind in it."""
    repository = pygit2.init_repository(folder, bare=True)
    person = pygit2.Signature("Sample", "sample@example.org")
    commits: list[str] = []
    for number in range(5):
        tree = repository.TreeBuilder()
        tree.insert("file", repository.create_blob(f"{number}\n"), FileMode.BLOB)
        parents = commits[-1:]
        commit = repository.create_commit(None, person, person, "x", tree.write(), parents)
        commits.append(str(commit))
    tag = repository.create_tag("v1", commits[1], ObjectType.COMMIT, person, "x")
    main = "refs/heads/main"
    return [
        RefUpdate(main, commits[0], commits[1]),  # one commit
        RefUpdate(main, commits[1], commits[4]),  # several
        RefUpdate(main, commits[4], commits[2]),  # a force push
        RefUpdate(main, commits[2], None),  # a deletion
        RefUpdate("refs/tags/v1", None, str(tag)),
    ]
