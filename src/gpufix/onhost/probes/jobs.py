"""Which checks to run in an environment beside the CUDA check, and on which of its files."""

from __future__ import annotations

import os
import re
from dataclasses import replace

from gpufix.model import names
from gpufix.model.probe import Probe
from gpufix.model.view import View
from gpufix.onhost.checks.launch import Job
from gpufix.onhost.probes.cuda_job import job_in
from gpufix.onhost.probes.shell import Shell

_DRIVER = r"lib(cuda|nvidia-(ptxjitcompiler|nvvm|gpucomp|fatbinaryloader))\.so"
# The library that each check tests, and those that it works with.
_PROGRAM_CHECKS = {
    "cuda": (r"libcuda\.so", _DRIVER),
    "nvrtc": (r"libnvrtc\.so", f"{_DRIVER}|libnvrtc"),
    "cublas": (r"libcublas\.so", f"{_DRIVER}|libcublas"),
    "cudnn": (r"libcudnn\.so\.[89]", f"{_DRIVER}|lib(cudnn|cublas|nvrtc)"),
    "opencl": (r"libOpenCL\.so", _DRIVER),
    "optix": (r"libnvoptix\.so", _DRIVER),
}


def component_jobs(shell: Shell, view: View, request: Probe) -> list[Job]:
    jobs = _library_jobs(shell, view, request)
    jobs += _compile_jobs(shell, view, request)
    jobs += _python_jobs(shell, view, request)
    if view.program_copies:
        jobs += _program_jobs(shell, request.loaded)
    return jobs


def _library_jobs(shell: Shell, view: View, request: Probe) -> list[Job]:
    # Parts of two releases may still work, and only a convolution can tell.
    in_doubt = ["cudnn"] if _is_cudnn_in_doubt(view) else []
    if not (request.checks or request.every_present or in_doubt):
        return []
    from gpufix.onhost.probes.subjects import CHECKS

    jobs = []
    for name, check in CHECKS.items():
        is_asked = name in request.checks
        is_routine = request.every_present and check.runs != "slow"
        if not (is_asked or is_routine or name in in_doubt):
            continue
        subjects = check.subjects(view)
        for subject in subjects:
            job = job_in(shell, name, subject.name, subject.files)
            if check.runs == "optional" and not is_asked:
                job = replace(job, is_optional=True)
            jobs.append(job)
        if is_asked and not subjects:
            jobs.append(Job(name, skip=check.why_absent))
    return jobs


def _python_jobs(shell: Shell, view: View, request: Probe) -> list[Job]:
    is_asked = "python" in request.checks or (request.every_present and request.python is not None)
    is_deep = request.deep and (request.every_present or request.checks)
    is_chosen = view.python and not view.python.is_default
    is_implied = is_chosen and (request.every_present or view.program_copies)
    if not (is_asked or is_deep or is_implied):
        return []
    from gpufix.onhost.probes.python_jobs import deep_jobs, framework_jobs, why_no_framework

    base = job_in(shell, "python", "", [])
    jobs = framework_jobs(shell, view, base)
    if not (is_asked or request.every_present):
        jobs = [job for job in jobs if _was_imported(job.subject, request.loaded)]
    elif is_asked and not jobs:
        jobs = [Job("python", skip=why_no_framework(view))]
    if is_deep:
        jobs += deep_jobs(shell, view, request, base)
    return jobs


def _compile_jobs(shell: Shell, view: View, request: Probe) -> list[Job]:
    """It takes ten seconds, so it runs only by name or for a program that used Triton and failed."""
    is_asked = "compile" in request.checks
    has_failed = request.ran is not None and request.ran.has_failed
    if not (is_asked or (has_failed and _was_imported("triton", request.loaded))):
        return []
    from gpufix.onhost.probes.python_jobs import framework_jobs, why_no_framework

    base = job_in(shell, "compile", "", [])
    jobs = [job for job in framework_jobs(shell, view, base) if job.subject == "torch"]
    if jobs or not is_asked:
        return jobs
    if view.python is None or view.python.trouble:
        return [Job("compile", skip=why_no_framework(view))]
    return [Job("compile", skip=f"{view.python.interpreter} has no PyTorch that is built for CUDA")]


def _was_imported(framework: str, loaded: tuple[str, ...]) -> bool:
    return any(f"-packages/{framework}" in path for path in loaded)


def _program_jobs(shell: Shell, loaded: tuple[str, ...]) -> list[Job]:
    """The checks of the libraries that a program loaded, each with the very files that it had."""
    jobs = []
    for check, (subject, companions) in _PROGRAM_CHECKS.items():
        tested = _named_like(subject, loaded)
        if not tested:
            continue
        files = _named_like(f"{subject}|{companions}", loaded)
        job = job_in(shell, check, tested[0], files)
        identity = ("program", *job.identity)
        jobs.append(replace(job, preload=tuple(files), identity=identity))
    return jobs


def _named_like(pattern: str, paths: tuple[str, ...]) -> list[str]:
    return [path for path in paths if re.match(pattern, os.path.basename(path))]


def _is_cudnn_in_doubt(view: View) -> bool:
    for cudnn in view.cudnn:
        winners = [view.library(name).winner for name in names.cudnn_names(cudnn.major)]
        releases = {winner.version for winner in winners if winner}
        if cudnn.complaint or len(releases) > 1:
            return True
    return False
