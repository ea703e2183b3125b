"""Tells a file's language, and colours its text."""

import re
import time
from contextlib import suppress

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name, get_lexer_for_filename
from pygments.lexers.special import TextLexer
from pygments.token import Name, Operator, Punctuation, Text, Whitespace
from pygments.util import ClassNotFound

from mirrorbot.web.pages.rendering import mark_hidden_characters

LARGEST_HIGHLIGHTED = 1_000_000  # characters
_LONGEST_HIGHLIGHTING = 8  # seconds, which leaves time for the rest of the page
_SAMPLE = 10_000  # characters by which Pygments chooses between languages; enough to pass a licence
# These are most tokens, and have no colour. A browser is far quicker without an element for each.
_UNCOLOURED = {Name, Operator, Punctuation, Whitespace}
# Three languages share `.h`. These match code that C lacks, and seldom a comment.
_OBJECTIVE_C = re.compile(r"^(?:@interface|@protocol|#import)\b", re.MULTILINE)
_CPP = re.compile(
    r"^[ \t]{0,40}(?:template ?<|(?:inline |using )?namespace(?: [\w:]+)?\s?[{;]"
    r"|class (?:\w+ )?\w+(?: final)?\s?[:;{]|(?:public|private|protected):|enum class "
    r"|# ?include ?<[a-z_]+>|(?:\w+ ){0,3}std::)",
    re.MULTILINE,
)
_INTERPRETER = re.compile(r"#! ?\S*/(?:env +(?:-\S+ +)*)?(?P<name>[a-z]+)")
_LANGUAGE_OF_INTERPRETER = {"node": "javascript", "tclsh": "tcl", "dash": "sh"}


def guess_lexer(path: str, text: str) -> Lexer:
    """Choose a lexer by the file's name, and by its text where the name leaves a doubt."""
    file_name = path.rpartition("/")[2]
    if file_name.endswith(".h"):
        return get_lexer_by_name(_language_of_header(text[:LARGEST_HIGHLIGHTED]), stripnl=False)
    with suppress(ClassNotFound):
        return get_lexer_for_filename(file_name, text[:_SAMPLE], stripnl=False)
    script = _INTERPRETER.match(text[:200])
    if script:
        language = _LANGUAGE_OF_INTERPRETER.get(script["name"], script["name"])
        with suppress(ClassNotFound):
            return get_lexer_by_name(language, stripnl=False)
    return TextLexer(stripnl=False)


def _language_of_header(text: str) -> str:
    if _OBJECTIVE_C.search(text):
        return "objective-c"
    return "c++" if _CPP.search(text) else "c"


def highlighted_lines(text: str, lexer: Lexer) -> tuple[list[str], int | None]:
    """Return each line of `text` as HTML, and the index of the first that is left plain, if any.

    Colouring stops once it has taken too many characters or too long.
    """
    # Pygments would take a lone CR for a line end, and drop another BOM.
    text = text.replace("\r", "<U+000D>").replace("\ufeff", "<U+FEFF>")
    deadline = time.monotonic() + _LONGEST_HIGHLIGHTING
    tokens = []
    done = 0
    for kind, value in lexer.get_tokens(text):
        tokens.append((Text if kind in _UNCOLOURED else kind, value))
        done += len(value)
        if done > LARGEST_HIGHLIGHTED or time.monotonic() > deadline:
            break
    first_plain = None
    if done < len(text):
        tokens.append((Text, text[done:]))
        first_plain = text.count("\n", 0, done)
    html = pygments.format(tokens, HtmlFormatter(nowrap=True, classprefix="t-"))
    return str(mark_hidden_characters(html)).split("\n")[:-1], first_plain
