"""Can each wheel that uses the GPU get its libraries, and run on this driver and GPU?

Files cannot tell whether a program uses a wheel's GPU code. So a fault is an error only if the wheel cannot be
imported at all, and no framework beside it is the likelier purpose of the environment.
"""

import posixpath
import re
from collections.abc import Iterator, Sequence

from gpufix.knowledge import builds, vendor
from gpufix.knowledge.gpu_code import cover, cuda_major
from gpufix.model import names
from gpufix.model.binaries import without_releases
from gpufix.model.python import Python
from gpufix.model.report import Severity
from gpufix.model.wheels import Framework, Need, Wheel, WheelLibrary
from gpufix.planner.advice.shell_commands import prepend_to
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.environments import about, driver_cuda, failures_of, framework_of, passes, reinstall, target

# These have a major of their own, which does not tell the CUDA release.
_OWN_MAJOR = ("libcudnn", "libcufft", "libcurand", "libcusolver", "libcusparse", "libnccl")


def unmet_needs(context: Context) -> Iterator[Diagnosis]:
    """At most one finding for each wheel."""
    python = context.view.python
    if python is None:
        return
    for wheel in python.wheels:
        if not _is_left_to_torch(python, wheel):
            diagnosis = _fault_of(context, python, wheel)
            if diagnosis:
                yield diagnosis


def _is_left_to_torch(python: Python, wheel: Wheel) -> bool:
    """An extension gets its libraries from PyTorch, and so does any wheel that follows a PyTorch with no CUDA."""
    torch = framework_of(python, "torch")
    if torch is None:
        return False
    return wheel.extends_torch or ("torch" in wheel.requires and not torch.has_cuda)


def _fault_of(context: Context, python: Python, wheel: Wheel) -> Diagnosis | None:
    for variants in _variants(wheel):
        fitting = [library for library in variants if not _clash(context, library)]
        if not fitting:
            if _has_code_that_runs(context, wheel):
                continue  # Some wheels have a library for each generation of GPU.
            return _wrong_build(context, python, wheel, variants[0])
        best = min(fitting, key=lambda library: len(_lacks(python, wheel, library)))
        lacks = _lacks(python, wheel, best)
        if lacks:
            return _lacking(context, python, wheel, best, lacks)
    if "OpenCL" in wheel.apis and not python.has_opencl_vendor:
        return _no_opencl(context, python, wheel)
    return None


def _variants(wheel: Wheel) -> list[list[WheelLibrary]]:
    """Files whose names differ only in numbers are alternatives."""
    groups: dict[str, list[WheelLibrary]] = {}
    for library in wheel.libraries:
        name = posixpath.basename(library.binary.path)
        groups.setdefault(without_releases(name), []).append(library)
    for group in groups.values():
        group.sort(key=lambda library: cuda_major(library.binary) or 0, reverse=True)
    return list(groups.values())


def _has_code_that_runs(context: Context, wheel: Wheel) -> bool:
    return any(library.binary.fatbins and not _clash(context, library) for library in wheel.libraries)


def _clash(context: Context, library: WheelLibrary) -> tuple[str, str] | None:
    """A finding's code and its evidence, if the driver or a GPU cannot run the library."""
    binary = library.binary
    built_with = cuda_major(binary)
    runs = driver_cuda(context)
    if built_with and runs and built_with > runs and not context.options.image:
        return "driver-too-old", f"{binary.path} is built for CUDA {built_with}, and this driver runs CUDA {runs}"
    for device in context.view.devices:
        covered = cover(binary, device.capability, context.view.cuda_version)
        if covered.runnable or not covered.total:
            continue
        if covered.too_new:
            return "ptx-too-new", f"{binary.path} has only PTX for this GPU, which needs CUDA {covered.needs_cuda}"
        targets = " ".join((*binary.targets("sass"), *binary.targets("ptx")))
        return "arch-unsupported", f"{binary.path} has code for {targets}, and {device.label} is sm_{device.capability}"
    return None


def _wrong_build(context: Context, python: Python, wheel: Wheel, library: WheelLibrary) -> Diagnosis:
    clash = _clash(context, library)
    assert clash
    code, fact = clash
    wanted = target(context)
    summary = f"{wheel.title} in {python.interpreter} has GPU code that cannot run here"
    advice = by_hand(f"To use it on the GPU, install a build for CUDA {wanted.cuda} and sm_{wanted.capability}.")
    return about(context, diagnose(code, summary, [fact], advice, severity="warning"))


def _lacks(python: Python, wheel: Wheel, library: WheelLibrary) -> list[Need]:
    """A wheel that depends on NVIDIA's wheels loads them itself, and importing PyTorch loads them for all."""
    loads_them = any(name.startswith(("nvidia-", "cuda-")) for name in wheel.requires)
    torch = framework_of(python, "torch")
    torch_cuda = vendor.branch_of(torch.cuda or "") if torch else 0
    lacks = []
    for need in library.unmet:
        is_loaded_by_torch = torch_cuda and _cuda_of(need, library) in (torch_cuda, None)
        if not (need.elsewhere and (loads_them or is_loaded_by_torch)):
            lacks.append(need)
    return lacks


