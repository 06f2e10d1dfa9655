"""Which Python is meant, and what it says of itself. It is asked for its path only, and never as root if a user's."""

from __future__ import annotations

import glob
import os
from dataclasses import replace
from typing import Mapping

from gpufix.model.errors import InputError
from gpufix.model.names import entries_of
from gpufix.model.probe import Probe
from gpufix.model.python import BY_DEFAULT, Python
from gpufix.onhost.accounts import Account
from gpufix.onhost.boot import FRAME
from gpufix.onhost.probes.projects import project_python, with_management
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.process import find_tool, run

_DEADLINE = 20
# Without json, which takes as long to load as Python to start, and which the user's path may replace.
_QUESTION = f"""import os, sys
answer = [sys.executable or '', '%d.%d.%d' % sys.version_info[:3], sys.prefix] + sys.path[1:]
encode = getattr(os, 'fsencode', str)
os.write(1, b'{FRAME}' + b'\\0'.join(map(encode, answer)) + b'{FRAME}')
"""


def choose_python(request: Probe, variables: Mapping[str, str], subject: Account) -> Python | None:
    if request.python is not None:
        start = request.folder or subject.home
        return Python(_named(request.python, start, variables, subject), "--python")
    path = entries_of("PATH", variables.get("PATH", ""))

    def place_on_path(variable: str) -> int:
        directory = f"{variables[variable]}/bin"
        if directory in path:
            return path.index(directory)
        return len(path)

    active = [name for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if variables.get(name)]
    # With one environment inside another, the user gets the one that is first on PATH.
    for variable in sorted(active, key=place_on_path):
        interpreter = python_in(f"{variables[variable]}/bin")
        if interpreter:
            return Python(interpreter, variable)
    if request.python_of_login:
        return _default_python(path)
    return project_python(request.folder, subject) or _default_python(path)


def _default_python(path: list[str]) -> Python | None:
    absolute = ":".join(filter(os.path.isabs, path))
    interpreter = find_tool("python3", absolute) if absolute else None
    return Python(interpreter, BY_DEFAULT) if interpreter else None


def python_in(folder: str) -> str | None:
    for name in ("python", "python3"):
        path = os.path.join(folder, name)
        if os.path.isabs(path) and os.path.isfile(path):
            return path
    return None


def _named(name: str, start: str, variables: Mapping[str, str], subject: Account) -> str:
    # An environment is often called env, as a program on PATH is.
    if "/" not in name and not os.path.isfile(os.path.join(start, name, "pyvenv.cfg")):
        on_path = find_tool(name, variables.get("PATH", ""))
        if on_path:
            return on_path
    expanded = name
    if name.startswith("~/"):
        expanded = subject.home + name[1:]
    path = os.path.normpath(os.path.join(start, expanded))
    in_environment = python_in(f"{path}/bin")
    if in_environment:
        return in_environment
    if os.path.isfile(path) and os.access(path, os.X_OK):
        return path
    raise InputError(f"--python {name}: {subject.name} finds no interpreter or environment of that name")


def code_places(python: Python, shell: Shell) -> list[str]:
    """Where the interpreter takes code from, as far as is known yet. A .pth file runs before any script does."""
    prefixes = {f"{shell.subject.home}/.local"}
    for program in (python.interpreter, os.path.realpath(python.interpreter)):
        bin_directory = os.path.dirname(program)
        prefixes.add(os.path.dirname(bin_directory))
    sites = []
    for prefix in prefixes:
        sites += glob.glob(f"{glob.escape(prefix)}/lib*/python3*/*-packages")
    hooks = []
    for prefix in prefixes:
        hooks += glob.glob(f"{glob.escape(prefix)}/pyvenv.cfg")  # It says where the standard library is.
    for site in sites:
        hooks += glob.glob(f"{glob.escape(site)}/*.pth")
    entries = entries_of("PYTHONPATH", shell.variables.get("PYTHONPATH", ""))
    named = [entry for entry in entries if entry]
    packages = [f"{each.site}/{each.module}" for each in python.frameworks]
    return [python.interpreter, *sites, *hooks, *named, *python.path, *packages]


def python_env(shell: Shell) -> dict[str, str]:
    return {**shell.child_env(), "PYTHONUSERBASE": f"{shell.subject.home}/.local"}


def ask(python: Python, shell: Shell) -> Python:
    if python.trouble:
        return python
    account = shell.account(code_places(python, shell))
    env = python_env(shell)
    env["HOME"] = (account or shell.subject).home
    argv = [python.interpreter, "-B", "-c", _QUESTION]
    finished = run(argv, env=env, account=account, deadline=_DEADLINE)
    for part in finished.out.split(FRAME)[1:-1]:  # A wrapper or a .pth file may print what it likes around it.
        words = part.split("\0")
        if len(words) < 3:
            continue
        executable, version, prefix, *path = words
        directories = tuple(entry for entry in path if os.path.isabs(entry) and os.path.isdir(entry))
        answered = replace(python, executable=executable, version=version, prefix=prefix, path=directories)
        return with_management(answered)

    trouble = f"it {finished.ending(_DEADLINE)}"
    if account:
        trouble += f" as {account.name}"
    last_line = finished.err.strip().rpartition("\n")[2]
    last_words = last_line[:300] or "it is no Python"
    return Python(python.interpreter, python.chosen_by, f"{trouble}: {last_words}")
