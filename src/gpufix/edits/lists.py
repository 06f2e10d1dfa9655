"""Files that list paths: the loader's conf files, one to a line, and ld.so.preload, where any space separates."""

from __future__ import annotations

import re
from typing import Iterable, Sequence

from gpufix.model.names import LOADER_PRELOAD


def line_entries(line: str, path: str) -> list[str]:
    content = line.split("#", 1)[0].strip()
    return [entry for entry in (re.split(r"[\s:]", content) if path == LOADER_PRELOAD else [content]) if entry]


def edit_list(text: str, add: Iterable[str], remove: Iterable[str], path: str, lead: Sequence[str] = ()) -> str:
    lines = re.findall(r"[^\n]*\n|[^\n]+", text)
    for entry in (*remove, *lead):
        lines = [_without(line, entry, path) for line in lines]
    lines[:0] = [f"{entry}\n" for entry in lead]
    present = {entry for line in lines for entry in line_entries(line, path)}
    text = "".join(lines)
    for entry in add:
        if entry not in present:
            text += ("" if text.endswith("\n") or not text else "\n") + entry + "\n"
    return text


def _without(line: str, entry: str, path: str) -> str:
    if entry not in line_entries(line, path):
        return line
    content, mark, comment = line.partition("#")
    rest = re.sub(rf"(?<![^\s:]){re.escape(entry)}(?![^\s:])[ \t:]*", "", content) + mark + comment
    return rest if rest.strip() else ""


def exclude_packages(text: str, patterns: Iterable[str]) -> str:
    """Adds to excludepkgs in dnf.conf. Of several such lines, only the last counts."""
    main = re.search(r"^\[main\].*\n?((?!\[).*\n?)*", text, re.MULTILINE)
    if main is None:
        return exclude_packages(f"[main]\n{text}", patterns)
    lines = list(re.finditer(r"^exclude(?:pkgs)?[ \t]*=([^\r\n]*)", main.group(), re.MULTILINE))
    present = re.split(r"[\s,]+", lines[-1].group(1)) if lines else []
    new = ",".join(pattern for pattern in patterns if pattern not in present)
    if not new:
        return text
    if lines:
        end = main.start() + lines[-1].end()
        return text[:end] + "," * any(present) + new + text[end:]
    head = text[: main.end()]
    return head + "\n" * (not head.endswith("\n")) + f"excludepkgs={new}\n" + text[main.end() :]
