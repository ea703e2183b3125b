"""Runs the git program, in an environment where it reads no config but a repository's own."""

import os
import subprocess
from collections.abc import Iterable, Mapping
from pathlib import Path

from mirrorbot.errors import GitError
from mirrorbot.util.text import decode, encode

Settings = Mapping[str, str] | Iterable[tuple[str, str]]
_FIXED_SETTINGS = {"core.hooksPath": os.devnull, "gc.auto": "0", "pack.indexVersion": "2"}


def environment(
    settings: Settings = (), variables: Mapping[str, str] | None = None
) -> dict[str, str]:
    """Make the environment for a git process, with these config settings and further variables.

    Settings go here and not on the command line, where other users could read them.
    """
    if isinstance(settings, Mapping):
        settings = settings.items()
    # The user's GIT_ variables may name a hook's repository, or turn off the check of certificates.
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name == "GIT_EXEC_PATH"
    }
    return {
        **inherited,
        "GIT_DIR": ".",  # relative, so that it stays true when git-lfs enters a local remote
        "GIT_CONFIG_GLOBAL": os.devnull,
        "GIT_CONFIG_NOSYSTEM": "1",
        "GIT_NO_REPLACE_OBJECTS": "1",
        "GIT_NO_LAZY_FETCH": "1",
        "GIT_TERMINAL_PROMPT": "0",
        **_as_variables([*_FIXED_SETTINGS.items(), *settings]),
        "LC_ALL": "C",
        **(variables or {}),
    }


def _as_variables(settings: list[tuple[str, str]]) -> dict[str, str]:
    """Spell config settings as the environment variables from which git reads them."""
    variables = {"GIT_CONFIG_COUNT": str(len(settings))}
    for number, (key, value) in enumerate(settings):
        variables[f"GIT_CONFIG_KEY_{number}"] = key
        variables[f"GIT_CONFIG_VALUE_{number}"] = value
    return variables


def as_lines(items: Iterable[str]) -> bytes:
    """Encode the items one to a line, for git's standard input."""
    return encode("".join(f"{item}\n" for item in items))


def call_git(
    git_dir: Path, arguments: Iterable[str], variables: Mapping[str, str], stdin: bytes = b""
) -> subprocess.CompletedProcess[bytes]:
    """Run git with `variables` as its whole environment. The caller checks the exit status."""
    try:
        command = ["git", *arguments]
        return subprocess.run(command, input=stdin, capture_output=True, env=variables, cwd=git_dir)
    except FileNotFoundError as missing:
        if missing.filename != "git":
            raise
        raise GitError("the git program is not on PATH; install git 2.36 or later") from None


def run_git(git_dir: Path, *arguments: str, stdin: bytes = b"", settings: Settings = ()) -> bytes:
    """Run git in a repository and return its standard output. Raises GitError if it fails."""
    done = call_git(git_dir, arguments, environment(settings), stdin)
    require_success(done)
    return done.stdout


def require_success(done: subprocess.CompletedProcess[bytes]) -> None:
    """Raise GitError, with what git has said, if it has failed."""
    if not done.returncode:
        return
    said = [line for line in decode(done.stderr + done.stdout).splitlines() if line.strip()]
    cause = "; ".join(said[:4]) or f"exit status {done.returncode}"
    error = GitError(f"git {done.args[1]} failed: {cause}")
    error.output = tuple(said)
    raise error


def list_objects(git_dir: Path, tips: Iterable[str], bases: Iterable[str], *options: str) -> bytes:
    """List the objects that `tips` reach and `bases` do not. Raises GitError if one is missing."""
    revisions = as_lines([*tips, *(f"^{base}" for base in bases)])
    return run_git(git_dir, "rev-list", "--objects", "--stdin", *options, stdin=revisions)


def start_of_object(git_dir: Path, object_id: str, size: int) -> bytes:
    """Read an object's first `size` bytes. libgit2 could only read it whole, and then copy it."""
    with subprocess.Popen(
        ["git", "cat-file", "--batch"],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        env=environment(),
        cwd=git_dir,
    ) as git:
        assert git.stdin
        assert git.stdout
        with git.stdin:
            git.stdin.write(f"{object_id}\n".encode())
        git.stdout.readline()  # the line with its id, type and size
        start: bytes = git.stdout.read(size)
        git.kill()
    if len(start) < size:
        raise GitError(f"object {object_id} cannot be read from {git_dir}")
    return start
