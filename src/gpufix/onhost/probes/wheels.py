"""Which of the installed wheels use the GPU, and what their libraries need. The files are read, and nothing is run."""

from __future__ import annotations

import os
import re
from typing import Iterable, Mapping, NamedTuple

from gpufix.model import names
from gpufix.model.binaries import Binary
from gpufix.model.wheels import TORCH_COMPANIONS, TORCH_LIBRARIES, Need, Wheel, WheelLibrary
from gpufix.onhost.binaries.bounds import Malformed
from gpufix.onhost.binaries.elf import sections_named
from gpufix.onhost.binaries.reader import read_binary
from gpufix.onhost.probes.distributions import Installed
from gpufix.onhost.probes.loader import Loader, expected_winner
from gpufix.onhost.reading import list_folder, mapped

# NVIDIA's own wheels supply libraries, and the large frameworks have readers that cost far less.
_READ_ELSEWHERE = re.compile(
    r"nvidia-.*|cuda-.*|torch|jaxlib|jax-cuda\d+-.*|(tensorflow|tf-nightly)(-cpu|-gpu)?|cupy.*|onnxruntime(-gpu)?"
)
# Some wheels bring NVIDIA's profiler along. It names the libraries that it can watch, and needs none of them.
_PROFILER = re.compile(r"lib(cupti|checkpoint|nvperf_\w+|pcsamplingutil)[.-]")
_TOOLKIT = r"lib(?:cudart|cublas|cublasLt|cudnn|cufft|curand|cusolver|cusparse|nvrtc)\.so(?:\.\d+)+"
_LINKED_NEED = re.compile(rf"{_TOOLKIT}|lib(?:nccl|nvJitLink|nvjpeg|npp\w+)\.so\.\d+")
_OPENED_NEED = re.compile(rf"{_TOOLKIT}|libnvoptix\.so\.1")
_OPENED = re.compile(rf"(?:{_OPENED_NEED.pattern}|libcuda\.so(?:\.1)?)(?=\0)".encode())
_LINKS_OF_INTEREST = re.compile(rb"\0lib(?:cu(?!rl|ps)|nvrtc|nccl|OpenCL|torch|c10)")
_APIS = {
    "CUDA": re.compile(r"lib(cu(da|blas|dnn|fft|rand|solver|sparse)|nvrtc|nccl|torch_cuda|c10_cuda)"),
    "OptiX": re.compile(r"libnvoptix"),
    "OpenCL": re.compile(r"libOpenCL"),
}
# More constants than this, with no GPU code beside them, are a compiler's or a database's tables.
_MOST_CONSTANTS = 8 << 20


class Search(NamedTuple):
    """Where a wheel's libraries can get others from."""

    loader: Loader
    directories: tuple[str, ...]  # that the interpreter adds, as conda's does
    supplied: Mapping[str, str]  # the paths of what other wheels bring, by name

    def finds(self, name: str, also_in: Iterable[str] = ()) -> bool:
        for directory in (*also_in, *self.directories):
            if os.path.exists(f"{directory}/{name}"):
                return True
        return expected_winner(self.loader.copies(name)) is not None


def wheels_in(installed: Mapping[str, Installed], search: Search) -> tuple[Wheel, ...]:
    wheels = []
    for name, each in installed.items():
        if _READ_ELSEWHERE.fullmatch(name):
            continue
        own = [path for path in each.libraries() if not _PROFILER.match(os.path.basename(path))]
        opened = {path: _glance(path) for path in own}
        if name in TORCH_COMPANIONS or any(found is not None for found in opened.values()):
            wheels.append(_wheel(each, opened, search))
    return tuple(wheel for wheel in wheels if wheel.libraries or wheel.extends_torch)


def _glance(path: str) -> tuple[str, ...] | None:
    """The GPU libraries that a file may open by name, or None if it has nothing to do with the GPU, as most have."""
    try:
        with mapped(path) as data:
            sections = dict(sections_named(data, (".dynstr", ".rodata", ".nv_fatbin")))
            symbols = sections[".dynstr"].contents(data) if ".dynstr" in sections else b""
            constants = sections.get(".rodata")
            has_gpu_code = ".nv_fatbin" in sections
            found = []
            if b"dlopen\0" in symbols and constants and (has_gpu_code or constants.size <= _MOST_CONSTANTS):
                found = _OPENED.findall(constants.contents(data))
    except (OSError, ValueError):
        return None
    if found or has_gpu_code or _LINKS_OF_INTEREST.search(symbols):
        return tuple(sorted({name.decode() for name in found}))
    return None


