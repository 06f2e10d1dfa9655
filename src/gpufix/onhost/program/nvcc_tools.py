"""The programs that nvcc starts. One that is empty ends well under sh, so the error comes from the next."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpufix.model.experiment import COMMAND
from gpufix.model.program import Damage, DamagedFile
from gpufix.model.program_run import ProgramRun
from gpufix.model.view import View
from gpufix.onhost.accounts import account_of
from gpufix.onhost.binaries import elf
from gpufix.onhost.binaries.bounds import Malformed
from gpufix.onhost.program.damage import with_its_owner
from gpufix.onhost.program.loads import final_complaints
from gpufix.onhost.reading import mapped, real_path

_TOOLS = ("bin/cudafe++", "nvvm/bin/cicc", "bin/ptxas", "bin/fatbinary", "bin/nvlink")
# A tool, the files that they hand on, or how one dies that is cut short.
_SIGNS = re.compile(r"cudafe|cicc|ptxas|fatbin|nvlink|tmpxft|Bus error|Segmentation fault")


def tools_that_broke(run: ProgramRun) -> list[DamagedFile]:
    """A program may ask nvcc for its release and then fail over something else, so its last lines must agree."""
    if not any(map(_SIGNS.search, final_complaints(run.last_words))):
        return []
    compilers = [path for path in run.executables if os.path.basename(path) == "nvcc"]
    return [file for nvcc in compilers for file in _damaged_tools(nvcc, COMMAND)]


def with_damaged_tools(view: View) -> View:
    """Where the nvcc check failed."""
    if view.outcome("nvcc") != "failed" or not (view.toolkit and view.toolkit.nvcc):
        return view
    damaged = {file.path: file for file in view.damaged}
    for file in _damaged_tools(view.toolkit.nvcc, "nvcc"):
        known = damaged.get(file.path)
        damaged[file.path] = replace(file, breaks=file.breaks + known.breaks) if known else file
    return replace(view, damaged=tuple(damaged.values()))


def _damaged_tools(nvcc: str, subject: str) -> list[DamagedFile]:
    """Distributions keep some of them elsewhere, so one that is absent proves nothing."""
    root = os.path.dirname(os.path.dirname(real_path(nvcc)))
    damaged = []
    for tool in _TOOLS:
        path = real_path(f"{root}/{tool}")
        damage = _damage_of(path)
        if damage:
            owner = account_of(os.stat(path).st_uid).name
            damaged.append(replace(with_its_owner(path, damage), breaks=(subject,), owner=owner))
    return damaged


def _damage_of(path: str) -> Damage | None:
    try:
        with mapped(path) as data:
            if not len(data):
                return "unloadable"
            if data[:4] == elf.MAGIC:  # A site may have put a script in its place.
                elf.Dynamic(data)
    except Malformed:
        return "unloadable"
    except OSError:
        return None
    return None if os.stat(path).st_mode & 0o111 else "not-executable"
