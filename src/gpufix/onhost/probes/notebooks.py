"""The other interpreters that conda and Jupyter know of, and the kernels that are running on old settings."""

from __future__ import annotations

import json
import os
import re
from typing import Iterator, Mapping

from gpufix.model.names import GPU_MASK, entries_of
from gpufix.model.python import KnownPython, Python
from gpufix.onhost.checks.child import GPU_LIBRARY
from gpufix.onhost.reading import environment_of, list_folder, read_text

_MOST_LISTED = 50
_FIXED_AT_START = ("LD_LIBRARY_PATH", "LD_PRELOAD", GPU_MASK)


def known_pythons(home: str, variables: Mapping[str, str], checked: Python | None) -> tuple[KnownPython, ...]:
    def is_checked(interpreter: str) -> bool:
        # Not its real path: every venv's link leads to the same file.
        folder = os.path.realpath(os.path.dirname(interpreter))
        return checked is not None and folder == os.path.realpath(os.path.dirname(checked.executable or "/"))

    conda = _conda_prefixes(home, variables.get("CONDA_PREFIX"))
    found = [("conda", os.path.basename(prefix), f"{prefix}/bin/python") for prefix in conda]
    found += _kernels(home, [*([checked.prefix] if checked and checked.prefix else []), *conda, "/usr/local", "/usr"])
    return tuple(KnownPython(*each, is_checked(each[2])) for each in dict.fromkeys(found))[:_MOST_LISTED]


def _conda_prefixes(home: str, active: str | None) -> list[str]:
    prefixes = [*filter(None, [active]), *read_text(f"{home}/.conda/environments.txt").splitlines()]
    bases = [f"{home}/.conda", *(prefix.partition("/envs/")[0] for prefix in prefixes)]
    prefixes += bases + [f"{base}/envs/{name}" for base in dict.fromkeys(bases) for name in list_folder(f"{base}/envs")]
    return [
        prefix
        for prefix in sorted(set(prefixes))
        if os.path.isdir(f"{prefix}/conda-meta") and os.path.isfile(f"{prefix}/bin/python")
    ]


def _kernels(home: str, prefixes: list[str]) -> Iterator[tuple[str, str, str]]:
    for prefix in (f"{home}/.local", *prefixes):
        folder = f"{prefix}/share/jupyter/kernels"
        for name in list_folder(folder):
            try:
                program = str(json.loads(read_text(f"{folder}/{name}/kernel.json"))["argv"][0])
            except (ValueError, LookupError, TypeError, RecursionError):
                continue
            if os.path.basename(program).startswith("python"):
                yield "kernel", name, program if os.path.isabs(program) else f"{prefix}/bin/{program}"


def stale_kernels(variables: Mapping[str, str]) -> tuple[str, ...]:
    """The subject's own. A process keeps the settings and the libraries that it started with."""
    found = []
    for pid in (name for name in list_folder("/proc") if name.isdigit()):
        try:
            is_own = os.stat(f"/proc/{pid}").st_uid == os.geteuid()
        except OSError:
            continue
        if is_own and re.search(r"\0-m\0ipykernel(_launcher)?\0", read_text(f"/proc/{pid}/cmdline")):
            reason = _why_stale(pid, variables)
            found += [f"pid {pid} {reason}"] if reason else []
    return tuple(found)


def _why_stale(pid: str, variables: Mapping[str, str]) -> str | None:
    replaced = re.search(rf"/({GPU_LIBRARY}[\d.]*) \(deleted\)$", read_text(f"/proc/{pid}/maps"), re.MULTILINE)
    if replaced:
        return f"has loaded a {replaced.group(1)} that has since been replaced"
    started = environment_of(pid)
    for name in _FIXED_AT_START:
        now = entries_of(name, variables[name]) if name in variables else []
        if name in started and set(entries_of(name, started[name])) - set(now):
            return f"has {name}={started[name]}, which a fresh login does not"
    return None
