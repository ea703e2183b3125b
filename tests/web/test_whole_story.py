"""Whatever a mail leaves out can be reached from its link, and no link is dead."""

import html
import re
from urllib.parse import urldefrag, urljoin

from tests.support.daemon import request
from tests.support.proxy import reverse_proxy
from tests.support.repos import SUBMODULE, numbered


def crawl(start, follows):
    """The text of each page, by its address."""
    pages, pending = {}, [start]
    while pending:
        if (url := pending.pop()) not in pages:
            status, pages[url], headers = request(url)
            assert status == 200, url
            links = re.findall(r'<a [^>]*href="([^"#][^"]*)"', pages[url])
            for link in links if "html" in headers["Content-Type"] else ():
                if follows(target := urldefrag(urljoin(url, html.unescape(link)))[0]):
                    pending.append(target)
    return pages


def behind(mail):
    """The page that it links to, with that page's further pages."""
    link = re.search(r"To see (?:it all|them): (\S+)", mail.notice_text)[1]
    return "".join(crawl(link, lambda url: url.partition("?")[0] == link).values())


def test_every_kind_of_cut_mail(bot, daemon, upstream, smtp):
    def pushed():
        bot.sync()
        return smtp.take()

    rows = [f"{number},a\n" for number in range(24_000)]
    upstream.commit(files={"data.csv": "".join(rows)})
    upstream.tag("v0", "main")
    pushed()
    with reverse_proxy(daemon.url) as proxy:
        bot.tables["http"] |= {"pages": True, "base_url": f"{proxy}/git"}
        bot.repo.update(max_mail_size="8kB", max_commit_mails=3, max_ref_mails=2)
        bot.tables["defaults"] = {"interval": "1d"}
        daemon.start()

        rows[::2] = [row.replace("a", "b") for row in rows[::2]]
        small = {f"many/{number}": f"text {number}\n" for number in range(1100)}
        commit = upstream.commit(files={"data.csv": "".join(rows)} | small)
        text = behind(*pushed())
        assert len(set(re.findall(r"\+(\d+),b<", text))) == 12_000
        assert len(set(re.findall(r"\+text (\d+)<", text))) == 1100
        assert len(set(re.findall(r'#file-\d+">many/(\d+)<', text))) == 1100
        patch = request(f"{proxy}/git/repos/project/-/commit/{commit}.patch")[1]
        assert patch.partition("\n---\n\n")[2] == upstream.git("diff", f"{commit}~", commit) + "\n"

        upstream.commit("No blank line\n" + numbered(200_000, "word"), {"one": "the change\n"})
        assert re.search("word 199999.*the change", behind(*pushed()), re.DOTALL)

        upstream.chain(120)
        assert ">Change 1<" in behind(*pushed())

        upstream.tag("v1", "main", numbered(19_000, "note"))
        assert re.search("Tia Tagger.*note 18999.*>Change 1<", behind(*pushed()), re.DOTALL)

        upstream.set_many({f"refs/heads/{'b' * 150}{n}": commit for n in range(60)})
        assert len(set(re.findall(r">b+(\d+)<", behind(pushed()[-1])))) == 58

        upstream.set("main", upstream.base)
        upstream.set_many({"refs/tags/v1": None})
        text = behind(pushed()[0])
        assert (">Change 1<" in text, "many/999" in text, "the change" in text) == (
            True,
            True,
            False,
        )


def test_patch_with_binary_files_applies(bot, daemon, upstream, get):
    upstream.commit(files={"changed": "\0old", "gone": "\0gone, and unlike the others"})
    commit = upstream.commit(files={"changed": "\0new", "gone": None, "new": "\0", "text": "a\n"})
    bot.sync()
    daemon.start()
    upstream.git("read-tree", f"{commit}~")
    upstream.git("apply", "--cached", stdin=get(f"commit/{commit}.patch").encode())
    assert upstream.git("write-tree") == upstream.git("rev-parse", f"{commit}^{{tree}}")


def test_history_rebases_and_names_that_clash(bot, daemon, upstream, get):
    prose = "Subject\n\nIt began with a\nProblem: it broke, and so we had a\nSolution: to mend it."
    tips = {
        "refs/heads/main": upstream.commit(prose, {"sub": (SUBMODULE, "1" * 40), "old": b"\xe9"})
    }
    series = [("Same", {"a/x": "1\n"}), ("Edited", {"b": "hunter2\n" + numbered(9)})]
    upstream.commits(series, branch="topic", parents=[upstream.base])
    names = ["heads/rel/1", "tags/rel", "heads/docs/2", "tags/docs", "heads/same", "tags/same"]
    for name in names:
        files = {"who": name, "2/who": "in a folder"}
        tips[f"refs/{name}"] = upstream.commit(
            files=files, branch=f"refs/{name}", parents=[upstream.base]
        )
    picked = upstream.commit(
        "Pick",
        {"old": b"\xe9", "sub": (SUBMODULE, "1" * 40)},
        branch="1.x",
        parents=[upstream.base],
    )
    bot.sync()
    series[1] = "Edited", {"b": "other\n" + numbered(9)}
    same, _ = upstream.commits(series, branch="topic", parents=[tips["refs/heads/main"]])
    bot.sync()
    daemon.start()

    pages = crawl(
        f"{daemon.url}/", lambda url: url.startswith(daemon.url) and "compare/" not in url
    )
    for name in names:
        assert (
            get(f"raw/refs/{name}/who")
            == name
            == pages[f"{daemon.url}/repos/project/-/raw/refs/{name}/who"]
        )
    assert [get(f"raw/{name}/who") for name in ("rel/1", "docs/2")] == [
        "heads/rel/1",
        "heads/docs/2",
    ]
    everything = "".join(pages.values())
    assert ("hunter2" in everything, 'tag <span class="strong">same<' in everything) == (
        False,
        True,
    )
    assert re.search(
        r"Same</a><span[^>]*>the same as.*differs from \w+ in b<", everything, re.DOTALL
    )
    assert "The same as the dropped commit" in get(f"commit/{same}")
    assert "This repeats a commit of main" in get(f"commit/{picked}")
    assert prose.partition("\n\n")[2] in (text := get(f"commit/{tips['refs/heads/main']}"))
    assert (text.count("View file"), "This is a submodule" in get("blob/main/sub")) == (1, True)
    assert (len(get("raw/main/old")), get.headers["Content-Type"]) == (1, "text/plain")

    def listed(path):
        return re.findall(r'first"><a href="[^"]*/(\w{40})"', get(path))

    assert listed("log/topic") == upstream.git("rev-list", "topic").split()
    assert listed("log/topic/a") == [same]
    assert listed("compare/1.x...topic") == upstream.git("rev-list", "1.x..topic").split()
