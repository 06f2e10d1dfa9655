"""Is each framework in the Python environment a build that this driver and GPU can run?"""

from collections.abc import Iterator

from gpufix.knowledge import builds, vendor
from gpufix.model.distribution import Distribution
from gpufix.model.python import Python
from gpufix.model.report import Severity
from gpufix.model.wheels import Framework
from gpufix.planner.advice.install_lines import check_line
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.environments import about, checks_of, driver_cuda, failures_of, passes, reinstall, target


def wrong_builds(context: Context) -> Iterator[Diagnosis]:
    """At most one finding for each framework."""
    python = context.view.python
    if python is None:
        return
    for framework in python.frameworks:
        if passes(context, framework.module):
            continue  # A computed result outweighs any version number.
        for rule in (_cpu_only, _too_new, _no_code, _lacking, _broken):
            diagnosis = rule(context, python, framework)
            if diagnosis:
                yield diagnosis
                break


def _replace(
    context: Context, framework: Framework, code: str, problem: str, fact: str, severity: Severity
) -> Diagnosis:
    python = context.view.python
    assert python
    summary = f"{framework.title} in {python.interpreter} {problem}"
    evidence = [fact, f"It is installed in {framework.site}"]
    evidence += failures_of(context, framework.module)
    need = builds.replacement(python, framework, target(context))
    found = reinstall(context, code, summary, evidence, need, severity)
    return found.amended(framework=framework.module)


def _cpu_only(context: Context, python: Python, framework: Framework) -> Diagnosis | None:
    if framework.has_cuda:
        return None
    severity: Severity = "error"
    another_has_cuda = any(each.has_cuda and each.module != "cuda" for each in python.frameworks)
    if another_has_cuda and framework.module != "torch":
        severity = "info"  # Beside a framework that has the GPU, it is usually only some package's dependency.
    distribution = framework.distribution
    fact = f"{distribution.name} {distribution.version} has no CUDA code"
    return _replace(context, framework, "framework-cpu-only", "runs on the CPU only", fact, severity)


def _too_new(context: Context, python: Python, framework: Framework) -> Diagnosis | None:
    runs = driver_cuda(context)
    if context.options.image or not framework.cuda or not runs:
        return None
    if vendor.branch_of(framework.cuda) <= runs:
        return None
    needed = vendor.driver_floor(framework.cuda)
    present = context.snapshot.driver_version or "of unknown release"
    fact = (
        f"It is built for CUDA {framework.cuda}, which needs driver {needed} or later; "
        f"this one, {present}, runs CUDA {runs}"
    )
    return _replace(context, framework, "driver-too-old", "needs a newer driver", fact, "error")


def _no_code(context: Context, python: Python, framework: Framework) -> Diagnosis | None:
    if context.view.devices:
        clashes = _clashes_with_devices(context, python, framework)
    else:
        clashes = _clashes_with_cards(context, framework)
    fact = next(clashes, None)
    if fact is None:
        return None
    return _replace(context, framework, "arch-unsupported", "has no code for this GPU", fact, "error")


def _clashes_with_devices(context: Context, python: Python, framework: Framework) -> Iterator[str]:
    cuda = vendor.branch_of(framework.cuda or "")
    cudnn = _cudnn_wheel(python, cuda) if framework.cudnn else None
    compiled_for = framework.architectures
    for device in context.view.devices:
        gpu = f"{device.label} is sm_{device.capability}"
        if compiled_for and not builds.runs_on(compiled_for, device.capability):
            yield f"It is compiled for {' '.join(compiled_for)}, and {gpu}"
        if device.capability >= builds.TURING:
            continue
        if cuda > builds.LAST_CUDA_BEFORE_TURING:
            yield f"CUDA {cuda} starts at sm_{builds.TURING}, and {gpu}"
        if cudnn and not vendor.within(cudnn.version, None, "9.10"):
            yield f"Its {cudnn.name} {cudnn.version} starts at sm_{builds.TURING}, and {gpu}"


def _cudnn_wheel(python: Python, cuda: int) -> Distribution | None:
    for wheel in python.related:
        if wheel.name == f"nvidia-cudnn-cu{cuda}":
            return wheel
    return None


def _clashes_with_cards(context: Context, framework: Framework) -> Iterator[str]:
    """Without a working driver, the PCI ids still tell the generation."""
    cuda = vendor.branch_of(framework.cuda or "")
    if not cuda:
        return
    for card in context.gpus:
        is_too_old = cuda < vendor.branch_of(card.first_toolkit)
        is_too_new = card.last_toolkit and cuda > vendor.branch_of(card.last_toolkit)
        if is_too_old or is_too_new:
            yield f"It is built for CUDA {framework.cuda}, which does not support {card.title} GPUs"


def _lacking(context: Context, python: Python, framework: Framework) -> Diagnosis | None:
    lacks = [name for name in framework.needs if not _has_usable_copy(context, name)]
    if not lacks:
        return None
    endings = tuple(f"/{name}" for name in lacks)
    if any(gap.path.endswith(endings) for gap in python.gaps):
        return None  # What a wheel has lost is that wheel's finding.

    code = "library-missing"
    evidence = [f"Neither the environment nor the loader's path has {' or '.join(lacks)}"]
    if lacks[0].startswith("libcudnn"):
        code = "cudnn-missing"
        others = [each.major for each in context.view.cudnn if each.major != framework.cudnn]
        if others:
            name = f"libcudnn.so.{others[0]}"
            evidence.append(f"The machine has {name}, but cuDNN's majors cannot stand in for each other")
    evidence += failures_of(context, framework.module)
    summary = f"{framework.title} in {python.interpreter} needs {lacks[0]}"
    need = builds.addition(python, framework, lacks)
    return reinstall(context, code, summary, evidence, need, "error")


def _has_usable_copy(context: Context, name: str) -> bool:
    return any(copy.usable for copy in context.view.library(name).copies)


def _broken(context: Context, python: Python, framework: Framework) -> Diagnosis | None:
    if not any(check.raised_in for check in checks_of(context, framework.module)):
        return None
    modules = [each.module for each in python.frameworks if each.module != "cuda"]
    another_passes = any(passes(context, module) for module in modules)
    severity: Severity = "error"
    if another_passes and framework.module != "torch":
        severity = "warning"
    summary = f"{framework.title} in {python.interpreter} fails in its own Python code, which is no fault of the GPU"
    evidence = failures_of(context, framework.module)
    advice = by_hand("Upgrade it, or go back to the release of the package that the error names. To list clashes:")
    line = check_line(python.interpreter, framework.distribution.installer)
    found = diagnose("framework-broken", summary, evidence, advice, severity=severity)
    found = found.amended(framework=framework.module)
    return about(context, found, line)


RULES: Rules = {"installation": (wrong_builds,)}
