"""A change as a shell command, for a Containerfile or to paste."""

import posixpath
import re
import shlex
from collections.abc import Iterable

from gpufix.edits.startup import by_assignment, edited_word
from gpufix.model import steps


def as_shell(change: steps.Change) -> str | None:
    """None for a kind of change that takes gpufix itself."""
    match change:
        case steps.RefreshCache():
            return "ldconfig"
        case steps.MoveAside():
            return shlex.join(["rm", "-f", change.path])
        case steps.Symlink():
            link = shlex.join(["ln", "-sfn", change.target, change.path])
            return f"{_make_parent(change.path)} && {link}"
        case steps.WriteFile():
            lines = change.content.splitlines()
            write = f"{_print(lines)} >{shlex.quote(change.path)}"
            return f"{_make_parent(change.path)} && {write}"
        case steps.EditList():
            return " && ".join(_list_edits(change))
        case steps.EditVariables():
            return " && ".join(_variable_edits(change))
    return None


def _list_edits(change: steps.EditList) -> list[str]:
    path = shlex.quote(change.path)
    commands = []
    for entry in change.remove:
        script = rf"s%(^|[[:space:]:]){_literal(entry)}([[:space:]:]|$)%\1%"
        commands.append(_sed(script, change.path))
    if change.lead:
        commands.append(f'{_print(change.lead)} "$(cat {path})" >{path}')
    if change.add:
        commands.append(f"{_print(change.add)} >>{path}")
    return commands


def _variable_edits(change: steps.EditVariables) -> list[str]:
    commands = []
    for edits in by_assignment(change.edits):
        old = edits[0].assignment
        # An empty value is not an unset one, and `export` needs a word after it.
        new = edited_word(old, edits, change.path) or "REMOVED_BY_GPUFIX="
        escaped = re.sub(r"([\\&%])", r"\\\1", new)
        script = rf"s%{_literal(old)}([[:space:];]|$)%{escaped}\1%"
        commands.append(_sed(script, change.path))
    return commands


def _make_parent(path: str) -> str:
    return shlex.join(["mkdir", "-p", posixpath.dirname(path)])


def _sed(script: str, path: str) -> str:
    return shlex.join(["sed", "-Ei", script, path])


def _literal(text: str) -> str:
    return re.sub(r"([][\\.*^$|+?(){}%])", r"\\\1", text)


def _print(lines: Iterable[str]) -> str:
    return f"printf '%s\\n' {shlex.join(lines)}"


def prepend_to(variable: str, entries: str) -> str:
    """In a search path, an empty entry would stand for the current directory."""
    return f'export {variable}={shlex.quote(entries)}"${{{variable}:+:${variable}}}"'


def make_executable(paths: Iterable[str], *, are_own: bool) -> str:
    """Only a file's owner may change its mode without root."""
    line = shlex.join(["chmod", "a+x", *paths])
    return line if are_own else f"sudo {line}"
