"""A program written against a release keeps working."""

import inspect
import json
import shutil
from pathlib import Path

import pytest

import mirrorbot
from tests.compatibility import less_additions
from tests.compatibility.departures import comparable_answers, expected_answers
from tests.compatibility.installation import RELEASES
from tests.compatibility.visits import VISITS

RECORDED_VISITS = [
    pytest.param(release, visit, id=f"{release.name}-{visit}")
    for release in sorted(RELEASES.iterdir())
    for visit in json.loads((release / "record.json").read_text())["asked"]
]


@pytest.mark.parametrize(("release", "visit"), RECORDED_VISITS)
@pytest.mark.long
def test_gets_the_answers_that_the_release_gave(site, visit):
    now = comparable_answers(visit, VISITS[visit](site, site.record["asked"][visit]))
    expected = expected_answers(visit, site.seen[visit])
    for name, values in expected.get("variables", {}).items():  # first, for a telling failure
        assert now["variables"][name] == values, name
    assert less_additions(now, expected) == expected


def test_new_parameters_are_optional_and_old_ones_keep_their_names(site):
    for name, then in site.seen["python"].items():
        if inspect.isfunction(function := getattr(mirrorbot, name)):
            for each in inspect.signature(function).parameters.values():
                assert each.kind is not each.POSITIONAL_ONLY
                assert each.name in then or each.default is not each.empty


@pytest.mark.long
def test_every_config_key_is_accepted(release, bare_bot, certificate, monkeypatch):
    monkeypatch.setenv("SECRET", "s3cret")
    shutil.copy(certificate[0], bare_bot.folder / "ca.pem")
    for name, text in {"secret": "s3cret", "key": "PRIVATE KEY", "known_hosts": ""}.items():
        (bare_bot.folder / name).write_text(text)
    shutil.copytree(Path(__file__).with_name("keys"), bare_bot.folder, dirs_exist_ok=True)
    (bare_bot.folder / "conf.d").mkdir()
    (bare_bot.folder / "conf.d/more.toml").write_text('[[route]]\nto = "more@example.org"\n')
    common, *transports = (release / "every-key.toml").read_text().split("# or\n")
    assert transports
    for transport in transports:
        bare_bot.file.write_text(common + transport)
        assert "is valid" in bare_bot.run("check").out
