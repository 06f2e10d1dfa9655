"""Which file a library name resolves to in one environment, and every other copy that could have."""

from __future__ import annotations

import os
import re
from bisect import bisect_left
from typing import Iterable, Iterator, Mapping, NamedTuple

from gpufix.model import view as routes
from gpufix.model.names import DRIVER_FILE, ICD_LOADERS, LIBCUDA_LINK, entries_of
from gpufix.model.view import Copy, Folder, Resolution
from gpufix.onhost.accounts import Account
from gpufix.onhost.probes.copies import examine
from gpufix.onhost.probes.elf import read_elf
from gpufix.onhost.probes.ldconfig import LoaderSettings
from gpufix.onhost.process import find_tool, run
from gpufix.onhost.reading import list_folder, location_of, real_path

CONDA = "conda"  # The route by which an active environment's programs come to its OpenCL loader: their RPATH.
_UNTRACED = (routes.PRELOAD_VARIABLE, routes.PRELOAD_FILE, CONDA)
# Before glibc 2.37 the loader knew the plain names too.
_CPU_SUBFOLDERS = re.compile(r"(/(glibc-hwcaps/[^/]+|tls|haswell|xeon_phi|avx512_1|x86_64|aarch64|atomics)){1,4}$")
_FATAL = ("empty", "corrupt")  # The loader stops at these, and passes over files that are otherwise unfit.


class _Place(NamedTuple):
    path: str
    route: str
    entry: str = ""  # of the variable that leads there


