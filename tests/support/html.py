"""Reads the HTML part of a mail."""

import re
from html.parser import HTMLParser

MARKUP = '<img src=x onerror="alert(1)">&amp;'
# What Gmail and Outlook keep, and what loads nothing.
TAGS = re.compile("html|head|meta|body|div|p|pre|span|b|i|br|a|code|table|tr|td|blockquote")
ATTRIBUTES = re.compile("style|href|lang|charset|name|content|v?align|nowrap|cell(padd|spac)ing")
GREEN, RED = "background:#dafbe1", "background:#ffe5e3"


class Page(HTMLParser):
    """An HTML part as a reader gets it. Making one checks its markup."""

    def __init__(self, mail):
        super().__init__()
        self.pieces = []  # each text, with the style of the element that it starts
        self.links = []
        self._style = ""
        mail.assert_legal()
        self.feed(mail.html)
        self.text = "".join(text for text, _ in self.pieces)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        assert TAGS.fullmatch(tag)
        assert all(map(ATTRIBUTES.fullmatch, attributes))
        self._style = attributes.get("style", "")
        assert "url(" not in self._style
        if tag == "a":
            self.links.append(attributes["href"])

    def handle_endtag(self, tag):
        self._style = ""

    def handle_data(self, text):
        self.pieces.append((text, self._style))

    def styled(self, style):
        return "".join(text for text, its_style in self.pieces if style in its_style)
