"""The pure rules of the pages: what is masked, which language a file has, and what is marked."""

from pathlib import Path

import pytest

from mirrorbot.config import Config, Repo
from mirrorbot.diff.display import patch_lines
from mirrorbot.util.urls import parse_url
from mirrorbot.views.line_ends import has_both_line_ends
from mirrorbot.web.pages.censor import censored, public_address
from mirrorbot.web.pages.diff_rows import as_rows
from mirrorbot.web.pages.highlighting import guess_lexer

LICENCE = "/*\n" + " * This class of software comes as it is.\n" * 100 + " */\n"


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        ("move /var/my big data/mirrors/a.git away", "move <data_dir>/mirrors/a.git away"),
        ("cannot read /etc/my keys/token: denied", "cannot read <path>: denied"),
        ("no /srv/a,b/key, nor /srv/10:30/key; sorry", "no <path>, nor <path>; sorry"),
        ("'/srv/a.git' is gone (file:///srv/a.git)", "'<path>' is gone (<path>)"),
        ("error:/srv/key, and file:/srv/a.git", "error:<path>, and file:<path>"),
        ("PATH=/opt/bin:/srv/bin; cwd:/srv", "PATH=<path>; cwd:<path>"),
        ("deploy@host:/a.git and http://host:8080/b", "host:/a.git and http://host:8080/b"),
        ("elsewhere:/srv/b.git", "elsewhere:<path>"),
        ("ssh://deploy@host/a.git: no", "ssh://host/a.git: no"),
        ("deploy@host:a.git: no", "host:a.git: no"),
        ("https://ann:pass@host/a.git: no", "https://host/a.git: no"),
        ("git://host/a.git: not exported: /a.git", "git://host/a.git: not exported: /a.git"),
        ("refs/heads/a@b and ./objects/pack", "refs/heads/a@b and ./objects/pack"),
    ],
)
def test_messages_lose_paths_and_logins_and_nothing_else(message, shown):
    repo = Repo(name="a", upstream=parse_url("git://host/a.git"))
    assert censored(message, Config(data_dir=Path("/var/my big data")), repo) == shown


@pytest.mark.parametrize(
    ("url", "shown"),
    [
        ("git@host:a/b.git", "host:a/b.git"),
        ("ssh://deploy@host:2222/a", "ssh://host:2222/a"),
        ("https://host/@ann/a.git", "https://host/@ann/a.git"),
        ("/srv/a.git", None),
    ],
)
def test_address_has_no_login_and_is_no_path(url, shown):
    assert public_address(parse_url(url)) == shown


@pytest.mark.parametrize(
    ("path", "text", "language"),
    [
        ("a.h", LICENCE + "namespace a {\n}\n", "C++"),
        ("a.h", "class API Thing\n{\n};\n", "C++"),
        ("a.h", "#include <vector>\n", "C++"),
        ("a.h", LICENCE + '#include <stdio.h>\nextern "C" {\nint class;\n}\n', "C"),
        ("a.h", "@interface Thing\n@end\n", "Objective-C"),
        ("bin/run", "#!/usr/bin/env python3\n", "Python"),
        ("bin/run", "#!/bin/sh\n", "Bash"),
        ("bin/run", "#!/bin/unheard-of\n", "Text only"),
    ],
)
def test_language_is_told_by_the_text_where_the_name_cannot(path, text, language):
    assert guess_lexer(path, text).name == language


@pytest.mark.parametrize(
    ("lines", "is_marked"),
    [
        ("-a\n+a\r\n", True),
        ("-a\r\n+a\n", True),
        ("-a\r\n+b\r\n", False),
        ("-a\r\n+b\n\\ No newline at end of file\n", False),
    ],
)
def test_line_ends_are_marked_only_where_they_differ(lines, is_marked):
    assert has_both_line_ends(f"--- a/f\n+++ b/f\n@@ -1 +1 @@\n{lines}") == is_marked


def test_byte_order_mark_is_marked():
    _, old, new = as_rows(list(patch_lines("@@ -1 +1 @@\n-a\n+\ufeffa\n")), marks_crlf=False)
    assert ("BOM" in old, "BOM" in new) == (False, True)
