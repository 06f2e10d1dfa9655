"""What the rules about a Python environment need in common."""

import shlex

from gpufix.knowledge import builds, vendor
from gpufix.knowledge.gpu_code import cuda_of_driver
from gpufix.model.installs import PackageNeed
from gpufix.model.python import Python
from gpufix.model.report import Severity
from gpufix.model.view import CheckResult
from gpufix.model.wheels import FRAMEWORKS, Framework
from gpufix.planner.context import Context, Diagnosis, by_hand, diagnose
from gpufix.planner.fixes.python_packages import remedy_for

_NEWEST_CUDA = 13
_OLDEST_CUDA = 11
_USUAL_CAPABILITY = 80
_MAXWELL = 50


def about(context: Context, diagnosis: Diagnosis, command: str | None = None) -> Diagnosis:
    """Marks a finding as the environment's. It may be meant for another machine, or be one that nobody uses."""
    python = context.view.python
    assert python
    was_checked = any(check.framework for check in context.view.checks)
    may_be_unused = python.is_default and not was_checked
    if may_be_unused and diagnosis.fix.is_automatic:
        advice = by_hand(f"If you use this Python, pass --python {shlex.quote(python.interpreter)}.")
        diagnosis = diagnosis.without_steps(advice)
    if (may_be_unused or not context.has_gpu) and diagnosis.finding.severity == "error":
        diagnosis = diagnosis.with_severity("warning")
    return diagnosis.amended(interpreter=python.interpreter, command=command)


def reinstall(
    context: Context, code: str, summary: str, evidence: list[str], need: PackageNeed, severity: Severity
) -> Diagnosis:
    python = context.view.python
    assert python
    if python.is_managed:
        need = _for_a_new_environment(context, python, need)
    has_no_gpu_to_build_for = not context.has_gpu and not need.is_restore
    remedy = remedy_for(context, python, need, is_optional=severity == "info" or has_no_gpu_to_build_for)
    found = diagnose(code, summary, [*evidence, *remedy.evidence], remedy.fix, severity=severity)
    found = found.amended(fix_command=remedy.fix_command)
    return about(context, found, remedy.command)


def _for_a_new_environment(context: Context, python: Python, need: PackageNeed) -> PackageNeed:
    """A library alone is of no use there, so the framework goes in, and brings it."""
    frameworks = [each for each in python.frameworks if each.has_cuda]
    if not frameworks or need.subject in (*FRAMEWORKS, "torchvision", "torchaudio"):
        return need
    return builds.replacement(python, frameworks[0], target(context))


def _capabilities(context: Context) -> list[int]:
    return sorted({device.capability for device in context.view.devices})


def driver_cuda(context: Context) -> int | None:
    """The newest major of CUDA that the driver runs."""
    if context.view.cuda_version and context.cuda_passes:
        return vendor.branch_of(context.view.cuda_version)
    newest = cuda_of_driver(context.snapshot.driver_version or "")
    if newest is None:
        return None
    return vendor.branch_of(newest)


def target(context: Context) -> builds.Target:
    """What a new build has to run on."""
    capabilities = _capabilities(context) or [_USUAL_CAPABILITY]
    oldest = capabilities[0]
    deciding = capabilities[-1]
    ceilings = [_NEWEST_CUDA, driver_cuda(context)]
    for gpu in context.gpus:
        ceilings.append(vendor.branch_of(gpu.last_toolkit or ""))
    if oldest < builds.TURING:
        deciding = oldest
        ceilings.append(builds.LAST_CUDA_BEFORE_TURING)
    if oldest < _MAXWELL:
        ceilings.append(_OLDEST_CUDA)
    ceiling = min(filter(None, ceilings))
    return builds.Target(max(_OLDEST_CUDA, ceiling), deciding, context.snapshot.platform.arch or "x86_64")


def framework_of(python: Python | None, module: str) -> Framework | None:
    frameworks = python.frameworks if python else ()
    return next((each for each in frameworks if each.module == module), None)


def checks_of(context: Context, module: str) -> list[CheckResult]:
    return [check for check in context.view.checks if check.framework == module]


def failures_of(context: Context, module: str) -> list[str]:
    """The first failure, as evidence."""
    for check in checks_of(context, module):
        if check.result == "failed":
            return [f"The python check failed: {check.detail}"]
    return []


def passes(context: Context, module: str) -> bool:
    return {check.result for check in checks_of(context, module)} == {"passed"}
