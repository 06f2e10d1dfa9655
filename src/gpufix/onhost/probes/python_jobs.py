"""The checks that run in a Python of the user's: one for each framework, and the deep ones."""

from __future__ import annotations

from dataclasses import replace

from gpufix.model.probe import Probe
from gpufix.model.python import Python
from gpufix.model.view import DEEP_CHECKS, View
from gpufix.model.wheels import Framework
from gpufix.onhost.checks.launch import Job
from gpufix.onhost.probes.distributions import installed_in
from gpufix.onhost.probes.interpreter import ask, code_places, python_env
from gpufix.onhost.probes.shell import Shell
from gpufix.onhost.process import find_tool

# Left alone, JAX and TensorFlow take most of the GPU's memory at their start.
_MODEST = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false", "TF_FORCE_GPU_ALLOW_GROWTH": "true"}
_NO_BINDINGS = (
    "it needs cuda-python, which no interpreter here has: install cuda-bindings, or name one that has it with --python"
)


def framework_jobs(shell: Shell, view: View, base: Job) -> list[Job]:
    """`base` is a job of this shell that loads nothing but the driver."""
    python = view.python
    if python is None:
        return []
    frameworks = [each for each in python.frameworks if each.has_cuda]
    return [_framework_job(shell, view, python, each, base) for each in frameworks]


def _framework_job(shell: Shell, view: View, python: Python, framework: Framework, base: Job) -> Job:
    job = _in_python(shell, python, base)
    rivals = [rival.copy.real for rival in view.rivals]
    return replace(
        job,
        subject=framework.module,
        title=f"{framework.title} in {python.interpreter}",
        env={**job.env, **_MODEST},
        identity=(*job.identity, framework.module, framework.site, *rivals),
    )


def why_no_framework(view: View) -> str:
    if view.python is None:
        return "no Python was found; name one with --python"
    return f"{view.python.interpreter}: {view.python.trouble or 'it has no framework that is built for CUDA'}"


def deep_jobs(shell: Shell, view: View, request: Probe, base: Job) -> list[Job]:
    python = _with_bindings(shell, view, request)
    if python is None:
        return [Job(name, skip=_NO_BINDINGS) for name in DEEP_CHECKS[:2]]
    job = _in_python(shell, python, base)
    jobs = []
    for name in DEEP_CHECKS:
        identity = (name, *job.identity)
        jobs.append(replace(job, check=name, is_alone=True, identity=identity))
    return jobs


def _with_bindings(shell: Shell, view: View, request: Probe) -> Python | None:
    """The first interpreter that has cuda-python: the user's, gpufix's own, or the one on PATH."""
    candidates = []
    if view.python:
        candidates.append(view.python)
    on_path = find_tool("python3", shell.variables.get("PATH", ""))
    for program in (request.own_python, on_path):
        if program:
            candidates.append(Python(program, ""))
    for candidate in candidates:
        python = candidate if candidate.executable else ask(candidate, shell)
        installed = installed_in(python.path)
        if "cuda-bindings" in installed or "cuda-python" in installed:
            return python
    return None


def _in_python(shell: Shell, python: Python, base: Job) -> Job:
    return replace(
        base,
        env=python_env(shell),
        exposed=shell.exposed(code_places(python, shell)),
        interpreter=python.executable,
        identity=(*base.identity, python.executable),
    )
