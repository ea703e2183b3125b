"""Secrets are read each time they are used, so that rotating one needs no restart."""

import codecs
import os
from pathlib import Path

from mirrorbot.errors import ConfigError
from mirrorbot.redact import remember


def read_text(path: Path) -> str:
    """A text file as any editor saves it: UTF-8 or UTF-16, with a BOM or CRLF."""
    with path.open("rb") as file:
        utf16 = file.read(2) in (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)
    return path.read_text("utf-16" if utf16 else "utf-8-sig")


def read_secret(key: str, file: Path | None, variable: str | None) -> str | None:
    """The secret that `<key>_file` or `<key>_env` names, or None if neither is set."""
    if file:
        try:
            secret = read_text(file).strip("\r\n")
        except OSError as error:
            raise ConfigError(f"{key}_file: cannot read {file}: {error.strerror}") from None
        except UnicodeError:
            raise ConfigError(f"{key}_file: {file} is not text; save it as UTF-8") from None
        if not secret or "\n" in secret or "\0" in secret:
            raise ConfigError(f"{key}_file: {file} must hold the secret alone, on one line")
        return remember(secret)
    if variable:
        if not (secret := os.environ.get(variable, "").strip("\r\n")):
            raise ConfigError(f"{key}_env: the environment variable {variable} is not set")
        return remember(secret)
    return None


def check_one_source(key: str, file: Path | None, variable: str | None) -> None:
    if file and variable:
        raise ValueError(f"{key}_file and {key}_env are both set; remove one")