def _wheel(installed: Installed, opened: Mapping[str, tuple[str, ...] | None], search: Search) -> Wheel:
    binaries = _readable(opened)
    directories = _own_directories(binaries)
    required = _always_loaded(binaries)
    libraries = []
    apis: set[str] = set()
    for binary in binaries:
        opens = opened[binary.path] or ()
        used = _apis(binary, opens)
        if used:
            apis.update(used)
            unmet = _unmet(binary, opens, directories, search)
            libraries.append(WheelLibrary(binary, unmet, is_required=_name(binary) in required))
    links_torch = any(name.startswith(TORCH_LIBRARIES) for binary in binaries for name in binary.needs)
    brings_torch = any(_name(binary).startswith("libc10") for binary in binaries)
    requirements = installed.requirements()
    return Wheel(
        installed.distribution,
        installed.site,
        tuple(libraries),
        apis=tuple(api for api in _APIS if api in apis),
        requires=tuple(requirements),
        has_binaries=bool(binaries),
        extends_torch=(links_torch and not brings_torch) or installed.distribution.name in TORCH_COMPANIONS,
        torch_release=requirements.get("torch") or None,
    )


def _readable(paths: Iterable[str]) -> list[Binary]:
    binaries = []
    for path in paths:
        try:
            binaries.append(read_binary(path))
        except (OSError, Malformed):
            continue
    return binaries


def _name(binary: Binary) -> str:
    return binary.soname or os.path.basename(binary.path)


def _apis(binary: Binary, opens: tuple[str, ...]) -> list[str]:
    apis = ["CUDA"] if binary.fatbins else []
    for api, pattern in _APIS.items():
        if any(map(pattern.match, (*binary.needs, *opens))):
            apis.append(api)
    return apis


def _own_directories(binaries: list[Binary]) -> set[str]:
    """For the wheel as a whole, since what one of its libraries has loaded serves the others."""
    directories = set()
    for binary in binaries:
        origin = os.path.dirname(binary.path)
        directories.add(origin)
        for entry in (*binary.rpath, *binary.runpath):
            directories.add(entry.replace("${ORIGIN}", origin).replace("$ORIGIN", origin))
    return set(filter(os.path.isabs, directories))


def _always_loaded(binaries: list[Binary]) -> set[str]:
    """The libraries that come along whichever of its entry points the wheel loads."""
    links = {_name(binary): binary.needs for binary in binaries}
    linked = {name for needs in links.values() for name in needs}
    common = set(links)
    for entry in set(links) - linked:
        reached = set()
        waiting = [entry]
        while waiting:
            name = waiting.pop()
            if name not in reached:
                reached.add(name)
                waiting += links.get(name, ())
        common &= reached
    return common


def _unmet(binary: Binary, opens: tuple[str, ...], directories: set[str], search: Search) -> tuple[Need, ...]:
    unmet = []
    for name in filter(_LINKED_NEED.fullmatch, binary.needs):
        if not search.finds(name, directories):
            unmet.append(Need(name, elsewhere=search.supplied.get(name)))

    # Code that names several releases of a library takes whichever it finds.
    choices: dict[str, list[str]] = {}
    for name in filter(_OPENED_NEED.fullmatch, opens):
        if name not in binary.needs:
            choices.setdefault(name.partition(".")[0], []).append(name)
    for releases in choices.values():
        if any(search.finds(name, directories) for name in releases):
            continue
        supplied = [name for name in releases if name in search.supplied]
        name = max(supplied or releases, key=names.version_key)
        unmet.append(Need(name, is_linked=False, elsewhere=search.supplied.get(name)))
    return tuple(unmet)


def has_opencl_vendor(wheels: Iterable[Wheel], variables: Mapping[str, str], prefix: str) -> bool:
    """A wheel brings its own loader, which also looks beside itself."""
    if any(variables.get(name) for name in ("OCL_ICD_VENDORS", "OCL_ICD_FILENAMES", "OPENCL_VENDOR_PATH")):
        return True
    directories = {names.OPENCL_VENDORS, prefix + names.OPENCL_VENDORS}
    for wheel in wheels:
        if "OpenCL" in wheel.apis:
            directories.update(_own_directories([library.binary for library in wheel.libraries]))
    return any(file.endswith(".icd") for directory in directories for file in list_folder(directory))
