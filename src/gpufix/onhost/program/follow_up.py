"""Asks the machine about what a program met: what it did not find, what it loaded, and what it tried to build with."""

from __future__ import annotations

import os
from dataclasses import replace

from gpufix.model import names
from gpufix.model.check_words import checks_called_for
from gpufix.model.names import is_python
from gpufix.model.probe import Probe
from gpufix.model.program import GpuCode, ProgramFacts
from gpufix.model.program_run import ProgramRun
from gpufix.model.view import View
from gpufix.onhost.binaries.bounds import Malformed
from gpufix.onhost.binaries.reader import read_binary
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.probes.soundness import probe_build_tools
from gpufix.onhost.program.barrier import find_barrier
from gpufix.onhost.program.build_inputs import find_build_input
from gpufix.onhost.program.damage import damaged_among, last_named_if_damaged
from gpufix.onhost.program.nvcc_tools import tools_that_broke
from gpufix.onhost.program.own_variables import own_variables
from gpufix.onhost.program.shortfall import find_shortfall
from gpufix.onhost.program.unstarted import find_unstarted
from gpufix.onhost.program.whereabouts import seek


def request_after(request: Probe, run: ProgramRun) -> Probe:
    """The probe that follows `run` up."""
    loaded = (*(library.path for library in run.libraries), *run.framework_files)
    checks = dict.fromkeys([*request.checks, *checks_named_by(run)])
    return replace(request, ran=run, loaded=loaded, checks=tuple(checks), python=request.python or _python_of(run))


def checks_named_by(run: ProgramRun) -> tuple[str, ...]:
    """A framework loads NCCL and Triton in any case, so only its last words make their checks its own."""
    if not run.has_failed:
        return ()
    return checks_called_for(run.last_words)


def _python_of(run: ProgramRun) -> str | None:
    """An interpreter that has had nothing to do with the GPU is not worth examining."""
    # A framework that dies while its libraries are loaded has started none of them.
    died_in_a_wheel = run.has_failed and any("-packages/" in library.path for library in run.libraries)
    if run.interpreter or not (run.framework_files or run.failed_to_compile or died_in_a_wheel):
        return run.interpreter
    return next(filter(is_python, run.executables), None)


def with_evidence(view: View, shell: Shell, run: ProgramRun) -> View:
    found = seek(run, view, shell)
    libraries = {resolution.name: resolution for _, resolution in found if resolution.copies}
    shortfall = None
    outdated = find_shortfall(run, view, shell) if run.has_failed else None
    if outdated:
        shortfall, resolution = outdated
        libraries[resolution.name] = resolution
    folders = {copy.folder: shell.loader.folder(copy.folder) for each in libraries.values() for copy in each.copies}
    damaged = {file.path: file for file in view.damaged}
    if run.has_failed:
        for file in damaged_among(run.files):
            damaged[file.path] = replace(damaged.get(file.path, file), was_opened=True)
        for file in (*tools_that_broke(run), *last_named_if_damaged(run.last_words)):
            damaged.setdefault(file.path, file)
    facts = ProgramFacts(run, tuple(sought for sought, _ in found), _code_of(run), shortfall)
    if run.has_failed:
        facts = _with_what_it_gave_up_over(facts, view, shell)
    return replace(
        view,
        program=facts,
        libraries={**view.libraries, **libraries},
        folders={**view.folders, **folders},
        damaged=tuple(damaged.values()),
        build_tools=view.build_tools or probe_build_tools(shell, None),
    )


def _with_what_it_gave_up_over(facts: ProgramFacts, view: View, shell: Shell) -> ProgramFacts:
    run = facts.run
    return replace(
        facts,
        barrier=find_barrier(run, shell.subject),
        unstarted=find_unstarted(run, view, shell.subject.home),
        build_input=find_build_input(run, view, shell.subject.home),
        own_variables=own_variables(run),
        site_preloads=tuple(shell.loader.settings.preload),
    )


def _code_of(run: ProgramRun) -> tuple[GpuCode, ...]:
    if not (run.lacks_code or run.has_new_ptx):
        return ()
    found = []
    for path in (*run.executables, *run.files):
        if names.DRIVER_FILE.match(os.path.basename(path)):
            continue
        try:
            binary = read_binary(path)
        except (OSError, Malformed):
            continue
        binary = replace(binary, fatbins=tuple(fatbin for fatbin in binary.fatbins if not fatbin.is_empty))
        releases = [image.isa for fatbin in binary.fatbins for image in fatbin.images if image.isa]
        oldest = min(releases, key=names.version_key, default=None)
        code = GpuCode(path, binary.targets("sass"), binary.targets("ptx"), oldest)
        if code.sass or code.ptx:
            found.append(code)
    return tuple(found)
