"""Makes secrets that look real and open nothing. None stands here, since scanners would find it."""

import base64
import random
import string
import textwrap

ALPHANUMERIC = string.ascii_letters + string.digits
URL_SAFE = ALPHANUMERIC + "_-"


def noise(length, alphabet=ALPHANUMERIC, seed=0):
    return "".join(random.Random(f"{seed} {length}").choices(alphabet, k=length))


def token(seed=0):
    return f"ghp_{noise(36, seed=seed)}"


def key_lines(size=1200, seed=0):
    return textwrap.wrap(base64.b64encode(random.Random(seed).randbytes(size)).decode(), 64)


def private_key(kind="RSA PRIVATE KEY", size=1200, seed=0, headers=()):
    lines = [f"-----BEGIN {kind}-----", *headers, *key_lines(size, seed), f"-----END {kind}-----"]
    return "".join(f"{line}\n" for line in lines)
