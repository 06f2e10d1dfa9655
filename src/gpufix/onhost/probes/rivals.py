"""Which of a wheel's libraries a variable offers another copy of, and whether each framework would load that copy.

Being first on LD_LIBRARY_PATH is not enough: frameworks open some libraries by path, and an RPATH comes before the
variable. So each framework's way of starting is followed, with the real loader in its trace mode.
"""

from __future__ import annotations

import glob
import os
import re
from dataclasses import replace
from typing import Iterator, Mapping

from gpufix.model import view as routes
from gpufix.model.distribution import Distribution
from gpufix.model.names import DRIVER_FILE
from gpufix.model.view import Rival
from gpufix.model.wheels import Framework
from gpufix.onhost.accounts import Account
from gpufix.onhost.checks.child import GPU_LIBRARY
from gpufix.onhost.probes.distributions import size_of
from gpufix.onhost.probes.elf import read_elf
from gpufix.onhost.probes.loader import Loader, expected_winner, run_trace
from gpufix.onhost.reading import read_text

# The frameworks that count on the wheels' copies, and the library through which each reaches the rest.
_MAIN_LIBRARIES = {
    "torch": "torch/lib/libtorch_cuda.so",
    "jax": "jax_plugins/xla_cuda*/xla_cuda_plugin.so",
    "tensorflow": "tensorflow/libtensorflow_framework.so.*",
}
_CUDA_FAMILY = re.compile(r"lib(cu(?!rl|ps)|nv|npp|nccl|OpenCL|accinj|checkpoint|pcsampling)")


def rivals_of(
    frameworks: tuple[Framework, ...], owners: Mapping[str, Distribution], loader: Loader, account: Account | None
) -> tuple[Rival, ...]:
    users = [each for each in frameworks if each.has_cuda and each.module in _MAIN_LIBRARIES]
    if not users or not (loader.library_path or loader.preloads):
        return ()
    own = {}
    for path in owners:
        name = os.path.basename(path)
        if re.match(GPU_LIBRARY, name):
            own[name] = path
    offered = list(_offered(own, owners, loader))
    if not offered:
        return ()

    starts = {user.module: _Start(user, own, loader, account) for user in users}
    rivals = []
    for rival in offered:
        wins_in = tuple(module for module, start in starts.items() if start.takes(rival))
        rivals.append(replace(rival, wins_in=wins_in))
    return tuple(rivals)


def _offered(own: Mapping[str, str], owners: Mapping[str, Distribution], loader: Loader) -> Iterator[Rival]:
    for name, path in sorted(own.items()):
        first = expected_winner(loader.copies(name))
        if first is None or first.route in (routes.CACHE, routes.DEFAULT):
            continue
        if _are_alike(first.real, path):
            continue
        among_others = not all(map(_is_of_the_toolkit, loader.listing(first.folder)))
        yield Rival(name, first, path, owners[path], among_others=among_others)


def _is_of_the_toolkit(file: str) -> bool:
    return bool(_CUDA_FAMILY.match(file)) and not DRIVER_FILE.match(file)


def _are_alike(first: str, second: str) -> bool:
    """A library's start holds its build id and its symbols, which spares reading gigabytes."""
    return size_of(first) == size_of(second) and read_text(first) == read_text(second)


class _Start:
    """The copy that answers for each name once a framework is imported. The first to be loaded stays."""

    def __init__(self, framework: Framework, own: Mapping[str, str], loader: Loader, account: Account | None) -> None:
        self._own = own
        self._main = max(_in_site(framework, _MAIN_LIBRARIES[framework.module]), default=None)
        self._loaded: dict[str, str] = {}
        for path in _opened_by_path(framework, own):
            self._open(path, loader, account)
        if self._main:
            self._open(self._main, loader, account)

    def _open(self, path: str, loader: Loader, account: Account | None) -> None:
        directory, file = os.path.split(path)
        self._loaded.setdefault(file, path)
        # By way of its directory, since LD_PRELOAD cannot spell a space.
        trace = run_trace(f"./{file}", loader.library_path, account, cwd=directory)
        for name, found in re.findall(r"^\t(\S+) => (.+) \(0x", trace, re.MULTILINE):
            self._loaded.setdefault(name, found)

    def takes(self, rival: Rival) -> bool:
        if rival.copy.route != routes.LIBRARY_PATH:
            return True  # It is preloaded.
        if rival.name in self._loaded and rival.copy.state == "ok":
            return os.path.realpath(self._loaded[rival.name]) == rival.copy.real
        # The rest is opened later by name: cuDNN's parts by its front library.
        front = re.sub(r"^libcudnn_\w+", "libcudnn", rival.name)
        opener = self._main
        if front != rival.name:
            opener = self._loaded.get(front, self._own.get(front))
        if not opener or not self._is_own(front, opener):
            return True
        return not read_elf(os.path.realpath(opener)).rpath_first

    def _is_own(self, name: str, opener: str) -> bool:
        if opener == self._main:
            return True
        own = self._own.get(name, "")
        return os.path.realpath(opener) == os.path.realpath(own)


def _opened_by_path(framework: Framework, own: Mapping[str, str]) -> list[str]:
    """What the framework's own start-up code names, in its order. It is read, not run."""
    paths = []
    stems = []
    if framework.module == "torch":
        paths = _in_site(framework, "torch/lib/libtorch_global_deps.so")
        stems = _named_by_torch(read_text(f"{framework.site}/torch/__init__.py"))
    elif framework.module == "jax":
        for plugin in _in_site(framework, "jax_plugins/xla_cuda*/__init__.py"):
            stems += re.findall(r'"(lib[\w-]+\.so)\.\d', read_text(plugin))
    for stem in dict.fromkeys(stems):
        paths += [path for name, path in own.items() if name.startswith(stem)]
    return paths


def _named_by_torch(source: str) -> list[str]:
    """Older releases name the libraries only as a last resort, and some name a few of them at every start."""
    after_first_load = source.partition('open("/proc/self/maps")')[2]
    at_every_start = after_first_load.partition("except ")[0]
    listing = at_every_start
    if "_preload_cuda_deps(" in at_every_start:
        listing = source.partition("def _load_global_deps")[0]
    return re.findall(r'"(lib[\w-]+\.so)\.\*', listing)


def _in_site(framework: Framework, pattern: str) -> list[str]:
    return glob.glob(f"{glob.escape(framework.site)}/{pattern}")
