"""Finds the assignments of a variable in a start-up file."""

from __future__ import annotations

import re
from collections import Counter
from itertools import islice
from typing import NamedTuple

from gpufix.edits.assignment import Assignment, parse

ENVIRONMENT_FILE = "/etc/environment"
_MOST_ASSIGNMENTS = 500  # Of one variable in one file. Later ones are named, but not edited.
_IS_ARGUMENT = re.compile(r"\b(?:echo|printf|env|alias)[ \t][^;&|)]*\Z")
_COMMENT = re.compile(r"(?:^|\s)#")


class Found(NamedTuple):
    start: int
    assignment: Assignment
    occurrence: int


def assignments(text: str, variable: str, path: str) -> list[Found]:
    if variable not in text:
        return []

    found: list[Found] = []
    seen: Counter[Assignment] = Counter()
    candidates = re.finditer(rf"(?<![^\s;&|({{)]){re.escape(variable)}\+?=", text)
    for match in islice(candidates, _MOST_ASSIGNMENTS):
        start = match.start()
        line_so_far = text[start_of_line(text, start) : start]
        if not _may_assign_after(line_so_far, path):
            continue
        assignment = parse(text, start, expands=path != ENVIRONMENT_FILE)
        if assignment:
            found.append(Found(start, assignment, seen[assignment]))
            seen[assignment] += 1
    return found


def _may_assign_after(line_so_far: str, path: str) -> bool:
    if path == ENVIRONMENT_FILE:
        return line_so_far.strip() in ("", "export")
    return not (_COMMENT.search(line_so_far) or _IS_ARGUMENT.search(line_so_far))


def start_of_line(text: str, position: int) -> int:
    return text.rfind("\n", 0, position) + 1


def assignments_on_line(text: str, variable: str, path: str, line: int) -> list[Found]:
    """Shells differ on which line of a continued command they report, so any of them counts."""
    lines = text.split("\n")
    first = last = line
    while 1 < first <= len(lines) and lines[first - 2].endswith("\\"):
        first -= 1
    while 0 < last < len(lines) and lines[last - 1].endswith("\\"):
        last += 1

    overlapping = []
    for found in assignments(text, variable, path):
        starts = text.count("\n", 0, found.start) + 1
        ends = starts + found.assignment.text.count("\n")
        if starts <= last and ends >= first:
            overlapping.append(found)
    return overlapping
