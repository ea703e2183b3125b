"""Who gets what."""

import pytest

from tests.support.bot import LIST
from tests.support.repos import numbered

DOCS, MAIN = "docs@example.org", "main@example.org"


def to(mails, address):
    return [mail for mail in mails if address in mail.recipients]


def shown(mails, address):
    return [mail["X-Git-Rev"] for mail in to(mails, address)]


def test_path_route_gets_only_its_commits(bot, upstream, mailed):
    bot.tables["route"] = [{"to": DOCS, "paths": ["docs/", "*.md", "!skip.md"]}]
    text = numbered(9)
    commits = upstream.commits(
        [
            ("In", {"docs/.hidden": text}),
            ("Out", {"src/a": "a", "skip.md": "s"}),
            ("Moved away", {"docs/.hidden": None, "src/b": text}),
        ]
    )
    upstream.tag("v1", commits[-1])
    summary, first, second = to(mailed(), DOCS)
    assert summary.rows[1:] == [("new", commits[0][:7]), ("new", commits[2][:7])]
    assert (first.subject, second.subject) == ("[project] 01/02: In", "[project] 02/02: Moved away")
    assert second["In-Reply-To"] == summary["Message-ID"]
    only, _ = upstream.commits([("One", {"deep/x.md": "x"}), ("Out", {"src/a": "b"})])
    assert [(m.kind, m["X-Git-Rev"]) for m in to(mailed(), DOCS)] == [
        ("ref_changed_plus_diff", only)
    ]
    upstream.commit(files={"src/a": "c"})
    assert to(mailed(), DOCS) == []
    upstream.set("main", commits[-1])
    assert [mail.rows for mail in to(mailed(), DOCS)] == [[("discard", only[:7])]]


def test_route_limited_to_main_gets_the_patch_when_it_reaches_main(bot, upstream, mailed):
    bot.tables["route"] = [
        {"to": [MAIN, LIST], "branches": ["main", "release/**", "!release/wip-*"]},
        {"to": "elsewhere@example.org", "repos": "other/*"},
    ]
    commit = upstream.commit(branch="release/wip-1", parents=[upstream.base])
    upstream.tag("v1", commit)
    mails = mailed()
    assert shown(mails, LIST) == [None, commit, None]
    assert [mail["X-Git-Refname"] for mail in to(mails, MAIN)] == ["refs/tags/v1"]
    upstream.set("main", commit)
    mails = mailed()
    assert (shown(mails, MAIN), shown(mails, LIST)) == ([commit], [None])
    assert len(mails) == 2
    upstream.set("release/1", commit)
    assert shown(mailed(), MAIN) == [None]


def test_address_matched_twice_gets_the_union_once_in_the_fullest_style(bot, upstream, mailed):
    bot.tables["route"] = [
        {"to": DOCS, "paths": "a", "style": "stat"},
        {"to": DOCS.upper(), "paths": "b"},
        {"to": MAIN, "style": "stat"},
    ]
    commits = upstream.commits(
        [(name, dict.fromkeys(name, name)) for name in ("a", "c", "ab", "b")]
    )
    mails = mailed()
    assert shown(mails, DOCS) == [None, commits[0], *commits[2:]]
    assert all("diff --git" in mail.body for mail in to(mails, DOCS)[1:])
    for mail in to(mails, MAIN)[1:]:
        assert mail.shown_commit == upstream.show(mail["X-Git-Rev"]).split("\ndiff --git")[0]
        assert mail.notices == set()


def test_commit_that_one_route_left_out_is_not_lost_to_the_other(bot, upstream, mailed):
    bot.tables["route"] = [{"to": DOCS, "paths": "docs"}, {"to": DOCS, "branches": "main"}]
    docs, code = upstream.commits(
        [("D", {"docs": "d"}), ("C", {"c": "c"})], branch="t", parents=[upstream.base]
    )
    assert shown(mailed(), DOCS) == [None, docs]
    upstream.set("main", code)
    assert shown(mailed(), DOCS) == [None, code]


def test_clean_merges_can_be_skipped_and_edited_ones_reach_their_paths(bot, upstream, mailed):
    bot.repo["skip_clean_merges"] = True
    bot.tables["route"] = [{"to": DOCS, "paths": "slipped-in"}]
    sides = [upstream.commit(files={name: name}, parents=[upstream.base]) for name in "abc"]
    clean = upstream.commit(files={"b": "b"}, parents=sides[:2])
    edited = upstream.commit(files={"c": "c", "slipped-in": "x"}, parents=[clean, sides[2]])
    mails = mailed()
    assert shown(mails, LIST) == [None, *sides, edited]
    assert shown(mails, DOCS) == [None, edited]


