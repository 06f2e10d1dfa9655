"""Whether a Python's libraries are whole, and whether a run-time compiler would find its tools."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import TYPE_CHECKING

from gpufix.model.python import BuildTools, Python
from gpufix.model.view import View
from gpufix.onhost.probes.distributions import installed_in, size_of
from gpufix.onhost.probes.elf import read_elf
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.process import find_tool
from gpufix.onhost.reading import mapped, real_path

if TYPE_CHECKING:
    from gpufix.model.program import DamagedFile


def with_soundness(view: View, shell: Shell) -> View:
    python = view.python
    if python is None or python.trouble:
        return view
    return replace(view, damaged=tuple(_cut_short_in(python)), build_tools=probe_build_tools(shell, python))


def _cut_short_in(python: Python) -> list[DamagedFile]:
    """It compares sizes, so a sound environment costs next to nothing."""
    damaged = []
    for installed in installed_in(python.path).values():
        for path, recorded in installed.libraries().items():
            size = size_of(path)
            if size is None or recorded in (None, size) or not is_unloadable(path):
                continue
            from gpufix.model.program import DamagedFile

            wheel = installed.distribution
            damaged.append(DamagedFile(real_path(path), "unloadable", size, recorded, wheel, installed.site))
    return damaged


def is_unloadable(path: str) -> bool:
    if read_elf(path).state not in ("empty", "corrupt"):
        return False
    # A development package's libx.so may be a script for the linker, which programs try and pass over.
    with mapped(path) as data:
        return re.search(rb"\b(GROUP|INPUT) ?\(", data[:1000]) is None


def probe_build_tools(shell: Shell, python: Python | None) -> BuildTools:
    header = _header_of(python) if python else None
    return BuildTools(
        compiler=_compiler(shell, "CC", ("gcc", "clang")),
        cxx_compiler=_compiler(shell, "CXX", ("g++", "clang++")),
        header=header,
        has_header=header is None or os.path.isfile(header),
    )


def _compiler(shell: Shell, variable: str, usual: tuple[str, ...]) -> str | None:
    """One that the variable names wrongly is a bad variable, and no missing tool."""
    for name in (*shell.variables.get(variable, "").split()[:1], *usual):
        if os.path.isabs(name) and os.path.isfile(name):
            return name
        found = find_tool(name, shell.variables.get("PATH", ""))
        if found:
            return found
    return None


def _header_of(python: Python) -> str | None:
    """It is beside the standard library, which a virtual environment shares with its base."""
    for directory in python.path:
        if os.path.isfile(f"{directory}/os.py"):
            library, name = os.path.split(directory)
            return os.path.join(os.path.dirname(library), "include", name, "Python.h")
    return None
