"""Which build of each framework suits a driver and a GPU, and what to ask an installer for.

From the projects' installation pages and their wheels' metadata, as of the date in vendor.yaml.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

from gpufix.model.distribution import Distribution
from gpufix.model.installs import Choice, PackageNeed
from gpufix.model.names import version_key
from gpufix.model.python import Python
from gpufix.model.wheels import Framework

LAST_CUDNN_BEFORE_TURING = "9.10.2.21"
_TORCH_INDEX = "https://download.pytorch.org/whl/"
_CONDA_PACKAGES = {
    "torch": "pytorch-gpu",
    "jax": "jaxlib=*=*cuda*",
    "tensorflow": "tensorflow-gpu",
    "onnxruntime": "onnxruntime=*=*cuda*",
    "cupy": "cupy",
}
# The distributions that unpack to the same place as the right build, or would be tried before it.
_IN_THE_WAY = {
    "jax": r"jax-cuda\d+-.*",
    "tensorflow": "tensorflow(-cpu|-gpu)?",
    "onnxruntime": "onnxruntime(-gpu)?",
    "cupy": "cupy.*",
}
# conda-forge's package that has a distribution's libraries, where the names differ.
_CONDA_NAMES = {"torch": "pytorch", "onnxruntime-gpu": "onnxruntime", "cupy": "cupy-core"}
_LAST_TORCH = {"cu118": "2.7", "cu126": "2.14", "cu128": "2.11"}  # in each of PyTorch's indexes
_LAST_CUDA_OF_CUDNN = {"8": 12, "9": 13}
TURING = 75  # CUDA 13 and cuDNN 9.11 dropped what came before it.
LAST_CUDA_BEFORE_TURING = 12
BLACKWELL = 100


class Target(NamedTuple):
    cuda: int  # the newest major that both the driver and the GPU can run
    capability: int
    cpu: str = "x86_64"


class _Build(NamedTuple):
    """The bounds are those that will not move. Whatever else has no wheel, the installer finds out."""

    cuda: int
    requirement: str
    brings: str = ""
    oldest_python: int = 0  # the minor release
    newest_python: int = 99
    is_x86_only: bool = False
    last_release: str = ""


# The best first.
_BUILDS = {
    "jax": (
        _Build(13, "jax[cuda13]", "jax-cuda13-plugin", oldest_python=11),
        _Build(12, "jax[cuda12]", "jax-cuda12-plugin", oldest_python=9),
    ),
    "tensorflow": (
        _Build(12, "tensorflow[and-cuda]", "nvidia-cudnn-cu12", oldest_python=9, is_x86_only=True),
        _Build(
            11, "tensorflow[and-cuda]==2.14.*", oldest_python=9, newest_python=10, is_x86_only=True, last_release="2.14"
        ),
    ),
    "onnxruntime": (
        _Build(13, "onnxruntime-gpu[cuda,cudnn]", oldest_python=11),
        _Build(12, "onnxruntime-gpu[cuda,cudnn]<1.27", is_x86_only=True, last_release="1.26"),
        _Build(11, "onnxruntime-gpu==1.18.*", newest_python=12, is_x86_only=True, last_release="1.18"),
    ),
    "cupy": (
        _Build(13, "cupy-cuda13x[ctk]"),
        _Build(12, "cupy-cuda12x[ctk]"),
        _Build(11, "cupy-cuda11x", newest_python=13),
    ),
}


def runs_on(architectures: Sequence[str], capability: int) -> bool:
    """Machine code serves later GPUs of its own major, PTX every later GPU, and an `a` target only its own."""
    for kind, number, suffix in re.findall(r"(sm|compute)_(\d+)([af]?)", " ".join(architectures)):
        built_for = int(number)
        if built_for == capability:
            return True
        if built_for > capability or suffix == "a":
            continue
        is_same_major = built_for // 10 == capability // 10
        is_plain_ptx = kind == "compute" and not suffix
        if is_same_major or is_plain_ptx:
            return True
    return False


def replacement(python: Python, framework: Framework, target: Target) -> PackageNeed:
    """A build for `target` in place of this one. It has no choices where none is published."""
    module = framework.module
    distribution = framework.distribution
    old: list[str] = []
    if module not in _CONDA_PACKAGES:  # It has one build for every CUDA.
        choices = [Choice((distribution.name,))]
    elif distribution.installer == "conda":
        choices = [Choice((_CONDA_PACKAGES[module], f"cuda-version={target.cuda}"), "conda-forge")]
    elif module == "torch":
        # They are built against one another, so they must come from the same index.
        old = ["torch", *(each.name for each in python.related if each.name in ("torchaudio", "torchvision"))]
        choices = _torch_choices(python, old, target)
    else:
        old = [each.name for each in python.related if re.fullmatch(_IN_THE_WAY[module], each.name)]
        choices = [_choice(module, build, target) for build in _BUILDS[module] if _suits(build, python, target)]
    return PackageNeed(
        python.interpreter,
        python.prefix,
        distribution.installer,
        module,
        tuple(choices),
        remove=tuple(old),
        cuda=f"{target.cuda}.9",  # Minor releases are compatible.
    )


def _suits(build: _Build, python: Python, target: Target) -> bool:
    if build.cuda > target.cuda or (build.is_x86_only and target.cpu != "x86_64"):
        return False
    if build.cuda == 11 and target.cuda != 11:
        return False  # It has no code for recent GPUs, and is no fallback.
    release = version_key(python.version)
    return len(release) < 2 or build.oldest_python <= release[1] <= build.newest_python


def _choice(module: str, build: _Build, target: Target) -> Choice:
    requirements = [build.requirement]
    if target.capability < TURING and build.cuda == 12 and module != "cupy":
        requirements.append(f"nvidia-cudnn-cu12=={LAST_CUDNN_BEFORE_TURING}")
    return Choice(tuple(requirements), brings=build.brings, last_release=build.last_release)


def _torch_choices(python: Python, family: list[str], target: Target) -> list[Choice]:
    """PyTorch's own index, and then the user's: many sites reach only a mirror of PyPI."""
    if target.cuda == 11:
        if _suits(_Build(11, "torch", newest_python=13, is_x86_only=True), python, target):
            return [_from_torch_index(family, "cu118")]
        return []

    index = "cu126"
    on_pypi = "torch<2.11"  # From 2.11 on, PyPI has the build for CUDA 13.
    if target.capability >= BLACKWELL:
        index = "cu128"
        on_pypi = "torch>=2.7,<2.11"
    elif target.capability < TURING:
        on_pypi = "torch<2.8"
    for_12 = [
        _from_torch_index(family, index),
        Choice((on_pypi, *family[1:]), brings="nvidia-cudnn-cu12"),
    ]
    if not _suits(_Build(13, "torch", oldest_python=10), python, target):
        return for_12
    for_13 = [_from_torch_index(family, "cu130"), Choice(tuple(family), brings="nvidia-cudnn-cu13")]
    return [*for_13, for_12[-1]]


def _from_torch_index(requirements: Sequence[str], build: str) -> Choice:
    return Choice(tuple(requirements), _TORCH_INDEX + build, last_release=_LAST_TORCH.get(build, ""))


def companion(python: Python, torch: Framework, wheel: Distribution, target: Target) -> PackageNeed:
    """The build of torchvision or torchaudio for the PyTorch that is there, or failing that new builds of all."""
    whole_family = replacement(python, torch, target)
    if torch.distribution.installer == "conda":
        choice = Choice((f"{wheel.name}=*=*cuda*", f"cuda-version={target.cuda}"), "conda-forge")
        return replace(whole_family, subject=wheel.name, choices=(choice,))

    version = torch.distribution.version
    requirements = (wheel.name, f"torch=={version}")
    choices = [_from_torch_index(requirements, "cu" + (torch.cuda or "").replace(".", ""))]
    if "+" not in version:  # It came from PyPI, whose companions have the same CUDA.
        choices.insert(0, Choice(requirements))
    return replace(whole_family, subject=wheel.name, choices=(*choices, *whole_family.choices), remove=(wheel.name,))


def restoration(python: Python, wheels: Sequence[Distribution], keep: Distribution) -> PackageNeed:
    """Uninstalling one of two overlapping wheels deletes the files of both, so all go and one comes back."""
    index = ""
    build = keep.version.partition("+")[2]
    if keep.name in ("torch", "torchaudio", "torchvision") and re.fullmatch(r"cpu|cu\d+", build):
        index = _TORCH_INDEX + build
    name = keep.name
    if keep.installer == "conda":
        name = _CONDA_NAMES.get(name, name)
    requirements = (f"{name}=={keep.version}",)
    choices = dict.fromkeys([Choice(requirements, index), Choice(requirements)])
    names = tuple(wheel.name for wheel in wheels)
    return PackageNeed(
        python.interpreter, python.prefix, keep.installer, keep.name, tuple(choices), remove=names, is_restore=True
    )


def addition(python: Python, framework: Framework, libraries: Sequence[str]) -> PackageNeed:
    """`libraries` are names such as libcudnn.so.9."""
    cuda = int((framework.cuda or "12").partition(".")[0])
    installer = framework.distribution.installer
    choices = []
    if installer == "conda":
        packages = dict.fromkeys(map(_conda_package_for, libraries))
        choices = [Choice((*packages, f"cuda-version={cuda}"), "conda-forge")]
    else:
        wheels = dict.fromkeys(_wheel_for(library, cuda) for library in libraries)
        if None not in wheels:
            choices = [Choice(tuple(filter(None, wheels)))]
    return PackageNeed(python.interpreter, python.prefix, installer, ", ".join(libraries), tuple(choices))


def _wheel_for(library: str, cuda: int) -> str | None:
    """The requirement that brings a library, if NVIDIA publishes a wheel of it."""
    if cuda < 11:
        return None
    if library.startswith("libnccl"):
        return f"nvidia-nccl-cu{cuda}"
    if library.startswith("libcudnn"):
        major = library.rpartition(".")[2]
        if major not in _LAST_CUDA_OF_CUDNN:
            return None
        return f"nvidia-cudnn-cu{min(cuda, _LAST_CUDA_OF_CUDNN[major])}=={major}.*"
    extra = re.match("lib(npp|nvjpeg|nvjitlink)", library.lower())
    parts = extra[1] if extra else "cublas,cudart,cufft,curand,cusolver,cusparse,nvrtc"
    return f"cuda-toolkit[{parts}]=={cuda}.*"


def _conda_package_for(library: str) -> str:
    if library.startswith("libcudnn"):
        return f"cudnn={library.rpartition('.')[2]}"
    return "nccl" if library.startswith("libnccl") else "cuda-libraries"


def numba_compiler(python: Python, numba: Framework, target: Target) -> PackageNeed:
    choices = []
    if target.cuda >= 12:  # It has no extra for CUDA 11.
        choices = [Choice((f"numba-cuda[cu{target.cuda}]",))]
    installer = numba.distribution.installer
    return PackageNeed(python.interpreter, python.prefix, installer, "Numba's compiler", tuple(choices))


def is_past(version: str, last_release: str) -> bool:
    return bool(last_release) and version_key(version)[:2] > version_key(last_release)