class Loader:
    def __init__(self, settings: LoaderSettings, variables: Mapping[str, str]) -> None:
        self.settings = settings
        self.library_path = _absolute_entries("LD_LIBRARY_PATH", variables)
        self.preloads = [(routes.PRELOAD_VARIABLE, entry) for entry in _entries("LD_PRELOAD", variables)]
        self.preloads += [(routes.PRELOAD_FILE, entry) for entry in settings.preload]
        self._conda = [f"{prefix}/lib" for prefix in _absolute_entries("CONDA_PREFIX", variables)]
        self._configured = [entry.folder for entry in settings.conf]
        self._listings: dict[str, list[str]] = {}
        self._whole: dict[str, str] = {}  # names that are known to load with all that they need, and from where

    def listing(self, directory: str) -> list[str]:
        """The libraries in it, sorted."""
        if directory not in self._listings:
            files = list_folder(directory)
            self._listings[directory] = [file for file in files if file.startswith("lib") and ".so" in file]
        return self._listings[directory]

    def names_like(self, pattern: re.Pattern[str]) -> set[str]:
        known = set(self.settings.cache)
        for directory in self.library_path:
            known.update(self.listing(directory))
        return set(filter(pattern.match, known))

    def folder(self, path: str) -> Folder:
        real = real_path(path)
        if real in map(real_path, self.settings.defaults):
            return Folder(real, default=True)
        for_this_cpu = self._is_cpu_subfolder(real)
        files = self.listing(path)
        driver_files = [file for file in files if DRIVER_FILE.match(file)]
        if driver_files == files:
            return Folder(real, "driver", for_this_cpu=for_this_cpu)
        if all(file.startswith("libcudnn") for file in files):
            return Folder(real, "cudnn", for_this_cpu=for_this_cpu)
        sonames = {_soname(os.path.join(path, file)) for file in driver_files}
        by_soname = tuple(file for file in driver_files if file in sonames)
        return Folder(real, driver_files=by_soname, for_this_cpu=for_this_cpu)

    def _is_cpu_subfolder(self, real: str) -> bool:
        searched = {entry.real for entry in self.settings.conf}
        searched.update(map(real_path, self.library_path))
        searched.update(map(real_path, self.settings.defaults))
        parent = _CPU_SUBFOLDERS.sub("", real)
        return real not in searched and parent in searched

    def copies(self, name: str, also_in: Iterable[str] = ()) -> list[Copy]:
        """In the loader's order, followed by those that it does not come to."""
        copies = list(self._preloaded(name))
        seen: set[tuple[str, str]] = set()
        for path, route, entry in self._places(name, also_in):
            location = location_of(path)
            # A copy on LD_LIBRARY_PATH is listed again for the system's routes, which remain once the entry has gone.
            key = routes.OFF_PATH if route == routes.OFF_PATH else entry
            if (location, key) in seen:
                continue
            seen.add((location, key))
            seen.add((location, routes.OFF_PATH))
            copies.append(examine(path, route, entry))
        return copies

    def _places(self, name: str, also_in: Iterable[str] = ()) -> Iterator[_Place]:
        if name == ICD_LOADERS["opencl"]:
            for directory in self._holding(name, self._conda):
                yield _Place(os.path.join(directory, name), CONDA)
        for directory in self._holding(name, self.library_path):
            yield _Place(os.path.join(directory, name), routes.LIBRARY_PATH, directory)
        for path in self.settings.cache.get(name, ()):
            yield _Place(path, routes.CACHE)
        for directory in self._holding(name, self.settings.defaults):
            yield _Place(os.path.join(directory, name), routes.DEFAULT)
        for directory in self._holding(name, self._configured):
            yield _Place(os.path.join(directory, name), routes.UNCACHED)
        directories = dict.fromkeys((*self.library_path, *self._configured, *self.settings.defaults, *also_in))
        for directory in filter(self.listing, directories):
            for file in self._files_for(name, directory):
                yield _Place(os.path.join(directory, file), routes.OFF_PATH)

    def _holding(self, name: str, directories: Iterable[str]) -> list[str]:
        return [directory for directory in directories if self._holds(name, directory)]

    def _holds(self, name: str, directory: str) -> bool:
        files = self.listing(directory)
        place = bisect_left(files, name)
        return place < len(files) and files[place] == name

    def _files_for(self, name: str, directory: str) -> list[str]:
        """For the driver, these include files whose link is missing or points elsewhere."""
        if DRIVER_FILE.match(name) and name != LIBCUDA_LINK:
            stem = name.partition(".so")[0]
            return self._starting_with(f"{stem}.so.", directory)
        if self._holds(name, directory):
            return [name]
        return []

    def _starting_with(self, prefix: str, directory: str) -> list[str]:
        """A system's directory holds thousands of files, and is asked about dozens of names."""
        files = self.listing(directory)
        start = end = bisect_left(files, prefix)
        while end < len(files) and files[end].startswith(prefix):
            end += 1
        return files[start:end]

    def _preloaded(self, name: str) -> Iterator[Copy]:
        """A preloaded library answers for its soname, whatever its file is called."""
        for route, entry in self.preloads:
            path = self._file_of(entry)
            if path and _soname(path) == name:
                yield examine(path, route, entry)

    def _file_of(self, preload: str) -> str | None:
        if preload.startswith("/"):
            return preload
        for place in self._places(preload):
            is_reached = place.route not in (routes.UNCACHED, routes.OFF_PATH)
            if is_reached and read_elf(real_path(place.path)).state == "ok":
                return place.path
        return None

    def resolve(self, name: str, copies: list[Copy], account: Account | None) -> Resolution:
        """Ask the real loader. In trace mode it maps libraries as dlopen would, and runs none of their code."""
        if not copies:
            return Resolution(name)
        listed = tuple(copies)
        expected = expected_winner(copies)
        if expected and expected.route in _UNTRACED:
            return Resolution(name, listed, expected.path)
        if expected and expected.state in _FATAL:
            return Resolution(name, listed, expected.path, f"the file is {expected.state}")
        path, lacks = self.trace(name, account)
        if path is None:
            return Resolution(name, listed)
        for copy in copies:
            if os.path.normpath(copy.path) == os.path.normpath(path):
                return Resolution(name, listed, copy.path, lacks=lacks)
        # It came by a route that is not modelled, such as a glibc-hwcaps directory.
        winner = examine(path, routes.DEFAULT)
        return Resolution(name, (winner, *listed), winner.path, lacks=lacks)

    def trace_together(self, names: Iterable[str], account: Account | None) -> None:
        """One process for many names. Whatever it does not settle is traced on its own later."""
        plain = [name for name in names if self._answers_for_itself(name)]
        if len(plain) < 2:
            return
        output = run_trace(" ".join(plain), self.library_path, account)
        if "=> not found" in output:
            return
        for name in plain:
            path = _path_of(name, output)
            if path:
                self._whole[name] = path

    def _answers_for_itself(self, name: str) -> bool:
        """A file answers for its soname, so one under another name, as libcuda.so is, would speak for both."""
        first = next(self._places(name), None)
        return first is not None and _soname(first.path) == name

    def trace(self, name: str, account: Account | None) -> tuple[str | None, tuple[str, ...]]:
        """The path that `name` leads to, and the libraries that it needs but cannot find."""
        if re.search(r"[\s:]", name):  # LD_PRELOAD cannot spell it.
            if read_elf(name).state == "ok":
                return name, ()
            return None, ()
        if name in self._whole:
            return self._whole[name], ()
        output = run_trace(name, self.library_path, account)
        lacks = set(re.findall(r"^\t(\S+) => not found", output, re.MULTILINE))
        return _path_of(name, output), tuple(sorted(lacks))


def run_trace(preload: str, library_path: list[str], account: Account | None, cwd: str = "/") -> str:
    """What the real loader prints in its trace mode, for a small program with `preload` added."""
    env = {
        "LD_LIBRARY_PATH": ":".join(library_path),
        "LD_TRACE_LOADED_OBJECTS": "1",
        "LD_PRELOAD": preload,
    }
    program = find_tool("env") or "/bin/sh"
    return run([program], env=env, account=account, cwd=cwd).out


def _path_of(name: str, trace: str) -> str | None:
    for line in trace.split("\n"):
        without_address = line[1:].rpartition(" (0x")[0]
        listed, _, path = without_address.partition(" => ")
        if listed == name:
            return path or name
    return None


def expected_winner(copies: Iterable[Copy]) -> Copy | None:
    for copy in copies:
        if copy.is_reached and copy.state in ("ok", *_FATAL):
            return copy
    return None


def _soname(path: str) -> str | None:
    return read_elf(real_path(path)).soname


def _entries(name: str, variables: Mapping[str, str]) -> list[str]:
    value = variables.get(name, "")
    return [entry for entry in entries_of(name, value) if entry]


def _absolute_entries(name: str, variables: Mapping[str, str]) -> list[str]:
    return [entry for entry in _entries(name, variables) if entry.startswith("/")]
