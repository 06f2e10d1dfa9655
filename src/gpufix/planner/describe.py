"""The summaries and diffs that are too long for a row of the table of step kinds."""

from gpufix.edits.runtimes import RUNTIME
from gpufix.edits.startup import by_assignment, edited_word
from gpufix.model import steps
from gpufix.model.transactions import Preview


def variables_summary(change: steps.EditVariables) -> str:
    variables = dict.fromkeys(edit.variable for edit in change.edits)
    return f"Edit {', '.join(variables)} in {change.path}"


def build_summary(change: steps.BuildModules) -> str:
    modules = ", ".join(change.again) or "the modules"
    return f"Build {modules} for kernel {change.kernel}"


def transaction_summary(change: steps.Transaction) -> str:
    parts = []
    if change.install:
        names = [want.name for want in change.install]
        parts.append(f"install {', '.join(names)}")
    if change.remove:
        parts.append(f"remove {', '.join(change.remove)}")
    for placeholder in change.placeholders:
        parts.append(f"add the empty package {placeholder.name}, so that the rest stays")
    if not parts:
        parts.append("finish configuring the packages, and set their holds")
    if change.hold:
        parts.append(f"hold the {' and '.join(change.hold)} packages")

    text = "; ".join(parts)
    return text[0].upper() + text[1:]


def no_diff(change: steps.Change, preview: Preview | None) -> list[str]:
    return []


def file_diff(change: steps.WriteFile, preview: Preview | None) -> list[str]:
    return _marked("+", change.content)


def list_diff(change: steps.EditList, preview: Preview | None) -> list[str]:
    removed = [f"- {entry}" for entry in change.remove]
    added = [f"+ {entry}" for entry in change.lead + change.add]
    return removed + added


def variables_diff(change: steps.EditVariables, preview: Preview | None) -> list[str]:
    lines = []
    for edits in by_assignment(change.edits):
        old = edits[0].assignment
        new = edited_word(old, edits, change.path)
        lines += _marked("-", old)
        lines += _marked("+", new or "")
    return lines


def repository_diff(change: steps.AddRepository, preview: Preview | None) -> list[str]:
    repository = change.repository
    lines = _marked("+", repository.content)
    if repository.key:
        lines.append(f"  Its key must be {repository.key.fingerprint}")
    return lines


def runtime_diff(change: steps.AddRuntime, preview: Preview | None) -> list[str]:
    return [
        f"+ the runtime nvidia: {RUNTIME}",
        "  (every other setting stays, and so does the default runtime)",
    ]


def transaction_diff(change: steps.Transaction, preview: Preview | None) -> list[str]:
    if preview is not None:
        return _simulated(preview)

    lines = [f"- {name}" for name in change.remove]
    for want in change.install:
        if want.version:
            lines.append(f"+ {want.name} {want.version}")
        else:
            lines.append(f"+ {want.name}")
    lines.append("  (what these bring along is resolved on the machine)")
    return lines


def _simulated(preview: Preview) -> list[str]:
    removed = []
    replaced = []
    added = []
    for package in preview.changes:
        if package.new is None:
            removed.append(f"- {package.name} {package.old}")
        elif package.old is None:
            added.append(f"+ {package.name} {package.new}")
        else:
            replaced.append(f"~ {package.name} {package.old} -> {package.new}")

    lines = removed + replaced + added
    if preview.download_bytes or preview.disk_bytes:
        download = preview.download_bytes / 1e6
        disk = preview.disk_bytes / 1e6
        lines.append(f"  {download:.1f} MB to download, {disk:.1f} MB more on disk")
    if preview.unsaveable:
        lines.append(f"  No longer in any repository, so not restorable: {', '.join(preview.unsaveable)}")
    return lines


def _marked(mark: str, text: str) -> list[str]:
    return [f"{mark} {line}" for line in text.splitlines()]


def limit_diff(change: steps.LimitUpgrades, preview: Preview | None) -> list[str]:
    if change.series is None:
        return ["- excludepkgs: the later drivers that gpufix had excluded"]
    return [f"+ excludepkgs: drivers later than {change.series}"]
