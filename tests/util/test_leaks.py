"""Which texts count as secrets, and what masking leaves of them."""

import base64
import json
import string
import textwrap

import pytest

from mirrorbot.diff.content import Content
from mirrorbot.diff.leaks import leak_in_patch
from mirrorbot.util.leaks import kind_of_leak, mask_leaks
from tests.support.leaks import URL_SAFE, key_lines, noise, private_key, token

HEX = "0123456789abcdef"
BASE32 = string.ascii_uppercase + "234567"
AWS_ID = "AKIA" + noise(16, BASE32)

TOKENS = [
    ("private key", "AGE-SECRET-KEY-1" + noise(58, BASE32)),
    ("Anthropic key", "sk-ant-api03-" + noise(95, URL_SAFE)),
    ("AWS key", AWS_ID),
    ("AWS key", "secret_access_key = " + noise(40)),
    ("AWS key", "SECRET_ACCESS_KEY=" + noise(40)),
    ("AWS key", 'SecretAccessKey": "' + noise(40)),
    ("AWS key", "secretAccessKey: '" + noise(40)),
    ("DigitalOcean token", "dop_v1_" + noise(64, HEX)),
    ("Docker token", "dckr_pat_" + noise(27, URL_SAFE)),
    ("GitHub token", token()),
    ("GitHub token", f"ghs_12345_eyJ{noise(30)}.{noise(300, URL_SAFE)}.{noise(86, URL_SAFE)}"),
    ("GitHub token", f"github_pat_{noise(22)}_{noise(59)}"),
    ("GitLab token", "glpat-" + noise(20, URL_SAFE)),
    ("GitLab token", f"glpat-{noise(41, URL_SAFE)}.01.{noise(9, HEX)}"),
    ("GitLab token", f"glrt-t1_{noise(27, URL_SAFE)}.{noise(9, HEX)}"),
    ("Google key", "AIza" + noise(35, URL_SAFE)),
    ("Google key", "GOCSPX-" + noise(28, URL_SAFE)),
    ("Hugging Face token", "hf_" + noise(34, string.ascii_letters)),
    ("npm token", "npm_" + noise(36)),
    ("OpenAI key", f"sk-proj-{noise(74, URL_SAFE)}T3BlbkFJ{noise(58, URL_SAFE)}"),
    ("PyPI token", "pypi-AgEIcHlwaS5vcmc" + noise(150, URL_SAFE)),
    ("RubyGems key", "rubygems_" + noise(48, HEX)),
    ("SendGrid key", f"SG.{noise(22, URL_SAFE)}.{noise(43, URL_SAFE)}"),
    ("Slack token", f"xoxb-{noise(12, string.digits)}-{noise(13, string.digits)}-{noise(24)}"),
    ("Slack token", f"hooks.slack.com/services/T{noise(8, BASE32)}/B{noise(10)}/{noise(24)}"),
    ("Stripe key", "sk_live_" + noise(99)),
    ("Stripe key", "rk_live_" + noise(24)),
    ("Vault token", "hvs." + noise(91, URL_SAFE)),
    ("Vault token", "hvs." + noise(24)),
]


@pytest.mark.parametrize(("kind", "secret"), TOKENS, ids=[kind for kind, _ in TOKENS])
def test_token_is_found_and_masked_whole(kind, secret):
    text = f'Use "{secret}" to log in, or {secret}.\n'
    assert kind_of_leak(text) == kind
    assert mask_leaks(text) == 'Use "***" to log in, or ***.\n'


KEYS = {
    "plain": private_key(),
    "one line": private_key("PRIVATE KEY", size=48),
    "OpenSSH": private_key("OPENSSH PRIVATE KEY", size=250),
    "encrypted": private_key(headers=["Proc-Type: 4,ENCRYPTED", "DEK-Info: AES-128-CBC,0A1B", ""]),
    "OpenPGP": private_key("PGP PRIVATE KEY BLOCK", headers=["Comment: Ann's", ""]),
    "CRLF": private_key().replace("\n", "\r\n"),
    "in JSON": json.dumps({"private_key": private_key()}),
    "in YAML": textwrap.indent(private_key(), "      "),
    "in comments": textwrap.indent(private_key(), "# "),
    "in a patch": textwrap.indent(private_key(), "-"),
    "in Java": "".join(f'    "{line}\\n" +\n' for line in private_key().splitlines()),
    "in a CI log": textwrap.indent(private_key(), "2026-01-02T10:00:01.1234567Z "),
    "in a Docker log": textwrap.indent(private_key(), "web-1  | "),
    "in a script": "".join(f'echo "{line}" >> id\n' for line in private_key().splitlines()),
    "on one line": private_key().replace("\n", " "),
    "without its end": private_key().rpartition("-----END")[0],
    "PuTTY": "Private-Lines: 25\n" + "\n".join(key_lines()),
}


