"""What each framework was built with, from the small files that its build leaves beside it."""

from __future__ import annotations

import os
import re
from dataclasses import replace
from typing import Callable, Collection, Dict, Iterator, Optional

from gpufix.model.names import version_key
from gpufix.model.wheels import Framework
from gpufix.onhost.probes.distributions import Installed
from gpufix.onhost.probes.wheels import Search
from gpufix.onhost.reading import first_match, list_folder, read_text

Reader = Callable[[Dict[str, Installed]], Optional[Framework]]

_CUDNN = "nvidia[-_]cudnn[-_]cu"
_COMPUTE_LIBRARY = re.compile(r"lib(cudart|cufft|curand|cusolver|cusparse|nvrtc|nvJitLink)\.so")


def frameworks_in(installed: dict[str, Installed], provided: Collection[str]) -> tuple[Framework, ...]:
    """`provided` are the names of the libraries that the environment brings."""
    frameworks = []
    for reader in _READERS:
        framework = reader(installed)
        if framework:
            needs = tuple(name for name in _needs(framework) if name not in provided)
            frameworks.append(replace(framework, needs=needs))
    return tuple(frameworks)


def _needs(framework: Framework) -> Iterator[str]:
    """A build that asks for no cuDNN has its libraries linked in or beside it."""
    if framework.cudnn:
        yield f"libcudnn.so.{framework.cudnn}"
    if framework.cuda and (framework.cudnn or framework.module == "cupy"):
        yield f"libcublas.so.{framework.cuda.partition('.')[0]}"


def with_unreached(framework: Framework, search: Search) -> Framework:
    """ONNX Runtime has no search path into NVIDIA's wheels, and TensorFlow 2.16 has a wrong one."""
    release = version_key(framework.distribution.version)[:2]
    is_blind = framework.module == "onnxruntime" or (framework.module, release) == ("tensorflow", (2, 16))
    if not is_blind:
        return framework
    beside = [f"{framework.site}/tensorflow", f"{framework.site}/onnxruntime/capi"]  # People put links there.
    supplied = [name for name in _needs(framework) if name in search.supplied]
    lost = [search.supplied[name] for name in supplied if not search.finds(name, beside)]
    if not lost:
        return framework
    # It needs more than the two that stand for the rest.
    others = [path for name, path in sorted(search.supplied.items()) if _COMPUTE_LIBRARY.match(name)]
    return replace(framework, unreached=tuple(dict.fromkeys(lost + others)))


def _first(installed: dict[str, Installed], pattern: str) -> Installed | None:
    """Of several builds, the one for the newest CUDA."""
    for name in sorted(installed, reverse=True):
        if re.fullmatch(pattern, name):
            return installed[name]
    return None


def _major(version: str | None) -> int | None:
    if not version:
        return None
    return version_key(version)[0]


def _architectures(text: str) -> tuple[str, ...]:
    names = re.findall(r"\b(?:sm|compute)_\d+[af]?\b", text)
    return tuple(dict.fromkeys(names))


def _torch(installed: dict[str, Installed]) -> Framework | None:
    torch = installed.get("torch")
    if not torch:
        return None
    facts = read_text(f"{torch.site}/torch/version.py")
    if not facts:
        return None
    cuda = first_match(r"^cuda\b[^=\n]*= *['\"](\d+\.\d+)", facts)
    cudnn = None
    if cuda:
        cudnn = _major(torch.required(_CUDNN))
    flags = read_text(f"{torch.site}/torch/include/ATen/cuda/CUDAConfig.h")
    targets = re.findall(r"code=([^;\s]+)", flags)
    return Framework(
        "torch",
        torch.distribution,
        torch.site,
        has_cuda=bool(cuda),
        cuda=cuda,
        cudnn=cudnn,
        architectures=_architectures(" ".join(targets)),
    )


def _jax(installed: dict[str, Installed]) -> Framework | None:
    jax = installed.get("jax")
    jaxlib = installed.get("jaxlib")
    if not (jax and jaxlib):
        return None
    plugin = _first(installed, r"jax-cuda\d+-plugin")
    if plugin:
        cuda = first_match(r"(\d+)", plugin.distribution.name)
        cudnn = _major(plugin.required(_CUDNN))
        return Framework("jax", jax.distribution, plugin.site, has_cuda=True, cuda=cuda, cudnn=cudnn)
    # Before the plug-ins, and in conda, CUDA is built into jaxlib or put beside it.
    plugins = " ".join(list_folder(f"{jaxlib.site}/jax_plugins"))
    cuda = first_match(r"cuda(\d\d)", f"{jaxlib.distribution.version} {plugins}")
    cuda_files = list_folder(f"{jaxlib.site}/jaxlib/cuda")
    has_cuda = bool(cuda) or any(".so" in name for name in cuda_files)
    return Framework("jax", jax.distribution, jaxlib.site, has_cuda, cuda)


def _tensorflow(installed: dict[str, Installed]) -> Framework | None:
    found = _first(installed, r"(tensorflow|tf-nightly)(-cpu|-gpu)?")
    if not found:
        return None
    facts = read_text(f"{found.site}/tensorflow/python/platform/build_info.py")
    if not facts:
        return None
    if not re.search(r"is_cuda_build\W+True", facts):
        return Framework("tensorflow", found.distribution, found.site, has_cuda=False)
    cuda = first_match(r"cuda_version\W+(\d+\.\d+)", facts)
    if not cuda:
        runtime = found.required("nvidia-cuda-runtime")  # The newest releases say it only there.
        cuda = first_match(r"^(\d+\.\d+)", runtime or "")
    cudnn = first_match(r"cudnn_version\W+(\d+)", facts) or found.required(_CUDNN)
    return Framework(
        "tensorflow",
        found.distribution,
        found.site,
        has_cuda=True,
        cuda=cuda,
        cudnn=_major(cudnn),
        architectures=_architectures(facts),
    )


def _onnxruntime(installed: dict[str, Installed]) -> Framework | None:
    found = _first(installed, "onnxruntime(-gpu)?")
    if not found:
        return None
    directory = f"{found.site}/onnxruntime/capi"
    if not os.path.exists(f"{directory}/libonnxruntime_providers_cuda.so"):
        return Framework("onnxruntime", found.distribution, found.site, has_cuda=False)
    facts = read_text(f"{directory}/build_and_package_info.py")
    cuda = first_match(r"cuda_version\W+(\d+\.\d+)", facts)
    cudnn = _major(found.required(_CUDNN))
    if not cudnn:
        release = version_key(found.distribution.version)
        cudnn = 9 if release >= (1, 19) else 8
    return Framework("onnxruntime", found.distribution, found.site, has_cuda=True, cuda=cuda, cudnn=cudnn)


def _cupy(installed: dict[str, Installed]) -> Framework | None:
    found = _first(installed, r"cupy(-cuda\d+x?|-core)?")
    if not found:
        return None
    cuda = first_match(r"cuda(\d\d)", found.distribution.name)
    return Framework("cupy", found.distribution, found.site, cuda=cuda)


def _numba(installed: dict[str, Installed]) -> Framework | None:
    """Numba alone is mostly there for the CPU."""
    numba = installed.get("numba")
    if not numba or "numba-cuda" not in installed:
        return None
    return Framework("numba", numba.distribution, numba.site)


def _cuda_python(installed: dict[str, Installed]) -> Framework | None:
    found = installed.get("cuda-bindings") or installed.get("cuda-python")
    if not found:
        return None
    return Framework("cuda", found.distribution, found.site)


_READERS: tuple[Reader, ...] = (_torch, _jax, _tensorflow, _onnxruntime, _cupy, _numba, _cuda_python)
