"""The command `status`."""

import sys

import click
from msgspec import to_builtins

from mirrorbot.cli import common
from mirrorbot.cli.common import config_option, example, json_option, names_argument, say
from mirrorbot.fleet.problems import Problem
from mirrorbot.fleet.report import DaemonStatus, Status, read_status
from mirrorbot.fleet.status import RepoStatus
from mirrorbot.store.database import opened
from mirrorbot.util.text import count

_PAUSED = {"all": "paused", "mail": "mail paused"}
_NAMED = 3  # of the repositories that have the same problem


@click.command(epilog=example("status --check"))
@names_argument
@click.option(
    "--check",
    is_flag=True,
    help="Print only what needs a person, with its remedy, and exit with 1 if there is any.",
)
@json_option
@config_option
def status(names: tuple[str, ...], check: bool, as_json: bool, config_file: str | None) -> None:
    """Show how things stand, and what needs a person.

    It shows the named repositories, or all, and the outbox, the daemon and the webhooks.
    Without --check, it exits with 0 whatever it shows.
    """
    fleet = common.load_fleet(config_file)
    with opened(fleet.config.data_dir, read_only=True) as db:
        found = read_status(fleet, db, names)
    if as_json:
        common.print_json(to_builtins(found))
    elif check:
        _print_problems(found.problems)
    else:
        _print_repos(found)
        for warning in found.warnings:
            say(warning)
        _print_unmirrored(found)
        _print_services(found)
        if found.problems:
            print(f"\n{count(len(found.problems), 'problem')}:")
            _print_problems(found.problems)
    if check and found.problems:
        sys.exit(1)


def _print_repos(found: Status) -> None:
    """Print a table of the repositories, and below it the remarks that are not problems."""
    stale = {problem.repo for problem in found.problems if problem.kind == "stale"}
    rows = []
    for repo in found.repos:
        state = _state_in_words(repo, is_stale=repo.name in stale)
        rows.append([repo.name, state, repo.last_success, repo.upstream, repo.transport])
    common.print_table(["Repository", "State", "Last success", "Upstream", "By"], rows)
    print()
    told_as_problems = {(problem.repo, problem.cause) for problem in found.problems}
    for repo in found.repos:
        if repo.paused_why:
            say(f"{repo.name}: paused: {repo.paused_why}")
        for warning in repo.warnings:
            if (repo.name, warning) not in told_as_problems:
                say(f"{repo.name}: {warning}")


def _state_in_words(repo: RepoStatus, *, is_stale: bool) -> str:
    words: list[str] = ["stale" if is_stale and repo.state == "ok" else repo.state]
    if repo.paused:
        words.append(_PAUSED[repo.paused])
    if repo.private:
        words.append("private")
    return ", ".join(words)


def _print_unmirrored(found: Status) -> None:
    """Print what discovery has skipped, which hosts make us wait, and what has left the config."""
    for source in found.discovery:
        for path, reason in source.skipped.items():
            say(f"{path} is not mirrored: {reason}")
    for wait in found.waits:
        say(f"{wait.host} {wait.reason}, so it is not asked until {wait.until}")
    for orphan in found.orphans:
        say(
            f"{orphan.name}: an orphan, no longer in the config or in a listing; "
            f"its mirror stays in {orphan.path}"
        )


def _print_services(found: Status) -> None:
    """Print a line each for the outbox, the next digest, the daemon and the webhooks."""
    say(f"Outbox: {found.outbox.waiting:,} waiting, {found.outbox.failed:,} failed")
    if found.outbox.next_digest:
        say(f"Next digest: {found.outbox.next_digest}")
    if found.daemon.pid:
        say(f"Daemon: {_daemon_in_words(found.daemon)}")
    for hook in found.webhooks:
        accepted = f"last accepted at {hook.last_accepted}"
        line = f"Webhook {hook.name}: {accepted if hook.last_accepted else 'nothing accepted yet'}"
        if hook.last_refused:
            line += f"; last refused at {hook.last_refused}: {hook.refusal}"
        say(line)


def _daemon_in_words(daemon: DaemonStatus) -> str:
    if daemon.state == "running":
        return f"running since {daemon.started}, as process {daemon.pid}"
    return f"{daemon.state}, and last seen at {daemon.last_seen}"


def _print_problems(problems: list[Problem]) -> None:
    """Print each problem with its remedy. One that several repositories have is told once."""
    names_of: dict[tuple[str, str], list[str]] = {}
    for problem in problems:
        names = names_of.setdefault((problem.cause, problem.remedy), [])
        if problem.repo:
            names.append(problem.repo)
    for (cause, remedy), names in names_of.items():
        who = ", ".join(names[:_NAMED])
        if len(names) > _NAMED:
            who += f" and {len(names) - _NAMED:,} more"
        say(f"{who}: {cause}" if who else cause)
        say(f"  Remedy: {remedy}")