def test_private_repository_reaches_only_routes_that_say_so(bot, upstream, mailed):
    bot.repo["private"] = True
    bot.tables["route"] = [{"to": DOCS}, {"to": MAIN, "include_private": True}]
    upstream.commit()
    assert [mail.recipients for mail in mailed()] == [[LIST], [MAIN]]


def test_explain_and_resend_follow_the_routes(bot, upstream, mailed):
    bot.tables["route"] = [
        {"to": DOCS, "paths": "docs"},
        {"to": MAIN, "branches": "release/*"},
        {"to": "ci@example.org", "events": "jobs"},
    ]
    docs, _ = upstream.commits([("D", {"docs": "d"}), ("C", {"c": "c"})])
    mailed()
    assert bot.run("explain", "project", upstream.base, "main").out == (
        "Rules for commits on refs/heads/main in project:\n"
        f"  to ({LIST}): yes, style full, 2 commits\n"
        f"  [[route]] #1 ({DOCS}): yes, style full, 1 commit\n"
        f"  [[route]] #2 ({MAIN}): no, branches does not match main\n"
        "  [[route]] #3 (ci@example.org): no, events does not have commits\n"
        f"Recipients:\n  {LIST}: style full, 2 commits\n  {DOCS}: style full, 1 commit\n"
    )
    assert bot.run("explain", "project", "--event", "jobs").out.endswith(
        ":\n  ci@example.org: style full\n"
    )
    bot.run("resend", "project", upstream.base, "main")
    assert shown(mailed(), DOCS) == [docs]


def test_digest_spans_repositories_and_is_sent_once_its_period_ends(
    bot, upstream, make_repo, mailed
):
    other = make_repo("other")
    other.commit()
    del bot.repo["to"]
    bot.tables["repo"].append({"upstream": other.url})
    bot.tables["route"] = [{"to": DOCS, "style": "digest", "digest_every": "5000w"}]
    mailed()
    commits = [upstream.commit("First")]
    bot.sync_and_die(after="store.ledger.Ledger.record")
    commits.insert(0, other.commit("Second"))
    assert mailed() == []
    bot.backdate("digest_item", "due", days=35_000)
    (digest,) = mailed()
    assert digest.subject.endswith(": 2 updates in 2 repositories")
    assert [f"new {commit[:7]}" in digest.body for commit in commits] == [True, True]
    assert (
        digest.body.index("== other ==")
        < digest.body.index("Second")
        < digest.body.index("== project ==")
    )
    assert mailed() == []


@pytest.fixture
def asf(bot, upstream, mailed):
    """Pushes an .asf.yaml, then another commit, and returns who got that one."""
    del bot.repo["to"]
    bot.repo.update(asf_yaml=True, allowed_domains="example.org")

    def push(text):
        upstream.commit(files={".asf.yaml": text})
        mailed()
        upstream.commit(files={"docs/a": text or "gone"})
        return sorted(address for mail in mailed() for address in mail.recipients)

    return push


def test_asf_yaml_names_recipients_within_the_allowed_domains(bot, asf):
    assert asf(
        "notifications:\n  commits: c@project.example.org\n  jobs: j@example.org\n"
        "  commits_by_path:\n"
        "    'docs/*': [d@example.org, x@evil-example.org, y%z.com@example.org]\n"
        "    src: s@example.org\n"
    ) == ["c@project.example.org", "d@example.org"]
    assert "x@evil-example.org" in bot.repo_status()["warnings"][0]
    assert "j@example.org: style full" in bot.run("explain", "project", "--event", "jobs").out
    assert asf(None) == []


@pytest.mark.parametrize(
    "broken",
    [
        "a: [",
        "notifications: text",
        "#" * 100_001,
        "[" * 9000,
        r'x: "\UFFFFFFFF"',
        r'notifications: {commits_by_path: {"\ud83d": a@example.org}}',
    ],
    ids=range(6),
)
def test_broken_asf_yaml_keeps_the_last_good_settings(bot, asf, broken):
    asf("notifications: {commits: c@example.org}")
    assert asf(broken) == ["c@example.org"]
    assert "last good settings stay" in bot.repo_status()["warnings"][0]


def test_branch_cut_from_main_brings_a_route_no_old_history(bot, upstream, mailed):
    bot.tables["route"] = [{"to": DOCS, "branches": "release/*"}]
    tip = upstream.chain(2)[-1]
    mailed()
    own = upstream.commit(branch="release/1", parents=[tip])
    assert shown(mailed(), DOCS) == [None, own]


def test_digest_leaves_out_a_repository_that_has_turned_private(bot, upstream, mailed):
    bot.tables["route"] = [{"to": DOCS, "style": "digest", "digest_every": "5000w"}]
    upstream.commit()
    mailed()
    bot.repo["private"] = True
    bot.backdate("digest_item", "due", days=35_000)
    assert mailed() == []
