"""The diffstat, laid out as `git diff --stat --summary` does at 80 columns."""

from collections.abc import Iterator, Sequence

from mirrorbot.diff.names import moved_name, quote
from mirrorbot.model import FileChange
from mirrorbot.text import visible, width

_COLUMNS = 80
_PUNCTUATION = 6  # the spaces and the bar of a line, and a free last column
_LEAST_GRAPH = 6


def display_name(file: FileChange) -> str:
    moved = file.similarity is not None
    return visible(moved_name(file.old_path, file.path) if moved else quote(file.path))


def format_stat(files: Sequence[FileChange], *, summary: bool = True) -> str:
    if not files:
        return ""
    lines = [*file_lines(files), totals_line(files), *(summary_lines(files) if summary else ())]
    return "\n".join(lines) + "\n"


def file_lines(files: Sequence[FileChange]) -> Iterator[str]:
    if not files:
        return
    names = [display_name(file) for file in files]
    most = max(file.insertions + file.deletions for file in files)
    binaries = [file for file in files if file.binary]
    count_width = max(len(str(most)), len("Bin") if binaries else 0)
    wanted_graph = max([most, *(len(_sizes(file) or "0 -> 0 bytes") for file in binaries)])
    name_width, graph_width = _share_out(max(map(width, names)), wanted_graph, count_width)
    for file, name in zip(files, names, strict=True):
        if file.binary:
            amount, detail = "Bin", _sizes(file)
        else:
            amount, detail = str(file.insertions + file.deletions), _graph(file, graph_width, most)
        yield f" {_fit(name, name_width)} | {amount:>{count_width}} {detail}".rstrip(" ")


def totals_line(files: Sequence[FileChange]) -> str:
    insertions = sum(file.insertions for file in files)
    deletions = sum(file.deletions for file in files)
    parts = [f" {len(files)} file{_s(len(files))} changed"]
    if insertions or not deletions:
        parts.append(f"{insertions} insertion{_s(insertions)}(+)")
    if deletions or not insertions:
        parts.append(f"{deletions} deletion{_s(deletions)}(-)")
    return ", ".join(parts)


def summary_lines(files: Sequence[FileChange]) -> Iterator[str]:
    for file in files:
        if file.status == "added":
            yield f" create mode {file.new_mode:06o} {display_name(file)}"
        elif file.status == "deleted":
            yield f" delete mode {file.old_mode:06o} {display_name(file)}"
        else:
            if file.status != "modified":
                verb = "rename" if file.status == "renamed" else "copy"
                yield f" {verb} {display_name(file)} ({file.similarity}%)"
            if file.old_mode != file.new_mode:
                name = f" {display_name(file)}" if file.status == "modified" else ""
                yield f" mode change {file.old_mode:06o} => {file.new_mode:06o}{name}"


def _s(number: int) -> str:
    return "" if number == 1 else "s"


def _sizes(file: FileChange) -> str:
    return "" if file.old_id == file.new_id else f"{file.old_size} -> {file.new_size} bytes"


def _share_out(name_width: int, graph_width: int, count_width: int) -> tuple[int, int]:
    """Where both do not fit, the names get what a graph in 3/8 of the line leaves."""
    room = _COLUMNS - _PUNCTUATION - count_width
    if name_width + graph_width <= room:
        return name_width, graph_width
    graph_share = max(_COLUMNS * 3 // 8 - _PUNCTUATION - count_width, _LEAST_GRAPH)
    name_width = min(name_width, room - min(graph_width, graph_share))
    return name_width, room - name_width


def _fit(name: str, columns: int) -> str:
    if width(name) > columns:
        start, used = len(name), len("...")
        while start and (used := used + width(name[start - 1])) <= columns:
            start -= 1
        name = "..." + name[max(name.find("/", start), start) :]
    return name + " " * (columns - width(name))


def _graph(file: FileChange, columns: int, most: int) -> str:
    plus, minus = file.insertions, file.deletions
    if most >= columns:

        def scaled(lines: int) -> int:
            return lines and 1 + lines * (columns - 1) // most

        total = max(scaled(plus + minus), bool(plus) + bool(minus))
        # The smaller side is scaled, so that rounding never makes it vanish.
        plus = scaled(plus) if plus < minus else total - scaled(minus)
        minus = total - plus
    return "+" * plus + "-" * minus
