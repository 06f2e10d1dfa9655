"""The table of checks: which library or program each one tests in a view, and with which files."""

from __future__ import annotations

import glob
import os
from functools import partial
from typing import Callable, Literal, NamedTuple

from gpufix.model import names
from gpufix.model.view import View
from gpufix.onhost.probes.on_demand import NCCL


class Subject(NamedTuple):
    name: str  # the library or program to test
    files: list[str]  # whose code that would run


class Check(NamedTuple):
    subjects: Callable[[View], list[Subject]]
    why_absent: str
    # Unless it is named, a "usual" check runs wherever it has a subject, an "optional" one counts only where it also
    # finds a device, and a "slow" one does not run.
    runs: Literal["usual", "optional", "slow"] = "usual"


def _nvcc(view: View) -> list[Subject]:
    if not (view.toolkit and view.toolkit.nvcc):
        return []
    nvcc = view.toolkit.nvcc
    return [Subject(nvcc, [nvcc])]


def _cudnn(view: View) -> list[Subject]:
    subjects = []
    for cudnn in view.cudnn:
        subjects += _if_it_resolves(view, *names.cudnn_names(cudnn.major))
    return subjects


def _opencl_loader(view: View) -> list[Subject]:
    if not any(search.icds for search in view.icds if search.api == "opencl"):
        return []
    loader = names.ICD_LOADERS["opencl"]
    files = _winners(view, loader, names.NVIDIA_OPENCL)
    return [Subject(loader, files + _vendor_files("opencl", view))]


def _vendor_files(api: str, view: View) -> list[str]:
    """Those that the loader reads, and the libraries that they name by path."""
    icds = [icd for search in view.icds if search.api == api for icd in search.icds]
    paths = [path for icd in icds for path in (icd.file, icd.library)]
    return [path for path in paths if path and path.startswith("/")]


def _nccl(view: View) -> list[Subject]:
    """The examined program's own, or else the Python environment's, or else the system's."""
    paths = [copy.path for copy in view.program_copies if os.path.basename(copy.path).startswith("libnccl.so")]
    if view.python:
        for site in view.python.path:
            paths += glob.glob(f"{glob.escape(site)}/nvidia/*/lib/{NCCL}")
        paths += glob.glob(f"{glob.escape(view.python.prefix)}/lib/{NCCL}")
    if paths:
        return [Subject(paths[0], paths[:1])]
    return _if_it_resolves(view, NCCL)


def _graphics_loader(api: str, driver_library: str, view: View) -> list[Subject]:
    loader = names.ICD_LOADERS[api]
    if not (view.library(loader).winner and view.library(driver_library).winner):
        return []
    return [Subject(loader, _winners(view, loader, driver_library) + _vendor_files(api, view))]


def _video(view: View) -> list[Subject]:
    if not view.library(names.NVENC).winner:
        return []
    return _if_it_resolves(view, names.NVDEC, names.NVENC)


def _optix(view: View) -> list[Subject]:
    return _if_it_resolves(view, names.OPTIX)


def _toolkit_library(prefix: str, view: View) -> list[Subject]:
    """The toolkit's own, or else the newest."""
    toolkit = view.toolkit
    if toolkit:
        for name in toolkit.libraries:
            if name.startswith(prefix):
                path = f"{toolkit.library_folder}/{name}"
                # Programs reach a conda toolkit through their RPATH.
                return _if_it_resolves(view, name) or [Subject(path, [path])]
    for name in sorted(view.libraries, key=names.version_key, reverse=True):
        if name.startswith(prefix) and view.library(name).winner:
            return _if_it_resolves(view, name)
    return []


def _if_it_resolves(view: View, library: str, *companions: str) -> list[Subject]:
    if not view.library(library).winner:
        return []
    return [Subject(library, _winners(view, library, *companions))]


def _winners(view: View, *libraries: str) -> list[str]:
    paths = []
    for name in libraries:
        winner = view.library(name).winner
        if winner:
            paths.append(winner.path)
    return paths


CHECKS = {
    "nvrtc": Check(partial(_toolkit_library, "libnvrtc.so."), "libnvrtc is not installed"),
    "nvcc": Check(_nvcc, "nvcc is not installed"),
    "cublas": Check(partial(_toolkit_library, "libcublas.so."), "libcublas is not installed"),
    "cudnn": Check(_cudnn, "cuDNN is not installed"),
    "nccl": Check(_nccl, "NCCL is not installed", "slow"),
    "opencl": Check(_opencl_loader, "no OpenCL loader with a vendor file is installed"),
    "optix": Check(_optix, f"the driver has no {names.OPTIX}"),
    "vulkan": Check(
        partial(_graphics_loader, "vulkan", names.NVIDIA_GLX),
        f"it needs the Vulkan loader and the driver's {names.NVIDIA_GLX}",
        "optional",
    ),
    "egl": Check(
        partial(_graphics_loader, "egl", names.NVIDIA_EGL),
        f"it needs the EGL loader and the driver's {names.NVIDIA_EGL}",
        "optional",
    ),
    "video": Check(_video, f"it needs the driver's {names.NVDEC} and {names.NVENC}", "optional"),
}
