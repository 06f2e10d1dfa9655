"""The variables that a command sets for itself, which no experiment can take away. A line here may never have run."""

from __future__ import annotations

import os
import re
from typing import Iterable, Iterator

from gpufix.model.names import GPU_MASK
from gpufix.model.program import OwnVariable
from gpufix.model.program_run import ProgramRun
from gpufix.onhost.reading import read_text

_LARGEST_SCRIPT = 1 << 20
_MOST_SCRIPTS = 10
_SCRIPT = re.compile(r"(?<![\w./$}-])[\w./-]{1,200}\.(?:py|sh|bash|sbatch|slurm)\b")
_VALUE = r"""("[^"]*"|'[^']*'|[^\s;]*)"""
_SETTERS = (
    re.compile(rf"\bexport\s+([A-Za-z_]\w*)={_VALUE}"),
    re.compile(rf"(?<!\S)([A-Z][A-Z0-9_]*)={_VALUE}(?= +[\w./$])"),  # in front of a command
    re.compile(rf"""\benviron\[["'](\w+)["']\]\s*=(?!=)\s*{_VALUE}"""),
)
_GPU_NUMBERS = re.compile(r"[-0-9,]*")


def own_variables(run: ProgramRun) -> tuple[OwnVariable, ...]:
    typed = " ".join(run.command)
    found = list(_set_by(typed, "the command line"))
    scripts = _scripts_among([*run.command, *_SCRIPT.findall(typed)], run.directory)
    launched = [name for text in scripts.values() for name in _SCRIPT.findall(text)]
    scripts.update(_scripts_among(launched, run.directory))
    for path, text in scripts.items():
        for number, line in enumerate(text.split("\n"), 1):
            found += _set_by(line, f"{path}:{number}")
    return tuple(dict.fromkeys(found))


def _scripts_among(words: Iterable[str], directory: str) -> dict[str, str]:
    paths = dict.fromkeys(os.path.normpath(os.path.join(directory, word)) for word in words)
    small = [path for path in paths if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_SCRIPT]
    texts = {path: read_text(path) for path in small[:_MOST_SCRIPTS]}
    return {path: text for path, text in texts.items() if "\0" not in text}


def _set_by(line: str, place: str) -> Iterator[OwnVariable]:
    """Any value but a list of GPUs may be a secret."""
    code = re.sub(r"(^|\s)#.*", "", line)
    for setter in _SETTERS:
        for name, written in setter.findall(code):
            value = written.strip("\"'\r")
            is_a_mask = name == GPU_MASK and _GPU_NUMBERS.fullmatch(value)
            yield OwnVariable(name, place, value if is_a_mask else None)
