"""What becomes of the Markdown in descriptions and comments."""

import pytest

from mirrorbot.activity.markup import Tidied, tidy
from mirrorbot.forge_events import LinkBases
from mirrorbot.forges.gitlab.items import link_bases

PAGE = "https://f/o/p/issues/7"
GITEA = LinkBases("https://f/o/p", files="https://f/o/p")
GITLAB = link_bases("https://f/lab/o/p", "o/p", 5)


@pytest.mark.parametrize(
    ("text", "shown", "hidden"),
    [
        ("<!-- Say\r\n\r\nwhy -->\r\n\r\nWhy.", "Why.", 1),
        ("## A\n\n<!-- a -->\n\n<!-- b -->\n\nText", "## A\n\nText", 2),
        ("- [x] Tested <!-- `how` -->\n  <!-- more -->\n- Done", "- [x] Tested\n- Done", 2),
        ("A stray ` and <!-- a --> b", "A stray ` and  b", 1),
        ("<details><!-- a -->\nText</details>", "<details>\nText</details>", 1),
        ("```\n\n\n<!-- a -->\n```\n<!-- ``` -->", "```\n\n\n<!-- a -->\n```", 1),
    ],
)
def test_html_comments_are_left_out(text, shown, hidden):
    assert tidy(text, PAGE, GITEA) == Tidied(shown, hidden)


@pytest.mark.parametrize(
    "text",
    [
        "`<!-- a -->` and ``[a](/b) ` <!-- c -->``",
        "1. List\n\n   ~~~html\n   <!-- a --> [a](/b)\n   ~~~",
        "Text\n\n    <!-- indented -->",
        "> ```\n> <!-- quoted -->",
        "\\<!-- escaped -->",
        "Begun <!-- in one paragraph\n\nand ended --> in another",
        "<!-- never ended\n\nText",
        "[a](https://elsewhere/b) [b](mailto:a@example.org) handlers[0](event) [c](//[x/)",
        "[ERROR]: failed.",
    ],
)
def test_code_and_all_that_the_forge_shows_stays(text):
    assert tidy(text, PAGE, GITEA) == Tidied(text)


@pytest.mark.parametrize(
    ("bases", "target", "url"),
    [
        (GITEA, "/attachments/1", "https://f/o/p/attachments/1"),
        (GITEA, "attachments/1", "https://f/o/p/attachments/1"),
        (GITEA, "/o/p/issues/1", "https://f/o/p/issues/1"),
        (GITEA, "#top", f"{PAGE}#top"),
        (GITLAB, "/uploads/1/a.png", "https://f/lab/-/project/5/uploads/1/a.png"),
        (GITLAB, "doc/a.md", "https://f/lab/o/p/-/blob/HEAD/doc/a.md"),
        (None, "../blob/main/a.md", "https://f/o/p/blob/main/a.md"),
        (None, "/other/project", "https://f/other/project"),
    ],
)
def test_relative_links_are_made_whole(bases, target, url):
    text = '![a]({0} "A") [`b`]({0})\n\n<img width="9" src="{0}">'
    assert tidy(text.format(target), PAGE, bases).text == text.format(url)


def test_link_definition_is_made_whole():
    assert tidy("[a]: /attachments/1", PAGE, GITEA).text == "[a]: https://f/o/p/attachments/1"
