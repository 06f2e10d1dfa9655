"""Edits to a start-up file that change one entry of one assignment and leave every other byte."""

from __future__ import annotations

import re
from typing import TYPE_CHECKING, Iterable

from gpufix.edits.assignment import parse
from gpufix.edits.finding import ENVIRONMENT_FILE, assignments, start_of_line
from gpufix.edits.rewording import without

if TYPE_CHECKING:
    from gpufix.model.steps import EntryEdit


_DECLARATION = re.compile(r"(?:\b(?:export|readonly|declare|typeset)(?:[ \t]+-\w+)*[ \t]+)?\Z")
_EXPORTS = re.compile(r"\b(?:export|(?:declare|typeset)[ \t]+-\w*x\w*)[ \t][^;&|]*\Z")
_OPENS_COMMAND = re.compile(r"(?:\A|[;&|({)]|\b(?:then|do|else))[ \t]*\Z")
_NEEDS_COMMAND = re.compile(r"(?:[&|({\\]|\b(?:then|do|else))[ \t\r]*(?:#.*)?\Z")
_ENDS_COMMAND = re.compile(r"[ \t\r]*(?:[;&|)#\n]|\Z)")
_BLANKS_AND_SEMICOLON = re.compile(r"[ \t]*(;(?!;)[ \t]*)?")
_LINE_END = re.compile(r"\r?\n|\Z")


class EditError(Exception):
    """The file is not what the plan saw."""


def edited_word(word: str, edits: Iterable[EntryEdit], path: str) -> str | None:
    """The assignment after all of `edits`, or None if it goes altogether.

    An edit that names the whole assignment as `written` gives its final text, the other edits included.
    """
    edits = list(edits)
    whole = [edit for edit in edits if edit.written == word]
    if whole:
        return whole[-1].replacement
    assignment = parse(word, expands=path != ENVIRONMENT_FILE)
    for edit in edits:
        if assignment is not None:
            assignment = without(assignment, edit.written, edit.replacement)
    if assignment is None:
        return None
    return assignment.text


def by_assignment(edits: Iterable[EntryEdit]) -> list[list[EntryEdit]]:
    groups: dict[tuple[str, int], list[EntryEdit]] = {}
    for edit in edits:
        place = (edit.assignment, edit.occurrence)
        groups.setdefault(place, []).append(edit)
    return list(groups.values())


def apply_edits(text: str, edits: Iterable[EntryEdit], path: str) -> str:
    located = {_locate(text, group[0], path): group for group in by_assignment(edits)}
    # From the end, so that no edit moves one that is still to come.
    for start in sorted(located, reverse=True):
        group = located[start]
        old = group[0].assignment
        new = edited_word(old, group, path)
        end = start + len(old)
        text = _replace_word(text, start, end, new)
    return text


def _replace_word(text: str, start: int, end: int, word: str | None) -> str:
    if not word:
        return _drop(text, start, end)
    return text[:start] + word + text[end:]


def is_exported(text: str, edit: EntryEdit, path: str) -> bool:
    """Whether the assignment is an argument of `export` or the like, where its bare name could stand as well."""
    start = _locate(text, edit, path)
    return bool(_EXPORTS.search(text, start_of_line(text, start), start))


def _locate(text: str, edit: EntryEdit, path: str) -> int:
    for found in assignments(text, edit.variable, path):
        if found.assignment.text == edit.assignment and found.occurrence == edit.occurrence:
            return found.start
    raise EditError(f"{path} no longer sets {edit.variable} as it did when the plan was made")


def _drop(text: str, start: int, end: int) -> str:
    """Without the word from `start` to `end`, and without whatever was there only for its sake."""
    if not _ENDS_COMMAND.match(text, end):
        return text[:start] + text[end:].lstrip(" \t")

    line_start = start_of_line(text, start)
    above = text[:line_start]
    command_start = start
    declaration = _DECLARATION.search(text, line_start, start)
    if declaration:
        command_start = declaration.start()
    lead = text[line_start:command_start]

    opens_line = not text[line_start:start].strip()
    continues = opens_line and above.endswith("\\\n")
    if continues or not _OPENS_COMMAND.search(lead):
        return text[:start].rstrip(" \t") + text[end:]

    # The word is the whole command.
    after = end
    gap = _BLANKS_AND_SEMICOLON.match(text, end)
    if gap:
        after = gap.end()
    is_chained = text.startswith(("&", "|", ")", ";"), after)
    if lead.strip() or is_chained or _NEEDS_COMMAND.search(_last_code_line(above)):
        return text[:command_start] + ":" + text[end:]  # The syntax needs a command here.

    line_end = _LINE_END.match(text, after)
    if line_end:
        return above + text[line_end.end() :]
    return text[:command_start] + text[after:]


def _last_code_line(text: str) -> str:
    for line in reversed(text.split("\n")):
        code = line.strip()
        if code and not code.startswith("#"):
            return line
    return ""
