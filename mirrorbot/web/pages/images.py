"""Recognises the images that a browser can show and cannot run. SVG is not one of them."""

import re

_START_OF = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
    "image/avif": rb"....ftypavif",
    "image/x-icon": rb"\x00\x00\x01\x00[^\x00]\x00",
}


def image_type(data: bytes) -> str | None:
    """Return the content type of an image by its first bytes, whatever its name, or None."""
    for content_type, start in _START_OF.items():
        if re.match(start, data, re.DOTALL):
            return content_type
    return None
