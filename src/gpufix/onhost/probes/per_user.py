"""Whether an entry in a shared start-up file could mean something else to another user.

Nobody else's login may be started to find out, so the text decides, and doubt counts as yes.
"""

from __future__ import annotations

import glob
import os
import re
from typing import NamedTuple

from gpufix.edits.assignment import Assignment, parse
from gpufix.edits.finding import ENVIRONMENT_FILE, assignments
from gpufix.model.view import Origin
from gpufix.onhost.reading import read_text

_SYSTEM_FILES = (ENVIRONMENT_FILE, "/etc/profile", "/etc/profile.d/*.sh", "/etc/*bashrc", "/etc/zsh/z*")
_OF_THE_ACCOUNT = ("HOME", "USER", "LOGNAME")
_OF_THE_MACHINE = re.compile(r"[$(`]+(?:uname -[mr]|arch)[)`]|\$\{?(?:HOSTTYPE|MACHTYPE|OSTYPE)\}?")
_PARAMETER = re.compile(r"\$([A-Za-z_]\w*)|\$\{([A-Za-z_]\w*)\}")
_COMMENT = re.compile(r"(?:^|\s)#.*", re.MULTILINE)
_KEYWORD = re.compile(r"(?<![^\s;&|()])(if|case|do|\{|fi|esac|done|\}|else|elif)(?![^\s;&|()])|(;;)")
_OPENERS = ("if", "case", "do", "{")
_CLOSERS = ("fi", "esac", "done", "}")
_READS_MORE = re.compile(r"(?:^|[;&|]|\b(?:then|do|else))\s*(?:\.|source|eval)\s", re.MULTILINE)
_CONDITIONAL = re.compile(r"(?:&&|\|\|)[\s\\]*(?:export\s+)?\Z")
_MOST_STEPS = 8  # from one variable to the next


class _Setting(NamedTuple):
    file: str
    text: str
    start: int  # of the assignment in that text


def depends_on_the_user(origin: Origin) -> bool:
    if origin.file is None or origin.file == ENVIRONMENT_FILE:
        return False
    text = read_text(origin.file)
    for found in assignments(text, origin.variable, origin.file):
        if (found.assignment.text, found.occurrence) == (origin.assignment, origin.occurrence):
            used = [each for each in _expansions(found.assignment) if each in origin.written]
            text_above = text[: found.start]
            return not all(_is_constant(each, origin.file, text_above, _MOST_STEPS) for each in used)
    return True


def _is_constant(expansion: str, file: str, text_above: str, steps_left: int) -> bool:
    if _OF_THE_MACHINE.fullmatch(expansion):
        return True
    parameter = _PARAMETER.fullmatch(expansion)
    if parameter is None or not steps_left:
        return False
    name = parameter.group(1) or parameter.group(2)
    if name in _OF_THE_ACCOUNT:
        return False
    if name == "CONDA_PREFIX" and "/etc/conda/activate.d/" in file:
        return True  # Whoever reads this file has activated the same environment.
    setting = _only_setting(name, file, text_above)
    if setting is None:
        return False
    assignment = parse(setting.text, setting.start, expands=setting.file != ENVIRONMENT_FILE)
    if assignment is None or assignment.keeps_old_value or _is_conditional(setting):
        return False
    text_above = setting.text[: setting.start]
    return all(_is_constant(each, setting.file, text_above, steps_left - 1) for each in _expansions(assignment))


def _only_setting(name: str, file: str, text_above: str) -> _Setting | None:
    """The one assignment that gives `name` its value at the end of `text_above`, where that is certain."""
    above = assignments(text_above, name, file)
    if above:
        last = above[-1]
        end = last.start + len(last.assignment.text)
        if _may_change(name, text_above[end:]):
            return None
        return _Setting(file, text_above, last.start)
    settings = _system_settings(name)
    if len(settings) != 1:
        return None
    setting = settings[0]
    code_above = _COMMENT.sub("", setting.text[: setting.start])
    if _open_blocks(code_above) != 0:
        return None
    return setting


def _may_change(name: str, text: str) -> bool:
    code = _COMMENT.sub("", text)
    if _READS_MORE.search(code) or _open_blocks(code) is None:
        return True
    other_than_read_or_exported = rf"(?<![\w${{]){name}\b(?<!export {name})"
    return re.search(other_than_read_or_exported, code) is not None


def _is_conditional(setting: _Setting) -> bool:
    shortly_before = max(0, setting.start - 200)
    return _CONDITIONAL.search(setting.text, shortly_before, setting.start) is not None


def _expansions(assignment: Assignment) -> list[str]:
    return [atom.source for atom in assignment.atoms if atom.kind == "expansion"]


def _system_settings(name: str) -> list[_Setting]:
    """Each assignment that every user's login may come to."""
    files: set[str] = set()
    for pattern in _SYSTEM_FILES:
        files.update(map(os.path.realpath, glob.glob(pattern)))
    settings = []
    for file in files:
        text = read_text(file)
        for found in assignments(text, name, file):
            settings.append(_Setting(file, text, found.start))
    return settings


def _open_blocks(text: str) -> int | None:
    """How many blocks `text` leaves open, or None if it leaves the branch that it starts in."""
    depth = 0
    for match in _KEYWORD.finditer(text):
        if match.group() in _OPENERS:
            depth += 1
        elif depth == 0:
            return None
        elif match.group() in _CLOSERS:
            depth -= 1
    return depth
