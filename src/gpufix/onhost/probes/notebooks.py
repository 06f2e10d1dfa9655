"""The other interpreters that conda and Jupyter know of, and the kernels that are running on old settings."""

from __future__ import annotations

import json
import os
import re
from typing import Iterator, Mapping

from gpufix.model.names import GPU_MASK, entries_of
from gpufix.model.python import KnownPython, Python
from gpufix.onhost.reading import can_be_a_path, environment_of, list_folder, read_text

_MOST_LISTED = 50
_FIXED_AT_START = ("LD_LIBRARY_PATH", "LD_PRELOAD", GPU_MASK)


def known_pythons(home: str, variables: Mapping[str, str], checked: Python | None) -> tuple[KnownPython, ...]:
    conda_prefixes = _conda_prefixes(home, variables.get("CONDA_PREFIX"))
    found = []
    for prefix in conda_prefixes:
        found.append(("conda", os.path.basename(prefix), f"{prefix}/bin/python"))
    kernel_prefixes = [*conda_prefixes, "/usr/local", "/usr"]
    if checked and checked.prefix:
        kernel_prefixes.insert(0, checked.prefix)
    found += _kernels(home, kernel_prefixes)

    known = []
    for source, name, interpreter in dict.fromkeys(found):
        known.append(KnownPython(source, name, interpreter, _is_same(interpreter, checked)))
    return tuple(known[:_MOST_LISTED])


def _is_same(interpreter: str, checked: Python | None) -> bool:
    if checked is None:
        return False
    # Not the programs' real paths: every venv's link leads to the same file.
    own = os.path.dirname(interpreter)
    other = os.path.dirname(checked.executable or "/")
    return os.path.realpath(own) == os.path.realpath(other)


def _conda_prefixes(home: str, active: str | None) -> list[str]:
    prefixes = set(read_text(f"{home}/.conda/environments.txt").splitlines())
    if active:
        prefixes.add(active)
    bases = {prefix.partition("/envs/")[0] for prefix in prefixes}
    bases.add(f"{home}/.conda")
    for base in bases:
        prefixes.add(base)
        for name in list_folder(f"{base}/envs"):
            prefixes.add(f"{base}/envs/{name}")
    return sorted(filter(_is_conda_with_python, prefixes))


def _is_conda_with_python(prefix: str) -> bool:
    return os.path.isdir(f"{prefix}/conda-meta") and os.path.isfile(f"{prefix}/bin/python")


def _kernels(home: str, prefixes: list[str]) -> Iterator[tuple[str, str, str]]:
    for prefix in (f"{home}/.local", *prefixes):
        directory = f"{prefix}/share/jupyter/kernels"
        for name in list_folder(directory):
            program = _program_of(f"{directory}/{name}/kernel.json")
            if not (can_be_a_path(program) and os.path.basename(program).startswith("python")):
                continue
            if not os.path.isabs(program):
                program = f"{prefix}/bin/{program}"
            yield "kernel", name, program


def _program_of(kernel_spec: str) -> str:
    try:
        spec = json.loads(read_text(kernel_spec))
        return str(spec["argv"][0])
    except (ValueError, LookupError, TypeError, RecursionError):
        return ""


def stale_kernels(variables: Mapping[str, str]) -> tuple[str, ...]:
    """The subject's own. A process keeps the settings and the libraries that it started with."""
    found = []
    for pid in list_folder("/proc"):
        if not (pid.isdigit() and _is_own_kernel(pid)):
            continue
        reason = _why_stale(pid, variables)
        if reason:
            found.append(f"pid {pid} {reason}")
    return tuple(found)


def _is_own_kernel(pid: str) -> bool:
    try:
        owner = os.stat(f"/proc/{pid}").st_uid
    except OSError:
        return False
    if owner != os.geteuid():
        return False
    command = read_text(f"/proc/{pid}/cmdline")
    return re.search(r"\0-m\0ipykernel(_launcher)?\0", command) is not None


def _why_stale(pid: str, variables: Mapping[str, str]) -> str | None:
    from gpufix.onhost.checks.child import GPU_LIBRARY

    maps = read_text(f"/proc/{pid}/maps")
    replaced = re.search(rf"/({GPU_LIBRARY}[\d.]*) \(deleted\)$", maps, re.MULTILINE)
    if replaced:
        return f"has loaded a {replaced.group(1)} that has since been replaced"
    started = environment_of(pid)
    for name in _FIXED_AT_START:
        if name not in started:
            continue
        outdated = set(entries_of(name, started[name]))
        if name in variables:
            outdated -= set(entries_of(name, variables[name]))
        if outdated:
            return f"has {name}={started[name]}, which a fresh login does not"
    return None
