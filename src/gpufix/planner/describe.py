"""A change in words and as a diff. Summaries go into the public journal, so they quote no file's text."""

from gpufix.edits.runtimes import RUNTIME
from gpufix.edits.startup import by_assignment, edited_word
from gpufix.model import steps
from gpufix.model.packages import Preview


def summary_of(change: steps.Change) -> str:
    match change:
        case steps.EditVariables():
            return f"Edit {', '.join(dict.fromkeys(edit.variable for edit in change.edits))} in {change.path}"
        case steps.EditList():
            return f"Edit {change.path}"
        case steps.WriteFile():
            return f"Write {change.path}"
        case steps.Symlink():
            return f"Link {change.path}"
        case steps.MoveAside():
            return f"Move {change.path} aside"
        case steps.RefreshCache():
            return "Rebuild the loader's cache"
        case steps.LoadModule():
            return f"Load the module {change.module}"
        case steps.MakeNode():
            return f"Make the device node {change.path}"
        case steps.SetNodeMode():
            return f"Set the mode of {change.path} to {change.mode:04o}"
        case steps.JoinGroup():
            return f"Add {change.member} to the group {change.group}"
        case steps.AddRepository():
            return f"Add the repository {change.repository.id} in {change.repository.path}"
        case steps.FetchKey():
            return f"Put the repository's key in {change.key.path}"
        case steps.RefreshIndex():
            return "Fetch the package lists, and then choose the packages"
        case steps.Transaction():
            return _transaction(change)
        case steps.BuildModules():
            return f"Build {', '.join(change.again) or 'the modules'} for kernel {change.kernel}"
        case steps.RebuildInitramfs():
            return f"Rebuild the initramfs of kernel {change.kernel}"
        case steps.StartService():
            return f"Enable and start {change.service}"
        case steps.ExcludePackages():
            return f"Exclude the Linux driver's packages in {change.path}"
        case steps.CreateEnvironment():
            return f"Make the conda environment {change.prefix}, with {change.tool}"
        case steps.AddRuntime():
            return f"Merge NVIDIA's runtime into {change.path}"
        case steps.GenerateCdi():
            return f"Generate {change.path} from the running driver"
        case steps.RestartService():
            return f"Restart {change.service} if it runs, which may stop its containers"


def _transaction(change: steps.Transaction) -> str:
    parts = [f"install {', '.join(want.name for want in change.install)}"] if change.install else []
    parts += [f"remove {', '.join(change.remove)}"] if change.remove else []
    parts += [
        f"add the empty package {placeholder.name}, so that the rest stays" for placeholder in change.placeholders
    ]
    parts = parts or ["finish configuring the packages, and set their holds"]
    text = "; ".join(parts + ([f"hold the {' and '.join(change.hold)} packages"] if change.hold else []))
    return text[0].upper() + text[1:]


def _packages(change: steps.Transaction, preview: Preview | None) -> list[str]:
    if preview is None:
        lines = [f"+ {want.name} {want.version or ''}".rstrip() for want in change.install]
        return [
            *(f"- {name}" for name in change.remove),
            *lines,
            "  (what these bring along is resolved on the machine)",
        ]
    lines = [f"- {x.name} {x.old}" for x in preview.changes if x.new is None]
    lines += [f"~ {x.name} {x.old} -> {x.new}" for x in preview.changes if x.old and x.new]
    lines += [f"+ {x.name} {x.new}" for x in preview.changes if x.old is None]
    if preview.download_bytes or preview.disk_bytes:
        lines.append(
            f"  {preview.download_bytes / 1e6:.1f} MB to download, {preview.disk_bytes / 1e6:.1f} MB more on disk"
        )
    if preview.unsaveable:
        lines.append(f"  No longer in any repository, so not restorable: {', '.join(preview.unsaveable)}")
    return lines


def diff_of(change: steps.Change, preview: Preview | None) -> tuple[str, ...]:
    match change:
        case steps.Transaction():
            return tuple(_packages(change, preview))
        case steps.AddRepository():
            key = change.repository.key
            return (
                *_marked("+", change.repository.content),
                *([f"  Its key must be {key.fingerprint}"] if key else []),
            )
        case steps.EditVariables():
            lines = []
            for edits in by_assignment(change.edits):
                lines += _marked("-", edits[0].assignment)
                lines += _marked("+", edited_word(edits[0].assignment, edits, change.path) or "")
            return tuple(lines)
        case steps.EditList():
            return (*(f"- {entry}" for entry in change.remove), *(f"+ {entry}" for entry in change.lead + change.add))
        case steps.WriteFile():
            return tuple(_marked("+", change.content))
        case steps.Symlink():
            return (f"+ -> {change.target}",)
        case steps.ExcludePackages():
            return (f"+ excludepkgs={','.join(change.patterns)}",)
        case steps.CreateEnvironment():
            return tuple(f"+ {package} (conda-forge)" for package in change.packages)
        case steps.AddRuntime():
            return (
                f"+ the runtime nvidia: {RUNTIME}",
                "  (every other setting stays, and so does the default runtime)",
            )
        case _:
            return ()


def _marked(mark: str, text: str) -> list[str]:
    return [f"{mark} {line}" for line in text.splitlines()]
