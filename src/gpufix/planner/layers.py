"""The overview at the top of a report: per layer, what is wanted against what was found."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from gpufix.components import COMPONENTS
from gpufix.components.driver import DRIVER
from gpufix.components.kind import ComponentKind
from gpufix.knowledge import vendor
from gpufix.knowledge.findings import CATALOGUE
from gpufix.model import names
from gpufix.model.python import Python
from gpufix.model.report import Finding, Layer, LayerState
from gpufix.model.snapshot import Snapshot
from gpufix.model.view import View
from gpufix.model.wheels import Framework
from gpufix.planner.advice.evidence import traits
from gpufix.planner.advice.windows import is_from_windows
from gpufix.planner.context import Context

# Findings about who supplies the driver show in the driver's row.
_SUPPLIER_LAYERS = ("Container", "WSL")


@dataclass(frozen=True)
class _Row:
    layer: str
    wanted: str
    found: str  # empty where there is none
    if_absent: str = "none"


def describe_layers(context: Context, findings: list[Finding]) -> tuple[Layer, ...]:
    layers = []
    for row in _rows(context):
        layers.append(Layer(row.layer, row.wanted, row.found or row.if_absent, _state(row, findings)))
    return tuple(layers)


def _rows(context: Context) -> Iterator[_Row]:
    needs_gpu = context.wanted.needs_gpu
    if needs_gpu:
        yield _Row("Hardware", "an NVIDIA GPU", counted(gpu_models(context.snapshot, context.view)))
    for component in COMPONENTS.values():
        if needs_gpu or not component.needs_gpu:
            yield from _rows_of(component, context)
    if needs_gpu:
        python = context.view.python
        yield _Row("Python", "as installed", _frameworks(python) if python else "", if_absent="none examined")


def _rows_of(component: ComponentKind, context: Context) -> Iterator[_Row]:
    snapshot = context.snapshot
    wanted = context.wanted.component(component.name)
    found = component.found_in_words(snapshot, context.view)
    if component.is_always_shown or wanted.state or found:
        yield _Row(component.layer, component.wanted_in_words(wanted, snapshot), found)
    if component is DRIVER:
        release = snapshot.driver_version
        libcuda = f"libcuda {release}" if release else "the driver's libcuda"
        yield _Row("Loader", libcuda, _libcuda(context))


def _state(row: _Row, findings: list[Finding]) -> LayerState:
    severities = {finding.severity for finding in findings if row.layer in _layers_of(finding)}
    if "error" in severities:
        return "error"
    if "warning" in severities:
        return "warning"
    return "ok" if row.found else "absent"


def _layers_of(finding: Finding) -> list[str]:
    if finding.interpreter:
        return ["Python"]
    layer = CATALOGUE[finding.code].layer
    if layer == "Packages":
        return [COMPONENTS[name].layer for name in finding.components]
    if layer in _SUPPLIER_LAYERS:
        return [DRIVER.layer]
    return [layer]


def gpu_models(snapshot: Snapshot, view: View) -> list[str]:
    in_module = [gpu.model for gpu in snapshot.module.gpus]
    devices = [check.device for check in view.checks if check.name == "cuda" and check.device]
    in_checks = [device.partition(": ")[2] for device in devices]
    on_bus = [_by_id(gpu.device_id) for gpu in snapshot.pci]
    return in_module or in_checks or on_bus


def counted(models: Iterable[str]) -> str:
    return ", ".join(f"{number} x {model}" for model, number in Counter(models).items())


def _by_id(device_id: str) -> str:
    architecture = vendor.architecture_of(device_id)
    title = architecture.title if architecture else "unknown"
    return f"{title} (10de:{device_id})"


def _libcuda(context: Context) -> str:
    winner = context.view.library(names.LIBCUDA).winner
    if winner is None:
        return ""
    if context.driver_owner == "windows" and winner.usable and is_from_windows(context, winner):
        return f"Windows's in {winner.folder}"
    return f"{' '.join(traits(winner))} in {winner.folder}"


def _frameworks(python: Python) -> str:
    known = {each.distribution for each in python.frameworks}
    builds = list(map(_build, python.frameworks))
    for wheel in python.wheels:
        if wheel.apis and wheel.distribution not in known:
            builds.append(f"{wheel.title} ({', '.join(wheel.apis)})")
    if builds:
        found = ", ".join(builds)
    elif python.trouble:
        found = "not examined"
    else:
        found = "no GPU framework"
    about = f"by {python.chosen_by}"
    if python.version:
        about = f"{python.version}, {about}"
    return f"{python.interpreter} ({about}): {found}"


def _build(framework: Framework) -> str:
    if not framework.has_cuda:
        return f"{framework.title} (CPU only)"
    built_for = []
    if framework.cuda:
        built_for.append(f"CUDA {framework.cuda}")
    if framework.cudnn:
        built_for.append(f"cuDNN {framework.cudnn}")
    if not built_for:
        return framework.title
    return f"{framework.title} ({', '.join(built_for)})"
