"""One fresh login shell, traced for the file and line that set each variable.

A DEBUG trap reports the allow-listed variables whenever one changes. Unlike `set -x` it never prints a command, so
the secrets in start-up files stay inside the shell.
"""

from __future__ import annotations

import os
import re
import shlex
from typing import Mapping, NamedTuple

from gpufix.model.errors import InputError
from gpufix.model.names import VARIABLES
from gpufix.onhost.accounts import Account
from gpufix.onhost.probes.origins import Change, Place
from gpufix.onhost.probes.pam import pam_changes
from gpufix.onhost.process import find_tool, run

_DEADLINE, _ACTIVATION_DEADLINE = 10, 30
_CLEAN_PATH = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
_RECORD, _END = "\x1egpufix", "\x1eend-of-login"
_ACTIVATING = f"{_RECORD}\0activating\0"
_VALUES = " ".join(f'"${{{name}+=}}${{{name}-}}"' for name in VARIABLES)
_STATE = "|".join(f"${{{name}-~}}" for name in VARIABLES)

# The arguments are an Activation. A conda environment's activate.d and a venv's script are replayed.
_TRACE = f"""
exec {{__gf_out}}>&1 >/dev/null 2>&1
__gf_conda=$1 __gf_venv=$2 __gf_command=$3 __gf_folder=$4; set --
__gf_report() {{ __gf_seen="{_STATE}"; printf '%s\\0' '{_RECORD}' "${{__gf_at-}}" {_VALUES} >&$__gf_out; }}
__gf_report
@TRAP@
@FILES@
if [ -n "$__gf_conda" ] && [ "${{CONDA_PREFIX-}}" != "$__gf_conda" ]; then
  export CONDA_PREFIX="$__gf_conda" PATH="$__gf_conda/bin:$PATH"
  for __gf_file in "$__gf_conda"/etc/conda/activate.d/*.sh@GLOB@; do [ -r "$__gf_file" ] && . "$__gf_file"; done
fi
if [ -n "$__gf_venv" ] && [ "${{VIRTUAL_ENV-}}" != "$__gf_venv" ] && [ -r "$__gf_venv/bin/activate" ]; then
  . "$__gf_venv/bin/activate"
fi
if [ -n "$__gf_command" ]; then
  builtin cd "${{__gf_folder:-.}}"
  printf '%s\\0' '{_RECORD}' activating >&$__gf_out
  eval "$__gf_command" 2>&$__gf_out || exit
fi
printf '%s\\0' '{_RECORD}' exported >&$__gf_out; /usr/bin/env -0 >&$__gf_out; printf '{_END}' >&$__gf_out
"""
_BASH_TRAP = (
    f"""set -T; trap '[[ $BASH_SUBSHELL != 0 || "{_STATE}" == "$__gf_seen" ]] || __gf_report; """
    """[[ ${BASH_SOURCE-} != "$HOME/.bashrc" ]] || __gf_read_rc=1; """
    """printf -v __gf_at "%s\\037" "${FUNCNAME[*]-}" "$LINENO ${BASH_LINENO[*]-}" "${BASH_SOURCE[@]-}"' DEBUG"""
)
_BASH_FILES = """
[ -r /etc/profile ] && . /etc/profile
for __gf_file in ~/.bash_profile ~/.bash_login ~/.profile; do [ -r "$__gf_file" ] && { . "$__gf_file"; break; }; done
[[ $- == *i* && -z ${__gf_read_rc-} && -r ~/.bashrc ]] && . ~/.bashrc
"""
_SH_FILES = "unset BASH BASH_VERSION; [ -r /etc/profile ] && . /etc/profile; [ -r ~/.profile ] && . ~/.profile"
_ZSH_TRAP = (
    f"""TRAPDEBUG() {{ [[ $ZSH_SUBSHELL != 0 || "{_STATE}" == "$__gf_seen" ]] || __gf_report; """
    """__gf_at=$'\\037'"${funcfiletrace[1]##*:}"$'\\037'"${funcfiletrace[1]%:*}"; return 0; }"""
)
_ZSH_FILES = """
for __gf_name in zshenv zprofile zshrc zlogin; do
  for __gf_file in /etc/$__gf_name /etc/zsh/$__gf_name; do [ -r $__gf_file ] && . $__gf_file; done
  [ -r "${ZDOTDIR:-$HOME}/.$__gf_name" ] && . "${ZDOTDIR:-$HOME}/.$__gf_name"
done
"""


class Login(NamedTuple):
    variables: dict[str, str]
    changes: list[Change]
    trouble: str | None


