"""Were a framework's companions, and the nvcc that would build its extensions, made for the same releases?"""

import re
from collections.abc import Iterator

from gpufix.knowledge import builds, vendor
from gpufix.knowledge.gpu_code import cuda_major
from gpufix.model.machine import Toolkit
from gpufix.model.names import TOOLKIT_LINK, version_key
from gpufix.model.python import Python
from gpufix.model.report import Severity
from gpufix.model.wheels import TORCH_COMPANIONS, Framework, Wheel
from gpufix.planner.context import Context, Diagnosis, Rules, by_hand, diagnose
from gpufix.planner.environments import about, framework_of, passes, reinstall, target

_CODE = "framework-mismatch"


def torch_extensions(context: Context) -> Iterator[Diagnosis]:
    python = context.view.python
    torch = framework_of(python, "torch")
    if not (python and torch and torch.cuda):
        return  # A PyTorch with no CUDA is replaced together with its companions.
    for wheel in python.wheels:
        if not wheel.extends_torch:
            continue
        fact = _other_cuda(wheel, torch) or _other_torch(wheel, torch)
        is_vital = wheel.distribution.name in TORCH_COMPANIONS
        if not fact and is_vital and _is_cpu_only(wheel):
            fact = f"It has no CUDA code, so its operators fail on the GPU, and PyTorch is built for CUDA {torch.cuda}"
            is_vital = wheel.distribution.name == "torchvision"  # Most of torchaudio is PyTorch's own operators.
        if fact:
            yield _mismatch(context, python, torch, wheel, fact, "error" if is_vital else "warning")


def _tag(wheel: Wheel) -> str:
    return wheel.distribution.version.partition("+")[2]


def _is_cpu_only(wheel: Wheel) -> bool:
    return _tag(wheel) == "cpu" or (wheel.has_binaries and not wheel.libraries)


def _other_cuda(wheel: Wheel, torch: Framework) -> str | None:
    majors = {cuda_major(library.binary) or 0 for library in wheel.libraries} - {0}
    tagged = re.match(r"cu(\d\d)", _tag(wheel))
    if tagged and not majors:
        majors = {int(tagged.group(1))}
    if not majors or vendor.branch_of(torch.cuda or "") in majors:
        return None
    return f"It is built for CUDA {max(majors)}, and PyTorch for CUDA {torch.cuda}"


def _other_torch(wheel: Wheel, torch: Framework) -> str | None:
    """PyTorch keeps its binary interface within a minor release."""
    installed = version_key(torch.distribution.version)[:2]
    for operator, release in re.findall(r"(==|>=)(\d+\.\d+)", wheel.torch_release or ""):
        asked = version_key(release)
        if installed < asked or (operator == "==" and installed != asked):
            return f"It is built for torch{wheel.torch_release}"
    return None


def _mismatch(
    context: Context, python: Python, torch: Framework, wheel: Wheel, fact: str, severity: Severity
) -> Diagnosis:
    summary = f"{wheel.title} in {python.interpreter} does not go with {torch.title}"
    evidence = [fact, f"It is installed in {wheel.site}"]
    if wheel.distribution.name in TORCH_COMPANIONS:
        need = builds.companion(python, torch, wheel.distribution, _keeping_cuda(context, torch))
        return reinstall(context, _CODE, summary, evidence, need, severity)
    advice = by_hand(f"Install its build for {torch.title} and CUDA {torch.cuda}, or build it again from source.")
    return about(context, diagnose(_CODE, summary, evidence, advice, severity=severity))


def _keeping_cuda(context: Context, framework: Framework) -> builds.Target:
    """Other packages may rest on the CUDA major that the framework has."""
    newest = target(context)
    own = vendor.branch_of(framework.cuda or "") or newest.cuda
    return newest._replace(cuda=min(own, newest.cuda))


def jax_plugins(context: Context) -> Iterator[Diagnosis]:
    python = context.view.python
    jax = framework_of(python, "jax")
    if not (python and jax) or passes(context, "jax"):
        return
    releases = {each.name: version_key(each.version)[:3] for each in python.related}
    plugins = [each for each in python.related if re.fullmatch(r"jax-cuda\d+-plugin", each.name)]
    if not plugins or any(releases[each.name] == releases.get("jaxlib") for each in plugins):
        return
    plugin = plugins[0]
    summary = f"{plugin.name} {plugin.version} in {python.interpreter} does not go with {jax.title}"
    evidence = ["JAX passes over a plug-in whose release is not jaxlib's, and may then run on the CPU"]
    need = builds.replacement(python, jax, _keeping_cuda(context, jax))
    yield reinstall(context, _CODE, summary, evidence, need, "warning")


def _toolkit_for_extensions(context: Context) -> Toolkit | None:
    """PyTorch goes by CUDA_HOME before it looks on PATH."""
    variables = context.view.variables
    home = variables.get("CUDA_HOME") or variables.get("CUDA_PATH")
    if not home:
        return context.view.toolkit
    root = home.rstrip("/")
    if root == TOOLKIT_LINK:
        root = context.snapshot.toolkit_target or root
    known = filter(None, (context.view.toolkit, *context.snapshot.toolkits))
    return next((toolkit for toolkit in known if toolkit.root == root), None)


def unfit_nvcc(context: Context) -> Iterator[Diagnosis]:
    """torch.utils.cpp_extension refuses another major, and only warns of another minor."""
    python = context.view.python
    torch = framework_of(python, "torch")
    toolkit = _toolkit_for_extensions(context)
    if not (python and torch and torch.cuda and toolkit and toolkit.nvcc and toolkit.version):
        return
    if vendor.branch_of(toolkit.version) == vendor.branch_of(torch.cuda):
        return
    summary = f"nvcc {toolkit.version} cannot build extensions for {torch.title} in {python.interpreter}"
    evidence = [f"{toolkit.nvcc} is CUDA {toolkit.version}, and PyTorch is built for CUDA {torch.cuda}"]
    advice = by_hand("This matters only when you compile an extension. For a matching nvcc, run:")
    found = diagnose(_CODE, summary, evidence, advice, severity="warning")
    found = about(context, found, f"gpufix apply -r cuda-{torch.cuda} --no-root")
    yield found.amended(framework="torch")


RULES: Rules = {"installation": (torch_extensions, jax_plugins, unfit_nvcc)}
