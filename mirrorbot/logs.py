"""Log output: one line a record, with no secret and no terminal control in it."""

import logging
import sys

from mirrorbot.redact import redact
from mirrorbot.text import one_line


def printable(text: object) -> str:
    return one_line(redact(str(text)))


class _Handler(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        level = "" if record.levelno < logging.WARNING else f"{record.levelname.lower()}: "
        # Looked up each time: a progress bar swaps the stream while it is shown.
        print(level + printable(record.getMessage()), file=sys.stderr, flush=True)


def log_to_stderr() -> None:
    logger = logging.getLogger("mirrorbot")
    logger.handlers = [_Handler()]
    logger.setLevel(logging.WARNING)