@pytest.mark.parametrize("key", KEYS.values(), ids=KEYS)
def test_key_is_found_and_masked_whole(key):
    text = f"Before\n{key}\nAfter it"
    masked = mask_leaks(text)
    assert kind_of_leak(text) == "private key"
    assert masked.startswith("Before\n")
    assert masked.endswith("\nAfter it")
    assert not [line for line in key_lines() if line[:12] in masked]


@pytest.mark.parametrize(
    "text",
    [
        "ghp_" + "x" * 36,
        "ghp_1234567890abcdefghijklmnopqrstuvwxyz",
        "glpat-put-your-own-token-in-here",
        "AKIAIOSFODNN7" + "EXAMPLE",
        f"https://example.org/file?X-Amz-Credential={AWS_ID}%2F20260101",
        "ASIAPACIFICREGIONSET = 1",
        'HEADER = "-----BEGIN PRIVATE KEY-----"\nclass ' + "AbstractKeyReaderFactory" * 3,
        "sk_test_" + noise(24),
        f"commit {noise(40, HEX)}, sha256 {noise(64, HEX)}",
        private_key("CERTIFICATE"),
        private_key("PUBLIC KEY"),
        'if line == "-----BEGIN RSA PRIVATE KEY-----":\n' + "/" * 70,
        "-----BEGIN PRIVATE KEY-----\n...\n-----END PRIVATE KEY-----\n"
        + private_key("CERTIFICATE"),
    ],
)
def test_lookalike_is_left_alone(text):
    assert mask_leaks(text) == text


@pytest.mark.parametrize("encode", [base64.b64encode, base64.encodebytes])
@pytest.mark.parametrize("before", ["", "{", "{ ", private_key("CERTIFICATE", seed=1)])
def test_key_in_an_encoded_file_is_masked(encode, before):
    encoded = encode((before + private_key()).encode()).decode()
    masked = mask_leaks(f"key: {encoded}\nAfter it")
    assert kind_of_leak(encoded) == "private key"
    assert encoded[-400:-380] not in masked
    assert masked.endswith("\nAfter it")


def encoded_lines(text):
    return base64.encodebytes(text.encode()).decode().splitlines()


@pytest.mark.parametrize(
    "key",
    [private_key(), KEYS["PuTTY"], f"AGE-SECRET-KEY-1{noise(58, BASE32)}\n"],
    ids=["PEM", "PuTTY", "age"],
)
def test_encoded_key_is_found_wherever_its_lines_break(key):
    for offset in range(57):  # that many bytes make one line
        lines = encoded_lines(noise(60 + offset) + key)
        assert kind_of_leak("\n".join(lines)) == "private key", offset


@pytest.mark.parametrize(
    "form", ["> {}\n", "# {}\r\n", '    "{}" +\n', "web-1  | {}\n", "{}\\n", "{} "]
)
def test_encoded_key_is_masked_whole_in_any_surroundings(form):
    lines = encoded_lines(private_key())
    masked = mask_leaks("".join(map(form.format, lines)) + "\nAfter it")
    assert not [line for line in lines[1:-1] if line[20:40] in masked]
    assert masked.endswith("\nAfter it")


def test_each_kind_in_a_text_is_named():
    assert kind_of_leak(f"{token()} {private_key()} {token(1)}") == "private key, GitHub token"


def test_patch_of_the_middle_of_an_encoded_key_is_a_leak_wherever_its_lines_break():
    for offset in range(57):
        lines = encoded_lines(noise(60 + offset) + private_key())
        data = "".join(f"  {line}\n" for line in lines).encode()
        patch = f"@@ -12,0 +12 @@\n+  {lines[12]}\n"
        assert leak_in_patch(patch, [Content(len(data), data)]) == "private key", offset