def _cuda_of(need: Need, library: WheelLibrary) -> int | None:
    if need.name.startswith(_OWN_MAJOR):
        return cuda_major(library.binary)
    return vendor.branch_of(need.name.partition(".so.")[2])


def _lacking(context: Context, python: Python, wheel: Wheel, library: WheelLibrary, lacks: list[Need]) -> Diagnosis:
    lacks = sorted(lacks, key=lambda need: need.name == names.OPTIX)
    first = lacks[0]
    path = library.binary.path
    code = _code_for(first.name)
    summary = f"{wheel.title} in {python.interpreter} needs {first.name}"
    evidence = []
    for need in lacks:
        how = "links to" if need.is_linked else "may open"
        evidence.append(f"{path} {how} {need.name}, which the loader does not find")
    cannot_be_imported = library.is_required and any(need.is_linked and not need.elsewhere for need in lacks)
    has_framework = any(each.has_cuda and each.module != "cuda" for each in python.frameworks)
    severity: Severity = "error"
    if has_framework or not cannot_be_imported:
        severity = "warning"
        summary += " to use the GPU"

    if first.name == names.OPTIX:
        advice = by_hand("Only ray tracing needs it. Install the driver's OptiX library, or hand it to the container.")
        return about(context, diagnose(code, summary, evidence, advice, severity="warning"))
    absent = [need for need in lacks if not need.elsewhere and need.name != names.OPTIX]
    if not absent:
        copies = [need.elsewhere for need in lacks if need.elsewhere]
        return _out_of_reach(context, code, summary, evidence, copies, severity)
    cuda = _cuda_of(absent[0], library) or target(context).cuda
    needing = Framework(wheel.distribution.name, wheel.distribution, wheel.site, cuda=str(cuda))
    wanted = builds.addition(python, needing, [need.name for need in absent])
    evidence.append("If the wheel does not find them once they are installed, gpufix plan gives the setting")
    return reinstall(context, code, summary, evidence, wanted, severity)


def _code_for(library: str) -> str:
    return "cudnn-missing" if library.startswith("libcudnn") else "library-missing"


def _out_of_reach(
    context: Context, code: str, summary: str, evidence: list[str], copies: Sequence[str], severity: Severity
) -> Diagnosis:
    directories = ":".join(dict.fromkeys(map(posixpath.dirname, copies)))
    evidence = [*evidence, f"The environment has {copies[0]}, but nothing leads the loader there"]
    advice = by_hand("Unless the program loads these libraries itself, run this before you start it:")
    line = prepend_to("LD_LIBRARY_PATH", directories)
    return about(context, diagnose(code, summary, evidence, advice, severity=severity), line)


def _no_opencl(context: Context, python: Python, wheel: Wheel) -> Diagnosis:
    summary = f"{wheel.title} in {python.interpreter} would find no OpenCL platform"
    evidence = [f"It links to an OpenCL loader, and {names.OPENCL_VENDORS} has no vendor file"]
    advice = by_hand("To use it, run gpufix apply -r opencl.")
    return about(context, diagnose("library-missing", summary, evidence, advice, severity="warning"))


def unreached_wheels(context: Context) -> Iterator[Diagnosis]:
    """Frameworks that do not look in the NVIDIA wheels which were installed for them."""
    python = context.view.python
    if python is None:
        return
    for framework in python.frameworks:
        if not framework.unreached or passes(context, framework.module):
            continue
        failures = failures_of(context, framework.module)
        evidence = list(failures)
        if framework.module == "onnxruntime":
            evidence.append("It finds them only after onnxruntime.preload_dlls() or `import torch`")
            if framework_of(python, "torch") and not failures:
                continue
        summary = f"{framework.title} in {python.interpreter} does not find the CUDA libraries beside it"
        severity: Severity = "error" if failures else "warning"
        yield _out_of_reach(context, "library-missing", summary, evidence, framework.unreached, severity)


def numba_compiler(context: Context) -> Iterator[Diagnosis]:
    """Numba opens NVVM from Python code, so none of its libraries names it."""
    python = context.view.python
    numba = framework_of(python, "numba")
    if not (python and numba) or passes(context, "numba") or python.installer in ("conda", "pixi"):
        return
    in_wheel = any(re.fullmatch(r"nvidia-(nvvm|cuda-nvcc-cu\d+)", each.name) for each in python.related)
    toolkit = context.view.toolkit
    if in_wheel or (toolkit and toolkit.nvcc):
        return
    summary = f"{numba.title} in {python.interpreter} needs libnvvm.so to compile kernels"
    evidence = ["Neither a wheel nor a CUDA toolkit brings it", *failures_of(context, "numba")]
    need = builds.numba_compiler(python, numba, target(context))
    yield reinstall(context, "library-missing", summary, evidence, need, "warning")


RULES: Rules = {"installation": (unmet_needs, unreached_wheels, numba_compiler)}
