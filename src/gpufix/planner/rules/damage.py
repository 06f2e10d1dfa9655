"""Is each library and each of nvcc's tools whole, and what its package or wheel recorded?"""

import shlex
from collections.abc import Iterator
from dataclasses import replace

from gpufix.knowledge.builds import restoration
from gpufix.model.program import Damage, DamagedFile
from gpufix.model.program_run import ProgramRun
from gpufix.model.python import Python
from gpufix.planner.advice.install_lines import unresolved_line
from gpufix.planner.advice.shell_commands import make_executable
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.environments import reinstall
from gpufix.planner.program import blamed_for_the_run, package_line

_FIRST = "Check that the disk has room, since a full one is the usual cause."
_HOW: dict[Damage, str] = {
    "unloadable": "is cut short or corrupt",
    "size": "is not the file that was installed",
    "content": "is not the file that was installed",
    "not-executable": "is not executable",
}


def damaged_files(context: Context) -> Iterator[Diagnosis]:
    by_owner: dict[object, list[DamagedFile]] = {}
    for file in context.view.damaged:
        by_owner.setdefault(file.wheel or file.package or file.path, []).append(file)
    for files in by_owner.values():
        yield _damaged(context, files)


def _damaged(context: Context, files: list[DamagedFile]) -> Diagnosis:
    first = files[0]
    summary = f"{first.path} {_HOW[first.damage]}"
    found = diagnose("file-damaged", summary, list(map(_described, files)), by_hand(_FIRST))
    if all(file.damage == "not-executable" for file in files):
        are_own = all(file.owner == context.snapshot.subject.name for file in files)
        line = make_executable([file.path for file in files], are_own=are_own)
        found = _advised(found, "nvcc has to start it. Run:", line)
    else:
        found = _restore(context, found, first)
    broken = tuple(dict.fromkeys(subject for file in files for subject in file.breaks))
    if broken:
        return found.amended(explains=broken)
    if _broke_the_run(context, files):
        return blamed_for_the_run(found)
    if first.damage == "unloadable" and first.wheel:
        return found
    return found.with_severity("warning")


def _broke_the_run(context: Context, files: list[DamagedFile]) -> bool:
    """People strip and patch libraries on purpose, so one that merely differs is blamed only for a crash."""
    program = context.view.program
    if program is None or not program.run.has_failed:
        return False
    run = program.run
    # A C++ backtrace names every library that it passes through.
    refusal = "\n".join(line for line in run.last_words.splitlines() if not line.startswith("frame #"))
    for file in files:
        if file.is_last_named or _stem(file.path) in refusal:
            return True
        if file.was_opened and file.damage == "unloadable":
            return True
        if file.was_opened and file.damage == "content" and (run.has_crashed or _is_rotten_gpu_code(file, run)):
            return True
    return False


def _is_rotten_gpu_code(file: DamagedFile, run: ProgramRun) -> bool:
    """Stripping and patching change a library's size, and damaged kernels fail with no crash."""
    is_for_the_gpu = any(_stem(library.path) == _stem(file.path) for library in run.libraries)
    return is_for_the_gpu and file.size == file.recorded_size


def _stem(path: str) -> str:
    return path.rpartition("/")[2].partition(".so")[0] + ".so"


def _described(file: DamagedFile) -> str:
    owner = file.package
    if file.wheel:
        owner = f"the wheel {file.wheel.name} {file.wheel.version}"
    if file.damage == "not-executable":
        return f"Nobody has the permission to execute {file.path}"
    if file.recorded_size not in (None, file.size):
        return f"{file.path} has {file.size} bytes, and {owner} recorded {file.recorded_size}"
    if file.damage == "content":
        return f"The checksum of {file.path} is not the one that {owner} recorded"
    return f"{file.path} has {file.size} bytes, and they are not a whole library or program"


def _restore(context: Context, found: Diagnosis, file: DamagedFile) -> Diagnosis:
    python = context.view.python
    if file.wheel and python and file.site in python.path:
        finding = found.finding
        need = restoration(python, [file.wheel], file.wheel)
        return reinstall(context, finding.code, finding.summary, [*finding.evidence, _FIRST], need, finding.severity)
    if file.wheel:
        line = unresolved_line(restoration(Python("python3", ""), [file.wheel], file.wheel))
        return _advised(found, f"{_FIRST} Then, in the environment that has {shlex.quote(file.site or '')}:", line)
    if file.package:
        line_or_none = package_line(context, "reinstall", [file.package])
        return _advised(found, f"{_FIRST} Then reinstall {file.package}.", line_or_none)
    return _advised(found, f"{_FIRST} Then copy, build or install {file.path} again; no package owns it.")


def _advised(found: Diagnosis, advice: str, command: str | None = None) -> Diagnosis:
    return Diagnosis(replace(found.finding, action=advice, command=command), by_hand(advice))


RULES: Rules = {"always": (damaged_files,)}
