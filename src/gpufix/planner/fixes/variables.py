"""Sets a variable, takes an entry out of it or replaces one, in start-up files and as the rehearsal allows."""

import shlex
from collections.abc import Iterable, Iterator

from gpufix.edits.assignment import parse
from gpufix.edits.repairs import entry_edit, plain_edit
from gpufix.model.rehearsal import Goal, Objection, Rehearsal, Rewrite
from gpufix.model.steps import Change, EditList, EditVariables, Step
from gpufix.model.view import Origin, View
from gpufix.planner.advice.evidence import set_by
from gpufix.planner.context import Context, Fix, ShellChange, by_hand, together

_REASONS: dict[Objection, str] = {
    "per-user": "that line may mean something else to other users",
    "other-variables": "in a trial login the edit also changed {}",
    "wrong-value": "in a trial login the edit did not give the intended value",
    "new-error": "in a trial login the edit caused a new error message",
    "not-rehearsed": "the edit could not be tried in a login",
}
_MOST_NAMES = 5


def change_entry(context: Context, variable: str, entry: str, replacement: str | None = None) -> Fix:
    task = _task(context, variable, entry, replacement)
    origins = context.view.origins_of(variable, entry)
    if origins and all(origin.file and origin.assignment for origin in origins):
        edits = _reach(context, Goal(variable, entry, replacement), task)
    else:
        edits = _left_to_the_user(origins, task)
    in_running_shell = ShellChange(variable, entry, replacement)
    return edits + Fix(shell=(in_running_shell,))


def remove_culprit(context: Context, variable: str, entry: str, replacement: str | None = None) -> Fix:
    """An experiment has proved it. Where no line spells it out, as after `eval`, a later line may override it."""
    plain = change_entry(context, variable, entry, replacement)
    origins = context.view.origins_of(variable, entry)
    is_in_files = bool(origins) and all(origin.file for origin in origins)
    if not is_in_files or all(origin.assignment for origin in origins):
        return plain
    goal = Goal(variable, entry, replacement)
    rehearsal = _rehearsal_of(context.view, goal)
    if rehearsal is None:
        return plain + Fix(to_rehearse=(goal,))
    if not rehearsal.rewrites:
        return plain
    return _reach(context, goal, _task(context, variable, entry, replacement)) + Fix(shell=plain.shell)


def _task(context: Context, variable: str, entry: str, replacement: str | None) -> str:
    shown = entry or "the empty value"
    place = set_by(context, variable, entry)
    if replacement:
        return f"Replace {shown} by {replacement} in {variable}, set by {place}"
    return f"Remove {shown} from {variable}, set by {place}"


def set_variable(context: Context, variable: str, value: str, file: str) -> Fix:
    """Append a line to the start-up file `file`, for a variable that the login lacks."""
    goal = Goal(variable, None, value, context.file(file).location)
    (line,) = plain_edit(goal, ())
    task = f"Add `{line.replacement}` to {file}"
    rehearsal = _rehearsal_of(context.view, goal)
    if rehearsal and not rehearsal.rewrites:
        return _refusal(rehearsal, task)
    return context.change(file, _as_change(variable, line), task)


def is_overridden(context: Context, variable: str, entry: str) -> bool:
    """Whether the entry's own line has to stay, so that a later line would take it out again."""
    rehearsal = _rehearsal_of(context.view, Goal(variable, entry))
    if rehearsal is None:
        return False
    return any(rewrite.assignment is None for rewrite in rehearsal.rewrites)


def is_per_user(context: Context, variable: str, entry: str) -> bool:
    """Whether a shared line gives this entry to this user, and perhaps another to others."""
    rehearsal = _rehearsal_of(context.view, Goal(variable, entry))
    return rehearsal is not None and rehearsal.objection == "per-user"


def goals_of(steps: Iterable[Step], view: View) -> tuple[Goal, ...]:
    """What the plain edits among `steps` are meant to do. A deferred one is rehearsed when its turn comes."""
    goals: list[Goal] = []
    for change in (step.change for step in steps if not step.deferred):
        if isinstance(change, EditVariables):
            goals += _entry_goals(change, view)
        elif isinstance(change, EditList):
            goals += _export_goals(change)
    return tuple(dict.fromkeys(goals))


def _entry_goals(change: EditVariables, view: View) -> Iterator[Goal]:
    for edit in change.edits:
        place = (change.path, edit.assignment, edit.occurrence, edit.written)
        for origin in view.origins:
            if (origin.file, origin.assignment, origin.occurrence, origin.written) == place:
                yield Goal(origin.variable, origin.entry, edit.replacement)


def _export_goals(change: EditList) -> Iterator[Goal]:
    for line in change.add:
        if not line.startswith("export "):
            continue
        assignment = parse(line.removeprefix("export "))
        if assignment:
            word = shlex.split(assignment.text)[0]
            value = word.partition("=")[2]
            yield Goal(assignment.variable, None, value, change.path)


def _left_to_the_user(origins: tuple[Origin, ...], task: str) -> Fix:
    if any(origin.file and not origin.assignment for origin in origins):
        return by_hand(f"{task}; that line does not spell the entry out, so gpufix leaves it to you.")
    return by_hand(f"{task}.")


def _reach(context: Context, goal: Goal, task: str) -> Fix:
    """Without a rehearsal this is the plain edit. A live plan then has it rehearsed, and asks again."""
    rehearsal = _rehearsal_of(context.view, goal)
    if rehearsal and not rehearsal.rewrites:
        return _refusal(rehearsal, task)
    rewrites = rehearsal.rewrites if rehearsal else plain_edit(goal, context.view.origins)
    fixes = []
    for rewrite in rewrites:
        change = _as_change(goal.variable, rewrite)
        fixes.append(context.change(rewrite.file, change, task))
    return together(fixes)


def _rehearsal_of(view: View, goal: Goal) -> Rehearsal | None:
    return next((rehearsal for rehearsal in view.rehearsals if rehearsal.goal == goal), None)


def _as_change(variable: str, rewrite: Rewrite) -> Change:
    if rewrite.assignment is None:
        return EditList(rewrite.file, add=(rewrite.replacement or "",))
    return EditVariables(rewrite.file, (entry_edit(variable, rewrite),))


def _refusal(rehearsal: Rehearsal, task: str) -> Fix:
    names = ", ".join(rehearsal.disturbed[:_MOST_NAMES])
    if len(rehearsal.disturbed) > _MOST_NAMES:
        names += " and more"
    reason = _REASONS[rehearsal.objection or "not-rehearsed"].format(names)
    return by_hand(f"{task}; gpufix leaves it to you, because {reason}.")
