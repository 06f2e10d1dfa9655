"""Which file a library name resolves to in one environment, and every other copy that could have."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from itertools import takewhile
from typing import Iterable, Iterator, Mapping

from gpufix.model import view as routes
from gpufix.model.names import DRIVER_FILE, ICD_LOADERS, LIBCUDA_LINK, entries_of
from gpufix.model.view import Copy, Folder, Resolution
from gpufix.onhost.accounts import Account
from gpufix.onhost.probes.copies import examine
from gpufix.onhost.probes.elf import read_elf
from gpufix.onhost.probes.ldconfig import LoaderSettings
from gpufix.onhost.process import find_tool, run
from gpufix.onhost.reading import list_folder, real_path

CONDA = "conda"  # The route by which an active environment's programs come to its OpenCL loader: their RPATH.
_UNTRACED = (routes.PRELOAD_VARIABLE, routes.PRELOAD_FILE, CONDA)
# Before glibc 2.37 the loader knew the plain names too.
_CPU_SUBFOLDERS = re.compile(r"(/(glibc-hwcaps/[^/]+|tls|haswell|xeon_phi|avx512_1|x86_64|aarch64|atomics)){1,4}$")
_FATAL = ("empty", "corrupt")  # The loader stops at these, and passes over files that are otherwise unfit.


class Loader:
    def __init__(self, settings: LoaderSettings, variables: Mapping[str, str]) -> None:
        self.settings = settings
        self.library_path = [entry for entry in _entries("LD_LIBRARY_PATH", variables) if entry.startswith("/")]
        self.preloads = [(routes.PRELOAD_VARIABLE, entry) for entry in _entries("LD_PRELOAD", variables)]
        self.preloads += [(routes.PRELOAD_FILE, entry) for entry in settings.preload]
        self._env = {"LD_LIBRARY_PATH": ":".join(self.library_path)}
        self._conda = [f"{prefix}/lib" for prefix in _entries("CONDA_PREFIX", variables) if prefix.startswith("/")]
        self._listings: dict[str, list[str]] = {}
        self._whole: dict[str, str] = {}  # names that are known to load with all that they need, and from where

    def listing(self, folder: str) -> list[str]:
        if folder not in self._listings:
            self._listings[folder] = [name for name in list_folder(folder) if name.startswith("lib") and ".so" in name]
        return self._listings[folder]

    def names_like(self, pattern: re.Pattern[str]) -> set[str]:
        on_path = (name for folder in self.library_path for name in self.listing(folder))
        return {name for name in (*self.settings.cache, *on_path) if pattern.match(name)}

    def folder(self, path: str) -> Folder:
        real = real_path(path)
        if real in map(real_path, self.settings.defaults):
            return Folder(real, default=True)
        files = self.listing(path)
        driver = [file for file in files if DRIVER_FILE.match(file)]
        only = "driver" if driver == files else "cudnn" if all(file.startswith("libcudnn") for file in files) else None
        sonames = {read_elf(real_path(os.path.join(path, file))).soname for file in driver} if not only else set()
        named = tuple(file for file in driver if file in sonames)
        return Folder(real, only, driver_files=named, for_this_cpu=self._is_cpu_subfolder(real))

    def _is_cpu_subfolder(self, real: str) -> bool:
        searched = {*map(real_path, (*self.library_path, *self.settings.defaults))}
        searched.update(entry.real for entry in self.settings.conf)
        return real not in searched and _CPU_SUBFOLDERS.sub("", real) in searched

    def copies(self, name: str, also_in: Iterable[str] = ()) -> list[Copy]:
        """In the loader's order, followed by those that it does not come to."""
        copies = list(self._preloaded(name))
        seen: set[tuple[str, str]] = set()
        for path, route, entry in self._places(name, list(also_in)):
            location = os.path.join(real_path(os.path.dirname(path)), os.path.basename(path))
            # A copy on LD_LIBRARY_PATH is listed again for the system's routes, which remain once the entry has gone.
            if (location, entry) not in seen:
                seen.update({(location, entry), (location, routes.OFF_PATH)})
                copies.append(examine(path, route, "" if route == routes.OFF_PATH else entry))
        return copies

    def _places(self, name: str, also_in: list[str]) -> Iterator[tuple[str, str, str]]:
        def holding(folders: Iterable[str]) -> list[str]:
            return [folder for folder in folders if name in self._starting_with(name, folder)]

        configured = [entry.folder for entry in self.settings.conf]
        if name == ICD_LOADERS["opencl"]:
            yield from ((os.path.join(folder, name), CONDA, "") for folder in holding(self._conda))
        yield from ((os.path.join(entry, name), routes.LIBRARY_PATH, entry) for entry in holding(self.library_path))
        yield from ((path, routes.CACHE, "") for path in self.settings.cache.get(name, ()))
        yield from ((os.path.join(folder, name), routes.DEFAULT, "") for folder in holding(self.settings.defaults))
        yield from ((os.path.join(folder, name), routes.UNCACHED, "") for folder in holding(configured))
        # Files whose link is missing or points elsewhere.
        stem = name.partition(".so")[0] + ".so." if DRIVER_FILE.match(name) and name != LIBCUDA_LINK else None
        for folder in (*self.library_path, *configured, *self.settings.defaults, *also_in):
            for file in self._starting_with(stem or name, folder):
                if stem or file == name:
                    yield os.path.join(folder, file), routes.OFF_PATH, routes.OFF_PATH

    def _starting_with(self, prefix: str, folder: str) -> Iterator[str]:
        """A system's folder holds thousands of files, and is asked about dozens of names."""
        files = self.listing(folder)
        return takewhile(lambda file: file.startswith(prefix), files[bisect_left(files, prefix) :])

    def _preloaded(self, name: str) -> Iterator[Copy]:
        """A preloaded library answers for its soname, whatever its file is called."""
        for route, entry in self.preloads:
            path = entry if entry.startswith("/") else self._found_by_name(entry)
            if path and read_elf(real_path(path)).soname == name:
                yield examine(path, route, entry)

    def _found_by_name(self, name: str) -> str | None:
        reached = (path for path, route, _ in self._places(name, []) if route not in (routes.UNCACHED, routes.OFF_PATH))
        return next((path for path in reached if read_elf(real_path(path)).state == "ok"), None)

    def resolve(self, name: str, copies: list[Copy], account: Account | None) -> Resolution:
        """Ask the real loader. In trace mode it maps libraries as dlopen would, and runs none of their code."""
        expected = expected_winner(copies)
        if expected and expected.route in _UNTRACED:
            return Resolution(name, tuple(copies), expected.path)
        if not copies:
            return Resolution(name)
        if expected and expected.state in _FATAL:
            return Resolution(name, tuple(copies), expected.path, f"the file is {expected.state}")
        path, lacks = self.trace(name, account)
        if path is None:
            return Resolution(name, tuple(copies))
        winner = next((copy for copy in copies if os.path.normpath(copy.path) == os.path.normpath(path)), None)
        if winner is None:  # By a route that is not modelled, such as a glibc-hwcaps folder.
            winner = examine(path, routes.DEFAULT)
            copies = [winner, *copies]
        return Resolution(name, tuple(copies), winner.path, lacks=lacks)

    def trace_together(self, names: Iterable[str], account: Account | None) -> None:
        """One process for many names. Whatever it does not settle is traced on its own later."""
        firsts = ((name, next(self._places(name, []), None)) for name in names)
        # A file answers for its soname, so one under another name, as libcuda.so is, would speak for both.
        plain = [name for name, first in firsts if first and read_elf(real_path(first[0])).soname == name]
        if len(plain) > 1:
            output = self._traced(" ".join(plain), account)
            found = {} if "=> not found" in output else {name: _path_of(name, output) for name in plain}
            self._whole.update((name, path) for name, path in found.items() if path)

    def trace(self, name: str, account: Account | None) -> tuple[str | None, tuple[str, ...]]:
        """The path that `name` leads to, and the libraries that it needs but cannot find."""
        if re.search(r"[\s:]", name):  # LD_PRELOAD cannot spell it.
            return (name if read_elf(name).state == "ok" else None), ()
        if name in self._whole:
            return self._whole[name], ()
        output = self._traced(name, account)
        return _path_of(name, output), tuple(sorted(set(re.findall(r"^\t(\S+) => not found", output, re.MULTILINE))))

    def _traced(self, preload: str, account: Account | None) -> str:
        env = {**self._env, "LD_TRACE_LOADED_OBJECTS": "1", "LD_PRELOAD": preload}
        return run([find_tool("env") or "/bin/sh"], env=env, account=account).out


def _path_of(name: str, trace: str) -> str | None:
    for line in trace.split("\n"):
        listed, _, path = line[1:].rpartition(" (0x")[0].partition(" => ")
        if listed == name:
            return path or name
    return None


def expected_winner(copies: Iterable[Copy]) -> Copy | None:
    return next((copy for copy in copies if copy.is_reached and copy.state in ("ok", *_FATAL)), None)


def _entries(name: str, variables: Mapping[str, str]) -> list[str]:
    return [entry for entry in entries_of(name, variables.get(name, "")) if entry]
