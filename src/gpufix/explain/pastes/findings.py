"""Asks the planner's rules about a snapshot that holds only what a paste says."""

from dataclasses import replace

from gpufix.explain.pastes.reading import Paste
from gpufix.knowledge import vendor
from gpufix.knowledge.gpu_names import GENERATIONS, generation_of
from gpufix.model.distribution import Distribution
from gpufix.model.machine import Gpu, KernelModule, Platform, Subject, Toolkit
from gpufix.model.names import version_key
from gpufix.model.python import Python
from gpufix.model.recipe import Options
from gpufix.model.report import Finding
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import CheckResult, Device, View
from gpufix.model.wheels import Framework, Wheel
from gpufix.planner.context import Context, wanted_on
from gpufix.planner.rules import run_rules
from gpufix.recipe.load import load_recipe

# The other rules would take what a paste leaves out for something that the machine lacks.
_FROM_STATED_FACTS = (
    "driver-wrong-for-gpu",
    "driver-too-old",
    "arch-unsupported",
    "framework-cpu-only",
    "framework-mismatch",
    "gpu-hardware-fault",
)
_SITE = "the environment that the text describes"
_RELEASES_WITH_THEIR_OWN_DRIVER = ("10.1", "10.2")


def findings_in(paste: Paste) -> list[Finding]:
    generations = list(filter(None, map(generation_of, paste.gpus)))
    snapshot = _snapshot(paste)
    options = Options()
    if generations and not paste.cards:
        oldest = min(generations, key=lambda generation: generation.capability)
        options = Options(gpu=oldest.architecture)
    wanted = wanted_on(snapshot, load_recipe("auto"), options)
    diagnoses = run_rules(Context(snapshot, snapshot.login, wanted, options))
    findings = [each.finding for each in diagnoses if each.finding.code in _FROM_STATED_FACTS]
    return _before_minor_compatibility(paste) + findings


def _before_minor_compatibility(paste: Paste) -> list[Finding]:
    """The rule for frameworks compares majors, which is right from CUDA 11 on. Pastes are often older."""
    cuda = paste.torch_cuda
    if cuda not in _RELEASES_WITH_THEIR_OWN_DRIVER or not (cuda and paste.driver) or paste.is_cuda_available:
        return []
    needed = vendor.driver_floor(cuda)
    if version_key(paste.driver) >= version_key(needed):
        return []
    summary = f"CUDA {cuda} needs driver {needed} or later, and this is {paste.driver}"
    return [Finding("driver-too-old", "error", summary, action="Install a newer driver.")]


def _snapshot(paste: Paste) -> Snapshot:
    models = paste.gpus
    if not models and (paste.driver or paste.xids):
        models = ("unknown",)
    module = KernelModule(paste.driver, paste.flavour, gpus=tuple(Gpu("", model) for model in models))
    return Snapshot(
        name=paste.source,
        platform=Platform("linux", arch=paste.arch or "x86_64"),
        subject=Subject("", 0),
        login=_view(paste),
        pci=paste.cards,
        module=module,
        xids=paste.xids,
        driver_version=paste.driver,
    )


def _view(paste: Paste) -> View:
    devices = []
    for name in paste.gpus:
        generation = generation_of(name)
        if generation:
            devices.append(Device(name, generation.capability))
    view = View(devices=tuple(devices), python=_python(paste))
    if paste.nvcc:
        view = replace(view, toolkit=Toolkit("", paste.nvcc, nvcc="nvcc"))
    if paste.is_cuda_available:  # Whatever the driver's number, as with a compat library.
        view = replace(view, checks=(CheckResult("cuda", "passed"),), cuda_version=_cuda_that_runs(paste))
    return view


def _cuda_that_runs(paste: Paste) -> str | None:
    branch = vendor.branch_of(paste.driver or "")
    paired = [cuda for cuda, first_branch in vendor.PAIRED_BRANCHES.items() if int(first_branch) <= branch]
    return max(filter(None, [*paired, paste.torch_cuda]), key=version_key, default=None)


def _python(paste: Paste) -> Python | None:
    if not (paste.torch_cuda or paste.is_torch_cpu_only):
        return None
    torch = Framework(
        "torch",
        Distribution("torch", paste.torch or "of unknown release"),
        _SITE,
        has_cuda=not paste.is_torch_cpu_only,
        cuda=paste.torch_cuda,
        architectures=_most_that_it_can_hold(paste.torch_cuda),
    )
    wheels = [Wheel(each, _SITE, has_binaries=False, extends_torch=True) for each in paste.companions]
    return Python(
        "python3",
        chosen_by=paste.source,
        version=paste.python or "",
        frameworks=(torch,),
        related=paste.companions,
        wheels=tuple(wheels),
    )


def _most_that_it_can_hold(cuda: str | None) -> tuple[str, ...]:
    """No paste lists a build's targets, but it has none that its CUDA cannot compile for."""
    if cuda is None:
        return ()
    capabilities = set()
    for generation in GENERATIONS:
        architecture = vendor.ARCHITECTURES[generation.architecture]
        if vendor.within(cuda, architecture.first_toolkit, architecture.last_toolkit):
            capabilities.add(generation.capability)
    if cuda == "11.0":  # It knows the A100, and none of the later Amperes.
        capabilities.add(80)
    return tuple(f"sm_{capability}" for capability in sorted(capabilities))
