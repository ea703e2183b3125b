"""Finds and reads the config file, and checks what spans several tables."""

import os
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from msgspec import structs

from mirrorbot.config.credentials import Credential, credential_for
from mirrorbot.config.schema import (
    Config,
    Maildir,
    MailSettings,
    Repo,
    RepoSettings,
    Sendmail,
    Smtp,
)
from mirrorbot.config.secrets import read_text
from mirrorbot.config.tables import TableReader
from mirrorbot.config.values import Addresses, Table
from mirrorbot.errors import ConfigError

FILE_NAME = "mirrorbot.toml"
_TABLES: dict[str, type[Table]] = {
    "mail": MailSettings,
    "smtp": Smtp,
    "sendmail": Sendmail,
    "maildir": Maildir,
    "defaults": RepoSettings,
}
_LISTS: dict[str, type[Table]] = {"credential": Credential}


def _usual_places() -> list[Path]:
    user_folder = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    folders = [Path(), Path(user_folder, "mirrorbot"), Path("/etc/mirrorbot")]
    return [folder / FILE_NAME for folder in folders]


def find_config(given: str | Path | None = None) -> Path | None:
    if named := given or os.environ.get("MIRRORBOT_CONFIG"):
        return Path(os.path.expanduser(named))
    return next(filter(os.path.exists, _usual_places()), None)


def load_config(path: str | Path | None = None) -> Config:
    """Read and check a config file: the one given, or else the first in the usual places."""
    file = find_config(path)
    if file is None:
        places = ", ".join(map(str, _usual_places()))
        raise ConfigError(f"no config file in {places}; run `mirrorbot init URL` or pass --config")
    try:
        text = read_text(file)
    except OSError as error:
        raise ConfigError(f"{file}: cannot read it: {error.strerror}") from None
    except UnicodeError:
        raise ConfigError(f"{file}: not UTF-8 or UTF-16; save it as UTF-8") from None
    return parse_config(text, file)


def parse_config(text: str, file: Path) -> Config:
    reader = TableReader(file)
    try:
        document = tomllib.loads(text)
    except tomllib.TOMLDecodeError as error:
        hint = "strings need straight quotes, and a key or [table] may stand only once"
        if "\\" in str(error) or "hex" in str(error):
            hint = "write a path with / or in 'single quotes'"
        raise reader.error("", f"not valid TOML: {error}; {hint}") from None

    parts: dict[str, Any] = {"data_dir": "mirrorbot-data", **document}
    for name, kind in _TABLES.items():
        if name in document:
            parts[name] = reader.read(kind, document[name], f"[{name}]")
    for name, kind in _LISTS.items():
        tables = _list_of_tables(reader, document, name)
        parts[name] = [reader.read(kind, table, where) for where, table in tables]
    parts["repo"] = [
        _read_repo(reader, document.get("defaults", {}), table, where, parts["credential"])
        for where, table in _list_of_tables(reader, document, "repo")
    ]
    config = reader.read(Config, parts, "")
    _check_whole(reader, config)
    return config


def _list_of_tables(
    reader: TableReader, document: dict[str, Any], name: str
) -> list[tuple[str, dict[str, Any]]]:
    tables = document.get(name, [])
    if not isinstance(tables, list) or not all(isinstance(table, dict) for table in tables):
        raise reader.error(name, f"write [[{name}]], with double brackets, above each one")
    return [(f"[[{name}]] #{number}", table) for number, table in enumerate(tables, 1)]


def _read_repo(
    reader: TableReader,
    defaults: dict[str, Any],
    table: dict[str, Any],
    where: str,
    credentials: list[Credential],
) -> Repo:
    name = ""
    if isinstance(upstream := table.get("upstream"), str):
        try:
            table["upstream"] = reader.url(upstream)
        except ValueError as error:
            raise reader.error(f"{where} upstream", str(error)) from None
        name = table["upstream"].last_part
    repo = reader.read(Repo, {"name": name, **defaults, **table}, where)
    if repo.to and "to" not in table:
        credential = credential_for(credentials, repo.upstream)
        if repo.private is None and credential and credential.logs_in:
            raise reader.error(
                f"{where} private",
                f"a credential applies to {repo.name}, and the default recipients would get its "
                "commits; state private = true or private = false",
            )
        if repo.private:
            return structs.replace(repo, to=Addresses())
    return repo


def folder_key(name: str) -> str:
    """Names with one key would share a folder on some file systems."""
    return unicodedata.normalize("NFC", name).casefold()


def _check_whole(reader: TableReader, config: Config) -> None:
    transports = [f"[{name}]" for name in ("smtp", "sendmail", "maildir") if getattr(config, name)]
    if len(transports) > 1:
        raise reader.error(" and ".join(transports), "mail leaves by one transport; keep one")
    if not transports and any(repo.to for repo in (config.defaults, *config.repos)):
        raise reader.error(
            "to", "there are recipients but no transport; add [smtp], [sendmail] or [maildir]"
        )
    if not transports and config.mail.admin:
        raise reader.error(
            "[mail] admin", "there is no transport; add [smtp], [sendmail] or [maildir]"
        )
    if any("{repo}" not in url.clean for url in config.defaults.push_to):
        raise reader.error(
            "[defaults] push_to", "every repository would go to one place; put {repo} in the URL"
        )
    if config.templates and not config.templates.is_dir():
        raise reader.error("templates", f"{config.templates} is not a folder; create it")
    if not config.repos:
        raise reader.error("", 'nothing to mirror; add [[repo]] with upstream = "URL"')
    numbers: dict[str, int] = {}
    for number, repo in enumerate(config.repos, 1):
        if (first := numbers.setdefault(folder_key(repo.name), number)) != number:
            raise reader.error(
                f"[[repo]] #{number} name",
                f'{repo.name!r} collides with [[repo]] #{first}; give one its own name = "..."',
            )
