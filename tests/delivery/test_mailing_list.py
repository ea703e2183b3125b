"""Mail that goes through a real Postfix and a real mlmmj."""

from tests.support.postfix import LIST, SUBSCRIBER


def test_subscriber_gets_each_mail_once_threaded_and_its_patch_applies(
    bot, upstream, smtp, postfix, monkeypatch
):
    bot.tables["smtp"] |= {"port": postfix, "helo_name": "git.example.org"}
    bot.repo["to"] = LIST
    files = [
        {"a": "Grüße\n.\nFrom here\n"},
        {"crlf": "a\r\n", "long": "x" * 5000 + "\n"},
        {"a": None},
    ]
    commits = upstream.commits([(f"Änderung {n}", change) for n, change in enumerate(files)])
    bot.sync()
    mails = sorted(smtp.wait(4), key=lambda mail: mail.message["Date"].datetime)
    summary, *replies = mails
    assert [mail["X-Git-Rev"] for mail in mails] == [None, *commits]
    assert {mail.recipients[0] for mail in mails} == {SUBSCRIBER}
    assert {mail["List-Id"] for mail in mails} == {"<commits>"}
    monkeypatch.setenv("GIT_INDEX_FILE", str(bot.folder / "index"))
    upstream.git("read-tree", upstream.base)
    for mail in replies:
        assert mail["In-Reply-To"] == summary["Message-ID"]
        upstream.git("apply", "--cached", stdin=mail.body)
        tree = upstream.git("rev-parse", mail["X-Git-Rev"] + "^{tree}")
        assert upstream.git("write-tree") == tree
    bot.sync()
    assert smtp.take() == []


def test_refused_host_name_and_sender_lose_no_mail(bot, upstream, smtp, postfix):
    bot.tables["smtp"] |= {"port": postfix, "helo_name": "box"}
    bot.tables["mail"]["envelope_from"] = "banned@example.org"
    bot.repo["to"] = SUBSCRIBER
    commits = upstream.chain(2)
    assert "504 5.5.2 <box>: Helo command rejected" in bot.sync(status=1).err
    bot.tables["smtp"]["helo_name"] = "git.example.org"
    assert "Sender address rejected" in bot.sync(status=1).err
    assert "Sender address rejected" in bot.run("check", "--connect", status=1).err
    del bot.tables["mail"]["envelope_from"]
    bot.sync()
    assert {mail["X-Git-Rev"] for mail in smtp.wait(3)} == {None, *commits}


def test_html_mail_reaches_a_subscriber_with_both_parts(bot, upstream, smtp, postfix):
    bot.tables["smtp"] |= {"port": postfix, "helo_name": "git.example.org"}
    bot.repo.update(to=LIST, html=True)
    long_line = "x" * 5000
    commit = upstream.commit("Änderung", {"a": f"Grüße\n.\nFrom here\n{long_line}\n"})
    bot.sync()
    (mail,) = smtp.wait(1)
    assert mail["List-Id"] == "<commits>"
    assert mail.shown_commit == upstream.show(commit)
    assert f"+Grüße\n+.\n+From here\n+{long_line}\n" in mail.html