class Activation(NamedTuple):
    """What follows the start-up files."""

    conda: str = ""
    venv: str = ""
    command: str = ""  # from --activate
    folder: str = ""  # where that runs


def trace_login(account: Account, inherited: Mapping[str, str], activation: Activation) -> Login:
    changes = pam_changes({"PATH": _CLEAN_PATH, **inherited}, account.home)
    env = {
        **changes[-1].after,
        "HOME": account.home,
        "USER": account.name,
        "LOGNAME": account.name,
        "SHELL": account.shell,
        "TERM": "dumb",
        "HISTFILE": "/dev/null",
    }
    home = account.home if os.access(account.home, os.X_OK) else "/"
    trouble, deadline = None, _ACTIVATION_DEADLINE if activation.command else _DEADLINE
    # A start-up file that execs another program or waits for input usually does so only in an interactive shell.
    for interactive in (["-i"], []):
        argv = _command(account.shell, interactive, activation)
        finished = run(argv, env=env, cwd=home, deadline=deadline, until=_END.encode())
        traced, exported = _read_trace(finished.out, activation.folder or home)
        if exported is not None:
            return Login(exported, changes + traced, trouble)
        trouble = f"the login shell of {account.name} did not reach its prompt: it {finished.ending(deadline)}"
        if _ACTIVATING in finished.out:
            break
    if activation.command:
        said = "".join(record.rpartition("\0")[2] for record in finished.out.partition(_ACTIVATING)[2].split(_RECORD))
        reason = " ".join((said or finished.err).split())[-300:] or f"the shell {finished.ending(deadline)}"
        raise InputError(f"--activate {activation.command!r} failed: {reason}")
    changes += traced
    return Login(dict(changes[-1].after), changes, trouble)


def _command(shell: str, interactive: list[str], activation: Activation) -> list[str]:
    name = os.path.basename(shell)
    bash = shell if name == "bash" else find_tool("bash")
    if name == "zsh":
        script = _TRACE.replace("@TRAP@", _ZSH_TRAP).replace("@FILES@", _ZSH_FILES).replace("@GLOB@", "(N)")
        return [shell, "-f", "-l", *interactive, "-c", script, "zsh", *activation]
    if bash and name not in ("fish", "csh", "tcsh"):
        files = _SH_FILES if name in ("sh", "dash", "ash", "ksh") else _BASH_FILES
        script = _TRACE.replace("@TRAP@", _BASH_TRAP).replace("@FILES@", files).replace("@GLOB@", "")
        return [bash, "--noprofile", "--norc", "-l", *interactive, "-c", script, "bash", *activation]
    # These cannot be traced, so only their result is read.
    script = f"printf '%s\\000' '{_RECORD}' exported; /usr/bin/env -0; printf '{_END}'"
    if activation.command:
        script = f"cd {shlex.quote(activation.folder or '.')}\n{activation.command} || exit 1\n{script}"
    return [shell, *([] if name.endswith("csh") else ["-l"]), "-c", script]


def _read_trace(output: str, folder: str) -> tuple[list[Change], dict[str, str] | None]:
    changes: list[Change] = []
    before: dict[str, str] | None = None
    otherwise = None
    for record in output.split(_RECORD + "\0")[1:]:
        where, *fields = record.split("\0")
        if where == "exported" and record.endswith(_END):
            pairs = (field.partition("=") for field in fields)
            return changes, {name: value for name, _, value in pairs if name in VARIABLES}
        if where == "activating":
            otherwise = Place("--activate", 1)
        elif len(fields) == len(VARIABLES) + 1:
            after = {name: field[1:] for name, field in zip(VARIABLES, fields) if field}
            if before is not None:
                changes.append(Change(_place(where, folder, otherwise), before, after))
            before = after
    return changes, None


def _place(where: str, folder: str, otherwise: Place | None) -> Place | None:
    """From the call stack: function names, line numbers, then one file per frame."""
    functions, _, rest = where.partition("\x1f")
    numbers, *files = rest.split("\x1f")
    names = functions.split() or ["source"]  # Outside any function, bash names no frames.
    files = [os.path.join(folder, file) for file in files]  # --activate may name one relatively.
    frames = list(zip(names, files, map(int, re.findall(r"\d+", numbers))))
    if not frames or not os.path.isfile(frames[0][1]):
        return otherwise
    caller = next((Place(file, line) for function, file, line in frames if function == "source"), otherwise)
    return Place(frames[0][1], frames[0][2], caller if frames[0][0] != "source" else None)
