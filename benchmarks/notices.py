"""How often the review notices fire on real histories, and how many backports are tied."""

import argparse
import random
from pathlib import Path

from harness import git

from mirrorbot.errors import GitError
from mirrorbot.history.backports import Backports
from mirrorbot.history.comparing import Comparer
from mirrorbot.history.graph import Graph
from mirrorbot.history.signatures import breaks_habit
from mirrorbot.objects import Objects


def tampering(path: Path, graph: Graph) -> None:
    commits = git(path, "rev-list", "-3000", "HEAD").split()
    missing = sum(breaks_habit(graph, commit) for commit in commits)
    refs = graph.objects.refs()
    tags, heads = (
        [t for r, t in refs.items() if r.startswith(f"refs/{k}/")] for k in ("tags", "heads")
    )
    off = graph.only_in(graph.commits_of(tags), graph.commits_of(heads))
    print(f"signature: {missing} of {len(commits):,} commits")
    print(f"off-branch: {sum(graph.peel(tag) in off for tag in tags)} of {len(tags):,} tags")


def backports(path: Path, graph: Graph, pattern: str, sample: int) -> None:
    comparer, mainline = Comparer(graph.objects), git(path, "rev-parse", "HEAD")
    finder = Backports(graph, comparer, mainline)
    by_git, ties, total = set(), {}, set()
    for tip in git(path, "for-each-ref", "--format=%(objectname)", pattern).split():
        for line in git(path, "cherry", mainline, tip).splitlines():
            try:
                if origin := finder.origin(line[2:], tip):
                    ties[line[2:]] = origin
            except GitError:  # a copy that lacks a file
                continue
            total.add(line[2:])
            by_git.update([line[2:]] * line.startswith("-"))
    others = sorted(ties.keys() - by_git)
    print(f"backport: {len(by_git & ties.keys())} of the {len(by_git)} that git cherry finds,")
    print(f"  and {len(others)} more, of {len(total):,} commits")
    for commit in random.Random(0).sample(others, min(sample, len(others))):
        print(
            *(graph.objects.commit(each).subject[:100] for each in (commit, ties[commit])),
            sep="\n  = ",
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("repo", type=Path)
    parser.add_argument("--branches", help="release branches, such as 'refs/heads/v*'")
    parser.add_argument("--sample", type=int, default=0, help="print so many ties to read")
    arguments = parser.parse_args()
    graph = Graph(Objects(arguments.repo))
    tampering(arguments.repo, graph)
    if arguments.branches:
        backports(arguments.repo, graph, arguments.branches, arguments.sample)


if __name__ == "__main__":
    main()
