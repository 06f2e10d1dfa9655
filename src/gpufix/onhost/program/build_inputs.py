"""The header or the library that a build gave up over, and the directories that have it."""

from __future__ import annotations

import glob
import os
import re

from gpufix.model.names import TOOLKIT_LINK
from gpufix.model.program import BuildInput
from gpufix.model.program_run import ProgramRun
from gpufix.model.view import View
from gpufix.onhost.program.whereabouts import places_to_look

_LACKING = re.compile(
    r"(?:cannot find|unable to find library) -l(?P<library>[\w+.-]*\w)"
    r"|fatal error: '?(?P<header>\w[\w/.+-]*)(?:: No such file|' file not found)"
)
# Frameworks try builds that they can do without, so the run must also have ended as a build does.
_END_OF_A_BUILD = re.compile(
    r"ld returned|compilation terminated|errors? generated|make\S*: (\*\*\*|Leaving)|build stopped|CalledProcessError"
    r"|command .*failed|(Error|Failed)( to)? build|See above for"
)
_ENDING_LINES = 2
_MOST_DIRECTORIES = 3


def find_build_input(run: ProgramRun, view: View, home: str) -> BuildInput | None:
    complaints = list(_LACKING.finditer(run.last_words))
    ending = run.last_words.strip().splitlines()[-_ENDING_LINES:]
    if not complaints or not any(map(_END_OF_A_BUILD.search, ending)):
        return None
    library, header = complaints[-1].groups()
    toolkit = glob.escape(view.toolkit.root) if view.toolkit else TOOLKIT_LINK
    if header:
        patterns = [f"{toolkit}/include", *_of_python(view), "/usr/local/*/include", "/opt/*/include"]
        return BuildInput(header, "header", _holding(header, patterns))
    file = f"lib{library}.so"
    places = map(glob.escape, places_to_look([file], run, view, home))
    return BuildInput(file, "library", _holding(file, [f"{toolkit}/lib64", f"{toolkit}/lib64/stubs", *places]))


def _of_python(view: View) -> list[str]:
    if view.python is None or not view.python.prefix:
        return []
    prefix = glob.escape(view.python.prefix)
    in_wheels = [f"{glob.escape(site)}/nvidia/*/include" for site in view.python.path]
    return [f"{prefix}/targets/*/include", *in_wheels]


def _holding(file: str, patterns: list[str]) -> tuple[str, ...]:
    by_real_path: dict[str, str] = {}
    for directory in (directory for pattern in patterns for directory in sorted(glob.glob(pattern))):
        if os.path.isfile(f"{directory}/{file}"):
            by_real_path.setdefault(os.path.realpath(directory), directory)
    return tuple(by_real_path.values())[:_MOST_DIRECTORIES]
