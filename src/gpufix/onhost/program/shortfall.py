"""Which library lacks the version or the symbol that a program gave up over, and which other copies have it."""

from __future__ import annotations

import os
import re
from typing import Callable, Iterable, Iterator

from gpufix.model.program import Shortfall
from gpufix.model.program_run import ProgramRun
from gpufix.model.view import Resolution, View
from gpufix.onhost.binaries.bounds import Malformed
from gpufix.onhost.binaries.reader import read_binary
from gpufix.onhost.probes.elf import exports
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.program.loads import final_complaints
from gpufix.onhost.program.whereabouts import places_to_look

# These are glibc's words.
_NO_VERSION = re.compile(r"([^\s:][^:]*): version `([\w.+-]+)' not found \(required by (.+)\)")
_NO_SYMBOL = re.compile(r"([^\s:][^:]*): undefined symbol: (\w+)")

Has = Callable[[str], bool]  # whether the library at this path has what is lacking


def find_shortfall(run: ProgramRun, view: View, shell: Shell) -> tuple[Shortfall, Resolution] | None:
    """The program's words only say where to look. The files must bear them out."""
    for line in reversed(final_complaints(run.last_words)):
        found = _of_a_version(line, run, view, shell) or _of_a_symbol(line, run, view, shell)
        if found:
            return found
    return None


def _of_a_version(line: str, run: ProgramRun, view: View, shell: Shell) -> tuple[Shortfall, Resolution] | None:
    said = _NO_VERSION.search(line)
    if said is None:
        return None
    library, version, wanted_by = said.groups()

    def has(path: str) -> bool:
        return version in _versions_in(path)

    loaded = _among(run.files, library)
    if loaded is None or has(loaded):
        return None
    return next(_with_other_copies([Shortfall(loaded, version, wanted_by)], has, run, view, shell))


def _of_a_symbol(line: str, run: ProgramRun, view: View, shell: Shell) -> tuple[Shortfall, Resolution] | None:
    """The loader does not say whose the symbol is. It takes another copy that has it to tell."""
    said = _NO_SYMBOL.search(line)
    wanted_by = _among((*run.files, *run.executables), said[1]) if said else None
    if said is None or wanted_by is None:
        return None
    symbol = said[2]

    def has(path: str) -> bool:
        return exports(path, symbol)

    needs = _needs_of(wanted_by)
    # A program that looks a symbol up by name is told of the library itself.
    suspects = [path for path in run.files if path == wanted_by or os.path.basename(path) in needs]
    if any(map(has, suspects)):
        return None
    shortfalls = [Shortfall(path, symbol, "" if path == wanted_by else wanted_by) for path in suspects]
    found = _with_other_copies(shortfalls, has, run, view, shell)
    return next((each for each in found if each[0].fit), None)


def _with_other_copies(
    shortfalls: list[Shortfall], has: Has, run: ProgramRun, view: View, shell: Shell
) -> Iterator[tuple[Shortfall, Resolution]]:
    wanted = tuple(shortfall.name for shortfall in shortfalls)
    directories = places_to_look(wanted, run, view, shell.subject.home)
    for shortfall in shortfalls:
        copies = shell.loader.copies(shortfall.name, directories)
        fit = tuple(copy.path for copy in copies if copy.usable and has(copy.path))
        resolution = shell.loader.resolve(shortfall.name, copies, shell.account())
        yield Shortfall(shortfall.path, shortfall.lacks, shortfall.wanted_by, fit), resolution


def _among(paths: Iterable[str], named: str) -> str | None:
    """The loader spells a path as it came to it, which may be relative."""
    ending = "/" + os.path.normpath(named).lstrip("./")
    return next((path for path in paths if path.endswith(ending)), None)


def _versions_in(path: str) -> tuple[str, ...]:
    try:
        return read_binary(path).defined_versions
    except (OSError, Malformed):
        return ()


def _needs_of(path: str) -> tuple[str, ...]:
    try:
        return read_binary(path).needs
    except (OSError, Malformed):
        return ()
