"""Takes an entry out of a variable, or replaces it, where a start-up file sets it."""

from gpufix.model.steps import EditVariables, EntryEdit
from gpufix.model.view import Origin
from gpufix.planner.context import Context, Fix, ShellChange, by_hand, together
from gpufix.planner.evidence import set_by


def change_entry(context: Context, variable: str, entry: str, replacement: str | None = None) -> Fix:
    shown = entry or "the empty value"
    task = f"Replace {shown} by {replacement} in {variable}" if replacement else f"Remove {shown} from {variable}"
    task += f", set by {set_by(context, variable, entry)}"
    origins = context.view.origins_of(variable, entry)
    edits = (
        together(_edit(context, origin, replacement, task) for origin in origins) if origins else by_hand(f"{task}.")
    )
    return edits + Fix(shell=(ShellChange(variable, entry, replacement),))


def _edit(context: Context, origin: Origin, replacement: str | None, task: str) -> Fix:
    if origin.file is None:
        return by_hand(f"{task}.")
    if origin.assignment is None:
        return by_hand(f"{task}; that line does not spell the entry out, so gpufix leaves it to you.")
    edit = EntryEdit(origin.variable, origin.assignment, origin.occurrence, origin.written, replacement)
    return context.change(origin.file, EditVariables(origin.file, (edit,)), task)
