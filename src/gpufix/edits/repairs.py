"""The ways to reach a goal in start-up files, smallest first. A rehearsal picks the first that does no harm."""

from __future__ import annotations

import shlex
from typing import Callable, Iterable, Iterator, Sequence

from gpufix.edits.assignment import parse
from gpufix.edits.finding import ENVIRONMENT_FILE
from gpufix.edits.lists import edit_list
from gpufix.edits.rewording import guarded
from gpufix.edits.startup import apply_edits, edited_word, is_exported
from gpufix.model.names import GPU_MASK, SEPARATORS, entries_of
from gpufix.model.rehearsal import Goal, Rewrite
from gpufix.model.steps import EntryEdit
from gpufix.model.view import Origin

Edit = Sequence[Rewrite]
Reader = Callable[[str], str]


def export_line(variable: str, value: str) -> str:
    return f"export {variable}={shlex.quote(value)}"


def entry_edit(variable: str, rewrite: Rewrite) -> EntryEdit:
    assert rewrite.assignment is not None
    return EntryEdit(variable, rewrite.assignment, rewrite.occurrence, rewrite.written, rewrite.replacement)


def plain_edit(goal: Goal, origins: Iterable[Origin]) -> list[Rewrite]:
    """Change the entry wherever it is spelled out, or append the line for a new variable."""
    if goal.file is not None:
        line = export_line(goal.variable, goal.replacement or "")
        return [Rewrite(goal.file, None, replacement=line)]

    rewrites = []
    for origin in origins:
        if origin.variable != goal.variable or origin.entry != goal.entry:
            continue
        if origin.file and origin.assignment:
            rewrite = Rewrite(origin.file, origin.assignment, origin.occurrence, origin.written, goal.replacement)
            rewrites.append(rewrite)
    return rewrites


def edited_texts(rewrites: Iterable[Rewrite], read: Reader) -> dict[str, str]:
    """What the runner would make of each file. Like the runner, it appends first."""
    by_file: dict[str, list[Rewrite]] = {}
    for rewrite in dict.fromkeys(rewrites):
        by_file.setdefault(rewrite.file, []).append(rewrite)
    texts = {}
    for file, group in by_file.items():
        new_lines = []
        edits = []
        for rewrite in group:
            if rewrite.assignment:
                variable = _variable_of(rewrite.assignment)
                edits.append(entry_edit(variable, rewrite))
            elif rewrite.replacement:
                new_lines.append(rewrite.replacement)
        appended = edit_list(read(file), new_lines, (), file)
        texts[file] = apply_edits(appended, edits, file)
    return texts


def _variable_of(assignment: str) -> str:
    return assignment.partition("=")[0].rstrip("+")


def edits_in_place(plain: Edit, later: Sequence[Origin], read: Reader) -> Iterator[Edit]:
    """`plain`, and then the edits that make up for an assignment that it drops.

    `later` are the assignments that build on the dropped one. They may count on its `export`, or on a value.
    """
    yield plain
    dropped = [rewrite for rewrite in plain if rewrite.assignment and _word_after(rewrite, plain) is None]
    if not dropped:
        return

    guards = []
    for origin in later:
        guards += _guard(origin, plain)

    only_exported = []
    emptied = []
    for rewrite in dropped:
        variable = _variable_of(rewrite.assignment or "")
        edit = entry_edit(variable, rewrite)
        if is_exported(read(rewrite.file), edit, rewrite.file):
            only_exported.append(_whole(rewrite, variable))
        emptied.append(_whole(rewrite, f"{variable}="))
    for stand_ins in ([], only_exported, emptied):
        yield [*plain, *stand_ins]
        yield [*plain, *stand_ins, *guards]


def _word_after(rewrite: Rewrite, plain: Edit) -> str | None:
    """What `plain` leaves of the assignment that `rewrite` is in."""
    assert rewrite.assignment is not None
    variable = _variable_of(rewrite.assignment)
    place = _place(rewrite)
    edits = [entry_edit(variable, other) for other in plain if _place(other) == place]
    return edited_word(rewrite.assignment, edits, rewrite.file)


def _place(rewrite: Rewrite) -> tuple[str, str | None, int]:
    return rewrite.file, rewrite.assignment, rewrite.occurrence


def _whole(rewrite: Rewrite, word: str) -> Rewrite:
    return Rewrite(rewrite.file, rewrite.assignment, rewrite.occurrence, rewrite.assignment or "", word)


def _guard(origin: Origin, plain: Edit) -> list[Rewrite]:
    if origin.file is None or origin.assignment is None:
        return []
    if origin.file == ENVIRONMENT_FILE:
        return []

    place = Rewrite(origin.file, origin.assignment, origin.occurrence)
    assignment = parse(_word_after(place, plain) or "")
    if assignment is None:
        return []
    safer = guarded(assignment)
    if safer == assignment:
        return []
    return [_whole(place, safer.text)]


def overriding_line(goals: Sequence[Goal], value: str) -> str | None:
    """A line that reaches the goals for one variable after the fact, and leaves its other entries to their authors."""
    variable = goals[0].variable
    if variable == GPU_MASK:
        return None  # Without the mask that was chosen for them, a user would get the others' GPUs too.

    replacements = {goal.entry: goal.replacement for goal in goals}
    kept = []
    for entry in entries_of(variable, value):
        new_entry = replacements.get(entry, entry)
        if new_entry:
            kept.append(new_entry)

    if not kept:
        return f"unset {variable}"
    if variable not in SEPARATORS:
        return export_line(variable, kept[0])
    if any(replacements.values()):
        return None
    separators = shlex.quote(SEPARATORS[variable])
    unwanted = " ".join(f"-e {shlex.quote(entry or '')}" for entry in replacements)
    remaining = f"printf %s \"${{{variable}-}}\" | tr {separators} '\\n' | grep -vxF {unwanted} | paste -sd: -"
    line = f'export {variable}="$({remaining})"'
    if not line.isprintable():
        return None
    return line
