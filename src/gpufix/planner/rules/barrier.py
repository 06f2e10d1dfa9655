"""Did a file, a directory or a disk refuse the program?"""

import shlex
from collections.abc import Iterator

from gpufix.model.program import Barrier, BarrierKind
from gpufix.planner.advice.shell_commands import make_executable
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.program import blamed_for_the_run, is_cured_by_a_setting

_SUMMARIES: dict[BarrierKind, str] = {
    "no-entry": "{user} may not enter {path}",
    "no-reading": "{user} may not read {path}",
    "no-writing": "{user} may not write to {path}",
    "no-running": "{user} may not execute {path}",
    "noexec": "{path} is on a disk that is mounted noexec",
    "read-only": "The disk at {path} is mounted read-only",
    "full": "The disk at {path} is full",
    "no-inodes": "The disk at {path} cannot hold any more files",
}
_PERMISSIONS: dict[BarrierKind, str] = {"no-entry": "x", "no-reading": "r", "no-writing": "w", "no-running": "x"}
_OF_A_DISK: dict[BarrierKind, str] = {
    "noexec": "Install it on another disk, or ask the administrator to allow programs on this one.",
    "read-only": "Have the command write elsewhere. If this disk should be writable, sudo dmesg may say why it is not.",
    "full": "Make room there, or have the command write to another disk.",
    "no-inodes": "Remove files that you do not need, or have the command write to another disk.",
}


def refused(context: Context) -> Iterator[Diagnosis]:
    view = context.view
    barrier = view.program.barrier if view.program else None
    if barrier is None or is_cured_by_a_setting(view):
        return
    if any(file.path == barrier.path and file.breaks for file in view.damaged):
        return  # That finding names all such files at once.
    user = context.snapshot.subject.name
    summary = _SUMMARIES[barrier.kind].format(user=user, path=barrier.path)
    if barrier.to_create:
        summary += f", where the command wants {barrier.to_create}"
    evidence = ["The command gave up with the system's error for that"]
    if barrier.owner:
        evidence.append(f"{barrier.path} belongs to {barrier.owner}, and has mode {barrier.mode:04o}")
    advice, command = _advice(barrier, user)
    code = "cannot-start" if barrier.kind in ("no-running", "noexec") else "bad-directory"
    found = diagnose(code, summary, evidence, by_hand(advice))
    yield blamed_for_the_run(found.amended(command=command))


def _advice(barrier: Barrier, user: str) -> tuple[str, str | None]:
    if barrier.kind in _OF_A_DISK:
        return _OF_A_DISK[barrier.kind], None
    permission = _PERMISSIONS[barrier.kind]
    if barrier.owner == user:
        line = ["chmod", f"u+{permission}", barrier.path]
        return "It is yours. Unless you closed it on purpose, run:", shlex.join(line)
    if barrier.kind == "no-running":
        return "Have its owner make it executable:", make_executable([barrier.path], are_own=False)
    if barrier.left_by_root:
        line = ["sudo", "chown", "-R", f"{user}:", barrier.left_by_root]
        return "A run under sudo or in a container leaves such files in a home. To take them back:", shlex.join(line)
    return f"Have the command use a place that is open to {user}, or ask {barrier.owner} for access.", None


RULES: Rules = {"always": (refused,)}
