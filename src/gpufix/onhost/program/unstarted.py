"""A program that the command went to start, in vain. Its last lines only say where to look."""

from __future__ import annotations

import glob
import os
import re

from gpufix.model.program import Unstarted
from gpufix.model.program_run import ProgramRun
from gpufix.model.view import View
from gpufix.onhost.process import find_tool
from gpufix.onhost.program.loads import last_complaint
from gpufix.onhost.program.start import why_not_started

_NAME = r"([\w./+-]+)"
_OF_SHELLS_AND_MAKE = re.compile(
    rf"command not found: {_NAME}$"
    rf"|: {_NAME}: (?:(?:command )?not found$|cannot execute|Exec format error|\S+: bad interpreter)"
    rf"|^(?:g?make\S*|\S*env): ['\u2018]?{_NAME}['\u2019]?: (?:No such file|Command not found)"
)
_OF_PYTHON = re.compile(rf"(?:No such file or directory|Exec format error): '{_NAME}'$")
_IN_SUBPROCESS = "in _execute_child"  # Without this frame, Python's words may be about any file.
# PyTorch, DeepSpeed and CMake look for nvcc before they start it, and end with these words.
_NO_NVCC = re.compile(
    r"(Error|Exception): CUDA_HOME (environment variable is not set|does not exist)"
    r"|^ +(No CMAKE_CUDA_COMPILER could be found|(Failed to|Could not) find \W?nvcc)",
    re.MULTILINE,
)
_IN_A_HOME = (".local/bin", "bin", ".*/bin", "*/bin", "*/envs/*/bin", ".conda/envs/*/bin")
_ON_A_MACHINE = ("/usr/local/*/bin", "/opt/*/bin", "/usr/lib/wsl/lib", "/usr/local/sbin", "/usr/sbin")
_MOST_COPIES = 3


def find_unstarted(run: ProgramRun, view: View, home: str) -> Unstarted | None:
    name = "nvcc" if _NO_NVCC.search(run.last_words) else _named_by(run)
    if name is None or run.why_not_started:
        return None
    on_path = find_tool(name, view.variables.get("PATH", ""))
    path = os.path.normpath(os.path.join(run.directory, name)) if "/" in name else on_path
    if path and os.path.lexists(path):
        obstacle = why_not_started(path, run.directory)
        return Unstarted(path, obstacle) if obstacle else None
    return Unstarted(name, copies=_copies(os.path.basename(name), view, home))


def _named_by(run: ProgramRun) -> str | None:
    line = last_complaint(run.last_words)
    said = _OF_SHELLS_AND_MAKE.search(line)
    if said is None and _IN_SUBPROCESS in run.last_words:
        said = _OF_PYTHON.search(line)
    return next(filter(None, said.groups())) if said else None


def _copies(name: str, view: View, home: str) -> tuple[str, ...]:
    own = [view.python.prefix if view.python else None, view.toolkit.root if view.toolkit else None]
    patterns = [f"{glob.escape(prefix)}/bin" for prefix in own if prefix]
    patterns += [f"{glob.escape(home)}/{place}" for place in _IN_A_HOME]
    directories = [directory for pattern in (*patterns, *_ON_A_MACHINE) for directory in sorted(glob.glob(pattern))]
    by_file: dict[str, str] = {}
    for copy in filter(None, (find_tool(name, directory) for directory in directories)):
        by_file.setdefault(os.path.realpath(copy), copy)
    return tuple(by_file.values())[:_MOST_COPIES]
